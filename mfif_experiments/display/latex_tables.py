"""Format a table as ASCII LaTeX that compiles without any package."""

import re
import unicodedata
from collections.abc import Mapping

import pandas as pd

from mfif_core.comparison.export import escape_latex, format_latex_table

#: A column with a longer cell wraps its lines, so that the table fits the page.
MAX_UNWRAPPED_CELL_CHARACTERS = 40
#: The fraction of the line width that the wrapping columns share, and the most that one gets.
TOTAL_WRAPPED_WIDTH_FRACTION = 0.75
MAX_WRAPPED_WIDTH_FRACTION = 0.3

#: Markup in a label: a MyST citation, a code span, or a metric name such as Q_G.
_MARKUP_PATTERN = re.compile(r"(\{cite[:\w]*\}`[-\w:, ]+`|`[^`]+`|\bQ_[A-Z]+)")
_SYMBOLS = {
    # At the start of a row, these two would be arguments of the preceding `\\`.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "≈": r"$\approx$",
    "→": r"$\to$",
    "·": r"$\cdot$",
    "²": "$^2$",
    "³": "$^3$",
    "°": r"$^\circ$",
    "\N{MICRO SIGN}": r"$\mu$",
    "†": r"\dag{}",
    "✔": r"$\surd$",
    "✘": r"$\times$",
    "◐": r"$\odot$",
    "○": r"$\circ$",
    "…": r"\ldots{}",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
    "\N{LEFT SINGLE QUOTATION MARK}": "`",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "“": "``",
    "”": "''",
    "\N{NO-BREAK SPACE}": "~",
    "\n": " ",
}
#: The Greek letters for which LaTeX has a command.
_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
#: The accent command for each combining character.
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING CEDILLA}": "c",
}


def format_table_as_latex(
    title: str, formatted_cells: pd.DataFrame, bold_masks: Mapping[str, pd.Series]
) -> str:
    """Format a table as a `tabular` environment, below a comment with its title.

    Args:
        title: What the values measure, as plain text.
        formatted_cells: The cells as plain text. The index levels become the first columns.
        bold_masks: For some columns, a boolean mask of the rows that are set in bold.

    Returns:
        Lines that each end in a line feed.
    """
    latex_cells = formatted_cells.map(convert_to_latex)
    for column, bold_mask in bold_masks.items():
        bold_cells = r"\textbf{" + latex_cells[column] + "}"
        latex_cells[column] = latex_cells[column].mask(bold_mask, bold_cells)

    index = formatted_cells.index
    columns = []
    for level, name in enumerate(index.names):
        labels = [name or "", *index.get_level_values(level)]
        columns.append([convert_to_latex(label) for label in labels])
    for name, cells in latex_cells.items():
        header = " ".join(map(str, name)) if isinstance(name, tuple) else name
        columns.append([convert_to_latex(header), *cells])

    rows = list(zip(*_wrap_long_columns(columns), strict=True))
    return f"% {convert_to_latex(title)}\n{format_latex_table(rows)}"


def convert_to_latex(label: object) -> str:
    """Convert a label or a sentence to ASCII LaTeX for text mode.

    Args:
        label: Plain text, or any value that `str` converts to it. Citations, code spans and metric
            names are typeset. A character without a LaTeX command becomes its code point.

    Returns:
        A LaTeX fragment.
    """
    fragments = _MARKUP_PATTERN.split(unicodedata.normalize("NFC", str(label)))
    fragments[::2] = map(_escape_text, fragments[::2])
    fragments[1::2] = map(_convert_markup, fragments[1::2])
    return "".join(fragments)


def _convert_markup(markup: str) -> str:
    """Convert a match of `_MARKUP_PATTERN` to LaTeX."""
    if markup.startswith("Q_"):
        return rf"$Q_\mathrm{{{markup.removeprefix('Q_')}}}$"
    role, content, _ = markup.split("`")
    if role:
        return rf"\cite{{{content.replace(' ', '')}}}"
    return rf"\texttt{{{_escape_text(content)}}}"


def _escape_text(text: str) -> str:
    """Convert text without markup to LaTeX, with a minus sign in each negative number."""
    text = re.sub(r"(?<![\w-])-(?=\d)", "\N{MINUS SIGN}", text)
    return "".join(map(_escape_character, text))


def _escape_character(character: str) -> str:
    """Return the ASCII LaTeX that prints `character`."""
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character.isascii() and character.isprintable():
        return escape_latex(character)
    if character in _GREEK_LETTERS:
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        command = name.capitalize() if character.isupper() else name.lower()
        return f"$\\{command}$"
    decomposed = unicodedata.normalize("NFD", character)
    if decomposed[0].isascii() and decomposed[1:] in _ACCENTS:
        return f"\\{_ACCENTS[decomposed[1:]]}{{{decomposed[0]}}}"
    return f"U+{ord(character):04X}"


def _wrap_long_columns(columns: list[list[str]]) -> list[list[str]]:
    """Put each cell of the columns with long text in a paragraph box of fixed width."""
    is_long = [max(map(len, cells)) > MAX_UNWRAPPED_CELL_CHARACTERS for cells in columns]
    shared_fraction = TOTAL_WRAPPED_WIDTH_FRACTION / max(sum(is_long), 1)
    width = rf"{min(shared_fraction, MAX_WRAPPED_WIDTH_FRACTION):.2f}\linewidth"
    wrapped_columns = []
    for cells, should_wrap in zip(columns, is_long, strict=True):
        boxes = [rf"\parbox[t]{{{width}}}{{\raggedright {cell}\strut}}" for cell in cells]
        wrapped_columns.append(boxes if should_wrap else cells)
    return wrapped_columns
