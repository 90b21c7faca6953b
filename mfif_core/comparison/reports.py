"""Lay out the scores of a comparison as a report in plain text, CSV, Markdown or LaTeX."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mfif_core.comparison import export
from mfif_core.comparison.bootstrap import compute_paired_interval
from mfif_core.metrics.fusion import SCORES

if TYPE_CHECKING:
    from mfif_core.comparison.table import Comparison

#: The decimals of a printed score, as in the DTMNet paper. Means that print alike are tied.
_DECIMAL_COUNT = 4


def format_text_report(comparison: Comparison) -> str:
    """Format what `mfif compare` prints.

    Args:
        comparison: The scores.

    Returns:
        The table of means; with several methods and pairs, the table of differences from the best
        method; and the notes.
    """
    has_several_methods = len(comparison.methods) > 1
    caption = _format_caption(comparison)
    if has_several_methods:
        caption += " A star marks the best."
    mean_rows = _build_mean_rows(comparison, str, "{}*")
    paragraphs = [caption, export.format_text_table([["method", *comparison.scores], *mean_rows])]
    if has_several_methods and len(comparison.pairs) > 1:
        paragraphs.append("Each method against the best, with a paired bootstrap interval:")
        paragraphs.append(export.format_text_table(_build_difference_table(comparison)))
    return "\n\n".join([*paragraphs, *comparison.notes])


def format_csv_report(comparison: Comparison) -> str:
    """Format every score, unrounded, as CSV.

    Args:
        comparison: The scores.

    Returns:
        A header, and one line for each pair and method.
    """
    header = ["pair", "method", *comparison.scores, "lossy"]
    rows = [[*row.values(), row["method"] in comparison.lossy] for row in comparison.rows]
    return export.format_csv_table([header, *rows])


def format_markdown_report(comparison: Comparison) -> str:
    """Format the table of means as Markdown.

    Args:
        comparison: The scores.

    Returns:
        The table, with the best mean of each score in bold, and then its caption.
    """
    header = ["method", *comparison.scores]
    rows = _build_mean_rows(comparison, export.escape_markdown, "**{}**")
    table = export.format_markdown_rows([header, *rows], right_align=True)
    return f"{table}\n{_format_caption(comparison)}\n"


def format_latex_report(comparison: Comparison) -> str:
    """Format the table of means as LaTeX.

    Args:
        comparison: The scores.

    Returns:
        The caption as a comment, and then the table, with the best mean of each score in bold.
    """
    score_labels = [re.sub(r"Q_(\w+)", r"$Q_{\1}$", name) for name in comparison.scores]
    rows = _build_mean_rows(comparison, _format_latex_label, r"\textbf{{{}}}")
    table = export.format_latex_table([["method", *score_labels], *rows])
    return f"% {_format_caption(comparison)}\n{table}"


def _format_latex_label(label: str) -> str:
    """Escape a label, in braces so that a leading [ or * is no argument of the previous row end."""
    return "{" + export.escape_latex(label) + "}"


def _format_caption(comparison: Comparison) -> str:
    """Return the number of pairs, and the direction of each score unless larger is better."""
    exceptions = [
        f"{name}: {SCORES[name].better_direction}"
        for name in comparison.scores
        if name in SCORES and SCORES[name].better_direction != "larger"
    ]
    suffix = f" ({'; '.join(exceptions)})" if exceptions else ""
    return f"Means over {len(comparison.pairs)} pairs. Larger is better{suffix}."


def _compute_merits(comparison: Comparison) -> NDArray:
    """Return the rounded means (methods, scores) so that larger is better, and NaN is worst."""
    merits = comparison.values.mean(1).round(_DECIMAL_COUNT)
    for column, name in enumerate(comparison.scores):
        if name in SCORES:
            merits[:, column] = SCORES[name].compute_merit(merits[:, column])
    return np.where(np.isnan(merits), -np.inf, merits)


def _build_mean_rows(
    comparison: Comparison, format_label: Callable[[str], str], best_template: str
) -> list[list[str]]:
    """Return each method's label and means. The best of a score is put into `best_template`."""
    merits = _compute_merits(comparison)
    best_mask = (merits == merits.max(0)) & (len(comparison.methods) > 1)
    means = comparison.values.mean(1)
    rows = []
    for method_index, method in enumerate(comparison.methods):
        label = " ".join(method.split())
        if method in comparison.lossy:
            label += " (lossy)"
        row = [format_label(label)]
        for mean, is_best in zip(means[method_index], best_mask[method_index], strict=True):
            cell = f"{mean:.{_DECIMAL_COUNT}f}"
            row.append(best_template.format(cell) if is_best else cell)
        rows.append(row)
    return rows


def _build_difference_table(comparison: Comparison) -> list[list[str]]:
    """Return a header and, for each score, every other method's difference from the best one."""
    rows = [["score", "methods", "difference", "95 % interval", "excludes 0"]]
    best_indices = _compute_merits(comparison).argmax(0)
    number_format = f"+.{_DECIMAL_COUNT}f"
    values = comparison.values.transpose(2, 0, 1)  # (scores, methods, pairs)
    best_values = values[np.arange(len(values)), best_indices]
    with np.errstate(invalid="ignore"):  # the PSNR of an exact result is infinite
        differences = values - best_values[:, None]
        mean_differences = differences.mean(2)
        intervals = compute_paired_interval(differences)  # one resampling serves every score
    for column, score in enumerate(comparison.scores):
        best_index = best_indices[column]
        for method_index, method in enumerate(comparison.methods):
            if method_index == best_index:
                continue
            lower, upper = intervals[:, column, method_index]
            label = f"{method} - {comparison.methods[best_index]}"
            difference = format(mean_differences[column, method_index], number_format)
            interval = f"({lower:{number_format}}, {upper:{number_format}})"
            excludes_zero = "yes" if lower * upper > 0 else "no"
            rows.append([score, label, difference, interval, excludes_zero])
    return rows
