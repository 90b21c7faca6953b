"""The result of `compare`: every score of every method on every pair."""

from __future__ import annotations  # so that the book shows the types as they are written

import os
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import NDArray

from mfif_core.comparison import reports
from mfif_stack.errors import InputError
from mfif_stack.io.files import atomic_write, build_exists_error, check_writable

_FORMATTER_BY_SUFFIX = {
    ".csv": reports.format_csv_report,
    ".md": reports.format_markdown_report,
    ".tex": reports.format_latex_report,
}


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. Printing it gives the tables that `mfif compare` shows.

    Attributes:
        methods: The label of each method: first those of `outputs`, then those of `methods`.
        pairs: The name of each pair of sources.
        scores: The name of each score. "PSNR" and "SSIM" come last, if a truth was given.
        values: A float64 array (method count, pair count, score count), in the order of those
            three lists. An undefined score is NaN.
        lossy: The labels of the methods with a result in JPEG or another lossy format, which
            lowers their scores.
        notes: One-line remarks that are printed below the tables, such as which subdirectories
            were skipped, and on how many pairs the sources were aligned before scoring.
    """

    methods: list[str]
    pairs: list[str]
    scores: list[str]
    values: NDArray
    lossy: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()

    @property
    def means(self) -> dict[str, dict[str, float]]:
        """The means over all pairs, by method and then by score, as in ``means["gf"]["Q_G"]``."""
        return {
            method: self._label_scores(method_means)
            for method, method_means in zip(self.methods, self.values.mean(1), strict=True)
        }

    @property
    def rows(self) -> list[dict[str, str | float]]:
        """One record for each pair and method, as `pandas.DataFrame` takes them.

        The keys of a record are "pair", "method" and the name of each score.
        """
        rows: list[dict[str, str | float]] = []
        for pair_index, pair in enumerate(self.pairs):
            for method, values in zip(self.methods, self.values[:, pair_index], strict=True):
                rows.append({"pair": pair, "method": method, **self._label_scores(values)})
        return rows

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the scores to a file, in UTF-8.

        Args:
            path: The file, whose suffix selects the format. A .csv gets `rows`, unrounded, and a
                column "lossy". A .md or .tex gets the table of `means`, with the best in bold.
            overwrite: Whether an existing file may be replaced.

        Raises:
            InputError: The suffix is another, or the file exists and `overwrite` is False.
            OSError: The file cannot be written.
        """
        path = Path(path)
        check_table_path(path, overwrite=overwrite)
        format_report = _FORMATTER_BY_SUFFIX[path.suffix.lower()]
        text = format_report(self)
        with atomic_write(path, overwrite=overwrite) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8", errors="replace")

    def __str__(self) -> str:
        """Return the tables and notes that `mfif compare` prints."""
        return reports.format_text_report(self)

    def _label_scores(self, values: NDArray) -> dict[str, float]:
        """Return one value for each score as a dictionary by the score's name."""
        return dict(zip(self.scores, values.tolist(), strict=True))


def check_table_path(path: Path, *, overwrite: bool) -> None:
    """Check, before any score is computed, that `Comparison.write` will accept a path.

    Args:
        path: The file to write.
        overwrite: Whether an existing file may be replaced.

    Raises:
        InputError: `path` is a directory, has an unsupported suffix, or exists without `overwrite`.
        OSError: No file can be created in its directory.
    """
    if path.suffix.lower() not in _FORMATTER_BY_SUFFIX or path.is_dir():
        suffixes = ", ".join(_FORMATTER_BY_SUFFIX)
        raise InputError(f"{path}: give a file whose name ends in one of {suffixes}")
    if path.exists() and not overwrite:
        raise build_exists_error(path)
    check_writable(path)
