"""The decision rule for each claim of the DTMNet paper, as a pure function of results.

A method's scores have the index level "stack", and "seed" if it is trained repeatedly. A difference
is significant only outside its 95 % confidence interval over both. The thresholds are this
project's choices.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mfif_experiments.dtmnet import published_results
from mfif_experiments.dtmnet.published_results import DATASET_TITLES, SCORES, format_scores
from mfif_experiments.dtmnet.sweeps import PSNR_COLUMN, Criteria
from mfif_experiments.results.verdicts import (
    Claim,
    Estimate,
    combine_cases,
    compare_durations,
    estimate_difference,
    estimate_paired_difference,
    get_processor_name,
    require_all,
    require_gpu,
    to_verdict,
)

#: How far a reproduced score may be below the paper's, by dataset. It is smallest on Lytro, on
#: which both the paper's settings and ours were chosen.
SCORE_TOLERANCES = {"lytro": 0.002, "nature": 0.015, "mffw": 0.015}
#: The smallest significant difference in one of `SCORES`, however well the seeds agree.
MIN_SCORE_DIFFERENCE = 0.001
#: The smallest significant difference in PSNR.
MIN_PSNR_DIFFERENCE_DB = 0.1
#: A method alters the content if more than this fraction of its pixels equal neither source.
MAX_MIXED_FRACTION = 0.05
#: The required PSNR gain of a fusion over one frame. 3 dB halves the mean squared error.
MIN_FUSION_GAIN_DB = 3
#: The largest accepted error of an entry of Fig. 2, which has four decimals.
MATRIX_TOLERANCE = 2e-4
#: The largest accepted deviation from 1 of the median window's energy.
MEDIAN_ENERGY_TOLERANCE = 0.05
#: The largest deviation from 1 at which a window's energy counts as exact.
EXACT_ENERGY_TOLERANCE = 1e-3
#: The parameter count of CNN over that of DTMNet: Table 3's 4.93 M over 0.01 M, rounded.
CLAIMED_PARAMETER_RATIO = 500

_TCHEBICHEF = "Tchebichef kernels"


def check_scores_reproduce(
    dataset: str, recipe_label: str, scores_by_seed: pd.DataFrame, control_scores: pd.Series
) -> Claim:
    """Require each score to be at most `SCORE_TOLERANCES` below DTMNet's row of Table 2.

    The interval is over the seeds only: both means are of the same fixed pairs, and the claim does
    not generalize to others.

    Args:
        dataset: A key of `DATASET_TITLES`.
        recipe_label: The training recipe, for the statement.
        scores_by_seed: Our mean `SCORES` on the dataset, with one row per seed.
        control_scores: The Laplacian control's mean `SCORES` on the dataset.

    Returns:
        The claim, with its evidence and its verdict.
    """
    published = published_results.TABLE_2[dataset].loc["DTMNet"]
    tolerance = SCORE_TOLERANCES[dataset]
    verdicts = []
    for name in SCORES:
        difference = estimate_difference(scores_by_seed[name], published[name])
        verdicts.append(difference.compare_to(-tolerance))
    control_pass_count = (control_scores[SCORES] > published - tolerance).sum()
    return Claim(
        f"DTMNet scores at most {tolerance} below its row of Table 2 on {DATASET_TITLES[dataset]}, "
        f"under {recipe_label}",
        format_scores(published),
        f"{format_scores(scores_by_seed.mean())}. Control: the untrained Laplacian passes this "
        f"test in {control_pass_count} of {len(SCORES)} metrics.",
        combine_cases(verdicts),
    )


def check_beats_baselines(
    dataset: str, scores: pd.DataFrame, control_scores: pd.DataFrame, baseline_scores: pd.DataFrame
) -> Claim:
    """Require our DTMNet to beat every baseline in each metric in which the paper ranks it first.

    A baseline's mean is the higher of Table 2's and its published outputs', never that of our
    implementation. The paper gives no scores by pair, so our implementation provides the variation
    between pairs.

    Args:
        dataset: A key of `DATASET_TITLES`.
        scores: Our DTMNet's `SCORES` on the dataset.
        control_scores: Those of the Laplacian control, to which the same rule is applied.
        baseline_scores: Those of our implementations of the baselines, by label.

    Returns:
        The claim, with its evidence and its verdict.
    """
    table = published_results.TABLE_2[dataset]
    outputs = published_results.read_published_outputs(dataset)
    baseline_outputs = outputs[outputs.index.isin(table.index)]
    published_rows = pd.concat([table.drop("DTMNet"), baseline_outputs])
    claimed_metrics = [name for name in SCORES if table[name].idxmax() == "DTMNet"]
    published_means = published_rows[claimed_metrics].groupby(level=0).max()

    finding, verdict = _compare_with_published(scores, published_means, baseline_scores)
    control_finding, control_verdict = _compare_with_published(
        control_scores, published_means, baseline_scores
    )
    return Claim(
        f"DTMNet beats all nine baselines on {DATASET_TITLES[dataset]}, by more than the variation "
        "between pairs",
        f"It has the highest mean in {', '.join(claimed_metrics)}. No interval is given.",
        f"Under our recipe, DTMNet {finding}. Control: the untrained Laplacian {control_finding}. "
        f"The control's verdict would be “{control_verdict}”.",
        verdict,
    )


def check_network_beats_control(scores: pd.DataFrame, control_scores: pd.DataFrame) -> Claim:
    """Require DTMNet to beat the Laplacian control in each metric.

    Args:
        scores: DTMNet's `SCORES` on Lytro.
        control_scores: The control's `SCORES` on Lytro.

    Returns:
        The claim, with its evidence and its verdict.
    """
    finding, verdict = _compare_in_metrics(scores, control_scores)
    return Claim(
        "On Lytro, the network scores higher than an untrained Laplacian with the same CRF",
        "It does not make this comparison, which is our control.",
        f"Under our recipe, the network's lead is {finding}.",
        verdict,
    )


def check_mmfnet_alters_content(mixed_fractions: pd.Series, control_fractions: pd.Series) -> Claim:
    """Require MMF-Net's fraction of mixed pixels to exceed `MAX_MIXED_FRACTION`.

    Args:
        mixed_fractions: The fraction of MMF-Net's pixels that equal neither source, on Lytro.
        control_fractions: That of DTMNet's pixels.

    Returns:
        The claim, with its evidence and its verdict.
    """
    fraction = estimate_paired_difference(mixed_fractions)
    return Claim(
        "MMF-Net, as we trained it, alters the image's content (Fig. 14)",
        "It shows difference maps.",
        f"On Lytro, {fraction:.1%} of its pixels equal neither source; we require more than "
        f"{MAX_MIXED_FRACTION:.0%}. Control: for DTMNet it is {control_fractions.mean():.1%}.",
        fraction.compare_to(MAX_MIXED_FRACTION),
    )


def check_multiple_sources(fused_psnr: pd.Series, frame_psnr: pd.Series) -> Claim:
    """Require the fusion of five frames to beat the first frame by `MIN_FUSION_GAIN_DB`.

    Args:
        fused_psnr: The PSNR of the fused images, in dB.
        frame_psnr: The PSNR of each stack's first frame, in dB.

    Returns:
        The claim, with its evidence and its verdict.
    """
    gain = estimate_paired_difference(fused_psnr, frame_psnr, MIN_PSNR_DIFFERENCE_DB)
    return Claim(
        f"DTMNet extends to more than two sources (Section 3), with a gain of {MIN_FUSION_GAIN_DB} "
        "dB or more over an unfused frame",
        "It gives no method and no experiment. The threshold is ours.",
        f"We fuse five frames one after another. On {len(frame_psnr)} synthetic scenes, the PSNR "
        f"exceeds the first frame's {frame_psnr.mean():.1f} dB by {gain:.1f} dB.",
        gain.compare_to(MIN_FUSION_GAIN_DB),
    )


def check_measure_decreases_with_blur(measures: pd.DataFrame) -> Claim:
    """Require the focus measure (Eq. 8) of each photograph to decrease strictly with blur.

    Args:
        measures: One column per photograph, indexed by increasing blur radius.

    Returns:
        The claim, with its evidence and its verdict.
    """
    changes = measures.diff().dropna()
    is_decreasing = (changes < 0).all()
    max_radius = measures.index[-1]
    return Claim(
        f"The focus measure (Eq. 8) decreases with blur, up to a radius of {max_radius:g} pixels",
        "It uses this as a measure of focus, without an experiment.",
        f"It decreases in {is_decreasing.sum()} of {len(is_decreasing)} image blocks, each from "
        "the centre of a different photograph.",
        combine_cases(map(to_verdict, is_decreasing)),
    )


def check_order_5_is_best(recipe_label: str, criteria: Criteria) -> Claim:
    """Require order 5 to beat orders 3, 4 and 6 in each criterion.

    Args:
        recipe_label: The training recipe, for the statement.
        criteria: The scores of the rows "p = ORDER".

    Returns:
        The claim, with its evidence and its verdict.
    """
    finding, verdict = _compare_in_criteria(criteria, "p = 5", ["p = 3", "p = 4", "p = 6"])
    return Claim(
        f"Order 5 is the best of the orders 3 to 6 (Table 1), under {recipe_label}",
        f"Q_G is {_format_values(published_results.TABLE_1.Q_G, '.4f')} for the four orders.",
        finding,
        verdict,
    )


def check_tchebichef_beats_kernels(recipe_label: str, competitor: str, criteria: Criteria) -> Claim:
    """Require the Tchebichef kernels to beat one other kind in each criterion.

    Args:
        recipe_label: The training recipe, for the statement.
        competitor: The other kernels' label in Table 4.
        criteria: The scores of both kinds of kernels.

    Returns:
        The claim, with its evidence and its verdict.
    """
    published_q_g = published_results.TABLE_4.Q_G
    published_difference = published_q_g[_TCHEBICHEF] - published_q_g[competitor]
    finding, verdict = _compare_in_criteria(criteria, _TCHEBICHEF, [competitor])
    return Claim(
        f"Tchebichef kernels beat {competitor} (Table 4), under {recipe_label}",
        f"They lead by {published_difference:.4f} in Q_G.",
        finding,
        verdict,
    )


def check_kernels_collapse(
    recipe_label: str,
    kernels: str,
    dtmnet_scores: pd.DataFrame,
    scores_by_condition: Mapping[str, pd.DataFrame],
) -> Claim:
    """Require Q_G to drop below the complete DTMNet's by more than half as much as in Table 4.

    Args:
        recipe_label: The training recipe, for the statement.
        kernels: The other kernels' label in Table 4.
        dtmnet_scores: The `SCORES` of DTMNet with the Tchebichef kernels and the CRF.
        scores_by_condition: The `SCORES` with the other kernels, by a phrase such as "with our
            CRF". Each is tested.

    Returns:
        The claim, with its evidence and its verdict.
    """
    published = published_results.TABLE_4
    published_drop = published.Q_G[_TCHEBICHEF] - published.Q_G[kernels]
    verdicts = []
    findings = []
    for condition, scores in scores_by_condition.items():
        drop = estimate_paired_difference(dtmnet_scores.Q_G, scores.Q_G, MIN_SCORE_DIFFERENCE)
        verdicts.append(drop.compare_to(published_drop / 2))
        findings.append(
            f"{format_scores(scores.mean())} {condition}. Q_G drops by {drop:.4f} from the "
            "complete DTMNet's."
        )
    return Claim(
        f"Q_G collapses with {kernels} (Table 4), {' or '.join(scores_by_condition)}, "
        f"under {recipe_label}",
        f"{format_scores(published.loc[kernels])} on Lytro. Q_G drops by {published_drop:.4f} "
        "from the complete DTMNet's.",
        " ".join(findings),
        combine_cases(verdicts),
    )


def check_normalization_helps(recipe_label: str, criteria: Criteria) -> Claim:
    """Require DTMNet to be better with the normalization (Eq. 9) than without, in each criterion.

    Args:
        recipe_label: The training recipe, for the statement.
        criteria: The scores of the rows of `sweeps.build_ablation_rows`.

    Returns:
        The claim, with its evidence and its verdict.
    """
    finding, verdict = _compare_in_criteria(criteria, _TCHEBICHEF, ["without Eq. 9"])
    statement = f"The normalisation (Eq. 9) improves the fusion, under {recipe_label}"
    return Claim(
        statement, "It uses this layer, but does not measure its effect.", finding, verdict
    )


def check_crf_helps(recipe_label: str, criteria: Criteria) -> Claim:
    """Require DTMNet to be better with the CRF than without, in each criterion.

    Args:
        recipe_label: The training recipe, for the statement.
        criteria: The scores of the rows "with the CRF" and "no CRF".

    Returns:
        The claim, with its evidence and its verdict.
    """
    finding, verdict = _compare_in_criteria(criteria, "with the CRF", ["no CRF"])
    statement = f"The CRF, with our settings, improves the fusion (Fig. 7), under {recipe_label}"
    return Claim(statement, "It shows decision maps before and after the CRF.", finding, verdict)


def check_parameter_count(dtmnet_count: int, cnn_count: int) -> Claim:
    """Require DTMNet's size to round to Table 3's, and CNN to be `CLAIMED_PARAMETER_RATIO` larger.

    Args:
        dtmnet_count: The number of DTMNet's trainable parameters.
        cnn_count: That of the CNN baseline, at its published size.

    Returns:
        The claim, with its evidence and its verdict.
    """
    millions = round(dtmnet_count / 1e6, 2)
    ratio = cnn_count / dtmnet_count
    size_verdict = to_verdict(millions == published_results.TABLE_3.millions["DTMNet"])
    ratio_verdict = to_verdict(ratio >= CLAIMED_PARAMETER_RATIO)
    return Claim(
        "DTMNet has very few parameters (Table 3)",
        "It has 0.01 million, 1/500 as many as the baseline CNN.",
        f"It has {dtmnet_count:,}, 1/{ratio:.0f} of the {cnn_count:,} in CNN's released design.",
        combine_cases([size_verdict, ratio_verdict]),
    )


def check_fastest_method(seconds: pd.Series, device: str) -> Claim:
    """Require DTMNet to be faster than every baseline, on a GPU.

    Args:
        seconds: The time per pair at the published size, by label.
        device: The device on which it was measured.

    Returns:
        The claim, with its evidence and its verdict.
    """
    dtmnet_seconds = seconds["DTMNet"]
    baseline_seconds = seconds.drop("DTMNet")
    verdicts = [compare_durations(dtmnet_seconds, duration) for duration in baseline_seconds]
    faster_labels = baseline_seconds.index[baseline_seconds < dtmnet_seconds]
    faster_text = ", ".join(faster_labels) or "none"
    claim = Claim(
        "With a GPU, DTMNet is faster than every baseline (Table 3)",
        "It takes 0.32 s with a GTX 1060. The next fastest method, DCT, takes 0.49 s.",
        f"On our {get_processor_name(device)}, DTMNet takes {dtmnet_seconds:.2f} s. Our "
        f"implementations of these baselines are faster at their published sizes: {faster_text}.",
        require_all(verdicts),
    )
    return require_gpu(claim, device)


def check_fig_2_matrix(matrix: NDArray, published_matrix: NDArray) -> Claim:
    """Require every entry of Fig. 2 to be within `MATRIX_TOLERANCE` of the computed one.

    Args:
        matrix: The computed Tchebichef matrix, of shape (9, 9).
        published_matrix: The matrix of Fig. 2.

    Returns:
        The claim, with its evidence and its verdict.
    """
    errors = np.abs(matrix - published_matrix)
    mismatch_count = np.count_nonzero(errors > MATRIX_TOLERANCE)
    gram_matrix = published_matrix @ published_matrix.T
    orthonormality_error = np.abs(gram_matrix - np.eye(len(matrix))).max()
    return Claim(
        "Fig. 2, as it appears in our copy of the text, is the Tchebichef matrix",
        "It prints the matrix to four decimals.",
        f"{mismatch_count} of {matrix.size} entries differ from the computed ones. The product of "
        f"the printed matrix and its transpose is up to {orthonormality_error:.2f} from the "
        "identity.",
        to_verdict(not mismatch_count),
    )


def check_unit_window_energy(energies: NDArray) -> Claim:
    """Require the median window's energy to be near 1, and its 5th and 95th percentiles to be 1.

    Args:
        energies: The sum of squares (Eq. 5) of each window of a normalized image, in any shape.

    Returns:
        The claim, with its evidence and its verdict.
    """
    low, high = np.quantile(energies, [0.05, 0.95])
    holds_for_median = abs(np.median(energies) - 1) < MEDIAN_ENERGY_TOLERANCE
    holds_exactly = np.allclose([low, high], 1, atol=EXACT_ENERGY_TOLERANCE)
    return Claim(
        "After the normalisation (Eq. 9), a window's sum of squares is 1 (Eq. 5)",
        "It derives this for a single block (Eq. 4). Eq. 9 instead divides each pixel by the norm "
        "of its own window, and the paper does not say whether the equality still holds.",
        f"In one photograph the median is {np.median(energies):.2f}, and the central 90 % of the "
        f"windows range from {low:.2f} to {high:.2f}.",
        combine_cases([to_verdict(holds_for_median), to_verdict(holds_exactly)]),
    )


def check_loss_is_finite(loss: float) -> Claim:
    """Require Eq. 12, as published, to be finite.

    Args:
        loss: Its value for one pixel with a one-hot label.

    Returns:
        The claim, with its evidence and its verdict.
    """
    return Claim(
        "Eq. 12, as it appears in our copy of the text, is a usable loss",
        "It takes the logarithm of the ground-truth label, which is 0 or 1.",
        f"It evaluates to {loss}. We exchange label and prediction, as in the usual cross-entropy.",
        to_verdict(bool(np.isfinite(loss))),
    )


def check_table_1_is_dataset_mean(scores_by_pair: pd.DataFrame) -> Claim:
    """Require Table 1's row for order 5 to be closer to our mean than to any single pair.

    The distance is the largest absolute difference in any of `SCORES`.

    Args:
        scores_by_pair: Our DTMNet's scores on each pair of Lytro, by name.

    Returns:
        The claim, with its evidence and its verdict.
    """
    published = published_results.TABLE_1.loc["p = 5", SCORES].astype(float)
    scores = scores_by_pair[SCORES]
    pair_errors = (scores - published).abs()
    pair_distances = pair_errors.max(axis=1).sort_values()
    mean_distance = (scores.mean() - published).abs().max()
    difference = Estimate(pair_distances.iloc[0] - mean_distance, SCORE_TOLERANCES["lytro"])
    return Claim(
        "Table 1 is a mean over Lytro, as a reader might assume",
        f"It does not name its data. The row for order 5 is {format_scores(published)}.",
        f"Our mean differs from that row by up to {mean_distance:.4f}. Pair "
        f"{pair_distances.index[0]} differs by up to {pair_distances.iloc[0]:.4f}, and the next "
        f"closest pair by up to {pair_distances.iloc[1]:.4f}.",
        difference.compare_to(),
    )


def check_values_agree(
    statement: str, published: pd.Series, computed: pd.Series, tolerance: float, format_spec: str
) -> Claim:
    """Require each published value that has no measurement noise to agree with ours.

    Args:
        statement: The text of the claim.
        published: The paper's values.
        computed: Our values, with the same index.
        tolerance: The largest accepted absolute difference.
        format_spec: The format of each value in the evidence.

    Returns:
        The claim, with its evidence and its verdict.
    """
    is_within_tolerance = (computed - published).abs() <= tolerance
    return Claim(
        statement,
        _format_values(published, format_spec),
        _format_values(computed, format_spec),
        combine_cases(map(to_verdict, is_within_tolerance)),
    )


def check_larger_is_better(fused_scores: pd.DataFrame, source_scores: pd.DataFrame) -> Claim:
    """Require each metric to rank DTMNet's result above an unchanged source.

    Args:
        fused_scores: DTMNet's `SCORES` on Lytro.
        source_scores: The `SCORES` of source A, in place of a fused image.

    Returns:
        The claim, with its evidence and its verdict.
    """
    finding, verdict = _compare_in_metrics(fused_scores, source_scores)
    return Claim(
        "A larger score means a better fusion (Section 4.3), so a fused image outscores a source",
        "It states that larger is better for all four metrics.",
        f"On Lytro, DTMNet's lead over the unchanged source A is {finding}.",
        verdict,
    )


def _format_values(values: Iterable[float | Estimate], format_spec: str) -> str:
    """Join formatted numbers with slashes."""
    return " / ".join(f"{value:{format_spec}}" for value in values)


def _compare_in_metrics(scores: pd.DataFrame, other_scores: pd.DataFrame) -> tuple[str, str]:
    """Test in each metric that `scores` exceed `other_scores`; return evidence and verdict."""
    verdicts = []
    findings = []
    for name in SCORES:
        lead = estimate_paired_difference(scores[name], other_scores[name], MIN_SCORE_DIFFERENCE)
        verdicts.append(lead.compare_to())
        findings.append(f"{lead:+.4f} in {name}")
    return ", ".join(findings), combine_cases(verdicts)


def _estimate_leads(
    scores: pd.Series, published_means: pd.Series, baseline_scores: pd.Series
) -> dict[str, Estimate]:
    """Estimate the lead over each published mean, with the margin of our own paired comparison."""
    leads = {}
    for label in published_means.index:
        paired = estimate_paired_difference(scores, baseline_scores[label], MIN_SCORE_DIFFERENCE)
        leads[label] = Estimate(scores.mean() - published_means[label], paired.margin)
    return leads


def _compare_with_published(
    scores: pd.DataFrame, published_means: pd.DataFrame, baseline_scores: pd.DataFrame
) -> tuple[str, str]:
    """Test in each metric that `scores` beat all published means; return evidence and verdict."""
    verdicts = []
    findings = []
    for name in published_means.columns:
        leads = _estimate_leads(scores[name], published_means[name], baseline_scores[name])
        verdicts.append(require_all(lead.compare_to() for lead in leads.values()))
        lower_bounds = pd.Series({label: lead.mean - lead.margin for label, lead in leads.items()})
        closest_label = str(lower_bounds.idxmin())
        findings.append(f"{leads[closest_label]:+.4f} in {name} over {closest_label}")
    is_highest = scores[published_means.columns].mean() > published_means.max()
    finding = (
        f"exceeds every published mean in {is_highest.sum()} of {len(is_highest)} metrics, and its "
        f"least certain leads are {', '.join(findings)}"
    )
    return finding, combine_cases(verdicts)


def _compare_in_criteria(criteria: Criteria, label: str, competitors: list[str]) -> tuple[str, str]:
    """Test in each criterion that `label` beats all competitors; return evidence and verdict."""
    verdicts = []
    findings = []
    for criterion, scores in criteria.items():
        is_psnr = criterion == PSNR_COLUMN
        min_margin = MIN_PSNR_DIFFERENCE_DB if is_psnr else MIN_SCORE_DIFFERENCE
        format_spec = "+.2f" if is_psnr else "+.4f"
        leads = [
            estimate_paired_difference(scores[label], scores[competitor], min_margin)
            for competitor in competitors
        ]
        verdict = require_all(lead.compare_to() for lead in leads)
        verdicts.append(verdict)
        findings.append(f"{criterion}: {_format_values(leads, format_spec)} ({verdict}).")
    heading = f"These are the leads of “{label}” over “{'” / “'.join(competitors)}”."
    return " ".join([heading, *findings]), combine_cases(verdicts)
