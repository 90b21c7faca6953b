"""Tabulate our depth errors and run times, beside the DFV poster's where it has them.

A function that reads results computes the missing ones first. It raises `MissingResultError` if
the run may only read shipped results, and `JobsFailedError` if a computation fails.
"""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from mfif_experiments.data import depth_sets
from mfif_experiments.dfv import evaluation, published_results
from mfif_experiments.dfv.evaluation import (
    BANDNET,
    CONSTANT,
    PROTOCOLS,
    build_method_rows,
    get_mean_scores,
)
from mfif_experiments.dfv.published_results import SCORES
from mfif_experiments.results import costs, timing
from mfif_experiments.results.layout import format_mean_and_std
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run
from mfif_experiments.results.store import SHIPPED_ONLY
from mfif_experiments.training.loop import get_best_weights_path

#: The frame counts of `build_frame_count_table`. The largest is that of HCI's stacks.
FRAME_COUNTS = (2, 3, 5, 8, 15, 30)

# The labels that state the source of a row in the poster's tables.
AUTHORS_WEIGHTS = "the authors' weights"
FINAL_WEIGHTS = "ours"
BEST_WEIGHTS = "ours, best checkpoint"
SUBSTITUTE_LABEL = "stand-in, ours"


def build_table_rows(run: Run) -> dict[str, Row]:
    """Build the rows of the error tables.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The compared methods and then the constant-depth control, by label.
    """
    return build_method_rows(run) | {CONSTANT: Row(CONSTANT)}


def build_timing_table(run: Run) -> pd.DataFrame:
    """Tabulate each method's time on five frames of 256x256 pixels.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        Milliseconds by label: "ms" at our size, and "published" at a reduced-width model's
        published size. `attrs` holds the record of the measurement.
    """
    stack = depth_sets.load_traced("000")
    rows = build_method_rows(run)

    def estimate_stack(row: Row) -> None:
        """Estimate the stack's depth. On the CPU, BandNet runs as shipped, in ONNX Runtime."""
        if row == rows[BANDNET] and run.device == "cpu":
            row = Row("bandnet")
        evaluation.estimate_depth(run, row, stack)

    seconds = timing.measure_timings(run, "depth-timings", rows, estimate_stack, repeat_count=9)
    milliseconds = 1000 * seconds.rename(columns={"seconds": "ms"})
    milliseconds.attrs = seconds.attrs
    return milliseconds


def build_score_table(run: Run, dataset: str) -> pd.DataFrame:
    """Tabulate the poster's columns for our rows on one dataset.

    Args:
        run: Selects the scale, seed, device and result store.
        dataset: A dataset's name, with or without a frame count.

    Returns:
        The mean `SCORES`, and "ms" from `build_timing_table`, by label.
    """
    means = get_mean_scores(run, build_table_rows(run), dataset)
    return means[SCORES].assign(ms=build_timing_table(run).ms)


def score_real_dataset(run: Run, dataset: str) -> dict[str, pd.DataFrame]:
    """Score all the weights that can be scored on one of the poster's datasets.

    Args:
        run: Selects the scale, seed, device and result store.
        dataset: A key of `PROTOCOLS`.

    Returns:
        Tables of mean scores by label. `AUTHORS_WEIGHTS` is present if the dataset and a checkpoint
        have been downloaded, `FINAL_WEIGHTS` if the run trains on the dataset, and `BEST_WEIGHTS`
        if its FV and DFV also stored their weights with the best validation score.
    """
    protocol = PROTOCOLS[dataset]
    tables = {}
    authors_rows = _find_authors_rows()
    if (
        authors_rows
        and dataset in depth_sets.list_available_manual_datasets()
        and run.scale != "smoke"
    ):
        # The user downloaded these files, so their scores cannot be among the shipped results.
        local_run = replace(run, results="") if run.results == SHIPPED_ONLY else run
        tables[AUTHORS_WEIGHTS] = get_mean_scores(local_run, authors_rows, protocol)[SCORES]
    if dataset in run.real_datasets:
        tables[FINAL_WEIGHTS] = build_score_table(run, protocol)
        rows = evaluation.build_poster_rows(run)
        if all(_has_best_weights(run, row) for row in rows.values()):
            best_rows = {label: replace(row, use_best_weights=True) for label, row in rows.items()}
            tables[BEST_WEIGHTS] = get_mean_scores(run, best_rows, protocol)[SCORES]
    return tables


def build_poster_table(run: Run, dataset: str) -> pd.DataFrame:
    """Build the poster's Table 1 or 2, with the rows of `score_real_dataset` under its own.

    Args:
        run: Selects the scale, seed, device and result store.
        dataset: A key of `PROTOCOLS`.

    Returns:
        `SCORES` and "ms" by (label, source).
    """
    tables = {"as printed": published_results.TABLES[dataset]} | score_real_dataset(run, dataset)
    combined = pd.concat(tables).swaplevel()
    labels = list(combined.index.unique(0))
    return combined.loc[labels]


