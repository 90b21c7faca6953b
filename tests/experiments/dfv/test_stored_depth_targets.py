"""Accuracy targets on the stored depth scores."""

import numpy as np
import pytest

from mfif_experiments.dfv import by_range, evaluation, published_outputs, studies
from mfif_experiments.results.run import Run

RUN = Run(results="shipped")


def test_bandnet_meets_mse_targets_on_fod500_maps():
    scores = evaluation.get_mean_scores(RUN, studies.build_table_rows(RUN), "fod500_maps")
    assert scores.MSE[evaluation.CONSTANT] == pytest.approx(0.078, abs=5e-4)
    assert scores.MSE["BandNet"] <= min(0.011, scores.MSE[["VDFF", "RDF"]].min() / 2)
    assert scores["kept 20"]["BandNet"] <= 0.6 * scores.MSE["BandNet"]


def test_bandnet_has_lower_mse_than_rdf_in_every_depth_range():
    rows = studies.build_table_rows(RUN)
    table = by_range.build_table(RUN, rows)
    assert (table.loc["BandNet"] < table.loc["RDF"]).all()
    expected_mse = evaluation.get_mean_scores(RUN, rows, "traced").MSE
    np.testing.assert_allclose(table["all"], expected_mse, rtol=1e-3)


def test_dfv_and_bandnet_match_published_outputs_better_than_control():
    table = published_outputs.build_table(RUN)
    assert (table.loc[["DFV", "BandNet"]] > table.loc[published_outputs.CONTROL]).all(axis=None)
