"""Format a table for a Markdown page of the book to include."""

import pandas as pd

from mfif_core.comparison.export import format_markdown_rows


def format_markdown_table(table: pd.DataFrame) -> str:
    """Format a table as a Markdown pipe table.

    Args:
        table: Values are converted by `str`, without rounding or escaping. NaN becomes an empty
            cell, and the index becomes the first column.

    Returns:
        The header, the separator and the rows, each terminated by a newline.
    """
    header = ["", *table.columns]
    body = table.astype(object).fillna("").itertuples()
    return format_markdown_rows([header, *body])
