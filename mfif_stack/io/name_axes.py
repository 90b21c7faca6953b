"""Read channel, time and z indices from file names, as acquisition software writes them."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mfif_stack.errors import InputError
from mfif_stack.io.order import parse_numbers

#: A number and the word before it. A capital letter starts a new word, as in "cellZ01".
_COUNTER_PATTERN = re.compile(r"([A-Z]?[a-z]+|[A-Z]+|)[ _=]?(-?\d+(?:\.\d+)?)")
#: Micro-Manager 1.4: img_TIME_CHANNELNAME_Z.
_MICROMANAGER_1_PATTERN = re.compile(r"img_(?P<T>\d{9})_(?P<C>.*)_(?P<Z>\d{3,})")
_AXIS_BY_LABEL = {
    **dict.fromkeys(("c", "ch", "chan", "channel", "w", "wavelength"), "C"),
    **dict.fromkeys(("t", "tp", "time", "timepoint"), "T"),
    **dict.fromkeys(("z", "slice", "plane"), "Z"),
    **dict.fromkeys(("pos", "position", "xy", "series", "tile", "s", "p", "m"), "R"),
}


@dataclass(frozen=True)
class NamedAxes:
    """The axes that file names count.

    Attributes:
        indices: For each axis, each file's index on it.
        is_z_consecutive: The z numbers have no gaps, so adjacent indices are one z step apart.
        channel_names: The channels' names, if the file names hold them.
    """

    indices: dict[str, list[int]]
    is_z_consecutive: bool = False
    channel_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class _ParsedName:
    """The numbers in the stem of a file name.

    Attributes:
        counters: The number of each labeled axis. Axis "R" is the stage position.
        labels: The word that labels each of those axes, such as "ch".
        other_numbers: The numbers that have no label of T, C or Z, in order.
        text: The stem without its numbers.
    """

    counters: dict[str, str]
    labels: dict[str, str]
    other_numbers: list[str]
    text: str


def _parse_name(path: Path) -> _ParsedName:
    """Split the stem of `path` into labeled counters, other numbers and text."""
    counters = {}
    labels = {}
    other_numbers = []
    for label, number in _COUNTER_PATTERN.findall(path.stem):
        axis = _AXIS_BY_LABEL.get(label.lower())
        if axis:
            counters[axis] = number
            labels[axis] = label
        if axis in (None, "R"):
            other_numbers.append(number)
    text = re.sub(r"[-.\d]", "", path.stem)
    return _ParsedName(counters, labels, other_numbers, text)


def _rank_numbers(numbers: Sequence[str]) -> list[int]:
    """Return the dense rank of each number, from 0."""
    values = parse_numbers(list(numbers))
    ranks = {value: rank for rank, value in enumerate(sorted(set(values)))}
    return [ranks[value] for value in values]


def find_named_axes(paths: Sequence[Path], *, is_listed: bool) -> NamedAxes | None:
    """Find the time, channel and z counters in file names.

    Args:
        paths: Files that each hold one focus step.
        is_listed: The user listed the files, so names that differ in words are no error.

    Returns:
        The index of each file on each axis, or None if the names only order one stack's frames.

    Raises:
        InputError: A name lacks the counters that most names have.
    """
    matches = [_MICROMANAGER_1_PATTERN.fullmatch(path.stem) for path in paths]
    valid_matches = [match for match in matches if match]
    if len(valid_matches) * 2 > len(paths):
        _check_names_conform(paths, [match is not None for match in matches])
        return _build_micromanager_axes(valid_matches)

    names = [_parse_name(path) for path in paths]
    axes = Counter(frozenset(name.counters) for name in names).most_common(1)[0][0]
    if not axes:
        return None
    conforming = [name for name in names if name.counters.keys() == axes]
    indices = _index_names(conforming, is_listed=is_listed)
    if indices is None:
        return None
    has_time_or_channel_axis = any(indices["T"]) or any(indices["C"])
    if len(conforming) < len(names) and not has_time_or_channel_axis:
        return None
    _check_names_conform(paths, [name.counters.keys() == axes for name in names])
    return NamedAxes(indices, _is_consecutive(_list_counters(names, "Z")))


def _build_micromanager_axes(matches: list[re.Match[str]]) -> NamedAxes:
    """Return the axes of names that all match `_MICROMANAGER_1_PATTERN`."""
    channel_names = sorted({match["C"] for match in matches})
    z_numbers = [match["Z"] for match in matches]
    indices = {
        "T": _rank_numbers([match["T"] for match in matches]),
        "C": [channel_names.index(match["C"]) for match in matches],
        "Z": _rank_numbers(z_numbers),
    }
    return NamedAxes(indices, _is_consecutive(z_numbers), tuple(channel_names))


def _list_counters(names: list[_ParsedName], axis: str) -> list[str]:
    """Return each name's number on `axis`, with "0" where it has none."""
    return [name.counters.get(axis, "0") for name in names]


