"""Match the files that another program wrote to the pairs that it fused."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from mfif_core.comparison.listing import get_only_path, list_images
from mfif_core.comparison.similarity import MIN_SCENE_CORRELATION, correlate_images
from mfif_stack.errors import InputError

#: The words and numbers of a name, so that lytro-01 equals Lytro_1.
Tokens = tuple[str | int, ...]
#: A file's tokens, with None in place of those that identify the pair.
Template = tuple[str | int | None, ...]

_TOKEN = re.compile(r"\d+|[^\W\d_]+")
#: The most names that an error message lists.
_MAX_LISTED_NAMES = 3


class _NameMatch(NamedTuple):
    """A file whose name contains that of a pair.

    Attributes:
        path: The file.
        template: The rest of its name.
    """

    path: Path
    template: Template


def find_results(directory: Path, pairs: Collection[str]) -> dict[str, Path]:
    """Find each pair's file: the one whose name contains the pair's name, or else its numbers.

    Numbers count only if one template, such as fused_N, gives a file for every pair.

    Args:
        directory: Holds the files, or subdirectories with them.
        pairs: The pairs' names. If it maps them to their sources, a file that is matched by
            number, or is named unlike the others, must also show its pair's scene.

    Returns:
        One path by pair name, in the order of `pairs`.

    Raises:
        InputError: A pair has no file or several, a file matches several pairs, or it shows
            another scene.
    """
    paths = _list_result_files(directory)
    stems = {path: str(path.relative_to(directory).with_suffix("")) for path in paths}
    name_matches = _match_names(stems, pairs)
    unmatched_names = _select_names_for_number_matching(pairs, name_matches.keys())
    results = {name: match.path for name, match in name_matches.items()}
    named_paths = {path for name, path in results.items() if name not in unmatched_names}
    other_stems = {path: stem for path, stem in stems.items() if path not in named_paths}
    number_matches = _match_numbers(other_stems, unmatched_names)
    results |= number_matches

    missing_names = [name for name in pairs if name not in results]
    if missing_names:
        unused_paths = [path for path in paths if path not in results.values()]
        raise _build_missing_error(directory, missing_names, unused_paths)
    if isinstance(pairs, Mapping):
        templates = {match.template for match in name_matches.values()}
        for name, sources in pairs.items():
            is_exact = _tokenize_name(results[name].stem) == _tokenize_name(name)
            if not is_exact and (name in number_matches or len(templates) != 1):
                _check_scene(results[name], name, sources)
    return {name: results[name] for name in pairs}


def _list_result_files(directory: Path) -> list[Path]:
    """Return the images of `directory` or, if it has none, those of its subdirectories."""
    paths, subdirectories = list_images(directory)
    if not paths:
        for subdirectory in subdirectories:
            paths += list_images(subdirectory)[0]
    return paths


def _select_names_for_number_matching(
    names: Collection[str], matched_names: Collection[str]
) -> list[str]:
    """Return the pairs to match by number: all, or only the numeric ones if any word matched."""
    if all(name in matched_names for name in names):
        return []
    if any(map(_has_word, matched_names)):
        return [name for name in names if not _has_word(name)]
    return list(names)


def _tokenize_name(name: str) -> Tokens:
    """Split a name into case-folded words and integers, without its punctuation."""
    words = _TOKEN.findall(name.casefold())
    return tuple(int(word) if word.isdecimal() else word for word in words)


def _has_word(name: str) -> bool:
    """Return True if `name` has a token that is not a number."""
    return any(isinstance(token, str) for token in _tokenize_name(name))


def _iter_spans(length: int) -> Iterator[tuple[int, int]]:
    """Return the start and end of every non-empty slice of a sequence of `length` items."""
    return combinations(range(length + 1), 2)


def _match_names(stems: dict[Path, str], names: Collection[str]) -> dict[str, _NameMatch]:
    """Match the files whose stems equal a pair's name, or contain one that has a word in it."""
    names_by_tokens = defaultdict(list)
    for name in filter(_has_word, names):
        names_by_tokens[_tokenize_name(name)].append(name)
    candidates: dict[str, dict[Path, Template]] = defaultdict(dict)
    for path, stem in stems.items():
        if stem in names:
            candidates[stem][path] = (None,)
            continue
        templates = _find_contained_names(stem, names_by_tokens)
        if len(templates) > 1:
            raise _build_ambiguity_error(path, sorted(templates))
        for name, template in templates.items():
            candidates[name][path] = template
    matches = {}
    for name, path_templates in candidates.items():
        path = get_only_path(list(path_templates), name)
        matches[name] = _NameMatch(path, path_templates[path])
    return matches


