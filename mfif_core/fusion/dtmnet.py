"""DTMNet, stage by stage as in the paper's Fig. 4."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from mfif_core import crf, dtm
from mfif_core.fusion import pairwise
from mfif_core.fusion.buffer import FusionBuffer
from mfif_core.networks import storage
from mfif_core.networks.dtmnet import WINDOW_SIZE, DTMNet
from mfif_stack import pixels
from mfif_stack.frames import Frame

#: The most pixels that pass through the network at once, since its head holds 64 floats for each.
#: On the CPU that is 4 MiB a layer, which the allocator reuses instead of mapping new pages.
BAND_PIXELS = 2**14
GPU_BAND_PIXELS = 2**19


def load_network(weights: Path | None = None, device: str = "cpu") -> DTMNet:
    """Load a trained DTMNet.

    Args:
        weights: A .safetensors file; by default the shipped weights.
        device: "cpu" or "cuda".

    Returns:
        A new copy of the network, which the caller may modify.

    Raises:
        InputError: The file does not hold DTMNet's weights, or the device is not available.
    """
    return storage.load_network(DTMNet, weights, device)


def build_network_input(sources: list[NDArray], network: DTMNet) -> torch.Tensor:
    """Convert each source to grayscale, normalize it (Eq. 9) and pad it for the kernels.

    Args:
        sources: Images of one size, in any dtype.
        network: The network, whose settings select the normalization and the device.

    Returns:
        (1, source_count, height + WINDOW_SIZE - 1, width + WINDOW_SIZE - 1) float32.
    """
    planes = np.stack([pixels.to_grayscale(source) for source in sources])
    if network.normalised:
        planes = np.stack([dtm.normalize_image(plane, WINDOW_SIZE) for plane in planes])
    else:  # for the ablation: one scale for the whole image, of about the same size
        planes /= WINDOW_SIZE * (planes.max() or 1)
    margin = (WINDOW_SIZE // 2, WINDOW_SIZE // 2)
    padded = np.pad(planes, ((0, 0), margin, margin), mode="reflect")
    return torch.from_numpy(padded)[None].to(network.kernels.device)


def compute_features(source: NDArray, network: DTMNet) -> NDArray:
    """Run DTMConv, whose kernels are those of Eq. 10, on one source.

    Args:
        source: An image in any dtype.
        network: The trained network.

    Returns:
        The feature maps, as (kernel_count, height, width).
    """
    network_input = build_network_input([source], network)
    return network.extract_features(network_input)[0].cpu().numpy()


@torch.no_grad()
def compute_focus_scores(
    a: NDArray, b: NDArray, network: DTMNet, *, both_orders: bool = True
) -> NDArray:
    """Run the network, up to its softmax.

    Args:
        a: Source A, as (height, width) or (height, width, channels).
        b: Source B, with the same shape.
        network: The trained network.
        both_orders: Average the logits of (A, B) and (B, A), so that the result does not depend on
            which source comes first. The paper feeds (A, B) alone.

    Returns:
        (2, height, width): the probabilities that A, and that B, is in focus.
    """
    sources = build_network_input([a, b], network)
    band_pixels = GPU_BAND_PIXELS if sources.is_cuda else BAND_PIXELS
    band_height = max(band_pixels // a.shape[1], 1)
    bands = []
    for top in range(0, a.shape[0], band_height):
        band = sources[:, :, top : top + band_height + WINDOW_SIZE - 1]
        logits = network(band)
        if both_orders:
            swapped_logits = network(band.flip(1)).flip(1)
            logits = (logits + swapped_logits) / 2
        bands.append(logits[0].softmax(0))
    return torch.cat(bands, 1).cpu().numpy()


def compute_initial_decision_map(focus: NDArray) -> NDArray:
    """Choose the source with the higher score at each pixel.

    Args:
        focus: The (2, height, width) result of `compute_focus_scores`.

    Returns:
        A boolean (height, width) map that is True for A.
    """
    return focus[0] >= focus[1]


def compute_final_decision_map(focus: NDArray, a: NDArray, b: NDArray) -> NDArray:
    """Refine the decision by the CRF, with the mean of the sources as its guide image.

    Args:
        focus: The (2, height, width) result of `compute_focus_scores`.
        a: Source A.
        b: Source B.

    Returns:
        The paper's D: a boolean (height, width) map that is True for A.
    """
    log_focus = np.log(np.maximum(focus, 1e-12))
    total = np.add(pixels.get_color_channels(a), pixels.get_color_channels(b), dtype=np.float32)
    scale = 255 / (total.max() or 1)
    guide = pixels.saturate_cast(total * scale, np.dtype(np.uint8))
    guide = np.broadcast_to(guide, (*a.shape[:2], pixels.RGB_CHANNEL_COUNT))
    return crf.refine_decision_map(log_focus[0] - log_focus[1], guide)


def combine_sources(decision: NDArray, a: NDArray, b: NDArray) -> NDArray:
    """Compute D A + (1 - D) B (Eq. 11). D is 0 or 1, so each pixel is copied from one source.

    Args:
        decision: D, as a boolean (height, width) map.
        a: Source A, as (height, width) or (height, width, channels).
        b: Source B, with the same shape.

    Returns:
        The fused image, with the sources' shape and dtype.
    """
    if a.ndim == pixels.COLOR_NDIM:
        decision = decision[..., None]
    return np.where(decision, a, b)


def compute_decision_map(
    a: NDArray, b: NDArray, network: DTMNet, *, both_orders: bool = True
) -> NDArray:
    """Run the network and the CRF.

    Args:
        a: Source A, as (height, width) or (height, width, channels).
        b: Source B, with the same shape.
        network: The trained network.
        both_orders: As for `compute_focus_scores`.

    Returns:
        The final decision map: boolean (height, width), and True for A.
    """
    focus = compute_focus_scores(a, b, network, both_orders=both_orders)
    return compute_final_decision_map(focus, a, b)


def fuse(frames: Iterable[Frame], buffer: FusionBuffer, weights: Path | None, device: str) -> None:
    """Fuse a stack with DTMNet, one frame at a time.

    The steps cannot overlap: one source of each is the result of the previous step's CRF.

    Args:
        frames: Every frame but the reference.
        buffer: Starts as the reference frame, and receives the result.
        weights: A .safetensors file, or None for the shipped weights.
        device: "cpu" or "cuda".

    Raises:
        InputError: The weights or the device cannot be used.
    """
    network = storage.load_shared_network(DTMNet, weights, device)
    pairwise.fuse_by_selection(partial(compute_decision_map, network=network), frames, buffer)
