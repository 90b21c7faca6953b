"""Score every method on every pair, a few pairs at a time."""

from __future__ import annotations  # so that the book shows the types as they are written

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mfif_core.comparison.methods import (
    Directory,
    Method,
    build_fusion_function,
    label_methods,
    label_outputs,
    to_list,
)
from mfif_core.comparison.pairs import find_pairs
from mfif_core.comparison.results import find_results
from mfif_core.comparison.scores import align_sources
from mfif_core.comparison.table import Comparison
from mfif_core.metrics.fusion import compute_scores, resolve_score_names
from mfif_core.metrics.inputs import ScoreInputs, check_size
from mfif_core.metrics.truth import TRUTH_SCORES, compute_truth_scores
from mfif_stack.errors import InputError
from mfif_stack.io.reading import is_lossy, read_image, read_pages
from mfif_stack.threads import compute_worker_count, parallel_imap


def compare(
    sources: Directory | Sequence[Directory] | Mapping[str, Sequence[NDArray]],
    outputs: Directory | Iterable[Directory] | Mapping[str, Directory] = (),
    methods: str | Method | Iterable[str | Method] | Mapping[str, str | Method] = (),
    truth: Directory | Mapping[str, NDArray] | None = None,
    *,
    scores: str | Sequence[str] | None = None,
    data_range: float | None = None,
    progress: Callable[[Iterable[Any], int], Iterable[Any]] | None = None,
) -> Comparison:
    """Score fusion methods on a set of pairs. Give `outputs`, `methods` or both.

    Args:
        sources: The pairs of source images, in one of three forms. One directory holds files that
            end in _A and _B or in _1 and _2, or a subdirectory for each pair. A list of two
            directories has one side in each. A mapping gives two arrays for each pair's name.
        outputs: Images that other programs have fused: one directory for each program, given as
            a path or a list of paths. A file belongs to the pair whose name it contains, as
            x_fused.png belongs to x. The label is the directory's name; a mapping from label to
            directory sets another.
        methods: The methods to run on each pair: one, or a list. Each is either a method name of
            `fuse`, which runs without alignment as in the papers, or a function that takes the two
            source arrays and returns the fused array. "dtmstack-exact" is "dtmstack" with
            ``exact=True``. The label is the name of the method or function; a mapping from label
            to method sets another.
        truth: The true all-in-focus images: a directory whose files are named like those of
            `outputs`, or a mapping from pair name to array. It adds the scores PSNR and SSIM.
        scores: One name, a list of names, or "all", as in `fusion_scores`. The default is Q_MI,
            Q_G, Q_Y and Q_CB.
        data_range: The value of white in images that are not uint8. By default it is inferred
            from each pair, as in `fusion_scores`.
        progress: A hook for a progress bar. It is called once, with an iterable that has one item
            for each finished pair and with the number of pairs, and must yield the same items:
            ``lambda items, count: tqdm(items, total=count)``.

    Returns:
        Every score of every method on every pair. Print it for the table of means.

    Raises:
        InputError: There is nothing to compare; a method or score is unknown; two labels are
            equal; or an image is missing, duplicated, ambiguous, uniform or of another size.

    Example:
        >>> import numpy as np
        >>> from mfif_core import compare
        >>> sharp = np.random.default_rng(0).integers(256, size=(96, 160), dtype=np.uint8)
        >>> left = np.arange(160) < 80
        >>> pairs = {"noise": (np.where(left, sharp, 128), np.where(left, 128, sharp))}
        >>> means = compare(pairs, methods={"ours": "dtmstack", "first": lambda a, b: a}).means
        >>> means["ours"]["Q_G"] > means["first"]["Q_G"]
        True
    """
    score_names = resolve_score_names(scores)
    pairs, notes = _resolve_sources(sources)
    labeled_outputs = label_outputs(outputs)
    labeled_methods = label_methods(methods)
    labels = [label for label, _ in (*labeled_outputs, *labeled_methods)]
    _check_labels(labels, len(pairs))
    functions = {label: build_fusion_function(method) for label, method in labeled_methods}
    result_paths = {
        label: find_results(Path(directory), pairs) for label, directory in labeled_outputs
    }
    truths = _resolve_truth(truth, pairs)
    scorer = _PairScorer(pairs, result_paths, functions, truths, score_names, data_range)
    pair_names = list(pairs)
    for pair_name in pair_names:
        scorer.check_file_sizes(pair_name)

    results: Iterable[tuple[NDArray, list[int]]]
    # With fewer pairs than threads, each pair spreads its scores over its share of the rest.
    worker_count = compute_worker_count(item_bytes=0, item_count=len(pair_names))
    results = parallel_imap(scorer.score_pair, pair_names, worker_count)
    if progress:
        results = progress(results, len(pair_names))
    pair_values, aligned_indices = zip(*results, strict=True)

    notes += _build_alignment_notes(labels, aligned_indices)
    lossy_labels = frozenset(
        label for label, paths in result_paths.items() if any(map(is_lossy, paths.values()))
    )
    if lossy_labels:
        notes.append("Lossy files score lower than the pictures that they were made from.")
    columns = [*score_names, *TRUTH_SCORES] if truths else score_names
    values = np.stack(pair_values, axis=1)
    return Comparison(labels, pair_names, columns, values, lossy_labels, tuple(notes))


