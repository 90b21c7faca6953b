"""Break down the error on the ray-traced scenes by true depth."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import pandas as pd

from mfif_experiments.data import depth_sets
from mfif_experiments.dfv import evaluation
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run

#: The ranges of true depth in meters, by title. Their upper limits are focus distances of FoD500.
DEPTH_RANGES = {f"{near:g} to {far:g} m": (near, far) for near, far in pairwise((0, 0.3, 0.7, 1.5))}
#: The key in the `attrs` of `build_table`'s result that holds each range's fraction of the pixels.
PIXEL_FRACTIONS_KEY = "share of the pixels"


def _score_stack_by_range(run: Run, row: Row, dataset: str, name: str) -> dict[str, float]:
    """Return each range's fraction of a stack's pixels, and its contribution to the stack's MSE."""
    stack = depth_sets.LOADERS[dataset](name)
    assert stack.truth is not None
    truth = evaluation.quantize_as_fod500(stack.truth)
    estimate = evaluation.estimate_depth(run, row, stack)
    depth = evaluation.quantize_as_fod500(estimate.depth)
    squared_errors = (depth - truth) ** 2
    scores: dict[str, float] = {}
    for title, (near, far) in DEPTH_RANGES.items():
        is_in_range = (truth > near) & (truth <= far)
        scores[f"share {title}"] = is_in_range.mean()
        scores[f"error {title}"] = (squared_errors * is_in_range).mean()
    return scores


def _compute_data_checksum(run: Run, dataset: str) -> str:
    """Identify the dataset, with a suffix that separates these tables from the usual ones."""
    return f"{depth_sets.compute_checksum(dataset)}, by range"


SCORING = replace(
    evaluation.SCORING,
    score_stack=_score_stack_by_range,
    get_data_checksum=_compute_data_checksum,
)


def build_table(run: Run, rows: Mapping[str, Row]) -> pd.DataFrame:
    """Tabulate each row's MSE over all pixels of each depth range.

    Args:
        run: Selects the scale, seed, device and result store.
        rows: The methods, by table label.

    Returns:
        The MSE in m² by label, with one column per range and the column "all".
        `attrs[PIXEL_FRACTIONS_KEY]` holds each range's fraction of the pixels.

    Raises:
        MissingResultError: A result is missing and the run may only read shipped results.
        JobsFailedError: A computation failed.
    """
    means = SCORING.get_mean_scores(run, rows, "traced")
    titles = list(DEPTH_RANGES)
    error_columns = [f"error {title}" for title in titles]
    fraction_columns = [f"share {title}" for title in titles]
    contributions = means[error_columns].set_axis(titles, axis=1)
    fractions = means[fraction_columns].set_axis(titles, axis=1)
    table = contributions / fractions
    table["all"] = contributions.sum(axis=1)
    table.attrs[PIXEL_FRACTIONS_KEY] = fractions.iloc[0].to_dict()
    return table