def _find_contained_names(
    stem: str, names_by_tokens: Mapping[Tokens, list[str]]
) -> dict[str, Template]:
    """Return the longest pair names in `stem`, with their templates. A prefix wins a tie."""
    tokens = _tokenize_name(stem)
    templates_by_rank: dict[tuple[int, bool], dict[str, Template]] = defaultdict(dict)
    for start, end in _iter_spans(len(tokens)):
        rank = (end - start, start == 0)
        for name in names_by_tokens.get(tokens[start:end], ()):
            templates_by_rank[rank][name] = (*tokens[:start], None, *tokens[end:])
    if not templates_by_rank:
        return {}
    return templates_by_rank[max(templates_by_rank)]


def _match_numbers(stems: dict[Path, str], names: list[str]) -> dict[str, Path]:
    """Return the files of the template that covers all `names`; nothing if there is none."""
    paths_by_template = _group_by_number_template(stems, names)
    complete_groups = [group for group in paths_by_template.values() if len(group) == len(names)]
    if not complete_groups:
        return {}
    results = {}
    for name in names:
        candidates = []
        for group in complete_groups:
            candidates += group[name]
        distinct_candidates = list(dict.fromkeys(candidates))
        results[name] = get_only_path(distinct_candidates, name)
    return results


def _group_by_number_template(
    stems: dict[Path, str], names: list[str]
) -> dict[Template, dict[str, list[Path]]]:
    """Return the files that contain a pair's numbers, by template and then by pair name."""
    names_by_numbers: dict[Tokens, list[str]] = defaultdict(list)
    for name in names:
        name_numbers = tuple(token for token in _tokenize_name(name) if isinstance(token, int))
        names_by_numbers[name_numbers].append(name)
    groups: dict[Template, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path, stem in stems.items():
        for numbers, template in _iter_number_runs(stem):
            matching_names = names_by_numbers.get(numbers, [])
            if len(matching_names) > 1:
                raise _build_ambiguity_error(path, matching_names)
            for name in matching_names:
                groups[template][name].append(path)
    return groups


def _iter_number_runs(stem: str) -> Iterator[tuple[Tokens, Template]]:
    """Yield each run of a stem's numbers, and its template. The 2 in U2Fusion is no number."""
    tokens = _tokenize_name(stem)
    text = stem.casefold()
    number_indices = []
    for index, match in enumerate(_TOKEN.finditer(text)):
        previous_character = text[: match.start()][-1:]
        next_character = text[match.end() :][:1]
        is_inside_word = previous_character.isalpha() and next_character.isalpha()
        if match[0].isdecimal() and not is_inside_word:
            number_indices.append(index)
    for start, end in _iter_spans(len(number_indices)):
        run = number_indices[start:end]
        template = tuple(None if index in run else token for index, token in enumerate(tokens))
        yield tuple(tokens[index] for index in run), template


def _check_scene(path: Path, name: str, sources: Sequence[Any]) -> None:
    """Raise InputError unless the file resembles one of `sources`, which are paths or arrays."""
    if all(correlate_images(path, source) < MIN_SCENE_CORRELATION for source in sources):
        raise InputError(
            f"{path} matches the pair {name} by name, but shows another scene: "
            f"if it is that pair's result, rename it to {name}{path.suffix}"
        )


def _build_ambiguity_error(path: Path, names: Sequence[str]) -> InputError:
    """Return the error for a file that matches several pairs."""
    return InputError(f"{path} could be the result of {names[0]} or of {names[1]}: rename it")


def _build_missing_error(directory: Path, names: list[str], unused_paths: list[Path]) -> InputError:
    """Return the error for pairs without a file, which also lists the files without a pair."""
    message = f"{directory} has no image for {_abbreviate_names(names)}"
    if unused_paths:
        unused_names = [str(path.relative_to(directory)) for path in unused_paths]
        message += f"; matched to no pair with certainty: {_abbreviate_names(unused_names)}"
    return InputError(message)


def _abbreviate_names(names: list[str]) -> str:
    """Join the first few names, and count the others."""
    text = ", ".join(names[:_MAX_LISTED_NAMES])
    if len(names) > _MAX_LISTED_NAMES:
        text += f" and {len(names) - _MAX_LISTED_NAMES} more"
    return text