def _is_consecutive(numbers: list[str]) -> bool:
    """Return True if the distinct values are at least two, and are 1 apart."""
    values = {float(number) for number in numbers}
    return len(values) > 1 and values == {min(values) + step for step in range(len(values))}


def _index_names(names: list[_ParsedName], *, is_listed: bool) -> dict[str, list[int]] | None:
    """Return the indices on T, C and Z of names that all have the same counters."""
    labels = names[0].labels
    indices = {axis: _rank_numbers(_list_counters(names, axis)) for axis in "TCZR"}
    positions = indices.pop("R")
    outer_axes = [axis for axis in "TC" if any(indices[axis])]
    if outer_axes and not any(indices["Z"]) and not {"Z", "R"} <= labels.keys():
        indices["Z"] = _rank_unlabeled_counter(names) or indices["Z"]
        groups = list(zip(indices["T"], indices["C"], strict=True))
        if max(indices["Z"]) + 1 == len(names) >= 2 * len(set(groups)):
            indices["Z"] = rank_within_groups(groups, indices["Z"])  # one counter for all files
    z_count = max(indices["Z"]) + 1
    if z_count == 1:  # one letter alone, as in t1.jpg, does not identify an axis
        is_explicit = "Z" in labels or any(len(labels[axis]) > 1 for axis in outer_axes)
        return indices if outer_axes and is_explicit else None
    # A counter that changes with every z, such as a timestamp, is no axis.
    if z_count == len(names):
        return indices if not outer_axes and labels.keys() & {"T", "C"} else None
    if outer_axes or any(positions):
        return indices
    text_counts = Counter(name.text for name in names)
    if not is_listed and len(text_counts) > 1 and set(text_counts.values()) == {z_count}:
        return indices  # such as DAPI_z1 and GFP_z1, which the caller rejects as duplicates
    return None


def _rank_unlabeled_counter(names: list[_ParsedName]) -> list[int] | None:
    """Return the ranks of the only other number that varies, as in scan_Ch1_000007."""
    if len({len(name.other_numbers) for name in names}) > 1:
        return None
    columns = zip(*(name.other_numbers for name in names), strict=True)
    varying = [column for column in columns if len(set(column)) > 1]
    return _rank_numbers(varying[0]) if len(varying) == 1 else None


def rank_within_groups(groups: Sequence[Hashable], keys: Sequence[int]) -> list[int]:
    """Rank each key among the keys of its own group.

    Args:
        groups: The group of each item.
        keys: The sort key of each item. Equal keys are ranked in their order.

    Returns:
        The rank of each item, from 0.
    """
    counts: Counter[Hashable] = Counter()
    ranks = [0] * len(keys)
    for index in sorted(range(len(keys)), key=keys.__getitem__):
        ranks[index] = counts[groups[index]]
        counts[groups[index]] += 1
    return ranks


def _check_names_conform(paths: Sequence[Path], is_conforming: list[bool]) -> None:
    """Raise InputError for the first path whose name lacks the counters of the others."""
    if all(is_conforming):
        return
    invalid_path = paths[is_conforming.index(False)]
    valid_path = paths[is_conforming.index(True)]
    raise InputError(
        f"{invalid_path} has no channel, time and z in its name, unlike {valid_path.name}: "
        "move it, or list the files of the stack"
    )
