"""Measure and store the run time of each row of a table."""

import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from mfif_core.networks import storage
from mfif_experiments.results.rows import Row, train_rows
from mfif_experiments.results.run import Run
from mfif_experiments.results.tables import load_or_compute_table
from mfif_experiments.training.recipe import NETWORK_CLASSES

#: A function that runs a row once on a fixed input. Its result is ignored.
TimedJob = Callable[[Row], object]


def save_untrained_network(method: str, directory: Path) -> Path:
    """Save a randomly initialized network at its published size, for timing.

    The state of torch's random number generator is preserved.

    Args:
        method: A key of `NETWORK_CLASSES`.
        directory: The output directory.

    Returns:
        The path of the safetensors file.
    """
    path = directory / f"untrained-{method}.safetensors"
    with torch.random.fork_rng([]):
        tensors = NETWORK_CLASSES[method]().state_dict()
    storage.save_tensors(path, tensors, {"method": method, "network": {}})
    return path


def measure_timings(
    run: Run, name: str, rows: Mapping[str, Row], job: TimedJob, repeat_count: int
) -> pd.DataFrame:
    """Return the stored timings of `rows`. If they are missing, measure all in one process.

    Args:
        run: Selects the scale, seed, device and result store.
        name: The prefix of the stored table's file name.
        rows: The methods, by table label.
        job: The function to time. Its first call per row loads the network and is not timed.
        repeat_count: The number of timed calls per row. A network at its published size gets a
            third of them, and a smoke run one.

    Returns:
        Median seconds by label. Column "seconds" is for the row itself. Column "published" is for
        a narrow row's network at its published size, untrained, and is NaN for other rows.

    Raises:
        MissingResultError: The table is missing and the run may only read shipped results.
        JobsFailedError: A training failed.
    """

    def measure_all_rows() -> pd.DataFrame:
        train_rows(run, rows)
        timings = {label: _time_row(run, row, job, repeat_count) for label, row in rows.items()}
        return pd.DataFrame(timings).T

    row_keys = {label: row.build_key(run) for label, row in rows.items()}
    key = {"rows": row_keys, "device": run.device}
    return load_or_compute_table(run, name, key, measure_all_rows)


def _time_row(run: Run, row: Row, job: TimedJob, repeat_count: int) -> dict[str, float]:
    """Time a row at its own size and, if it is narrow, at the published size."""
    is_smoke = run.scale == "smoke"
    seconds = _measure_median_seconds(row, job, 1 if is_smoke else repeat_count)
    published_seconds = np.nan
    if row.is_narrow and not is_smoke:
        with tempfile.TemporaryDirectory() as directory:
            weights_path = save_untrained_network(row.method, Path(directory))
            published_row = replace(row, recipe=None, weights_path=weights_path)
            published_repeat_count = max(repeat_count // 3, 1)
            published_seconds = _measure_median_seconds(published_row, job, published_repeat_count)
    return {"seconds": seconds, "published": published_seconds}


def _measure_median_seconds(row: Row, job: TimedJob, repeat_count: int) -> float:
    """Return the median duration of `repeat_count` calls, after one warm-up call."""
    timestamps = []
    for _ in range(1 + repeat_count):
        job(row)
        timestamps.append(time.perf_counter())
    durations = np.diff(timestamps)
    return float(np.median(durations))
