"""Sort files by the numbers in their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

_NUMBER_PATTERN = re.compile(r"(-?\d+(?:\.\d+)?)")
#: The length of the counter in a camera's file names (the DCF standard), as in IMG_0001.
_COUNTER_DIGIT_COUNT = 4
_COUNTER_PERIOD = 10**_COUNTER_DIGIT_COUNT
#: A larger gap between the sorted counters of a stack means that the counter wrapped around.
_MAX_COUNTER_GAP = 9000


def sort_paths_numerically(paths: Sequence[Path]) -> list[Path]:
    """Sort f2 before f10, z-5 before z0.5, 1.9 before 1.10, and IMG_9999 before IMG_0001.

    Args:
        paths: The files or directories, which need not exist.

    Returns:
        The paths, sorted by their case-folded stems, then by their names, then as paths.
    """
    # Each stem becomes text tokens at even indices and numbers at odd indices.
    tokens_by_path = [_NUMBER_PATTERN.split(path.stem.casefold()) for path in paths]
    # Numbers that follow the same text tokens form one group, which is parsed together.
    path_indices_by_prefix: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for path_index, tokens in enumerate(tokens_by_path):
        for token_index in range(1, len(tokens), 2):
            prefix = tuple(tokens[:token_index:2])
            path_indices_by_prefix[prefix].append(path_index)

    sort_keys: list[list[object]] = [list(tokens) for tokens in tokens_by_path]
    for prefix, path_indices in path_indices_by_prefix.items():
        token_index = 2 * len(prefix) - 1
        numbers = [tokens_by_path[path_index][token_index] for path_index in path_indices]
        for path_index, value in zip(path_indices, parse_numbers(numbers), strict=True):
            sort_keys[path_index][token_index] = value
    names = [path.name for path in paths]
    entries = sorted(zip(sort_keys, names, paths, strict=True))
    return [path for _, _, path in entries]


def parse_numbers(numbers: list[str]) -> list[tuple[float, ...]]:
    """Convert the corresponding numbers of several names to sort keys.

    The numbers as a group decide whether "-" is a sign or a hyphen, whether "." is a decimal point
    or a version separator, and whether a camera's counter wrapped around.

    Args:
        numbers: One string from each name, such as "007", "-2.5" or "1.10".

    Returns:
        A key for each: (value,), or (major, minor) if they are version numbers.
    """
    if all(number.startswith("-") for number in numbers):  # a hyphen, as in img-1
        numbers = [number[1:] for number in numbers]
    if _are_version_numbers(numbers):
        return [tuple(map(float, number.split("."))) for number in numbers]
    values = [float(number) for number in numbers]
    is_counter = all(len(number) == _COUNTER_DIGIT_COUNT and number.isdigit() for number in numbers)
    if is_counter and len(values) > 1:
        values = _unwrap_counter(values)
    return [(value,) for value in values]


def _are_version_numbers(numbers: list[str]) -> bool:
    """Return True for a group such as 1.9 and 1.10, where a decimal would have been 1.1."""
    fractions = [number.partition(".")[2] for number in numbers]
    has_trailing_zero = any(len(digits) > 1 and digits.endswith("0") for digits in fractions)
    fraction_lengths = {len(digits) for digits in fractions}
    return has_trailing_zero and all(fractions) and len(fraction_lengths) > 1


def _unwrap_counter(values: list[float]) -> list[float]:
    """Add `_COUNTER_PERIOD` to the values that follow a wraparound, if there is one."""
    gap, last_wrapped_value = max((high - low, low) for low, high in pairwise(sorted(values)))
    if gap <= _MAX_COUNTER_GAP:
        return values
    return [value + _COUNTER_PERIOD if value <= last_wrapped_value else value for value in values]
