"""Report a row's parameter count and training budget.

A function that reads results computes the missing ones first. It raises `MissingResultError` if
the run may only read shipped results, and `JobsFailedError` if a computation fails.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from mfif_core.networks import storage
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run
from mfif_experiments.training.recipe import NETWORK_CLASSES

#: The heading of the column that `add_budget_column` appends.
BUDGET_COLUMN = "size and training"


def count_parameters(network: nn.Module) -> int:
    """Count a network's trainable parameters.

    Args:
        network: A module on any device, including "meta".

    Returns:
        The number of scalars that require a gradient. Buffers are excluded.
    """
    return sum(tensor.numel() for tensor in network.parameters() if tensor.requires_grad)


def count_row_parameters(row: Row) -> int:
    """Count the trainable parameters of a row's network, at the size that its recipe trains.

    Args:
        row: The method and its weights.

    Returns:
        The number of scalars, or 0 if the row has no recipe.
    """
    if row.recipe is None:
        return 0
    return count_parameters(row.recipe.build_network())


def count_published_parameters(row: Row) -> int:
    """Count the trainable parameters of a row's network at its published size.

    Args:
        row: The method and its weights.

    Returns:
        The number of scalars. It differs from `count_row_parameters` only at reduced width.
    """
    if not row.is_narrow:
        return count_row_parameters(row)
    with torch.device("meta"):
        network = NETWORK_CLASSES[row.method]()
    return count_parameters(network)


def load_training_record(run: Run, row: Row) -> dict[str, Any]:
    """Load the metadata that is stored with a row's weights.

    Args:
        run: Selects the scale, seed, device and result store.
        row: A row that has weights.

    Returns:
        The record, which includes "settings", "losses", "seconds" and the provenance.
    """
    weights_path = row.ensure_weights(run)
    assert weights_path is not None
    return storage.load_record(weights_path)


def format_budget(run: Run, row: Row) -> str:
    """Describe a row's size and training, to distinguish it from the published network.

    Args:
        run: Selects the scale, seed, device and result store.
        row: The method and its weights.

    Returns:
        The parameter count, and the steps and minutes of all training stages; or "not trained".
    """
    if row.recipe is None:
        return "not trained"
    record = load_training_record(run, row)
    prefix = "stand-in, " if row.method == "pcnn" else ""
    if row.is_narrow:
        prefix += "reduced width, "
    processor = "CPU" if record["device"] == "cpu" else "GPU"
    minutes = (record["seconds"] + record.get("earlier_seconds", 0)) / 60
    step_count = sum(stage.steps for stage in row.recipe.list_stages())
    training = f"{step_count:,} steps, {minutes:.1f} min on a {processor}"
    return f"{prefix}{count_row_parameters(row):,} parameters; {training}"


def add_budget_column(run: Run, table: pd.DataFrame, rows: Mapping[str, Row]) -> pd.DataFrame:
    """Append each row's `format_budget` text to a table.

    Args:
        run: Selects the scale, seed, device and result store.
        table: A table whose index holds keys of `rows`.
        rows: The methods, by table label.

    Returns:
        A copy of `table` with the column `BUDGET_COLUMN`.
    """
    budgets = [format_budget(run, rows[label]) for label in table.index]
    return table.assign(**{BUDGET_COLUMN: budgets})


def build_narrow_labels(rows: Mapping[str, Row]) -> dict[str, str]:
    """Build labels that distinguish a reduced-width model from the published one.

    Args:
        rows: The methods, by table label.

    Returns:
        A mapping for `DataFrame.rename`, which appends " (reduced width)" to those rows' labels.
    """
    return {
        label: f"{label} (reduced width)" if row.is_narrow else label for label, row in rows.items()
    }


def format_narrow_note(rows: Mapping[str, Row]) -> str:
    """State which networks are smaller than the published ones.

    Args:
        rows: The methods, by table label.

    Returns:
        A note for the reader that lists the reduced-width models, or says that there are none.
    """
    labels = [label for label, row in rows.items() if row.is_narrow]
    if not labels:
        return "Every network here has its published size."
    return (
        f"Our versions of {', '.join(labels)} are reduced-width models, with fewer channels and "
        "less training than the published networks. The originals may not share their errors."
    )


def build_loss_table(run: Run, rows: Mapping[str, Row]) -> pd.DataFrame:
    """Tabulate the recorded training losses.

    Args:
        run: Selects the scale, seed, device and result store.
        rows: Trained methods, by table label.

    Returns:
        One column per row, indexed by the percentage of the training that was complete.
    """
    curves = {}
    for label, row in rows.items():
        losses = load_training_record(run, row)["losses"]
        percentages = np.linspace(0, 100, len(losses) + 1)[1:]
        curves[label] = pd.Series(losses, percentages)
    return pd.DataFrame(curves).rename_axis("share of the training (%)")