def build_substitute_table(run: Run) -> pd.DataFrame:
    """Interleave the poster's Table 1 with our scores on frames rendered over FoD500's depth maps.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        `SCORES` by (label, source).
    """
    means = get_mean_scores(run, build_table_rows(run), depth_sets.FOD500_MAPS)
    tables = {
        "FoD500, as printed": published_results.TABLES["fod500"][SCORES],
        SUBSTITUTE_LABEL: means[SCORES],
    }
    combined = pd.concat(tables).swaplevel()
    return combined.loc[list(means.index)]


def build_hci_table(run: Run) -> pd.DataFrame:
    """Tabulate the errors on HCI from 5 frames and from all 30. DDFF accepts only 5.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The correlation and the fitted RMS, in frames, for each frame count, by label.
    """
    rows = build_table_rows(run)
    variable_length_rows = {label: row for label, row in rows.items() if row.method != "ddff"}
    means_by_suffix = {
        ", 5 frames": get_mean_scores(run, rows, "hci-5"),
        ", 30 frames": get_mean_scores(run, variable_length_rows, "hci"),
    }
    columns = ["correlation", "fitted RMS"]
    tables = [means[columns].add_suffix(suffix) for suffix, means in means_by_suffix.items()]
    return pd.concat(tables, axis=1)


def build_budget_table(run: Run) -> pd.DataFrame:
    """Tabulate each method's run time, size and training budget.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        A table by label. The columns for the published size are empty except for reduced widths.
    """
    rows = build_method_rows(run)
    timings = build_timing_table(run)
    published_sizes = {
        label: f"{costs.count_published_parameters(row):,}" if row.is_narrow else ""
        for label, row in rows.items()
    }
    columns = {
        "ms": timings.ms,
        "ms at published size": timings.published,
        "parameters at published size": published_sizes,
    }
    table = pd.DataFrame(columns, index=list(rows))
    return costs.add_budget_column(run, table, rows)


def compute_seed_statistics(run: Run, rows: Mapping[str, Row]) -> pd.DataFrame:
    """Collect the statistics that compare networks with and without the differentiation.

    Args:
        run: Selects the scale, seed, device and result store.
        rows: Trained networks that have an uncertainty, by table label.

    Returns:
        Columns by (label, seed). All but "HCI fitted RMS" are for the ray-traced scenes. "MSE
        removed by φ" is the relative fall in MSE without the 20 % of pixels with the largest φ.
    """
    traced_scores = evaluation.get_scores_by_seed(run, rows, "traced")
    hci_scores = evaluation.get_scores_by_seed(run, rows, "hci-5")
    statistics = traced_scores[["MSE", "delta1", "avgUnc."]]
    statistics["HCI fitted RMS"] = hci_scores["fitted RMS"]
    statistics["MSE removed by φ"] = 1 - traced_scores["spread 20"] / traced_scores.MSE
    return statistics


def build_seed_table(run: Run) -> pd.DataFrame:
    """Summarize `compute_seed_statistics` for FV, DFV and the two briefly trained BandNets.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        Cells "mean ± standard deviation", by label.
    """
    rows = evaluation.build_poster_rows(run) | evaluation.build_bandnet_rows(run)
    statistics = compute_seed_statistics(run, rows)
    return format_mean_and_std(statistics, ".3f")


def build_frame_count_table(run: Run, dataset: str, score: str) -> pd.DataFrame:
    """Tabulate one score against the number of frames, for RDF and two BandNets.

    Args:
        run: Selects the scale, seed, device and result store.
        dataset: A dataset's name, without a frame count.
        score: A column of `evaluation.score_stack`.

    Returns:
        The mean score, with one column per method, indexed by `FRAME_COUNTS`. A smoke run uses
        every second count.
    """
    all_rows = build_method_rows(run) | evaluation.build_bandnet_rows(run)
    rows = {label: all_rows[label] for label in ("RDF", f"short {BANDNET}", BANDNET)}
    frame_counts = FRAME_COUNTS[::2] if run.scale == "smoke" else FRAME_COUNTS
    datasets = [f"{dataset}-{frame_count}" for frame_count in frame_counts]
    scores = evaluation.get_scores(run, rows, *datasets)[score]
    means = scores.groupby(["set", "row"], sort=False).mean()
    table = means.unstack(sort=False).set_axis(frame_counts)
    return table.rename_axis(index="frames", columns=None)


def _find_authors_rows() -> dict[str, Row]:
    """Return a row for each of the authors' checkpoints that has been downloaded."""
    rows = {}
    for method in ("fv", "dfv"):
        path = depth_sets.get_checkpoint_path(method)
        if path.exists():
            rows[method.upper()] = Row(method, weights_path=path)
    return rows


def _has_best_weights(run: Run, row: Row) -> bool:
    """Test whether a row's training stored the weights with the best validation score."""
    path = row.ensure_weights(run)
    return path is not None and get_best_weights_path(path).exists()
