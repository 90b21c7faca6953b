"""DCT (Cao et al. 2014): for each 8x8 block, select the source of higher spatial frequency."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.fusion.baselines.classical import build_classical_method
from mfif_core.fusion.baselines.operations import blend_sources, compute_rounded_luma, sum_windows

#: The side of a block in pixels, as in JPEG.
BLOCK_SIZE = 8
#: The matrix of the orthonormal DCT-II, with one frequency per row.
DCT_MATRIX = cv2.dct(np.eye(BLOCK_SIZE), flags=cv2.DCT_ROWS).T
#: The power gain of a first difference at each frequency k: 4 sin^2(pi k / 16).
DIFFERENCE_GAINS = 4 * np.sin(np.pi * np.arange(BLOCK_SIZE) / (2 * BLOCK_SIZE)) ** 2


def _compute_spatial_frequency(source: NDArray) -> NDArray:
    """Return each block's squared spatial frequency, from its DCT, as (H/8, W/8) rounded up."""
    luma = compute_rounded_luma(source)
    padding = [(0, -side % BLOCK_SIZE) for side in luma.shape]
    luma = np.pad(luma, padding, mode="symmetric")
    blocks = luma.reshape(len(luma) // BLOCK_SIZE, BLOCK_SIZE, -1, BLOCK_SIZE).swapaxes(1, 2)
    gains = DIFFERENCE_GAINS + DIFFERENCE_GAINS[:, None]
    energy = np.sum(gains * (DCT_MATRIX @ blocks @ DCT_MATRIX.T) ** 2, (2, 3))
    # The exact energy is an integer. Floating-point error must not break ties.
    return np.rint(energy) / BLOCK_SIZE**2


def _blend_pair(source_a: NDArray, source_b: NDArray) -> NDArray:
    """Select each block by the majority of its 3x3 neighbourhood, and average ties."""
    height, width = source_a.shape[:2]
    votes = np.sign(_compute_spatial_frequency(source_a) - _compute_spatial_frequency(source_b))
    majority = np.sign(sum_windows(votes, 3, 1))
    weight_a = np.kron((majority + 1) / 2, np.ones((BLOCK_SIZE, BLOCK_SIZE)))
    return blend_sources(weight_a[:height, :width], source_a, source_b)


fuse = build_classical_method(_blend_pair)
