"""Scores of the edges and the detail that a fused image preserves: Q_G, Q_M and Q_SF."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.metrics.strips import compute_map_means

#: Replaces a Sobel response of 0 in a denominator, as in the toolbox.
_GRADIENT_EPSILON = 1e-5
_SOBEL_SIZE = 3
#: The number of decomposition levels of Q_M, as in the toolbox.
_HAAR_LEVEL_COUNT = 2


class _Edges(NamedTuple):
    """The Sobel gradient of each pixel.

    Attributes:
        strength: The magnitude.
        tangent: The tangent of the orientation, dy / dx.
    """

    strength: NDArray
    tangent: NDArray


def compute_q_g(*images: NDArray) -> NDArray:
    """Compute gradient preservation (Xydeas and Petrović 2000).

    Q_G is the mean over pixels of (g_A Q_A + g_B Q_B) / (g_A + g_B), where g is a source's edge
    strength and Q says how well the fused image preserves its strength and orientation.

    Args:
        *images: The gray levels of source A, of source B, and of each fused image.

    Returns:
        The score of each fused image, from 0 to 0.98666.
    """
    padded_images = [np.pad(image.astype(np.int16), 1) for image in images]
    return compute_map_means(_iter_gradient_maps, _SOBEL_SIZE, *padded_images)


def _iter_gradient_maps(a: NDArray, b: NDArray, *fused_images: NDArray) -> Iterator[NDArray]:
    """Yield the Q_G map of each fused strip."""
    edges_a = _compute_edges(a)
    edges_b = _compute_edges(b)
    for edges_f in map(_compute_edges, fused_images):
        # The toolbox leaves a zero strength of F at zero when it compares F with A, but not with B.
        is_lost = (edges_f.strength == _GRADIENT_EPSILON) & (edges_a.strength > _GRADIENT_EPSILON)
        edges_f_for_a = _Edges(np.where(is_lost, 0, edges_f.strength), edges_f.tangent)
        preserved = _compute_preserved_strength(edges_a, edges_f_for_a)
        preserved += _compute_preserved_strength(edges_b, edges_f)
        yield preserved / (edges_a.strength + edges_b.strength)


def _compute_edges(padded_image: NDArray) -> _Edges:
    """Return the gradient inside the one-pixel border of `padded_image`."""
    dx = cv2.Sobel(padded_image, cv2.CV_64F, 1, 0)[1:-1, 1:-1]
    dy = cv2.Sobel(padded_image, cv2.CV_64F, 0, 1)[1:-1, 1:-1]
    energy = dx * dx + dy * dy
    strength = np.sqrt(energy)
    nonzero_dx = dx + _GRADIENT_EPSILON * (dx == 0)
    return _Edges(strength.clip(_GRADIENT_EPSILON), dy / nonzero_dx)


def _compute_preserved_strength(source: _Edges, fused: _Edges) -> NDArray:
    """Return g Q: the source's strength times a sigmoid of each of two similarities."""
    ratio = np.minimum(source.strength, fused.strength)
    ratio /= np.maximum(source.strength, fused.strength)
    # The angle is pi / 2 for parallel gradients, and 0 for perpendicular ones.
    angle = np.arctan2(
        np.abs(1 + source.tangent * fused.tangent), np.abs(source.tangent - fused.tangent)
    )
    denominator = 1 + cv2.exp(5 - 10 * ratio)  # slope 10, centered on a ratio of 0.5
    denominator *= 1 + cv2.exp(15 - 40 / np.pi * angle)  # slope 20, centered on 0.75 * pi / 2
    return source.strength / denominator


def compute_q_m(a: NDArray, b: NDArray, *fused_images: NDArray) -> Iterator[float]:
    """Compute the preservation of Haar wavelet details (Wang and Liu 2008).

    Q_M = L1^(2/3) L2^(1/3), where the L of a level is the mean of exp(-|detail error|), weighted
    by the source's detail energy. The toolbox sums the three subbands, and does not average them.

    Args:
        a: The gray levels of source A.
        b: The gray levels of source B.
        *fused_images: The gray levels of each fused image.

    Yields:
        The score of each fused image, from 0 to 3.
    """
    level_pairs = zip(_iter_haar_details(a), _iter_haar_details(b), strict=True)
    source_details = [np.stack(pair) for pair in level_pairs]  # each (2 sources, 3, rows, columns)
    weights = [np.square(details).sum(1, keepdims=True) for details in source_details]
    for fused in fused_images:
        fine, coarse = map(
            _score_haar_level, source_details, _iter_haar_details(fused), weights, strict=True
        )
        yield fine ** (2 / 3) * coarse ** (1 / 3)


def _iter_haar_details(image: NDArray) -> Iterator[NDArray]:
    """Yield the subbands (3, rows, columns) of each level. An odd row or column is dropped."""
    for _ in range(_HAAR_LEVEL_COUNT):
        even_height, even_width = (side // 2 * 2 for side in image.shape)
        image = image[:even_height, :even_width] / 2
        top_left = image[::2, ::2]
        top_right = image[::2, 1::2]
        bottom_left = image[1::2, ::2]
        bottom_right = image[1::2, 1::2]
        yield np.stack(
            [
                top_left + top_right - bottom_left - bottom_right,
                top_left - top_right + bottom_left - bottom_right,
                top_left - top_right - bottom_left + bottom_right,
            ]
        )
        image = top_left + top_right + bottom_left + bottom_right


def _score_haar_level(source_details: NDArray, fused_details: NDArray, weight: NDArray) -> float:
    """Return the L of one level."""
    similarity = np.exp(-np.abs(source_details - fused_details))
    return np.sum(weight * similarity) / weight.sum()


def compute_q_sf(a: NDArray, b: NDArray, *fused_images: NDArray) -> Iterator[float]:
    """Compute the relative error of spatial frequency (Zheng et al. 2007).

    Q_SF = sqrt(U / V) - 1, where U sums the fused image's squared differences between neighboring
    pixels, and V the larger of the two sources' at each pixel.

    Args:
        a: The gray levels of source A.
        b: The gray levels of source B.
        *fused_images: The gray levels of each fused image.

    Yields:
        The score of each fused image: negative for lost detail, positive for noise or sharpening.
    """
    maxima = map(
        np.maximum, _iter_squared_differences(a), _iter_squared_differences(b), strict=True
    )
    source_energy = sum(map(np.sum, maxima))
    for fused in fused_images:
        fused_energy = sum(map(np.sum, _iter_squared_differences(fused)))
        yield np.sqrt(fused_energy / source_energy) - 1


def _iter_squared_differences(image: NDArray) -> Iterator[NDArray]:
    """Yield the squared differences in four directions; the diagonals have weight 1 / sqrt(2)."""
    for axis in (0, 1):
        difference = np.diff(image, axis=axis)
        yield difference**2
    main_diagonal = image[1:, 1:] - image[:-1, :-1]
    anti_diagonal = image[1:, :-1] - image[:-1, 1:]
    for difference in (main_diagonal, anti_diagonal):
        yield difference**2 / 2**0.5
