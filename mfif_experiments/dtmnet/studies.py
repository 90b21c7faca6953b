"""Tabulate our fusion scores beside those of the paper's Table 2 and of published outputs.

A function that reads results computes the missing ones first. It raises `MissingResultError` if
the run may only read shipped results, and `JobsFailedError` if a computation fails.
"""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from mfif_core.comparison.bootstrap import compute_paired_interval
from mfif_experiments.data import datasets
from mfif_experiments.dtmnet import controls, evaluation, published_results, sweeps
from mfif_experiments.dtmnet.custom_methods import CustomMethods, score_custom_methods
from mfif_experiments.dtmnet.published_results import DATASET_TITLES, SCORES
from mfif_experiments.results.costs import add_budget_column
from mfif_experiments.results.layout import format_mean_and_std, interleave_tables
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run


def build_recipe_rows(run: Run) -> dict[str, Row]:
    """Build the variants of DTMNet that lead from the paper's training and pipeline to ours.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        Four rows, by label. The last shares its weights with the third.
    """
    our_row = Row.named(run, "dtmnet")
    return {
        sweeps.PAPER_RECIPE: sweeps.build_base_row(run, sweeps.PAPER_RECIPE),
        "ours, with Eq. 13's blur": Row.named(run, "dtmnet", blur="paper"),
        "ours, with varied blur": our_row,
        "the same, in one input order": replace(our_row, both_orders=False),
    }


def build_means_table(
    run: Run, rows: Mapping[str, Row], dataset: str, columns: list[str] = SCORES
) -> pd.DataFrame:
    """Tabulate each row's mean scores on a dataset, with its training budget.

    Args:
        run: Selects the scale, seed, device and result store.
        rows: The methods, by table label.
        dataset: A dataset's name, or a directory of pairs.
        columns: The scores to include.

    Returns:
        `columns` and the budget column, by label.
    """
    means = evaluation.get_mean_scores(run, rows, dataset)
    return add_budget_column(run, means[columns], rows)


def build_reimplementation_rows(run: Run, order: int = 5) -> dict[str, Row]:
    """Build DTMNet's row for each training recipe.

    Args:
        run: Selects the scale, seed, device and result store.
        order: The highest order p of the kernels.

    Returns:
        The rows, by the keys of `sweeps.RECIPES`.
    """
    return {label: sweeps.build_base_row(run, label, order=order) for label in sweeps.RECIPES}


def build_reimplementation_table(run: Run, order: int = 5) -> pd.DataFrame:
    """Compare DTMNet's row of Table 2 with each recipe's scores and the Laplacian control's.

    Args:
        run: Selects the scale, seed, device and result store.
        order: The highest order p of the kernels.

    Returns:
        `SCORES` by (dataset title, source). A recipe's cells are text: mean ± standard deviation.
    """
    rows = build_reimplementation_rows(run, order)
    control_rows = {controls.LAPLACIAN: evaluation.CONTROL_ROWS[controls.LAPLACIAN]}
    tables = {}
    for dataset, title in DATASET_TITLES.items():
        published = published_results.TABLE_2[dataset].loc[["DTMNet"]].set_axis(["paper"])
        scores_by_seed = evaluation.get_scores_by_seed(run, rows, dataset)
        reproduced = format_mean_and_std(scores_by_seed[SCORES])
        control = evaluation.get_mean_scores(run, control_rows, dataset)
        tables[title] = pd.concat([published, reproduced, control[SCORES]])
    return pd.concat(tables)


def compare_with_paper(run: Run, row: Row) -> pd.DataFrame:
    """Compare one method with DTMNet's row of Table 2, on each dataset.

    Args:
        run: Selects the scale, seed, device and result store.
        row: The method and its weights.

    Returns:
        `SCORES` by (dataset title, "paper", "ours" or "difference"). The differences are text.
    """
    tables = {}
    for dataset, title in DATASET_TITLES.items():
        published = published_results.TABLE_2[dataset].loc["DTMNet"]
        means = evaluation.get_mean_scores(run, {"": row}, dataset)
        measured = means.iloc[0][SCORES]
        difference = (measured - published).map("{:+.4f}".format)
        columns = {"paper": published, "ours": measured, "difference": difference}
        tables[title] = pd.DataFrame(columns).T
    return pd.concat(tables)


def build_table_2_rows(run: Run) -> dict[str, Row]:
    """Build the rows of Table 2.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The compared methods and then the controls, by label.
    """
    return evaluation.build_method_rows(run) | evaluation.CONTROL_ROWS


