"""Parse the names that mark a file or directory as one side, A or B, of a pair."""

import re
from typing import NamedTuple

_SIDE_WORDS = "near|far|left|right"
#: A side's digit must be a whole number, or img11 and img12 would be a pair.
_SIDE_NAME = re.compile(rf"(?i)(.*?)([-_. ]*)([ab]|(?<!\d)[12]|{_SIDE_WORDS})")
#: Directory names that denote a side, and never a scene.
_SIDE_DIRECTORY = re.compile(rf"(?i)(source|src|input)s?[-_. ]*[ab12]|{_SIDE_WORDS}")
_SECOND_SIDES = ("b", "2", "far", "right")


class SideName(NamedTuple):
    """A name that ends in a side, such as "lytro-01-A".

    Attributes:
        scene: The text before the separator, such as "lytro-01". It may be empty.
        separator: The punctuation before the side, such as "-". It may be empty.
        side_index: 0 for A, 1, near or left; 1 for B, 2, far or right.
    """

    scene: str
    separator: str
    side_index: int


def parse_side_name(name: str, *, require_boundary: bool = True) -> SideName | None:
    """Split a name into its scene and its side, ignoring the side's case.

    Args:
        name: A file's stem, or a directory's name.
        require_boundary: Whether the side must follow a separator or a digit, or be the whole
            name. Without this, "zebra" is side A of "zebr".

    Returns:
        The parts, or None if `name` does not end in a side.
    """
    match = _SIDE_NAME.fullmatch(name)
    if match is None:
        return None
    scene, separator, side = match.groups()
    has_boundary = separator or not scene or scene[-1].isdecimal()
    if require_boundary and not has_boundary:
        return None
    return SideName(scene, separator, int(side.lower() in _SECOND_SIDES))


def are_side_names(first_name: str, second_name: str) -> bool:
    """Test whether two names could be those of the two sides of one pair.

    Args:
        first_name: A file's stem, or a directory's name.
        second_name: Another.

    Returns:
        True if both end in a side and are otherwise equal, as "image1" and "image2" are.
    """
    first = parse_side_name(first_name, require_boundary=False)
    second = parse_side_name(second_name, require_boundary=False)
    if first is None or second is None:
        return False
    return first.scene == second.scene and first.separator == second.separator


def is_side_directory_name(name: str) -> bool:
    """Test whether a directory's name alone shows that it holds one side of every pair.

    Args:
        name: The directory's name.

    Returns:
        True for a name such as "source_1", "inputA" or "near".
    """
    return _SIDE_DIRECTORY.fullmatch(name) is not None
