"""Parse focus distances from a command-line argument or a text file."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from mfif_stack.errors import InputError
from mfif_stack.io.order import sort_paths_numerically

#: A longer file is rejected unread, since it is unlikely to be a list of distances.
MAX_FILE_CHARACTERS = 1_000_000
#: An error message quotes this many characters of a line.
MAX_QUOTED_CHARACTERS = 40
#: The units of length that are recognized beside a distance.
LENGTH_UNITS = frozenset({"m", "cm", "mm", "um", "µm", "nm", "in", "ft"})

_COMMA_ADVICE = "write decimals with a point, and one distance a line or all on one line"
#: An argument that contains only numbers and separators.
_INLINE_LIST = re.compile(r"([-+\d.,;\s\[\]e∞]|inf(inity)?|nan)*", re.IGNORECASE)
_CELL_SEPARATOR = r"[,;\t]"


@dataclass(frozen=True)
class _Row:
    """One parsed line.

    Attributes:
        text: The line without its comment.
        location: Its line number and beginning, for error messages.
        values: The numbers in its numeric cells.
        labels: Its other cells, in lower case and without quotes.
    """

    text: str
    location: str
    values: list[float]
    labels: list[str]


def parse_distances_argument(text: str, names: Sequence[str]) -> list[float]:
    """Parse the value of `--distances`.

    Args:
        text: A list of numbers, or the path of a file for `read_distances`.
        names: The file name of each frame.

    Returns:
        One distance for each of `names`, in that order.

    Raises:
        InputError: As in `read_distances`.
    """
    # `is_file` returns False for a list that is too long to be a file name.
    if _INLINE_LIST.fullmatch(text) and not Path(text).is_file():
        return _parse_text(text, "--distances", names)
    return read_distances(text, names)


def read_distances(path: str | os.PathLike[str], names: Sequence[str]) -> list[float]:
    """Read a UTF-8 file with one distance per line, or all on one line, below any header.

    A line may also hold a frame's file name, which assigns the distance to that frame.

    Args:
        path: The text or CSV file.
        names: The file name of each frame.

    Returns:
        One distance for each of `names`, in that order.

    Raises:
        InputError: The file cannot be read, is ambiguous, or has another number of distances.
    """
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_FILE_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(text) > MAX_FILE_CHARACTERS or "\0" in text:
        raise InputError(f"{path} is not a list of distances: save it as UTF-8 text, under 1 MB")
    return _parse_text(text, str(path), names)


def _parse_text(text: str, source_name: str, names: Sequence[str]) -> list[float]:
    """Return the distance of each of `names`. `source_name` identifies `text` in errors."""
    stems = [Path(name).stem.casefold() for name in names]
    rows, header = _parse_rows(text, source_name, set(stems))
    _check_single_column(rows, source_name)
    _check_single_unit(rows, source_name)
    values = []
    for row in rows:
        values += row.values
    if len(values) != len(names):
        advice = _explain_count_mismatch(text, header, has_excess=len(values) > len(names))
        raise InputError(
            f"{source_name} has {len(values)} distances for {len(names)} frames{advice}"
        )
    if len(rows) <= 1:
        return values
    return [values[index] for index in _match_rows_to_frames(rows, source_name, names, stems)]


def _parse_row(line: str, line_number: int) -> _Row:
    """Split a line into its numbers and its other cells."""
    text = re.split(r"^\s*#|\s#", line)[0].strip()
    ascii_text = text.replace("∞", "inf").replace("\N{MINUS SIGN}", "-")
    values = []
    labels = []
    for cell in re.split(_CELL_SEPARATOR, ascii_text):
        tokens = re.findall(r"""[^\s"'\[\]]+""", cell)
        try:
            values += [float(token) for token in tokens]
        except ValueError:
            labels.append(cell.strip().strip('"').casefold())
    location = f"line {line_number}: {text[:MAX_QUOTED_CHARACTERS]!r}"
    return _Row(text, location, values, labels)


