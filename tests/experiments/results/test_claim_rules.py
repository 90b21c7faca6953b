"""Each rule of both papers is given results for every verdict that it can return."""

import inspect

import numpy as np
import pandas as pd
import pytest

from mfif_experiments.dfv import rules as dfv
from mfif_experiments.dtmnet import published_results
from mfif_experiments.dtmnet import rules as dtmnet
from mfif_experiments.results.verdicts import FAILS, HOLDS, IN_PART, INCONCLUSIVE, UNTESTED

PUBLISHED_SCORES = published_results.TABLE_2["lytro"].loc["DTMNet"]
LOWEST_ACCEPTED_SCORES = PUBLISHED_SCORES - dtmnet.SCORE_TOLERANCES["lytro"]
NATURE_BASELINES = published_results.TABLE_2["nature"].drop("DTMNet")
BEST_BASELINE_SCORES = NATURE_BASELINES.max()
#: The deviation of each of three seeds from their mean, in units of the noise.
SEED_OFFSETS = np.array([-1, 0, 1])
#: The deviation of each of four stacks from their mean, in units of the image noise.
STACK_OFFSETS = np.array([-1, -1, 1, 1])
Q_G_CRITERIA = ["Q_G", "Q_G without it"]
ERROR_COLUMNS = ["MSE", "HCI fitted RMS"]


def build_seed_scores(scores, difference, noise=1e-4):
    """Return three seeds whose mean is `scores + difference`."""
    means = scores + np.array(difference)
    return pd.DataFrame([means + noise * offset for offset in SEED_OFFSETS], range(3))


def build_scores(scores, difference=0, noise=1e-4, image_noise=0):
    """Return scores by (seed, stack) whose mean is `scores + difference`."""
    seed_scores = build_seed_scores(scores, difference, noise)
    tables = dict(enumerate(seed_scores + image_noise * offset for offset in STACK_OFFSETS))
    return pd.concat(tables, names=["stack", "seed"]).swaplevel().sort_index()


def build_values(mean, noise=1e-4, image_noise=0):
    """Return a single metric by (seed, stack)."""
    return build_scores(pd.Series([float(mean)]), 0, noise, image_noise)[0]


def build_baseline_arguments(difference, image_noise=0):
    """Return arguments in which DTMNet exceeds the best baselines on Nature by `difference`."""
    scores = build_scores(BEST_BASELINE_SCORES, difference, image_noise=image_noise)
    control_scores = build_scores(BEST_BASELINE_SCORES, 0.01)
    baseline_scores = {label: build_scores(row) for label, row in NATURE_BASELINES.iterrows()}
    return "nature", scores, control_scores, pd.concat(baseline_scores)


def build_collapse_arguments(*drops, image_noise=0):
    """Return arguments with one condition per drop in Q_G."""
    scores_by_condition = {
        str(drop): build_scores(PUBLISHED_SCORES, -drop, image_noise=image_noise) for drop in drops
    }
    return "", "learned kernels", build_scores(PUBLISHED_SCORES), scores_by_condition


def build_uncertainty_scores(mse_reduction, image_noise=0):
    """Return scores in which discarding the uncertain pixels removes that fraction of the MSE."""
    scores = build_scores(pd.Series({"MSE": 1, "ideal 20": 0.1}))
    scores["spread 20"] = build_values(1 - mse_reduction, image_noise=image_noise)
    return scores


def build_criteria(columns, means_by_label):
    """Return each criterion's values by (label, seed, stack), around each label's means."""
    zeros = pd.Series(0.0, columns)
    tables = {label: build_scores(zeros, means) for label, means in means_by_label.items()}
    return dict(pd.concat(tables).items())


def build_ablation_criteria(difference):
    """Return criteria in which the Tchebichef kernels exceed every variant by `difference`."""
    labels = ["learned kernels", "DCT kernels", "without Eq. 9"]
    variants = dict.fromkeys(labels, -np.array(difference))
    return build_criteria(Q_G_CRITERIA, {"Tchebichef kernels": 0} | variants)


def build_order_criteria(difference):
    """Return criteria in which order 5 beats 3 and 4, and exceeds 6 by `difference`."""
    means_by_label = {"p = 3": -1, "p = 4": -1, "p = 5": 0, "p = 6": -np.array(difference)}
    return build_criteria(Q_G_CRITERIA, means_by_label)


def build_crf_criteria(difference):
    """Return criteria that the CRF raises by `difference`."""
    return build_criteria(["Q_G", "PSNR"], {"with the CRF": difference, "no CRF": 0})


