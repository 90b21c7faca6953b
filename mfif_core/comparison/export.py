"""Format any table as plain text, CSV, Markdown or LaTeX. The first row is always the header."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_MARKDOWN_SPECIAL = re.compile(r"[][\\`*_<>|&$~!]")
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def escape_formula(value: object) -> object:
    """Keep a spreadsheet from evaluating a CSV cell.

    Args:
        value: The cell's value, of any type.

    Returns:
        A string that starts like a formula with an apostrophe before it; any other value as it is.
    """
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value


def escape_markdown(text: str) -> str:
    """Make text literal in a cell of a Markdown table.

    Args:
        text: One line of any text.

    Returns:
        The text with a backslash before each character that is markup.
    """
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


def escape_latex(text: str) -> str:
    """Make text literal in LaTeX's text mode.

    Args:
        text: One line of any text.

    Returns:
        The text with each special character replaced by the command that prints it.
    """
    return text.translate(_LATEX_ESCAPES)


def format_text_table(rows: Sequence[Sequence[str]]) -> str:
    """Lay out a table for a terminal.

    Args:
        rows: Rows of equal length.

    Returns:
        Left-aligned columns, two spaces apart, without a final newline.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        padded_cells = map(str.ljust, row, widths, strict=True)
        lines.append("  ".join(padded_cells).rstrip())
    return "\n".join(lines)


def format_csv_table(rows: Iterable[Iterable[object]]) -> str:
    """Format a table as CSV, with `escape_formula` applied to every cell.

    Args:
        rows: Rows of strings and numbers. Floats keep their full precision.

    Returns:
        Lines that each end in a line feed.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    for row in rows:
        writer.writerow(map(escape_formula, row))
    return buffer.getvalue()


def format_markdown_rows(rows: Sequence[Sequence[object]], *, right_align: bool = False) -> str:
    """Format a table as a Markdown pipe table.

    Args:
        rows: Rows of equal length. Each cell is converted by `str`, and may contain markup.
        right_align: Whether to right-align every column but the first.

    Returns:
        Lines that each end in a line feed.
    """
    header, *body = rows
    value_delimiter = "--:" if right_align else "---"
    delimiters = ["---"] + [value_delimiter] * (len(header) - 1)
    lines = [" | ".join(map(str, row)) for row in (header, delimiters, *body)]
    return "".join(f"| {line} |\n" for line in lines)


def format_latex_table(rows: Sequence[Sequence[str]]) -> str:
    """Format a table as a `tabular` environment that needs no package.

    Args:
        rows: Rows of equal length, whose cells are LaTeX. All columns but the first are
            right-aligned, and a hyphen at the start of their cells becomes a minus sign.

    Returns:
        Lines that each end in a line feed.
    """
    column_specification = "l" + "r" * (len(rows[0]) - 1)
    header_line, *body_lines = (" & ".join(row).replace("& -", "& $-$") + r" \\" for row in rows)
    lines = [
        rf"\begin{{tabular}}{{{column_specification}}}",
        r"\hline",
        header_line,
        r"\hline",
        *body_lines,
        r"\hline",
        r"\end{tabular}",
    ]
    return "".join(f"{line}\n" for line in lines)