def _parse_rows(text: str, source_name: str, stems: set[str]) -> tuple[list[_Row], _Row | None]:
    """Return the rows that have numbers, and the last header line above them."""
    rows: list[_Row] = []
    header = None
    for line_number, line in enumerate(text.splitlines(), 1):
        row = _parse_row(line, line_number)
        prefix = f"{source_name}, {row.location}"
        if _has_decimal_comma(row):
            raise InputError(f"{prefix} seems to have a decimal comma: {_COMMA_ADVICE}")
        if row.values:
            rows.append(row)
        elif _has_frame_name(row, stems):
            raise InputError(f"{prefix} names a frame, but has no distance")
        elif row.labels and rows and rows[-1].labels and _has_blank_cell(row):
            raise InputError(f"{prefix} has no distance")
        elif row.labels and rows:
            raise InputError(f"{prefix} is not a number; give no units")
        elif row.labels:
            header = row
    return rows, header


def _has_decimal_comma(row: _Row) -> bool:
    """Return True if a numeric row has a comma between digits, and another separator too."""
    has_comma_between_digits = re.search(r"\d,\d", row.text)
    has_other_separator = re.search(r'\d[\s;"]+\d|\d","\d+,\d', row.text)
    return bool(has_comma_between_digits and has_other_separator and not row.labels)


def _has_blank_cell(row: _Row) -> bool:
    """Return True if a cell holds only spaces and quotes."""
    cells = re.split(_CELL_SEPARATOR, row.text)
    return any(not cell.strip('" ') for cell in cells)


def _has_frame_name(row: _Row, stems: set[str]) -> bool:
    """Return True if a label is a frame's file name, with any directory and suffix."""
    return any(label in stems or PureWindowsPath(label).stem in stems for label in row.labels)


def _check_single_column(rows: list[_Row], source_name: str) -> None:
    """Raise `InputError` if there are several rows and one has several numbers."""
    for row in rows:
        if len(rows) > 1 and len(row.values) > 1:
            raise InputError(
                f"{source_name}, {row.location} has a decimal comma or several columns: "
                f"{_COMMA_ADVICE}"
            )


def _check_single_unit(rows: list[_Row], source_name: str) -> None:
    """Raise `InputError` if the labels, which are otherwise ignored, name different units."""
    units: set[str] = set()
    for row in rows:
        units |= LENGTH_UNITS.intersection(row.labels)
    if len(units) > 1:
        listed_units = ", ".join(sorted(units))
        raise InputError(f"{source_name} mixes units ({listed_units}): give every distance in one")


def _explain_count_mismatch(text: str, header: _Row | None, *, has_excess: bool) -> str:
    """Return the likely cause of too many or too few distances, as the end of a message."""
    if has_excess:
        may_have_decimal_commas = "," in text and "." not in text
        return ": write decimals with a point, not a decimal comma" * may_have_decimal_commas
    if header is None:
        return ""
    cause = "no distance in" if _has_blank_cell(header) else "taken as a header,"
    return f" ({cause} {header.location})"


def _match_rows_to_frames(
    rows: list[_Row], source_name: str, names: Sequence[str], stems: list[str]
) -> list[int]:
    """Return each frame's row index: by file name if the rows have the frames', else in order."""
    row_indices: dict[str, int] = {}
    listed_paths = []
    for row_index, row in enumerate(rows):
        for label in row.labels:
            row_indices[label] = row_index
            row_indices[PureWindowsPath(label).stem] = row_index
            if re.search(r"\.[a-z]\w{1,3}$", label):
                listed_paths.append(Path(label))
    has_unique_stems = len(set(stems)) == len(stems)
    if has_unique_stems and row_indices.keys() & set(stems):
        for name, stem in zip(names, stems, strict=True):
            if stem not in row_indices:
                raise InputError(f"{source_name} names some frames, but has no row for {name}")
        return [row_indices[stem] for stem in stems]
    # The rows name other files, such as those that a stack of arrays was read from.
    if listed_paths != sort_paths_numerically(listed_paths):
        raise InputError(f"{source_name} does not list the frames in numeric order: sort its lines")
    return list(range(len(names)))
