"""Find the pairs of sources in a directory."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mfif_core.comparison.listing import get_only_path, list_images
from mfif_core.comparison.side_names import are_side_names, is_side_directory_name, parse_side_name
from mfif_core.comparison.similarity import MIN_SCENE_CORRELATION, correlate_images
from mfif_stack.errors import InputError

#: The paths of source A and source B, by the pair's name.
Pairs = dict[str, tuple[Path, Path]]

#: The number of sources in a pair.
_SIDE_COUNT = 2
#: The most file names that an error message lists.
_MAX_LISTED_FILES = 5


def find_pairs(directories: Sequence[Path]) -> tuple[Pairs, list[str]]:
    """Find every pair of sources.

    Args:
        directories: Either two directories with one side each, or one directory. That one holds
            files whose names end in a side, a subdirectory for each pair, or one for each side.

    Returns:
        The pairs, and a one-line note on each subdirectory that was skipped.

    Raises:
        InputError: There are no images, a file has no partner or several, or the layout is
            ambiguous.
    """
    if len(directories) == _SIDE_COUNT:
        return _pair_across_directories(*directories), []
    if len(directories) != 1:
        raise InputError(
            f"sources names {len(directories)} directories; expected one, or one for each side"
        )
    (directory,) = directories
    image_paths, subdirectories = list_images(directory)
    if image_paths:
        notes = [f"not searched for pairs: {path}" for path in subdirectories]
        return _pair_by_side_suffix(image_paths), notes
    if not subdirectories:
        raise InputError(f"no images in {directory}")
    return _find_pairs_in_subdirectories(directory, subdirectories)


def _find_pairs_in_subdirectories(
    directory: Path, subdirectories: list[Path]
) -> tuple[Pairs, list[str]]:
    """Return the pairs and notes of a directory whose images are all in `subdirectories`."""
    images_by_directory = {path: list_images(path)[0] for path in subdirectories}
    if not any(images_by_directory.values()):  # another level, such as pairs/ and series/
        series_directories = list(filter(_holds_only_longer_stacks, subdirectories))
        candidates = [path for path in subdirectories if path not in series_directories]
        if len(candidates) == 1:
            pairs, notes = find_pairs(candidates)
            notes += [
                f"left out, as its stacks are not pairs: {path}" for path in series_directories
            ]
            return pairs, notes
    if len(subdirectories) == _SIDE_COUNT and _are_side_directories(images_by_directory):
        return _pair_across_directories(*subdirectories), []
    side_directories = [path for path in subdirectories if is_side_directory_name(path.name)]
    if len(side_directories) >= _SIDE_COUNT and len(subdirectories) > _SIDE_COUNT:
        raise InputError(
            f"{side_directories[0]} and {side_directories[1]} are named as sides, but {directory} "
            "has other subdirectories too: give those two directories as the sources"
        )
    return _pair_within_directories(images_by_directory), []


def _holds_only_longer_stacks(directory: Path) -> bool:
    """Return True if each subdirectory of `directory` holds more than two images."""
    _, stack_directories = list_images(directory)
    return all(len(list_images(path)[0]) > _SIDE_COUNT for path in stack_directories)


def _are_side_directories(images_by_directory: dict[Path, list[Path]]) -> bool:
    """Return True if each of two directories holds one side, and False if each holds one pair.

    With two files in each, both layouts are possible. The content decides, or else the names.
    """
    (first_directory, first_paths), (second_directory, second_paths) = images_by_directory.items()
    if len(first_paths) != _SIDE_COUNT or len(second_paths) != _SIDE_COUNT:
        return True
    correlation_within = min(correlate_images(*first_paths), correlate_images(*second_paths))
    correlation_across = min(map(correlate_images, first_paths, second_paths, strict=True))
    differs_within = correlation_within < MIN_SCENE_CORRELATION
    differs_across = correlation_across < MIN_SCENE_CORRELATION
    if differs_within != differs_across:
        return correlation_across > correlation_within
    if all(is_side_directory_name(directory.name) for directory in images_by_directory):
        return True
    if not all(are_side_names(a.stem, b.stem) for a, b in images_by_directory.values()):
        return True
    if not are_side_names(first_directory.name, second_directory.name):
        return False
    has_numbered_files = any(path.stem[-1].isdigit() for path in first_paths)
    if first_directory.name[-1].isdigit() and not has_numbered_files:
        return False  # such as 1/A.png and 1/B.png
    raise InputError(
        f"the partner of {first_paths[0]} could be {first_paths[1]} or {second_paths[0]}: "
        "give the two sides as two directories, or end the files' names in _A and _B"
    )


def _pair_within_directories(images_by_directory: dict[Path, list[Path]]) -> Pairs:
    """Make one pair of the two files in each directory, named after the directory."""
    pairs = {}
    for directory, paths in images_by_directory.items():
        if len(paths) != _SIDE_COUNT:
            names = ", ".join(path.name for path in paths[:_MAX_LISTED_FILES])
            raise InputError(f"{directory} holds {len(paths)} images, not a pair ({names})")
        pairs[directory.name] = (paths[0], paths[1])
    return pairs


def _pair_by_side_suffix(paths: list[Path]) -> Pairs:
    """Pair the files of one directory whose stems differ only in the side at their end."""
    sides_by_name: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for path in paths:
        side_name = parse_side_name(path.stem)
        if side_name is None:
            raise InputError(f"{path} is in no pair: sources end in _A and _B, or in _1 and _2")
        pair_name = side_name.scene or path.parent.name
        sides_by_name[pair_name][side_name.side_index].append(path)
    pairs = {}
    for name, (first_paths, second_paths) in sides_by_name.items():
        if not first_paths or not second_paths:
            unpaired_paths = first_paths or second_paths
            raise InputError(f"{unpaired_paths[0]} has no partner")
        pairs[name] = (get_only_path(first_paths, name), get_only_path(second_paths, name))
    return pairs


def _pair_across_directories(first_directory: Path, second_directory: Path) -> Pairs:
    """Pair the files of two directories by stem, without its side if every stem ends in one."""
    first_paths, _ = list_images(first_directory)
    second_paths, _ = list_images(second_directory)
    first_names = _strip_side_suffixes(first_paths, side_index=0)
    second_names = _strip_side_suffixes(second_paths, side_index=1)
    if first_names is None or second_names is None:
        first_names = [path.stem for path in first_paths]
        second_names = [path.stem for path in second_paths]
    first_by_name = _group_paths(first_paths, first_names)
    second_by_name = _group_paths(second_paths, second_names)
    _check_partners(first_by_name, second_by_name, second_directory)
    _check_partners(second_by_name, first_by_name, first_directory)
    if not first_by_name:
        raise InputError(f"no images in {first_directory}")
    return {
        name: (get_only_path(paths, name), get_only_path(second_by_name[name], name))
        for name, paths in first_by_name.items()
    }


def _strip_side_suffixes(paths: list[Path], side_index: int) -> list[str] | None:
    """Return each file's scene name; None unless every stem is a scene name and this side."""
    scenes = []
    for path in paths:
        side_name = parse_side_name(path.stem)
        if side_name is None or not side_name.scene or side_name.side_index != side_index:
            return None
        scenes.append(side_name.scene)
    return scenes


def _group_paths(paths: list[Path], pair_names: list[str]) -> dict[str, list[Path]]:
    """Group `paths` by the corresponding entries of `pair_names`."""
    paths_by_name = defaultdict(list)
    for path, name in zip(paths, pair_names, strict=True):
        paths_by_name[name].append(path)
    return paths_by_name


def _check_partners(
    paths_by_name: dict[str, list[Path]],
    partners_by_name: dict[str, list[Path]],
    partner_directory: Path,
) -> None:
    """Raise InputError if a name of `paths_by_name` is missing from `partners_by_name`."""
    unpaired_names = paths_by_name.keys() - partners_by_name.keys()
    if unpaired_names:
        unpaired_path = paths_by_name[min(unpaired_names)][0]
        raise InputError(f"{unpaired_path} has no partner in {partner_directory}")
