"""The shipped scores of the depth methods."""

from helpers import require_datasets

from mfif_experiments.dfv import evaluation, studies, uncertainty_tables
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run


def test_shipped_scores_meet_targets_on_traced_scenes():
    run = Run()
    table = evaluation.get_mean_scores(run, evaluation.build_method_rows(run), "traced")
    bandnet = table.loc["BandNet"]
    assert min(0.02, table.MSE[["VDFF", "RDF"]].min() / 2) >= bandnet.MSE
    assert bandnet.delta1 >= 80
    assert bandnet["kept 20"] <= 0.6 * bandnet.MSE
    constant_table = evaluation.get_mean_scores(run, {"": Row(evaluation.CONSTANT)}, "traced")
    assert (table.MSE[["DDFF", "DefocusNet", "FV", "DFV"]] < constant_table.MSE.iloc[0]).all()


def test_shipped_error_estimate_is_calibrated():
    calibration = uncertainty_tables.build_calibration_table(Run())
    assert (calibration.iloc[:, 1] / calibration.iloc[:, 0]).between(0.5, 2).all()
    assert calibration.iloc[:, 2].mean() > 95


def test_classical_methods_correlate_with_truth_on_hci():
    correlations = studies.build_hci_table(Run())["correlation, 30 frames"]
    assert (correlations[["VDFF", "RDF"]] > 0.85).all()


@require_datasets("hci")
def test_verify_scores_recomputes_each_row_on_hci():
    assert "of hci-5, and match" in evaluation.verify_scores(
        Run(), studies.build_table_rows(Run()), "hci-5"
    )