def build_depth_errors(difference):
    """Return errors in which DFV's are lower than FV's, which are 0, by `difference`."""
    return build_criteria(ERROR_COLUMNS, {"FV": 0, "DFV": -np.array(difference)})


def build_mse_tables(*dfv_errors):
    """Return one table per value of DFV's MSE. FV's is 1 in each."""
    return {str(mse): pd.DataFrame({"MSE": {"FV": 1, "DFV": mse}}) for mse in dfv_errors}


def build_pair_scores(*offsets):
    """Return one pair's scores per offset from Table 1's row for order 5."""
    published = published_results.TABLE_1.loc["p = 5"]
    return pd.DataFrame([published + offset for offset in offsets])


def build_verdict_cases(build_arguments, effect_size, column_count=2):
    """Return arguments in which the claimed difference is positive, negative, mixed and zero."""
    mixed_difference = [effect_size] + [-effect_size] * (column_count - 1)
    return {
        HOLDS: build_arguments(effect_size),
        FAILS: build_arguments(-effect_size),
        IN_PART: build_arguments(mixed_difference),
        INCONCLUSIVE: build_arguments(0),
    }


CLASSICAL_ERRORS = build_criteria(ERROR_COLUMNS, {"VDFF": 9, "RDF": 0})
#: The arguments of a rule that compares two methods in the four metrics, by expected verdict.
METRIC_CASES = build_verdict_cases(
    lambda difference: (build_scores(PUBLISHED_SCORES, difference), build_scores(PUBLISHED_SCORES)),
    effect_size=0.01,
    column_count=4,
)
#: Each rule's arguments, by expected verdict.
CASES = {
    dtmnet.check_scores_reproduce: build_verdict_cases(
        lambda difference: (
            "lytro",
            "",
            build_seed_scores(LOWEST_ACCEPTED_SCORES, difference),
            PUBLISHED_SCORES,
        ),
        effect_size=0.002,
        column_count=4,
    ),
    dtmnet.check_beats_baselines: build_verdict_cases(
        build_baseline_arguments, effect_size=0.01, column_count=4
    ),
    dtmnet.check_network_beats_control: METRIC_CASES,
    dtmnet.check_mmfnet_alters_content: {
        verdict: (build_values(fraction), build_values(0))
        for verdict, fraction in {HOLDS: 0.1, INCONCLUSIVE: 0.05, FAILS: 0.01}.items()
    },
    dtmnet.check_multiple_sources: {
        verdict: (build_values(psnr, noise=0.1), build_values(30))
        for verdict, psnr in {HOLDS: 35, INCONCLUSIVE: 33, FAILS: 31}.items()
    },
    dtmnet.check_measure_decreases_with_blur: {
        HOLDS: [pd.DataFrame([[2, 2], [1, 1]])],
        IN_PART: [pd.DataFrame([[2, 2], [1, 3]])],
        FAILS: [pd.DataFrame([[2, 2], [2, 3]])],
    },
    dtmnet.check_order_5_is_best: build_verdict_cases(
        lambda difference: ("", build_order_criteria(difference)), effect_size=0.01
    ),
    dtmnet.check_tchebichef_beats_kernels: build_verdict_cases(
        lambda difference: ("", "DCT kernels", build_ablation_criteria(difference)),
        effect_size=0.01,
    ),
    dtmnet.check_normalization_helps: build_verdict_cases(
        lambda difference: ("", build_ablation_criteria(difference)), effect_size=0.01
    ),
    dtmnet.check_kernels_collapse: {
        HOLDS: build_collapse_arguments(0.06),
        IN_PART: build_collapse_arguments(0.06, 0.04),
        FAILS: build_collapse_arguments(0.04),
        INCONCLUSIVE: build_collapse_arguments(0.06, image_noise=0.02),
    },
    dtmnet.check_crf_helps: build_verdict_cases(
        lambda difference: ("", build_crf_criteria(difference)), effect_size=1
    ),
    dtmnet.check_parameter_count: {HOLDS: (9000, 5e6), IN_PART: (9000, 1e6), FAILS: (90_000, 1e6)},
    dtmnet.check_fastest_method: {
        verdict: (pd.Series({"DTMNet": 1, "CNN": 9, "DCT": seconds}), "cuda")
        for verdict, seconds in {HOLDS: 2, INCONCLUSIVE: 0.95, FAILS: 0.5}.items()
    },
    dtmnet.check_fig_2_matrix: {HOLDS: (np.eye(9), np.eye(9)), FAILS: (np.eye(9), -np.eye(9))},
    dtmnet.check_unit_window_energy: {
        HOLDS: [np.ones(3)],
        IN_PART: [np.array([0.5, 1, 1.5])],
        FAILS: [np.full(3, 2)],
    },
    dtmnet.check_loss_is_finite: {HOLDS: [0.3], FAILS: [np.inf]},
    dtmnet.check_table_1_is_dataset_mean: {
        HOLDS: [build_pair_scores(-0.1, 0.1)],
        FAILS: [build_pair_scores(0, 0.1)],
        INCONCLUSIVE: [build_pair_scores(0, 0.001)],
    },
    dtmnet.check_values_agree: {
        verdict: ("", pd.Series([1, 2]), pd.Series(computed), 0.1, ".1f")
        for verdict, computed in {HOLDS: [1, 2.05], IN_PART: [1, 3], FAILS: [2, 3]}.items()
    },
    dtmnet.check_larger_is_better: METRIC_CASES,
    dfv.check_mse_reproduces: {
        verdict: ("", 1, pd.Series(mse + SEED_OFFSETS / 100))
        for verdict, mse in {HOLDS: 1, INCONCLUSIVE: 1.15, FAILS: 1.5}.items()
    },
    dfv.check_published_dfv_wins: {
        HOLDS: (["FV"], build_mse_tables(0.5, 0.9)),
        IN_PART: (["FV"], build_mse_tables(0.5, 2)),
        FAILS: (["FV"], build_mse_tables(2, 3)),
    },
    dfv.check_beats_classical: build_verdict_cases(
        lambda difference: (
            build_criteria(ERROR_COLUMNS, {"DFV": -np.array(difference)}),
            CLASSICAL_ERRORS,
        ),
        effect_size=1,
    ),
    dfv.check_differentiation_lowers: build_verdict_cases(
        lambda difference: ("", "", build_depth_errors(difference)), effect_size=1
    ),
    dfv.check_uncertainty_predicts_errors: {
        HOLDS: [build_uncertainty_scores(0.25)],
        INCONCLUSIVE: [build_uncertainty_scores(0.15, image_noise=0.1)],
        FAILS: [build_uncertainty_scores(0.15)],
    },
    dfv.check_differentiation_overhead: {
        verdict: (pd.Series({"FV": 100, "DFV": milliseconds}), "cpu")
        for verdict, milliseconds in {HOLDS: 105, INCONCLUSIVE: 130, FAILS: 200}.items()
    },
    dfv.check_faster_than_learned: {
        verdict: (pd.Series({"DFV": 100, "DDFF": 900, "DefocusNet": milliseconds}), "cuda")
        for verdict, milliseconds in {HOLDS: 200, INCONCLUSIVE: 105, FAILS: 50}.items()
    },
}


