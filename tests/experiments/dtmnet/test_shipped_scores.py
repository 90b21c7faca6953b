"""The shipped fusion results match the current code and the paper."""

import numpy as np
import pytest
from helpers import require_datasets

from mfif_experiments.dtmnet import evaluation, gradients, studies
from mfif_experiments.dtmnet.published_results import DATASET_TITLES, SCORES, TABLE_2
from mfif_experiments.results import tables
from mfif_experiments.results.run import Run
from mfif_experiments.results.store import SHIPPED_RESULTS

RUN = Run(results="shipped")
ROWS = evaluation.build_method_rows(RUN)


def read_shipped_scores(label, dataset):
    path = evaluation.SCORING.find_table(RUN, ROWS[label], dataset)
    assert path.is_relative_to(SHIPPED_RESULTS)
    return tables.read_table(path).set_index("stack")[SCORES]


@require_datasets(*DATASET_TITLES)
@pytest.mark.parametrize("label", ROWS)
@pytest.mark.parametrize(
    ("dataset", "pair_names"),
    [("lytro", "01 05 10"), ("nature", "03 07 12"), ("mffw", "01 05 12")],
)
def test_score_stack_matches_shipped_table_2(label, dataset, pair_names):
    shipped_scores = read_shipped_scores(label, dataset)
    for name in pair_names.split():
        scores = evaluation.score_stack(RUN, ROWS[label], dataset, name)
        actual = [scores[column] for column in SCORES]
        np.testing.assert_allclose(actual, shipped_scores.loc[name], atol=5e-4)


@pytest.mark.parametrize(("label", "tolerance"), [("DTMNet", 0.001), ("DTMStack (exact)", 0.002)])
def test_our_methods_reach_published_dtmnet_on_lytro(label, tolerance):
    means = read_shipped_scores(label, "lytro").mean()
    assert (means > TABLE_2["lytro"].loc["DTMNet"] - tolerance).all()


@pytest.mark.parametrize("label", ["GF", "DSIFT", "IM"])
def test_classical_baselines_match_published_scores_on_lytro(label):
    means = read_shipped_scores(label, "lytro").mean()
    np.testing.assert_allclose(means, TABLE_2["lytro"].loc[label], atol=0.003)


@pytest.mark.parametrize("label", ["CNN", "p-CNN", "DRPL", "GEU-Net", "MMF-Net"])
def test_reduced_width_baselines_approach_published_q_g_on_lytro(label):
    tolerance = 0.03 if label == "MMF-Net" else 0.01
    mean_q_g = read_shipped_scores(label, "lytro").Q_G.mean()
    assert mean_q_g > TABLE_2["lytro"].Q_G[label] - tolerance


def test_trained_methods_exceed_psnr_of_source_mean():
    psnr = evaluation.get_mean_scores(RUN, studies.build_table_2_rows(RUN), "two-frames").PSNR
    trained_labels = [label for label, row in ROWS.items() if row.recipe]
    assert (psnr[trained_labels] > psnr["mean of A and B"]).all()


def test_sampled_gradient_matches_whole_pair_gradient():
    similarities = gradients.build_agreement_table(RUN)["all batches together"]
    assert (similarities >= 0.98).all()
