"""Measure how well the networks' uncertainties predict their errors.

A function that reads results computes the missing ones first. It raises `MissingResultError` if
the run may only read shipped results, and `JobsFailedError` if a computation fails.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product, starmap

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mfif_core import Depth
from mfif_experiments.data import depth_sets
from mfif_experiments.data.depth_sets import DepthStack
from mfif_experiments.dfv import evaluation, ordinary_stacks
from mfif_experiments.dfv.evaluation import BANDNET, DROPPED_PERCENTS
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run
from mfif_experiments.results.tables import load_or_compute_table

#: The column of both calibration tables that holds the coverage of three standard deviations.
WITHIN_THREE_COLUMN = "within 3 uncertainties (%)"

#: The groups of stack lengths in the calibration table of the ordinary stacks, by title.
FRAME_COUNT_GROUPS = {
    "2 to 5 frames": (2, 3, 5),
    "7 to 16 frames": (7, 10, 16),
    "30 to 100 frames": (30, 60, 100),
}
#: The number of ordinary stacks of each length. This project's choice.
STACKS_PER_FRAME_COUNT = 3
#: The number of equally large groups of pixels in the calibration table.
_DECILE_COUNT = 10


def build_sparsification_table(run: Run) -> pd.DataFrame:
    """Tabulate the relative MSE that remains as the most uncertain pixels are dropped.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        Fractions of the full MSE, indexed by `DROPPED_PERCENTS`. There is a column for the φ of FV
        and of DFV, averaged over the seeds, and one for each of three rankings of BandNet's pixels.
    """
    poster_scores = evaluation.get_scores_by_seed(run, evaluation.build_poster_rows(run), "traced")
    bandnet_rows = {BANDNET: evaluation.build_method_rows(run)[BANDNET]}
    bandnet_scores = evaluation.get_mean_scores(run, bandnet_rows, "traced")
    curves = {
        "FV: spread φ": _compute_relative_curve(poster_scores.loc["FV"], "spread"),
        "DFV: spread φ": _compute_relative_curve(poster_scores.loc["DFV"], "spread"),
        f"{BANDNET}: spread φ": _compute_relative_curve(bandnet_scores, "spread"),
        f"{BANDNET}: uncertainty": _compute_relative_curve(bandnet_scores, "kept"),
        f"{BANDNET}: true error (oracle)": _compute_relative_curve(bandnet_scores, "ideal"),
    }
    return pd.DataFrame(curves, DROPPED_PERCENTS).rename_axis("most uncertain pixels dropped (%)")


def build_calibration_table(run: Run) -> pd.DataFrame:
    """Compare BandNet's uncertainty with its error on the ray-traced scenes, by decile.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        One row per decile, most certain first. The columns are the RMS uncertainty and error in
        meters, and the percentages of pixels within three uncertainties and marked as known.
    """
    row = evaluation.build_method_rows(run)[BANDNET]
    key = {"row": row.build_key(run), "data": {"traced": depth_sets.compute_checksum("traced")}}
    return load_or_compute_table(run, "calibration", key, partial(_compute_calibration, run, row))


def build_ordinary_calibration_table(run: Run) -> pd.DataFrame:
    """Compare BandNet's uncertainty with its error on random ordinary stacks.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        One row for the known pixels of each of `FRAME_COUNT_GROUPS`, then one for the unknown
        pixels of each; a row without pixels is omitted. The columns are the row's percentage of
        its group's pixels, the RMS uncertainty and error in frames, and the percentages of its
        pixels within three and one uncertainties and beyond the focus range.
    """
    row = evaluation.build_method_rows(run)[BANDNET]
    stacks_by_group = _list_ordinary_stacks(run)
    key = {
        "row": row.build_key(run),
        "stacks": stacks_by_group,
        "data": {"ordinary": ordinary_stacks.CHECKSUM},
    }
    compute_table = partial(_compute_ordinary_calibration, run, row, stacks_by_group)
    return load_or_compute_table(run, "calibration-ordinary", key, compute_table)


def measure_pixels(estimate: Depth, truth: NDArray) -> pd.DataFrame:
    """Tabulate the error and the uncertainty of each pixel of a depth map.

    Args:
        estimate: The result of a method that has an uncertainty.
        truth: The ground truth, with the shape and the unit of `estimate.depth`.

    Returns:
        One row per pixel, with the absolute "error", the uncertainty "sigma" and "known".
    """
    assert estimate.uncertainty is not None
    errors = abs(estimate.depth - truth)
    columns = {
        "error": errors.ravel(),
        "sigma": estimate.uncertainty.ravel(),
        "known": estimate.known.ravel(),
    }
    return pd.DataFrame(columns)


def summarize_pixels(samples: pd.DataFrame, unit: str) -> dict[str, float]:
    """Compute the statistics that compare an uncertainty with the error.

    Args:
        samples: Rows of `measure_pixels`.
        unit: The unit of depth, for the keys.

    Returns:
        The RMS uncertainty, the RMS error, and the percentage under `WITHIN_THREE_COLUMN`.
    """
    return {
        f"uncertainty ({unit})": np.sqrt(np.mean(samples.sigma**2)),
        f"RMS error ({unit})": np.sqrt(np.mean(samples.error**2)),
        WITHIN_THREE_COLUMN: 100 * np.mean(samples.error < 3 * samples.sigma),
    }


def _compute_relative_curve(scores: pd.DataFrame, prefix: str) -> list[float]:
    """Divide the sparsification columns with `prefix` by the MSE, and average over the rows."""
    return [(scores[f"{prefix} {percent}"] / scores.MSE).mean() for percent in DROPPED_PERCENTS]


def _compute_calibration(run: Run, row: Row) -> pd.DataFrame:
    """Compute the table of `build_calibration_table`."""
    stacks = map(depth_sets.load_traced, evaluation.list_stacks(run, "traced"))
    samples = _measure_stacks(run, row, stacks)
    ranks = samples.sigma.rank(method="first") - 1
    deciles = ranks.astype(int) * _DECILE_COUNT // len(samples)
    step = 100 // _DECILE_COUNT
    table_rows = {}
    for decile, group in samples.groupby(deciles):
        label = f"{decile * step} to {(decile + 1) * step} %"
        table_rows[label] = summarize_pixels(group, "m") | {"known (%)": 100 * group.known.mean()}
    return pd.DataFrame.from_dict(table_rows, "index")


def _list_ordinary_stacks(run: Run) -> dict[str, list[tuple[int, int]]]:
    """Return the (frame count, seed) of each stack, by group. A smoke run has one in each."""
    stacks_by_group = {}
    for title, frame_counts in FRAME_COUNT_GROUPS.items():
        stacks = list(product(frame_counts, range(STACKS_PER_FRAME_COUNT)))
        stacks_by_group[title] = stacks[:1] if run.scale == "smoke" else stacks
    return stacks_by_group


def _compute_ordinary_calibration(
    run: Run, row: Row, stacks_by_group: Mapping[str, list[tuple[int, int]]]
) -> pd.DataFrame:
    """Compute the table of `build_ordinary_calibration_table`."""
    samples_by_group = {
        title: _measure_stacks(run, row, starmap(ordinary_stacks.render_stack, stacks))
        for title, stacks in stacks_by_group.items()
    }
    table_rows = {}
    for status, is_known in (("known", True), ("unknown", False)):
        for title, all_samples in samples_by_group.items():
            samples = all_samples[all_samples.known == is_known]
            if samples.empty:
                continue
            table_rows[f"{status}, {title}"] = {
                "pixels (%)": 100 * len(samples) / len(all_samples),
                **summarize_pixels(samples, "frames"),
                "within 1 uncertainty (%)": 100 * np.mean(samples.error < samples.sigma),
                "beyond the focus range (%)": 100 * samples.is_beyond_range.mean(),
            }
    return pd.DataFrame.from_dict(table_rows, "index")


def _measure_stacks(run: Run, row: Row, stacks: Iterable[DepthStack]) -> pd.DataFrame:
    """Concatenate `measure_pixels` over stacks, and add the column "is_beyond_range"."""
    tables = []
    for stack in stacks:
        assert stack.truth is not None
        truth = stack.truth - evaluation.get_truth_offset(stack)
        last_focus = len(stack.frames) - 1 if stack.distances is None else stack.distances[-1]
        table = measure_pixels(evaluation.estimate_depth(run, row, stack), truth)
        table["is_beyond_range"] = truth.ravel() > last_focus
        tables.append(table)
    return pd.concat(tables, ignore_index=True)
