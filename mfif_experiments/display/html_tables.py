"""Format the cells and labels of a table as HTML."""

import re
from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

#: The number of decimal places of a column for which the caller specifies none.
DEFAULT_DECIMAL_COUNT = 2
#: A longer cell gets the class `words`, whose minimum width prevents a line break after each word.
MAX_SHORT_CELL_CHARACTERS = 21


def format_label(label: object) -> str:
    """Escape a label or sentence, and typeset score names such as Q_G with a subscript.

    Args:
        label: Plain text, or any value that `str` converts to it.

    Returns:
        An HTML fragment.
    """
    escaped_text = escape(str(label))
    return re.sub(r"Q_([A-Z]+)", r"<i>Q</i><sub>\1</sub>", escaped_text)


def format_values(values: pd.DataFrame, decimal_counts: Mapping[str, int]) -> pd.DataFrame:
    """Round floats, group the digits of integers, and replace missing values by empty strings.

    Args:
        values: A table of any dtypes.
        decimal_counts: The number of decimal places, by column. It may omit columns.

    Returns:
        A table of plain-text strings with the same index and columns.
    """

    def format_column(column: pd.Series) -> pd.Series:
        decimal_count = decimal_counts.get(column.name, DEFAULT_DECIMAL_COUNT)
        return column.map(lambda value: _format_value(value, decimal_count))

    return values.astype(object).apply(format_column)


def find_best_cells(
    values: pd.DataFrame,
    decimal_counts: Mapping[str, int],
    maximized_columns: Sequence[str],
    minimized_columns: Sequence[str],
) -> dict[str, pd.Series]:
    """Find the best values of some columns. Values that are equal after rounding are tied.

    Args:
        values: A table. With a MultiIndex, only rows with the same last level are compared.
        decimal_counts: The number of decimal places, by column. It may omit columns.
        maximized_columns: The columns in which a higher value is better.
        minimized_columns: The columns in which a lower value is better.

    Returns:
        A boolean mask over the rows for each of those columns. A row that is compared with no
        other is never marked.
    """
    is_grouped = values.index.nlevels > 1
    group_keys = values.index.get_level_values(-1) if is_grouped else [0] * len(values)
    best_masks = {}
    for column in (*maximized_columns, *minimized_columns):
        sign = 1 if column in maximized_columns else -1
        decimal_count = decimal_counts.get(column, DEFAULT_DECIMAL_COUNT)
        scores = values[column].round(decimal_count) * sign
        groups = scores.groupby(group_keys)
        is_maximum = scores == groups.transform("max")
        is_compared = groups.transform("size") > 1
        best_masks[column] = is_maximum & is_compared
    return best_masks


def build_table_element(formatted_cells: pd.DataFrame, bold_masks: Mapping[str, pd.Series]) -> str:
    """Convert a table of plain text to HTML.

    Args:
        formatted_cells: The result of `format_values`.
        bold_masks: For some columns, a boolean mask of the rows that are set in bold.

    Returns:
        A `table` element in which all text is escaped.
    """
    html_cells = formatted_cells.map(_escape_cell)
    for column, bold_mask in bold_masks.items():
        bold_cells = "<b>" + html_cells[column] + "</b>"
        html_cells[column] = html_cells[column].mask(bold_mask, bold_cells)
    html_cells = html_cells.rename(index=_escape_cell, columns=format_label)
    with pd.option_context("display.max_colwidth", None):
        return html_cells.to_html(escape=False, border=0)


def _format_value(value: object, decimal_count: int) -> str:
    """Return one cell as plain text."""
    if value is None or isinstance(value, float):
        return "" if pd.isna(value) else f"{value:.{decimal_count}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _escape_cell(value: object) -> str:
    """Return a cell or row label as HTML, with no line break after a plus-minus sign."""
    html = escape(str(value)).replace("± ", "±&nbsp;")
    if len(html) > MAX_SHORT_CELL_CHARACTERS:
        return f'<span class="words">{html}</span>'
    return html
