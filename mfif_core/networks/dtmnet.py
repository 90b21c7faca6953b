"""DTMNet (ICCV 2021): fixed Tchebichef kernels, then three 1x1 convolutions (Figs. 5 and 6)."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from mfif_core import dtm

#: The side of a DTMConv kernel in pixels, as in Section 3.1 of the paper.
WINDOW_SIZE = 9


def build_cosine_kernels(order: int) -> NDArray:
    """Build the kernels of Eq. 10 from the orthonormal DCT-II basis, for the ablation.

    Args:
        order: The largest sum of a kernel's vertical and horizontal frequency indices.

    Returns:
        (kernel count, `WINDOW_SIZE`, `WINDOW_SIZE`), in the order of `dtm.build_kernels`.
    """
    indices = np.arange(WINDOW_SIZE)
    basis = np.cos(np.pi * np.outer(indices, indices + 0.5) / WINDOW_SIZE)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    return np.stack([np.outer(basis[i], basis[j]) for i, j in dtm.list_kernel_orders(order)])


#: The function that builds each basis. For "learned" it determines only the shape.
_KERNEL_BUILDERS: dict[str, Callable[[int], NDArray]] = {
    "tchebichef": dtm.build_kernels,
    "dct": build_cosine_kernels,
    "learned": dtm.build_kernels,
}


class DTMNet(nn.Module):
    """Classify each pixel by which of two sources is in focus there."""

    def __init__(self, order: int = 5, basis: str = "tchebichef", normalised: bool = True) -> None:
        """Build DTMConv (Eq. 10, Fig. 5) and the head (Fig. 6).

        Args:
            order: The largest order p of the moments. The paper's 5 gives K = 21 kernels.
            basis: "tchebichef" or, for the ablation, "dct" or "learned" from random kernels.
            normalised: Whether the caller is to apply Eq. 9 to the sources.
        """
        super().__init__()
        self.normalised = normalised
        kernels = torch.tensor(_KERNEL_BUILDERS[basis](order), dtype=torch.float32)[:, None]
        if basis == "learned":
            kernels = torch.randn_like(kernels) / WINDOW_SIZE
        self.kernels = nn.Parameter(kernels, requires_grad=basis == "learned")
        self.head = nn.Sequential(
            nn.Conv2d(2 * len(kernels), 64, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(64, 64, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(64, 2, 1),
        )

    def extract_features(self, sources: Tensor) -> Tensor:
        """Apply DTMConv to each source, without padding, and concatenate the moments.

        Args:
            sources: S grayscale images, as (B, S, H, W).

        Returns:
            (B, S * K, H - 8, W - 8).
        """
        source_count = sources.shape[1]
        return F.conv2d(sources, self.kernels.repeat(source_count, 1, 1, 1), groups=source_count)

    def forward(self, sources: Tensor) -> Tensor:
        """Score the focus of both sources.

        Args:
            sources: A and B after Eq. 9, as (B, 2, H, W).

        Returns:
            The logits before the softmax of Fig. 6, one per source, as (B, 2, H - 8, W - 8).
        """
        return self.head(self.extract_features(sources))
