"""Scalar distributions that the renderers share.

Each function consumes exactly one draw. A scene is a function of its seed, so adding, removing or
reordering a draw in any renderer changes the training data and the test scenes.
"""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator


def sample_bernoulli(rng: Generator, probability: float) -> bool:
    """Sample a boolean.

    Args:
        rng: The random generator.
        probability: The probability of True, from 0 to 1.

    Returns:
        Whether a uniform draw from [0, 1) is less than `probability`.
    """
    return rng.random() < probability


def sample_category(rng: Generator, cumulative_probabilities: Mapping[str, float]) -> str:
    """Sample one of several named categories.

    Args:
        rng: The random generator.
        cumulative_probabilities: The cumulative distribution by category, in ascending order. The
            last value must be 1.

    Returns:
        The first category whose value exceeds a uniform draw from [0, 1).
    """
    draw = rng.random()
    return next(name for name, bound in cumulative_probabilities.items() if draw < bound)


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Sample a value whose logarithm is uniformly distributed.

    Args:
        rng: The random generator.
        low: The lower bound, which must be positive.
        high: The upper bound.

    Returns:
        A value from `low` to `high`.
    """
    logarithm = rng.uniform(np.log(low), np.log(high))
    return float(np.exp(logarithm))
