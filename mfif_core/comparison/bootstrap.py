"""The confidence interval of the difference between two methods that fused the same pairs."""

import numpy as np
from numpy.typing import NDArray

#: The number of bootstrap resamples.
_RESAMPLE_COUNT = 10_000
#: The number of resamples that are drawn at once, which bounds the memory for their counts.
_BATCH_SIZE = 100
#: The quantiles that bound a central 95 % interval.
_INTERVAL_QUANTILES = [0.025, 0.975]


def compute_paired_interval(differences: NDArray, seed: int = 0) -> NDArray:
    """Compute the 95 % percentile bootstrap interval of a mean difference.

    Args:
        differences: One method's score minus another's on each pair, (..., pair_count).
        seed: The seed of the resampling.

    Returns:
        The lower and the upper bound, (2, ...).
    """
    rng = np.random.default_rng(seed)
    pair_count = differences.shape[-1]
    probabilities = np.full(pair_count, 1 / pair_count)
    batch_sums = []
    for _ in range(_RESAMPLE_COUNT // _BATCH_SIZE):
        counts = rng.multinomial(pair_count, probabilities, _BATCH_SIZE)  # (batch, pair_count)
        batch_sums.append(differences @ counts.T)
    resampled_means = np.concatenate(batch_sums, -1) / pair_count
    return np.quantile(resampled_means, _INTERVAL_QUANTILES, axis=-1)
