"""Scores of the information that a fused image shares with its sources: Q_MI, Q_TE and Q_NCIE."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mfif_core.metrics.gray_levels import stretch_levels

_BIT_DEPTH = 8
_LEVEL_COUNT = 2**_BIT_DEPTH
#: The order q of the Tsallis divergence, as in the toolbox.
_TSALLIS_ORDER = 0.43137


def compute_q_mi(a: NDArray, b: NDArray, *fused_images: NDArray) -> Iterator[float]:
    """Compute normalized mutual information (Hossny et al. 2008).

    Q_MI = 2 [I(A, F) / (H(A) + H(F)) + I(B, F) / (H(B) + H(F))].

    Args:
        a: The gray levels of source A.
        b: The gray levels of source B.
        *fused_images: The gray levels of each fused image F.

    Yields:
        The score of each fused image, from 0 to 2.
    """
    sources = [_to_bin_indices(a), _to_bin_indices(b)]
    for fused in map(_to_bin_indices, fused_images):
        ratios = []
        for source in sources:
            information, entropy_sum = _compute_mutual_information(source, fused)
            ratios.append(np.divide(information, entropy_sum))
        yield 2 * sum(ratios)


def compute_q_te(a: NDArray, b: NDArray, *fused_images: NDArray) -> Iterator[float]:
    """Compute normalized Tsallis mutual information (Nava et al. 2007).

    Q_TE = (D(A, F) + D(B, F)) / (H(A)^q + H(B)^q + D(A, B)). As in the toolbox, the divergence D
    has its marginals swapped, and H is Shannon's entropy and not Tsallis's.

    Args:
        a: The gray levels of source A.
        b: The gray levels of source B.
        *fused_images: The gray levels of each fused image F.

    Yields:
        The score of each fused image.
    """
    a = _to_bin_indices(a)
    b = _to_bin_indices(b)
    source_histogram = _compute_joint_histogram(a, b)
    entropy_b = _compute_entropy(source_histogram.sum(0))
    entropy_a = _compute_entropy(source_histogram.sum(1))
    denominator = entropy_b**_TSALLIS_ORDER + entropy_a**_TSALLIS_ORDER
    denominator += _compute_tsallis_divergence(source_histogram)
    for fused in map(_to_bin_indices, fused_images):
        divergence_a = _compute_tsallis_divergence(_compute_joint_histogram(a, fused))
        divergence_b = _compute_tsallis_divergence(_compute_joint_histogram(b, fused))
        yield (divergence_a + divergence_b) / denominator


def compute_q_ncie(a: NDArray, b: NDArray, *fused_images: NDArray) -> Iterator[float]:
    """Compute nonlinear correlation information entropy (Wang et al. 2008).

    Q_NCIE = 1 - H(e / 3) / 8, where e are the eigenvalues of the 3x3 matrix that holds the
    mutual information of each two of A, B and F, divided by 8 bits, and ones on its diagonal.

    Args:
        a: The gray levels of source A.
        b: The gray levels of source B.
        *fused_images: The gray levels of each fused image F.

    Yields:
        The score of each fused image, from 0.8019 to 1.
    """
    a = _to_bin_indices(a)
    b = _to_bin_indices(b)
    ab = _compute_nonlinear_correlation(a, b)
    for fused in map(_to_bin_indices, fused_images):
        af = _compute_nonlinear_correlation(a, fused)
        bf = _compute_nonlinear_correlation(b, fused)
        eigenvalues = np.linalg.eigvalsh([[1, ab, af], [ab, 1, bf], [af, bf, 1]])
        yield 1 - _compute_entropy(eigenvalues / 3) / _BIT_DEPTH


def _to_bin_indices(image: NDArray) -> NDArray:
    """Return the stretched gray levels as a flat uint16 array."""
    return stretch_levels(image).astype(np.uint16).ravel()


def _compute_joint_histogram(first: NDArray, second: NDArray) -> NDArray:
    """Return the joint probabilities (256, 256) of two arrays of bin indices."""
    counts = np.bincount(first * _LEVEL_COUNT + second, minlength=_LEVEL_COUNT**2)
    return counts.reshape(_LEVEL_COUNT, _LEVEL_COUNT) / first.size


def _compute_entropy(probabilities: NDArray) -> float:
    """Return the Shannon entropy in bits. Values of 0 or less contribute nothing."""
    positive = probabilities[probabilities > 0]
    return float(-np.sum(positive * np.log2(positive)))


def _compute_mutual_information(first: NDArray, second: NDArray) -> tuple[float, float]:
    """Return the mutual information, and the sum of the two entropies, in bits."""
    histogram = _compute_joint_histogram(first, second)
    entropy_sum = _compute_entropy(histogram.sum(0)) + _compute_entropy(histogram.sum(1))
    return entropy_sum - _compute_entropy(histogram), entropy_sum


def _compute_nonlinear_correlation(first: NDArray, second: NDArray) -> float:
    """Return the mutual information as a fraction of its upper bound, 8 bits."""
    information, _ = _compute_mutual_information(first, second)
    return information / _BIT_DEPTH


def _compute_tsallis_divergence(histogram: NDArray) -> float:
    """Return the divergence of a joint histogram from the product of its swapped marginals."""
    exponent = 1 - _TSALLIS_ORDER
    marginal_product = np.outer(histogram.sum(0) ** exponent, histogram.sum(1) ** exponent)
    support = histogram > 0
    terms = histogram[support] ** _TSALLIS_ORDER * marginal_product[support]
    return float(1 - np.sum(terms)) / exponent
