"""Compare the no-reference fusion metrics with PSNR, on synthetic scenes."""

import pandas as pd
from numpy.typing import NDArray

from mfif_core.metrics import fusion
from mfif_experiments.dtmnet import controls, evaluation, stacks
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run

#: Two results are ranked only if their PSNRs differ by at least this. This project's choice.
MIN_PSNR_GAP_DB = 0.5

_AGREEMENT_COLUMN = "agrees with PSNR (%)"


def evaluate_metrics(run: Run) -> pd.DataFrame:
    """Measure how often each metric agrees with PSNR, and how it ranks degenerate methods.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        One row per metric, in order of decreasing agreement. The first column is the percentage of
        (scene, method, method) triples, at least `MIN_PSNR_GAP_DB` apart, that it ranks as PSNR
        does. The others count the methods that each degenerate control and the ground truth beat.

    Raises:
        MissingResultError: A result is missing and the run may only read shipped results.
        JobsFailedError: A computation failed.
    """
    method_rows = evaluation.build_rows_with_repainting(run)
    method_labels = list(method_rows)
    reference_names = (*controls.DEGENERATE_METHODS, evaluation.GROUND_TRUTH)
    rows = method_rows | {name: Row(name) for name in reference_names}
    scores = evaluation.get_scores(run, rows, stacks.ALL_METRICS_DATASET).droplevel("set")
    is_ranked = _compute_pairwise_gaps(scores.PSNR, method_labels) >= MIN_PSNR_GAP_DB

    summaries = {}
    for metric_name, metric in fusion.SCORES.items():
        merit_values = metric.compute_merit(scores[metric_name].to_numpy())
        merits = pd.Series(merit_values, scores.index)
        merit_gaps = _compute_pairwise_gaps(merits, method_labels)
        agreement = (merit_gaps[is_ranked] > 0).mean()
        summary: dict[str, float] = {_AGREEMENT_COLUMN: 100 * agreement}
        mean_merits = merits.groupby("row").mean()
        for name in reference_names:
            is_beaten = mean_merits[name] > mean_merits[method_labels]
            summary[name] = int(is_beaten.sum())
        summaries[metric_name] = summary
    table = pd.DataFrame.from_dict(summaries, "index")
    return table.sort_values(_AGREEMENT_COLUMN, ascending=False)


def _compute_pairwise_gaps(values: pd.Series, labels: list[str]) -> NDArray:
    """Subtract values by (row, stack) for every two labels, giving (label, label, stack)."""
    matrix = values.loc[labels].unstack().to_numpy()
    return matrix[:, None] - matrix