def iter_case_parameters():
    for rule, cases in CASES.items():
        for verdict, arguments in cases.items():
            yield pytest.param(rule, arguments, verdict, id=f"{rule.__name__}-{verdict}")


@pytest.mark.parametrize(("rule", "arguments", "expected_verdict"), list(iter_case_parameters()))
def test_rule_returns_expected_verdict(rule, arguments, expected_verdict):
    claim = rule(*arguments)
    assert claim.verdict == expected_verdict
    assert expected_verdict in claim.sentence


@pytest.mark.parametrize("module", [dtmnet, dfv])
def test_cases_cover_holding_and_failing_for_every_rule(module):
    for name, rule in inspect.getmembers(module, inspect.isfunction):
        if rule.__module__ == module.__name__ and not name.startswith("_"):
            assert {HOLDS, FAILS} <= set(CASES[rule])


@pytest.mark.parametrize("rule", [dtmnet.check_fastest_method, dfv.check_faster_than_learned])
@pytest.mark.parametrize("gpu_verdict", [HOLDS, FAILS])
def test_gpu_speed_claim_is_untested_with_cpu_timings(rule, gpu_verdict):
    durations, _ = CASES[rule][gpu_verdict]
    assert rule(durations, "cpu").verdict == UNTESTED


def test_check_beats_baselines_is_inconclusive_if_lead_varies_between_pairs():
    claim = dtmnet.check_beats_baselines(*build_baseline_arguments(0.01, image_noise=0.02))
    assert claim.verdict == INCONCLUSIVE
    assert f"control's verdict would be “{HOLDS}”" in claim.our_finding
