"""Time functions, interleave competing measurements, and format the results."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray


def measure_seconds(job: Callable[[], object], repeat_count: int = 1) -> float:
    """Time a function.

    Args:
        job: The function to call.
        repeat_count: The number of calls.

    Returns:
        The median wall-clock time of a call, in seconds.
    """
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        job()
        durations.append(time.perf_counter() - start)
    return float(np.median(durations))


def run_interleaved[Result](
    jobs: Mapping[str, Callable[[], Result]], round_count: int
) -> dict[str, list[Result]]:
    """Call functions in round-robin order, so that a varying machine load affects all alike.

    Args:
        jobs: The functions, by name.
        round_count: The number of calls of each.

    Returns:
        For each name, its result in every round.
    """
    results: dict[str, list[Result]] = {name: [] for name in jobs}
    for _ in range(round_count):
        for name, job in jobs.items():
            results[name].append(job())
    return results


def format_median_and_range(values: Sequence[float] | NDArray, unit: str, digits: int = 1) -> str:
    """Summarize repeated measurements.

    Args:
        values: At least one measurement.
        unit: The suffix of the median, including any leading space.
        digits: The number of decimal places.

    Returns:
        The median, minimum and maximum, such as "2.0 ms (1.0 to 4.0)".
    """
    median, minimum, maximum = np.quantile(values, [0.5, 0, 1])
    return f"{median:.{digits}f}{unit} ({minimum:.{digits}f} to {maximum:.{digits}f})"