def build_table_2(run: Run, dataset: str, custom_methods: CustomMethods = "") -> pd.DataFrame:
    """Build Table 2 for one dataset.

    Args:
        run: Selects the scale, seed, device and result store.
        dataset: A dataset's name, or a directory of pairs.
        custom_methods: A user's methods, each of which adds a row.

    Returns:
        Mean `SCORES` and our training budgets by (label, source). On the paper's datasets, the
        sources include the paper and the published outputs.

    Raises:
        InputError: `dataset` or `custom_methods` cannot be resolved.
    """
    published_tables = {}
    if dataset in DATASET_TITLES:
        outputs = published_results.read_published_outputs(dataset)
        published_tables["paper"] = published_results.TABLE_2[dataset]
        published_tables["published_outputs"] = outputs[SCORES]
    table = build_means_table(run, build_table_2_rows(run), dataset)
    for label, scores in score_custom_methods(run, dataset, custom_methods).items():
        table.loc[label] = scores.mean()
    return interleave_tables(**published_tables, ours=table)


def ranked_with(run: Run, dataset: str, yours: CustomMethods) -> tuple[pd.DataFrame, str]:
    """Rank a user's methods among ours and the published outputs.

    Args:
        run: Selects the scale, seed, device and result store.
        dataset: A dataset's name, or a directory of pairs. The synthetic pairs replace a dataset
            of the paper that has not been downloaded.
        yours: The user's methods.

    Returns:
        The mean `SCORES` in order of decreasing Q_G, and a caption that names the data.

    Raises:
        InputError: `dataset` or `yours` cannot be resolved.
    """
    title = DATASET_TITLES.get(dataset, dataset)
    if dataset in DATASET_TITLES and not datasets.is_available(dataset):
        dataset = "two-frames"
        title = f"six built-in scenes, because {title} has not been downloaded (`make data`)"
    rows = evaluation.build_method_rows(run)
    table = evaluation.get_mean_scores(run, rows, dataset)[SCORES]
    if dataset in DATASET_TITLES:
        outputs = published_results.read_published_outputs(dataset)
        labels = [f"{name} ({year}, published)" for name, year in outputs.year.items()]
        table = pd.concat([table, outputs[SCORES].set_axis(labels)])
    for label, scores in score_custom_methods(run, dataset, yours).items():
        table.loc[label] = scores.mean()
    return table.sort_values("Q_G", ascending=False), f"Mean scores on {title}"


def compute_paired_differences(
    run: Run, dataset: str, baseline_label: str, custom_methods: CustomMethods = ""
) -> pd.DataFrame:
    """Compute each method's mean difference from a baseline, with a paired bootstrap interval.

    Args:
        run: Selects the scale, seed, device and result store.
        dataset: A dataset's name, or a directory of pairs.
        baseline_label: The label of the method that is subtracted.
        custom_methods: A user's methods, each of which adds a row.

    Returns:
        One column per score, by label. Each cell is text: the mean, its 95 % interval, and an
        asterisk if that excludes 0.

    Raises:
        InputError: `dataset` or `custom_methods` cannot be resolved.
    """
    rows = evaluation.build_method_rows(run)
    stored_scores = evaluation.get_scores(run, rows, dataset)[SCORES]
    scores_by_label = {label: stored_scores.xs(label) for label in rows}
    scores_by_label |= score_custom_methods(run, dataset, custom_methods)
    baseline_scores = scores_by_label.pop(baseline_label)
    cells = {
        label: _format_paired_differences(scores, baseline_scores)
        for label, scores in scores_by_label.items()
    }
    return pd.DataFrame(cells, SCORES).T


def rank_among_published(run: Run, dataset: str) -> pd.DataFrame:
    """Rank our DTMNet and DTMStack among the published outputs of other methods.

    Args:
        run: Selects the scale, seed, device and result store.
        dataset: A key of `DATASET_TITLES`.

    Returns:
        The year, mean `SCORES` and our training budgets, in order of decreasing Q_G.
    """
    method_rows = evaluation.build_method_rows(run)
    rows = {f"{label} (ours)": method_rows[label] for label in ("DTMNet", evaluation.EXACT)}
    outputs = published_results.read_published_outputs(dataset).astype({"year": str})
    table = pd.concat([outputs, build_means_table(run, rows, dataset)])
    return table.sort_values("Q_G", ascending=False)


def _format_paired_differences(scores: pd.DataFrame, baseline_scores: pd.DataFrame) -> list[str]:
    """Format each score's mean difference and interval. Both tables have one row per pair."""
    differences = scores.to_numpy().T - baseline_scores.to_numpy().T  # (score, pair)
    lower_bounds, upper_bounds = compute_paired_interval(differences)
    cells = []
    for mean, lower, upper in zip(differences.mean(1), lower_bounds, upper_bounds, strict=True):
        marker = " *" if lower * upper > 0 else ""
        cells.append(f"{mean:+.4f} ({lower:+.4f}, {upper:+.4f}){marker}")
    return cells
