"""Format a table as CSV in which every number has a cell of its own."""

import re
from numbers import Real

import pandas as pd

from mfif_core.comparison.export import format_csv_table

_NUMBER = r"[-+]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d+)?"
_PERCENT = r"(?:\s?%)?"
_MARGIN = rf"±\s?(?P<margin>{_NUMBER}){_PERCENT}"
_INTERVAL = rf"[(\[](?P<lower>{_NUMBER}){_PERCENT}(?:,| to)\s(?P<upper>{_NUMBER}){_PERCENT}[)\]]"
#: A formatted number, such as "-0.02", "12 %", "0.72 ± 0.01" or "0.3 (0.1, 0.5) *". A note may
#: follow only a margin or an interval, so that "7,042 weights" remains text.
_NUMERIC_CELL_PATTERN = re.compile(
    rf"(?P<value>{_NUMBER})\s?(?P<unit>%)?(?:\s?(?:{_MARGIN}|{_INTERVAL})\s?(?P<note>.*))?"
)
#: The parts of a cell in the order of their columns, and the suffix of each column's header.
_HEADER_SUFFIXES = {
    "value": "",
    "margin": " (plus or minus)",
    "lower": " (lower bound)",
    "upper": " (upper bound)",
    "unit": " (unit)",
    "note": " (note)",
}
_TEXT_PARTS = ("unit", "note")


def format_table_as_csv(values: pd.DataFrame) -> str:
    """Format a table as CSV, with separate columns for margins, interval bounds and notes.

    Args:
        values: A table of numbers, which keep their full precision, and of text.

    Returns:
        One header line, then one line a row. The index levels are the first columns.
    """
    columns: list[list[object]] = []
    for level, name in enumerate(values.index.names):
        header = name or f"label {level + 1}"
        columns.append([header, *values.index.get_level_values(level)])
    for name, cells in zip(values.columns.to_flat_index(), values.to_numpy(object).T, strict=True):
        header = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
        columns += _split_column(header, list(cells))
    return format_csv_table(zip(*columns, strict=True))


def _split_column(header: str, cells: list[object]) -> list[list[object]]:
    """Return a column for each part that occurs in `cells`, with its header as the first item."""
    parsed_cells = [_parse_cell(cell) for cell in cells]
    used_parts = set().union(*parsed_cells)
    if "value" not in used_parts:
        return [[header, *(parts.get("note") for parts in parsed_cells)]]
    columns = []
    for part, suffix in _HEADER_SUFFIXES.items():
        if part in used_parts:
            columns.append([header + suffix, *(parts.get(part) for parts in parsed_cells)])
    return columns


def _parse_cell(cell: object) -> dict[str, object]:
    """Split a cell into the parts that `_HEADER_SUFFIXES` names. Any other text is a note."""
    if pd.isna(cell) or cell == "":
        return {}
    if isinstance(cell, Real):
        return {"value": cell}
    text = str(cell).replace("\N{MINUS SIGN}", "-").strip()
    # The standard deviation of a single seed is undefined.
    match = _NUMERIC_CELL_PATTERN.fullmatch(text.removesuffix(" ± nan"))
    if match is None:
        return {"note": cell}
    parts: dict[str, object] = {}
    for part, part_text in match.groupdict().items():
        if part_text:
            parts[part] = part_text if part in _TEXT_PARTS else _parse_number(part_text)
    return parts


def _parse_number(text: str) -> int | float:
    """Convert text that matches `_NUMBER` to an int, or to a float if it has a fraction."""
    digits = text.replace(",", "")
    return int(digits) if digits.lstrip("+-").isdigit() else float(digits)
