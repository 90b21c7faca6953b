"""Caching, invalidation and verification of score tables."""

from dataclasses import replace

import pytest
from helpers import require_datasets

from mfif_experiments.dtmnet import evaluation
from mfif_experiments.dtmnet.published_results import SCORES
from mfif_experiments.results import store, tables, weights
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run
from mfif_experiments.results.store import MissingResultError
from mfif_experiments.training.recipes.dtmnet import DTMNetRecipe

SHIPPED_RUN = Run(results="shipped")


def test_get_scores_recomputes_only_when_inputs_change(tmp_path, monkeypatch):
    run = Run("smoke", results=str(tmp_path))
    other_seed_run = replace(run, seed=1)

    def score_and_get_mtimes(run):
        evaluation.get_scores(run, {"": Row.named(run, "dtmnet")}, "lytro")
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")}

    initial_mtimes = score_and_get_mtimes(run)
    assert len(initial_mtimes) == 2
    assert score_and_get_mtimes(run) == initial_mtimes
    assert len(score_and_get_mtimes(other_seed_run)) == 4

    # Different weights under the same name invalidate the table.
    table_path = evaluation.SCORING.find_table(run, Row.named(run, "dtmnet"), "lytro")
    other_weights_path = weights.weights_of(other_seed_run, "dtmnet")
    other_weights_path.replace(weights.weights_of(run, "dtmnet"))
    assert score_and_get_mtimes(run)[table_path] != initial_mtimes[table_path]

    # Different network settings invalidate the weights.
    monkeypatch.setattr(DTMNetRecipe, "get_network_settings", lambda self: {"order": 3})
    assert weights.find_weights(run, run.build_recipe("dtmnet")) is None


def test_shipped_only_run_raises_instead_of_computing(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "LOCAL_RESULTS", tmp_path)
    row = Row.named(SHIPPED_RUN, "dtmnet", steps=2)
    with pytest.raises(MissingResultError, match="make results"):
        evaluation.get_scores(SHIPPED_RUN, {"": row}, "two-frames")
    with pytest.raises(MissingResultError, match="make results"):
        row.ensure_weights(SHIPPED_RUN)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("score", [*SCORES, "PSNR"])
def test_verify_scores_rejects_stale_score(tmp_path, score):
    run = Run("smoke", results=str(tmp_path))
    rows = {"GF": Row("gf")}
    evaluation.verify_scores(run, rows, "two-frames")

    path = evaluation.SCORING.find_table(run, rows["GF"], "two-frames")
    table = tables.read_table(path)
    table[score] *= 1.0004
    tables.write_table(path, table, table.attrs)
    with pytest.raises(AssertionError, match=f"{score} .* `make results`"):
        evaluation.verify_scores(run, rows, "two-frames")


def test_get_scores_by_seed_and_stack_keeps_each_seeds_table():
    rows = {"DTMNet": Row.named(SHIPPED_RUN, "dtmnet")}
    scores = evaluation.get_scores_by_seed_and_stack(SHIPPED_RUN, rows, "lytro")
    means = evaluation.get_scores_by_seed(SHIPPED_RUN, rows, "lytro")
    for seed in SHIPPED_RUN.seeds:
        row = Row.named(SHIPPED_RUN, "dtmnet", seed=seed)
        expected = evaluation.get_scores(SHIPPED_RUN, {"": row}, "lytro").Q_G
        assert scores.Q_G["DTMNet", seed].tolist() == expected.tolist()
        assert means.Q_G["DTMNet", seed] == pytest.approx(expected.mean())


@require_datasets("lytro")
def test_verify_scores_uses_requested_dataset_when_available():
    rows = {"DCT": Row.named(SHIPPED_RUN, "dct")}
    assert "on stack 01 of lytro," in evaluation.verify_scores(SHIPPED_RUN, rows, "lytro")
