"""The decision rule for each claim of the DFV poster, as a pure function of results.

A method's scores have the index level "stack", and "seed" if it is trained repeatedly. A difference
is significant only outside its 95 % confidence interval over both. The thresholds are this
project's choices.
"""

from collections.abc import Mapping

import pandas as pd

from mfif_experiments.results.verdicts import (
    TIMING_NOISE_FACTOR,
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

#: The largest ratio of our MSE to the poster's that counts as a reproduction.
MAX_MSE_RATIO = 1.15
#: The fraction by which the MSE must fall when the most uncertain 20 % of the pixels are dropped.
#: Dropping pixels at random leaves it unchanged.
MIN_MSE_REDUCTION = 0.2


def check_mse_reproduces(statement: str, published_mse: float, mse_by_seed: pd.Series) -> Claim:
    """Require our MSE to be below `MAX_MSE_RATIO` times the poster's.

    The interval is over the seeds only, because both means are of the same fixed scenes.

    Args:
        statement: The text of the claim.
        published_mse: The poster's MSE.
        mse_by_seed: Our MSE, with one value per set of weights.

    Returns:
        The claim, with its evidence and its verdict.
    """
    difference = estimate_difference(MAX_MSE_RATIO * published_mse, mse_by_seed)
    our_finding = f"{mse_by_seed.mean():.3g}"
    return Claim(statement, f"{published_mse:.3g}", our_finding, difference.compare_to())


def check_published_dfv_wins(competitors: list[str], tables: Mapping[str, pd.DataFrame]) -> Claim:
    """Require DFV to have a lower MSE than every competitor, in each of the poster's tables.

    Our own results are not used, because our learned methods are reduced-width models.

    Args:
        competitors: The labels of the other methods.
        tables: The poster's tables, by dataset title.

    Returns:
        The claim, with its evidence and its verdict.
    """
    verdicts = []
    findings = []
    for title, table in tables.items():
        best_label = table.MSE[competitors].idxmin()
        best_mse = table.MSE[best_label]
        dfv_mse = table.MSE["DFV"]
        verdicts.append(to_verdict(dfv_mse < best_mse))
        findings.append(f"{title}: DFV {dfv_mse:.3g}, {best_label} {best_mse:.3g}")
    return Claim(
        f"In the poster's own tables, DFV has a lower MSE than {', '.join(competitors)}",
        "; ".join(findings),
        "We only read the tables, which give no intervals. This is not a reproduction.",
        combine_cases(verdicts),
    )


def check_beats_classical(
    dfv_errors: Mapping[str, pd.Series], classical_errors: Mapping[str, pd.Series]
) -> Claim:
    """Require DFV to beat every classical method in each criterion.

    Args:
        dfv_errors: DFV's errors, by criterion.
        classical_errors: The classical methods' errors, by the same criteria. The first index level
            is the method's label.

    Returns:
        The claim, with its evidence and its verdict.
    """
    verdicts = []
    findings = []
    for criterion, errors in classical_errors.items():
        reductions = {
            label: estimate_paired_difference(errors[label], dfv_errors[criterion])
            for label in errors.index.unique(0)
        }
        verdict = require_all(reduction.compare_to() for reduction in reductions.values())
        texts = [f"{reduction:+.3f} over {label}" for label, reduction in reductions.items()]
        verdicts.append(verdict)
        findings.append(f"DFV's lead in the {criterion} is {' and '.join(texts)} ({verdict}).")
    return Claim(
        "On other data, DFV beats our implementations of the classical methods",
        "It compares them on FoD500 and DDFF-12 only.",
        " ".join(findings),
        combine_cases(verdicts),
    )


def check_differentiation_lowers(
    statement: str, paper_finding: str, criteria: Mapping[str, pd.Series]
) -> Claim:
    """Require each criterion to be lower with the differentiation than without it.

    Args:
        statement: The text of the claim.
        paper_finding: The poster's evidence.
        criteria: Values by criterion. Their first index level has two labels: first the network
            without the differentiation, then the one with it.

    Returns:
        The claim, with its evidence and its verdict.
    """
    verdicts = []
    findings = []
    for criterion, values in criteria.items():
        plain_label, differential_label = values.index.unique(0)
        reduction = estimate_paired_difference(values[plain_label], values[differential_label])
        verdict = reduction.compare_to()
        verdicts.append(verdict)
        findings.append(
            f"The {criterion} is {values[plain_label].mean():.3f} without the differentiation. "
            f"The network with it leads by {reduction:+.3f} ({verdict})."
        )
    return Claim(statement, paper_finding, " ".join(findings), combine_cases(verdicts))


def check_uncertainty_predicts_errors(scores: pd.DataFrame) -> Claim:
    """Require the MSE to fall by more than `MIN_MSE_REDUCTION` without the most uncertain pixels.

    Args:
        scores: DFV's "MSE", and its MSE without the 20 % of the pixels that have the largest φ
            ("spread 20") or the largest error ("ideal 20").

    Returns:
        The claim, with its evidence and its verdict.
    """
    reduction = _estimate_relative_reduction(scores.MSE, scores["spread 20"])
    ideal_reduction = _estimate_relative_reduction(scores.MSE, scores["ideal 20"])
    return Claim(
        "DFV's uncertainty identifies its errors (Fig. 3) well enough that discarding the most "
        f"uncertain fifth of the pixels lowers the MSE by {MIN_MSE_REDUCTION:.0%}",
        "It shows uncertainty maps, and makes no numerical claim. The threshold is ours.",
        f"On the ray-traced scenes, the MSE falls by {reduction:.0%}. Controls: discarding random "
        f"pixels gives 0% on average, and discarding the worst gives {ideal_reduction.mean:.0%}.",
        reduction.compare_to(MIN_MSE_REDUCTION),
    )


def check_differentiation_overhead(milliseconds: pd.Series, device: str) -> Claim:
    """Require DFV to take less than `TIMING_NOISE_FACTOR` times as long as FV.

    The verdict is inconclusive up to the cube of that factor.

    Args:
        milliseconds: The time per stack at the published size, by label.
        device: The device on which it was measured.

    Returns:
        The claim, with its evidence and its verdict.
    """
    time_limit = milliseconds["FV"] * TIMING_NOISE_FACTOR**2
    return Claim(
        "Differentiating the focus volume adds almost no run time, "
        f"on our {get_processor_name(device)}",
        "On a GPU, FV takes 18.1 ms and DFV 18.2 ms.",
        f"At their published size, our FV takes {milliseconds['FV']:.0f} ms and our DFV "
        f"{milliseconds['DFV']:.0f} ms.",
        compare_durations(milliseconds["DFV"], time_limit),
    )


def check_faster_than_learned(milliseconds: pd.Series, device: str) -> Claim:
    """Require DFV to be faster than both DDFF and DefocusNet, on a GPU.

    Args:
        milliseconds: The time per stack at the published size, by label.
        device: The device on which it was measured.

    Returns:
        The claim, with its evidence and its verdict.
    """
    dfv_time = milliseconds["DFV"]
    ddff_time = milliseconds["DDFF"]
    defocusnet_time = milliseconds["DefocusNet"]
    verdicts = [compare_durations(dfv_time, other) for other in (ddff_time, defocusnet_time)]
    claim = Claim(
        "On a GPU, DFV is faster than DDFF and DefocusNet",
        "DFV takes 18.2 ms, DDFF 50.6 ms and DefocusNet 24.7 ms.",
        f"On our {get_processor_name(device)}, our implementations take {dfv_time:.0f}, "
        f"{ddff_time:.0f} and {defocusnet_time:.0f} ms at their published sizes.",
        require_all(verdicts),
    )
    return require_gpu(claim, device)


def _estimate_relative_reduction(errors: pd.Series, reduced_errors: pd.Series) -> Estimate:
    """Estimate 1 - mean(reduced_errors) / mean(errors), with the margin of the delta method."""
    ratio = reduced_errors.mean() / errors.mean()
    residuals = (reduced_errors - ratio * errors) / errors.mean()
    return Estimate(1 - ratio, estimate_paired_difference(residuals).margin)
