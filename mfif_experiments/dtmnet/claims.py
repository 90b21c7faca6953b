"""Collect the results on which each claim of the DTMNet paper depends, and apply its rule.

A function that reads results computes the missing ones first. It raises `MissingResultError` if
the run may only read shipped results, and `JobsFailedError` if a computation fails.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import xlogy

from mfif_core import dtm
from mfif_core.fusion import BASELINES
from mfif_core.networks.dtmnet import WINDOW_SIZE
from mfif_experiments.dtmnet import (
    controls,
    cost_tables,
    evaluation,
    published_results,
    rules,
    studies,
    sweeps,
)
from mfif_experiments.dtmnet.published_results import DATASET_TITLES, METHOD_LABELS, SCORES
from mfif_experiments.render import builtin, scenes
from mfif_experiments.results import costs
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run
from mfif_experiments.results.verdicts import UNTESTED, Claim

# The largest accepted differences between a published value and ours. This project's choices.
#: In parameters. Table 1 rounds its counts to hundreds.
_TABLE_1_PARAMETER_TOLERANCE = 150
#: In the unit of each score.
_TABLE_2_SCORE_TOLERANCE = 0.005
#: In millions of parameters. Table 3 prints two decimals.
_TABLE_3_MILLIONS_TOLERANCE = 0.01

#: Why our DCT baseline decides no claim.
_DCT_CAVEAT = (
    "We wrote it from a description, and cannot compare it with the code that the paper ran."
)


def compute_focus_by_blur(
    radii: Iterable[float], order: int = 5, block_size: int = 32
) -> pd.DataFrame:
    """Compute the focus measure (Eq. 8) of each built-in photograph's center under disc blur.

    Args:
        radii: The blur radii, in pixels.
        order: The highest order p of the moments.
        block_size: The side of the measured square, in pixels.

    Returns:
        One column per photograph, indexed by radius.
    """
    measures = {}
    for radius in radii:
        measures[radius] = {
            name: _measure_blurred_center(name, radius, order, block_size)
            for name in builtin.PHOTOGRAPH_NAMES
        }
    return pd.DataFrame(measures).T.rename_axis("blur radius (pixels)")


def evaluate_table_2(run: Run, order: int = 5) -> Iterator[Claim]:
    """Test whether our DTMNet reaches the scores of Table 2.

    Args:
        run: Selects the scale, seed, device and result store.
        order: The highest order p of the kernels.

    Yields:
        One claim per recipe and dataset.
    """
    for recipe_label, row in studies.build_reimplementation_rows(run, order).items():
        for dataset in DATASET_TITLES:
            scores_by_seed = evaluation.get_scores_by_seed(run, {"": row}, dataset)
            control_means = _get_method_scores(run, controls.LAPLACIAN, dataset).mean()
            yield rules.check_scores_reproduce(dataset, recipe_label, scores_by_seed, control_means)


def evaluate_control(run: Run) -> Claim:
    """Test whether DTMNet beats a Laplacian focus measure with the same CRF, on Lytro.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The claim, with its evidence and its verdict.
    """
    scores = _get_dtmnet_scores(run, "lytro")
    control_scores = _get_method_scores(run, controls.LAPLACIAN, "lytro")
    return rules.check_network_beats_control(scores, control_scores)


def evaluate_multiple_sources(run: Run) -> Claim:
    """Test whether DTMNet extends to more than two sources, on synthetic five-frame stacks.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        The claim, with its evidence and its verdict.
    """
    fused_scores = _get_dtmnet_scores(run, "five-frames")
    frame_scores = _get_method_scores(run, controls.SOURCE_A, "five-frames")
    return rules.check_multiple_sources(fused_scores.PSNR, frame_scores.PSNR)


def evaluate_baseline_comparison(run: Run, dataset: str) -> Claim:
    """Test whether DTMNet beats the nine baselines, beside the same test of the Laplacian control.

    Args:
        run: Selects the scale, seed, device and result store.
        dataset: A key of `DATASET_TITLES`.

    Returns:
        The claim, with its evidence and its verdict.
    """
    scores = _get_dtmnet_scores(run, dataset)
    control_scores = _get_method_scores(run, controls.LAPLACIAN, dataset)
    baseline_rows = {METHOD_LABELS[name]: Row.named(run, name) for name in BASELINES}
    baseline_scores = evaluation.get_scores(run, baseline_rows, dataset)
    return rules.check_beats_baselines(dataset, scores, control_scores, baseline_scores)


def evaluate_quality(run: Run) -> Iterator[Claim]:
    """Test the paper's claims about the quality of the fused images.

    Args:
        run: Selects the scale, seed, device and result store.

    Yields:
        The claims on Table 2, the control, Figs. 8 to 14 and multiple sources.
    """
    yield from evaluate_table_2(run)
    for dataset in DATASET_TITLES:
        yield evaluate_baseline_comparison(run, dataset)
    yield evaluate_control(run)
    yield from _evaluate_figures(run)
    yield evaluate_multiple_sources(run)


def evaluate_order(run: Run) -> Iterator[Claim]:
    """Test whether 5 is the best kernel order (Table 1).

    Args:
        run: Selects the scale, seed, device and result store.

    Yields:
        One claim per recipe.
    """
    for recipe_label in sweeps.RECIPES:
        criteria = sweeps.compute_order_criteria(run, recipe_label)
        yield rules.check_order_5_is_best(recipe_label, criteria)


def evaluate_collapse(
    run: Run, recipe_label: str, order: int = 5, dataset: str = "lytro"
) -> Iterator[Claim]:
    """Test whether Q_G collapses with other kernels, as in Table 4.

    Args:
        run: Selects the scale, seed, device and result store.
        recipe_label: A key of `sweeps.RECIPES`.
        order: The highest order p of the kernels.
        dataset: The dataset on which Q_G is measured.

    Yields:
        Three claims: on learned kernels without the CRF, on learned kernels with it, and on DCT
        kernels in both conditions.
    """
    rows = sweeps.build_ablation_rows(run, recipe_label, order)
    with_crf = evaluation.get_scores_by_seed_and_stack(run, rows, dataset)
    without_crf = evaluation.get_scores_by_seed_and_stack(run, sweeps.disable_crf(rows), dataset)
    dtmnet_scores = with_crf.loc["Tchebichef kernels"]
    scores_by_condition = {"without the CRF": without_crf, "with our CRF": with_crf}

    for condition, scores in scores_by_condition.items():
        learned_scores = {condition: scores.loc["learned kernels"]}
        yield rules.check_kernels_collapse(
            recipe_label, "learned kernels", dtmnet_scores, learned_scores
        )
    dct_scores = {
        condition: scores.loc["DCT kernels"] for condition, scores in scores_by_condition.items()
    }
    yield rules.check_kernels_collapse(recipe_label, "DCT kernels", dtmnet_scores, dct_scores)


def evaluate_ablation(
    run: Run, recipe_label: str, order: int = 5, dataset: str = "lytro"
) -> Iterator[Claim]:
    """Test the claims on the kernels (Table 4), the normalization (Eq. 9) and the CRF (Fig. 7).

    Args:
        run: Selects the scale, seed, device and result store.
        recipe_label: A key of `sweeps.RECIPES`.
        order: The highest order p of the kernels.
        dataset: The dataset on which Q_G is measured.

    Yields:
        The three claims of `evaluate_collapse`, and then four on the lead of each design choice.
    """
    yield from evaluate_collapse(run, recipe_label, order, dataset)

    rows = sweeps.build_ablation_rows(run, recipe_label, order)
    criteria = sweeps.compute_criteria(run, rows, dataset)
    for competitor in ("learned kernels", "DCT kernels"):
        yield rules.check_tchebichef_beats_kernels(recipe_label, competitor, criteria)
    yield rules.check_normalization_helps(recipe_label, criteria)

    row = rows["Tchebichef kernels"]
    crf_rows = {"with the CRF": row} | sweeps.disable_crf({"no CRF": row})
    q_g = evaluation.get_scores_by_seed_and_stack(run, crf_rows, dataset).Q_G
    psnr = evaluation.get_scores_by_seed_and_stack(run, crf_rows, "two-frames").PSNR
    yield rules.check_crf_helps(recipe_label, {"Q_G": q_g, sweeps.PSNR_COLUMN: psnr})


def evaluate_design(run: Run) -> Iterator[Claim]:
    """Test the paper's claims about its design choices.

    Args:
        run: Selects the scale, seed, device and result store.

    Yields:
        The claims on the focus measure, the order and each recipe's ablation.
    """
    measures = compute_focus_by_blur([0, 1, 2, 4])
    yield rules.check_measure_decreases_with_blur(measures)
    yield from evaluate_order(run)
    for recipe_label in sweeps.RECIPES:
        yield from evaluate_ablation(run, recipe_label)


def evaluate_cost(run: Run) -> Iterator[Claim]:
    """Test the claims of Table 3.

    Args:
        run: Selects the scale, seed, device and result store.

    Yields:
        Two claims: on the parameter count and on the speed.
    """
    rows = cost_tables.build_cost_rows(run)
    dtmnet_count = costs.count_published_parameters(rows["DTMNet"])
    cnn_count = costs.count_published_parameters(rows["CNN"])
    yield rules.check_parameter_count(dtmnet_count, cnn_count)

    timings = cost_tables.build_timing_table(run, rows).drop(evaluation.EXACT)
    seconds_at_published_size = timings.published.fillna(timings.seconds)
    yield rules.check_fastest_method(seconds_at_published_size, run.device)


def evaluate_errata(run: Run) -> Iterator[Claim]:
    """Test those parts of the paper that are suspected to be wrong or incomplete.

    Args:
        run: Selects the scale, seed, device and result store.

    Yields:
        The claims on its equations, its unstated settings, its tables and its scores.
    """
    yield from _evaluate_equations()

    yield Claim(
        "Our CRF is the paper's CRF",
        "It gives no settings for the CRF.",
        "We chose the settings on Lytro, so our CRF may be stronger or weaker than the paper's.",
        UNTESTED,
    )
    yield Claim(
        "The results hold with the paper's own training set",
        "It trains on 10,569 images, and cites a tracking benchmark that has no masks.",
        "We could not identify those images. We train on photographs of the ECSSD dataset.",
        UNTESTED,
    )

    yield from _evaluate_published_tables(run)

    source_scores = _get_method_scores(run, controls.SOURCE_A, "lytro")
    yield rules.check_larger_is_better(_get_dtmnet_scores(run, "lytro"), source_scores)


def _evaluate_figures(run: Run) -> Iterator[Claim]:
    """Yield the claims that the paper supports with Figs. 8 to 14."""
    mmfnet_fractions = _get_method_scores(run, "mmfnet", "lytro").mixed
    dtmnet_fractions = _get_method_scores(run, "dtmnet", "lytro").mixed
    yield rules.check_mmfnet_alters_content(mmfnet_fractions, dtmnet_fractions)

    dct_fraction = _get_method_scores(run, "dct", "lytro").mixed.mean()
    yield Claim(
        "The DCT baseline alters the image's content (Fig. 14)",
        "It shows difference maps.",
        f"On Lytro, {dct_fraction:.1%} of our implementation's pixels equal neither source. "
        f"{_DCT_CAVEAT}",
        UNTESTED,
    )
    yield Claim(
        "DTMNet has the cleanest boundaries (Figs. 8 to 14)",
        "It shows enlarged details and difference maps.",
        "We do not have the paper's fused images, and our learned baselines are not the originals.",
        UNTESTED,
    )


def _evaluate_equations() -> Iterator[Claim]:
    """Yield the claims on Fig. 2, Eq. 9 and Eq. 12."""
    matrix = dtm.build_tchebichef_matrix(WINDOW_SIZE)
    yield rules.check_fig_2_matrix(matrix, published_results.FIG_2)
    yield rules.check_unit_window_energy(_compute_window_energies("coffee"))

    labels = np.array([1.0, 0.0])
    probabilities = np.array([0.9, 0.1])
    loss = -xlogy(probabilities, labels).sum()  # Eq. 12 as published, with its arguments swapped.
    yield rules.check_loss_is_finite(loss)


def _evaluate_published_tables(run: Run) -> Iterator[Claim]:
    """Yield the claims on the suspect entries of Tables 1 to 3."""
    yield rules.check_table_1_is_dataset_mean(_get_method_scores(run, "dtmnet", "lytro"))

    order_costs = cost_tables.build_order_cost_table(run)
    yield rules.check_values_agree(
        f"Table 1's parameter counts are within {_TABLE_1_PARAMETER_TOLERANCE} of ours, if the "
        "fixed kernels are counted",
        order_costs["paper: parameters"],
        order_costs["with the fixed kernels"],
        _TABLE_1_PARAMETER_TOLERANCE,
        ",",
    )

    yield rules.check_values_agree(
        "Table 2's row for GF on MFFW agrees with our implementation of GF",
        published_results.TABLE_2["mffw"].loc["GF"],
        _get_method_scores(run, "gf", "mffw")[SCORES].mean(),
        _TABLE_2_SCORE_TOLERANCE,
        ".4f",
    )
    dct_means = _get_method_scores(run, "dct", "lytro").mean()
    yield Claim(
        "Table 2's row for DCT on Lytro is correct",
        published_results.format_scores(published_results.TABLE_2["lytro"].loc["DCT"]),
        f"Our implementation scores {published_results.format_scores(dct_means)}. {_DCT_CAVEAT}",
        UNTESTED,
    )

    rows = evaluation.build_method_rows(run)
    labels = ["CNN", "DRPL", "MMF-Net", "GEU-Net"]
    millions = {label: costs.count_published_parameters(rows[label]) / 1e6 for label in labels}
    yield rules.check_values_agree(
        f"Table 3's parameter counts for {' / '.join(labels)}, in millions, agree with our builds "
        "of their published designs",
        published_results.TABLE_3.millions[labels],
        pd.Series(millions),
        _TABLE_3_MILLIONS_TOLERANCE,
        ".2f",
    )


def _measure_blurred_center(name: str, radius: float, order: int, block_size: int) -> float:
    """Blur a photograph's central block, with a margin for the kernel, and evaluate Eq. 8."""
    gray = builtin.load_photograph(name).mean(2, np.float32)
    y = gray.shape[0] // 2
    x = gray.shape[1] // 2
    region = gray[y - block_size : y + block_size, x - block_size : x + block_size]
    blurred = scenes.apply_defocus(region, radius)
    center = slice(block_size // 2, -block_size // 2)
    return dtm.compute_focus_measure(blurred[center, center], order)


def _compute_window_energies(photograph_name: str) -> NDArray:
    """Return the sum of squares (Eq. 5) of each disjoint window of a normalized photograph."""
    gray = builtin.load_photograph(photograph_name).mean(2)
    squares = dtm.normalize_image(gray) ** 2
    windows = sliding_window_view(squares, (WINDOW_SIZE, WINDOW_SIZE))
    disjoint_windows = windows[::WINDOW_SIZE, ::WINDOW_SIZE]  # (H / 9, W / 9, 9, 9)
    return disjoint_windows.sum((2, 3))


def _get_dtmnet_scores(run: Run, dataset: str) -> pd.DataFrame:
    """Return DTMNet's scores under our recipe, by (seed, stack)."""
    rows = {"": Row.named(run, "dtmnet")}
    return evaluation.get_scores_by_seed_and_stack(run, rows, dataset).droplevel("row")


def _get_method_scores(run: Run, method: str, dataset: str) -> pd.DataFrame:
    """Return one method's scores by stack. A trained method uses the run's first seed."""
    scores = evaluation.get_scores(run, {"": Row.named(run, method)}, dataset)
    return scores.droplevel(["row", "set"])
