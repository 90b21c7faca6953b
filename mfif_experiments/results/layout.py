"""Combine and format result tables for display."""

import pandas as pd


def interleave_tables(**tables: pd.DataFrame) -> pd.DataFrame:
    """Interleave tables so that rows with the same label are adjacent.

    Args:
        **tables: The tables, by source name. An underscore in a name is shown as a space.

    Returns:
        A table indexed by (label, source), with the labels of the last table in its order.
    """
    tables_by_source = {name.replace("_", " "): table for name, table in tables.items()}
    last_table = list(tables.values())[-1]
    combined = pd.concat(tables_by_source).swaplevel()
    return combined.loc[last_table.index]


def format_mean_and_std(scores_by_seed: pd.DataFrame, format_spec: str = ".4f") -> pd.DataFrame:
    """Summarize scores over seeds as text.

    Args:
        scores_by_seed: Scores indexed by (label, seed).
        format_spec: The format of both numbers.

    Returns:
        Cells "mean ± sample standard deviation", indexed by label.
    """
    groups = scores_by_seed.groupby(level=0, sort=False)
    means = groups.mean().map(lambda value: f"{value:{format_spec}}")
    deviations = groups.std().map(lambda value: f" ± {value:{format_spec}}")
    return means + deviations
