"""Tabulate parameter counts and run times beside those of the paper's Tables 1 and 3.

A function that reads results computes the missing ones first. It raises `MissingResultError` if
the run may only read shipped results, and `JobsFailedError` if a computation fails.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import pandas as pd
from numpy.typing import NDArray

from mfif_core.networks.dtmnet import WINDOW_SIZE
from mfif_experiments.dtmnet import evaluation, published_results, stacks, sweeps
from mfif_experiments.results import costs, timing
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run


def build_cost_rows(run: Run) -> dict[str, Row]:
    """Build the rows of Table 3.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The methods, by label. As in the paper, DTMNet runs on one order of its sources.
    """
    rows = evaluation.build_method_rows(run)
    rows["DTMNet"] = replace(rows["DTMNet"], both_orders=False)
    return rows


def build_timing_table(run: Run, rows: Mapping[str, Row]) -> pd.DataFrame:
    """Tabulate the time that each row takes to fuse the first pair of Lytro.

    Args:
        run: Selects the scale, seed, device and result store.
        rows: The methods, by table label.

    Returns:
        The columns "seconds" and "published" of `timing.measure_timings`.
    """

    @cache
    def load_pair() -> list[NDArray]:
        """Load the pair on first use, so that stored timings need no data."""
        frames, _ = stacks.load_stack(run, "lytro", "01")
        return frames

    def fuse_pair(row: Row) -> None:
        """Fuse the pair. On the CPU, DTMStack runs as shipped, in ONNX Runtime."""
        if row.method == "dtmstack" and run.device == "cpu":
            row = Row(row.method)
        evaluation.fuse_frames(run, row, load_pair())

    return timing.measure_timings(run, "timings", rows, fuse_pair, repeat_count=3)


def build_table_3(run: Run) -> pd.DataFrame:
    """Build Table 3, with our parameter counts and times beside the paper's.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        Millions of parameters, seconds per pair and the training budget, by label.
    """
    rows = build_cost_rows(run)
    timings = build_timing_table(run, rows)
    millions = {}
    for label, row in rows.items():
        parameter_count = costs.count_published_parameters(row)
        millions[label] = parameter_count / 1e6 if parameter_count else None
    columns = {
        "paper: parameters (millions)": published_results.TABLE_3.millions,
        "published design: parameters (millions)": millions,
        "paper: seconds": published_results.TABLE_3.seconds,
        "ours: seconds": timings.seconds,
        "ours at published size: seconds": timings.published,
    }
    table = pd.DataFrame(columns, index=list(rows))
    return costs.add_budget_column(run, table, rows)


def build_order_cost_table(run: Run, orders: Sequence[int] = sweeps.ORDERS) -> pd.DataFrame:
    """Build the last two columns of Table 1, with our values beside the paper's.

    Args:
        run: Selects the scale, seed, device and result store.
        orders: The kernel orders p to list.

    Returns:
        Parameter counts and seconds per pair, indexed by "p = ORDER".
    """
    rows = sweeps.build_order_rows(run, sweeps.PAPER_RECIPE, orders)
    trained_counts = {label: costs.count_row_parameters(row) for label, row in rows.items()}
    fixed_counts = [_count_fixed_parameters(order) for order in orders]
    columns = {
        "paper: parameters": published_results.TABLE_1.parameters,
        "trainable parameters": pd.Series(trained_counts),
        "with the fixed kernels": pd.Series(trained_counts) + fixed_counts,
        "paper: seconds": published_results.TABLE_1.seconds,
        "ours: seconds": build_timing_table(run, rows).seconds,
    }
    return pd.DataFrame(columns).loc[list(rows)]


def _count_fixed_parameters(order: int) -> int:
    """Count the entries of DTMConv's kernels, plus one bias per kernel."""
    kernel_count = (order + 1) * (order + 2) // 2
    return kernel_count * (WINDOW_SIZE**2 + 1)
