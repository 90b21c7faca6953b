"""Reproduce the paper's Tables 1 and 4, with its training recipe and with ours.

Our CRF was tuned on Lytro, and is strong enough to mask differences between networks. Each row is
therefore compared by three criteria: Q_G with the CRF, Q_G without it, and PSNR on synthetic pairs.

A function that reads results computes the missing ones first. It raises `MissingResultError` if
the run may only read shipped results, and `JobsFailedError` if a computation fails.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from mfif_experiments.data import datasets, photo_sets
from mfif_experiments.dtmnet import controls, evaluation
from mfif_experiments.dtmnet.published_results import SCORES
from mfif_experiments.results.layout import format_mean_and_std, interleave_tables
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run
from mfif_experiments.results.scoring import average_over_stacks
from mfif_experiments.training.recipes.dtmnet import DTMNetRecipe

PAPER_RECIPE = "the paper's recipe"
OUR_RECIPE = "our recipe"
#: Each recipe's name in the catalogue, by label.
RECIPES = {PAPER_RECIPE: "dtmnet-paper", OUR_RECIPE: "dtmnet"}
#: The kernel orders p of Table 1.
ORDERS = (3, 4, 5, 6)
#: The pair of Lytro whose scores match Table 1. The paper does not say that it used one pair.
TABLE_1_PAIR = "03"

#: The number of training images that the paper reports.
_PUBLISHED_PHOTO_COUNT = 10_569

# The column headings of the three criteria.
WITH_CRF_COLUMN = "Q_G with the CRF"
WITHOUT_CRF_COLUMN = "Q_G without the CRF"
PSNR_COLUMN = "PSNR (dB)"

#: For each criterion, its scores with the index levels "row", "seed" and "stack".
Criteria = Mapping[str, pd.Series]


def format_recipe_note(run: Run) -> str:
    """State how the training that is labelled `PAPER_RECIPE` differs from the paper's.

    Args:
        run: Selects the scale.

    Returns:
        A note for the reader, to be shown beside the results of that training.
    """
    if run.scale == "smoke":
        return "This is a smoke run. Its trainings are too short to test a claim."
    image_files = [file for file in datasets.list_files("train") if "/images/" in file]
    photo_count = len(image_files) - photo_sets.VALIDATION_PHOTO_COUNT
    recipe = run.build_recipe(RECIPES[PAPER_RECIPE])
    assert isinstance(recipe, DTMNetRecipe)
    note = (
        f"“{PAPER_RECIPE.capitalize()}” is our approximation of the published training. It uses "
        f"{photo_count} photographs, where the paper uses "
        f"{_PUBLISHED_PHOTO_COUNT:,}."
    )
    if recipe.per_pair:
        note += (
            f" It computes the loss on {recipe.per_pair} sampled pixels of each training pair, "
            "where the paper uses whole images."
        )
    return note


def build_base_row(run: Run, recipe_label: str, **changes: Any) -> Row:
    """Build DTMNet's row for one training recipe.

    Args:
        run: Selects the scale, seed, device and result store.
        recipe_label: A key of `RECIPES`.
        **changes: Recipe fields to override.

    Returns:
        The row. With the paper's recipe it runs on one order of the sources, as the paper does.
    """
    row = Row.named(run, RECIPES[recipe_label], **changes)
    return replace(row, both_orders=recipe_label == OUR_RECIPE)


def build_order_rows(run: Run, recipe_label: str, orders: Sequence[int] = ORDERS) -> dict[str, Row]:
    """Build the rows of Table 1.

    Args:
        run: Selects the scale, seed, device and result store.
        recipe_label: A key of `RECIPES`.
        orders: The kernel orders p.

    Returns:
        One row per order, with the label "p = ORDER".
    """
    return {f"p = {order}": build_base_row(run, recipe_label, order=order) for order in orders}


def build_ablation_rows(run: Run, recipe_label: str, order: int = 5) -> dict[str, Row]:
    """Build the rows of Table 4, and one without the normalization (Eq. 9).

    Args:
        run: Selects the scale, seed, device and result store.
        recipe_label: A key of `RECIPES`.
        order: The highest order p of the kernels.

    Returns:
        Four rows, by label.
    """
    return {
        "learned kernels": build_base_row(run, recipe_label, order=order, basis="learned"),
        "DCT kernels": build_base_row(run, recipe_label, order=order, basis="dct"),
        "Tchebichef kernels": build_base_row(run, recipe_label, order=order),
        "without Eq. 9": build_base_row(run, recipe_label, order=order, normalised=False),
    }


def disable_crf(rows: Mapping[str, Row]) -> dict[str, Row]:
    """Copy rows of DTMNet with the CRF switched off.

    Args:
        rows: The methods, by table label.

    Returns:
        The copies, under the same labels.
    """
    return {label: replace(row, use_crf=False) for label, row in rows.items()}


def compute_criteria(run: Run, rows: Mapping[str, Row], dataset: str = "lytro") -> Criteria:
    """Collect the three criteria for each row, seed and pair.

    Args:
        run: Selects the scale, seed, device and result store.
        rows: Variants of DTMNet, by table label.
        dataset: The dataset on which Q_G is measured.

    Returns:
        Q_G with and without the CRF, and the PSNR on the synthetic pairs.
    """
    with_crf = evaluation.get_scores_by_seed_and_stack(run, rows, dataset)
    without_crf = evaluation.get_scores_by_seed_and_stack(run, disable_crf(rows), dataset)
    synthetic = evaluation.get_scores_by_seed_and_stack(run, rows, "two-frames")
    return {
        WITH_CRF_COLUMN: with_crf.Q_G,
        WITHOUT_CRF_COLUMN: without_crf.Q_G,
        PSNR_COLUMN: synthetic.PSNR,
    }


def compute_order_criteria(run: Run, recipe_label: str) -> Criteria:
    """Collect the criteria for each of `ORDERS`.

    Args:
        run: Selects the scale, seed, device and result store.
        recipe_label: A key of `RECIPES`.

    Returns:
        Q_G on `TABLE_1_PAIR`, followed by the criteria of `compute_criteria`.
    """
    criteria = compute_criteria(run, build_order_rows(run, recipe_label))
    pair_q_g = criteria[WITH_CRF_COLUMN].xs(TABLE_1_PAIR, level="stack", drop_level=False)
    return {f"Q_G on pair {TABLE_1_PAIR}": pair_q_g, **criteria}


def build_criteria_table(
    run: Run, criteria_by_recipe: Mapping[str, Criteria], dataset: str
) -> pd.DataFrame:
    """Summarize each recipe's criteria over the seeds, above those of the Laplacian control.

    Args:
        run: Selects the scale, seed, device and result store.
        criteria_by_recipe: Results of `compute_criteria`, by recipe label.
        dataset: The dataset on which the control's Q_G is measured.

    Returns:
        One column per criterion, by (recipe label, row label), as mean ± standard deviation.
    """
    tables = {}
    for recipe_label, criteria in criteria_by_recipe.items():
        columns = []
        for criterion, scores in criteria.items():
            format_spec = ".2f" if criterion == PSNR_COLUMN else ".4f"
            means_by_seed = average_over_stacks(scores.to_frame(criterion))
            columns.append(format_mean_and_std(means_by_seed, format_spec))
        tables[recipe_label] = pd.concat(columns, axis=1)

    control_rows = {controls.LAPLACIAN: evaluation.CONTROL_ROWS[controls.LAPLACIAN]}
    control_q_g = evaluation.get_mean_scores(run, control_rows, dataset).Q_G
    control_psnr = evaluation.get_mean_scores(run, control_rows, "two-frames").PSNR
    control_columns = {WITH_CRF_COLUMN: control_q_g, PSNR_COLUMN: control_psnr.map("{:.2f}".format)}
    tables["no training"] = pd.DataFrame(control_columns)
    return pd.concat(tables)


def build_comparison_table(
    run: Run,
    rows_by_recipe: Mapping[str, Mapping[str, Row]],
    published_table: pd.DataFrame,
    dataset: str,
    pair: str | None = None,
) -> pd.DataFrame:
    """Interleave a table of the paper with each recipe's scores.

    Args:
        run: Selects the scale, seed, device and result store.
        rows_by_recipe: The rows by recipe label and row label.
        published_table: Table 1 or 4. Both are for Lytro, so they are omitted on other datasets.
        dataset: The dataset on which our rows are scored.
        pair: The name of one pair, or None for the mean over the dataset.

    Returns:
        `SCORES` by (row label, source). Our cells are text: mean ± standard deviation.
    """
    tables = {}
    for recipe_label, rows in rows_by_recipe.items():
        scores_by_seed = evaluation.get_scores_by_seed(run, rows, dataset, pair)
        tables[recipe_label] = format_mean_and_std(scores_by_seed[SCORES])
    published = published_table[SCORES]
    if dataset != "lytro":
        published = published.iloc[:0]
    return interleave_tables(paper=published, **tables)