@dataclass(frozen=True)
class _PairScorer:
    """The resolved arguments of `compare`.

    Attributes:
        pairs: The two sources, as paths or arrays, by pair name.
        result_paths: Other programs' results, by label and then by pair name.
        functions: The methods to run, by label.
        truths: The ground truth, as a path or an array, by pair name; empty if there is none.
        score_names: Keys of `SCORES`.
        data_range: The value of white, or None to infer it.
    """

    pairs: Mapping[str, Sequence[Any]]
    result_paths: dict[str, dict[str, Path]]
    functions: dict[str, Method]
    truths: Mapping[str, Any]
    score_names: list[str]
    data_range: float | None

    def check_file_sizes(self, pair_name: str) -> None:
        """Check the sizes of a pair's files, from their headers only.

        Args:
            pair_name: A key of `pairs`.

        Raises:
            InputError: A file cannot be read, is too small, or has another size than the first.
        """
        paths = [item for item in self._list_inputs(pair_name) if isinstance(item, Path)]
        layouts = [read_pages(path)[0].layout for path in paths]
        shapes = [(layout.height, layout.width) for layout in layouts]
        for shape, path in zip(shapes, paths, strict=True):
            check_size(shape, str(path), shapes[0], str(paths[0]))

    def score_pair(self, pair_name: str) -> tuple[NDArray, list[int]]:
        """Read one pair, run the methods on it, and score all of its fused images.

        Args:
            pair_name: A key of `pairs`.

        Returns:
            The scores (method count, score count), and the indices of the methods whose image was
            scored against aligned sources.

        Raises:
            InputError: A file cannot be read, or the scores are undefined for an image.
        """
        images = []
        image_names = []
        for item in self._list_inputs(pair_name):
            is_path = isinstance(item, Path)
            images.append(read_image(item) if is_path else item)
            image_names.append(str(item) if is_path else f"an image of {pair_name}")
        # The methods' images go after the sources and the result files, and before the truth.
        first_index = 2 + len(self.result_paths)
        for index, (label, function) in enumerate(self.functions.items(), first_index):
            images.insert(index, function(*images[:2]))
            image_names.insert(index, f"the result of {label} on {pair_name}")
        inputs = ScoreInputs(
            images, image_names, self.data_range, align_sources, with_truth=bool(self.truths)
        )
        values = compute_scores(inputs, self.score_names)
        if self.truths:
            values = np.hstack([values, compute_truth_scores(inputs)])
        return values, inputs.aligned_indices

    def _list_inputs(self, pair_name: str) -> list[Any]:
        """Return the paths or arrays of a pair's sources, its result files and its truth."""
        inputs = list(self.pairs[pair_name])
        inputs += [paths[pair_name] for paths in self.result_paths.values()]
        if self.truths:
            inputs.append(self.truths[pair_name])
        return inputs


def _resolve_sources(
    sources: Directory | Sequence[Directory] | Mapping[str, Sequence[NDArray]],
) -> tuple[Mapping[str, Sequence[Any]], list[str]]:
    """Return the two paths or arrays by pair name, and the notes on skipped directories."""
    if isinstance(sources, Mapping):
        return sources, []
    return find_pairs([Path(directory) for directory in to_list(sources)])


def _resolve_truth(
    truth: Directory | Mapping[str, NDArray] | None, pairs: Mapping[str, Sequence[Any]]
) -> Mapping[str, Any]:
    """Return the path or array of every pair's ground truth, or an empty mapping."""
    if isinstance(truth, str | os.PathLike):
        return find_results(Path(truth), pairs)
    if not truth:
        return {}
    for pair_name in pairs:
        if pair_name not in truth:
            raise InputError(f"truth has no image for {pair_name}")
    return truth


def _check_labels(labels: list[str], pair_count: int) -> None:
    """Raise InputError if there is no method or no pair, or if two methods share a label."""
    if not labels or not pair_count:
        raise InputError(
            "nothing to compare: give pairs, and outputs (--outputs) or methods (--methods)"
        )
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(f"two methods have the label {label}")


def _build_alignment_notes(labels: list[str], aligned_indices: Sequence[list[int]]) -> list[str]:
    """Return a note on each method whose index is in the `aligned_indices` of some pair."""
    notes = []
    for method_index, label in enumerate(labels):
        pair_count = sum(method_index in indices for indices in aligned_indices)
        if pair_count:
            notes.append(
                f"{label} aligned {pair_count} pairs, so there the sources were aligned too."
            )
    return notes
