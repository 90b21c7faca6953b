"""The poster's tables, from trained weights and from the authors' checkpoint."""

from dataclasses import replace

import pandas as pd
import pytest
from dfv_test_data import install_miniature_datasets, save_authors_checkpoint

from mfif_core.networks import storage
from mfif_experiments.data import depth_sets
from mfif_experiments.dfv import evaluation, studies
from mfif_experiments.results import pool, store
from mfif_experiments.results.pool import run_jobs
from mfif_experiments.results.run import Run
from mfif_experiments.training import loop
from mfif_experiments.training.recipes import catalogue
from mfif_experiments.training.recipes.depth import NARROW_RECIPES


@pytest.fixture(autouse=True)
def miniature_datasets(tmp_path, monkeypatch):
    install_miniature_datasets(tmp_path, monkeypatch)


def run_jobs_in_process(jobs, worker_count):
    """Submit one job at a time, which starts no worker process: a worker would not see patches."""
    failures = {}
    for name, job in jobs.items():
        failures |= run_jobs({name: job}, 1)
    return failures


def test_poster_table_trains_on_available_datasets(tmp_path, monkeypatch):
    for name in NARROW_RECIPES:
        monkeypatch.setitem(catalogue.CPU_RECIPES, name, catalogue.SMOKE_RECIPES[name])
    poster_rows = evaluation.build_method_rows(Run(results=str(tmp_path)))
    del poster_rows["BandNet"]  # its training needs the public photographs
    for module in (evaluation, studies):
        monkeypatch.setattr(module, "build_method_rows", lambda run: poster_rows)
    monkeypatch.setattr(studies, "build_timing_table", lambda run: pd.DataFrame({"ms": []}))
    monkeypatch.setattr(pool, "run_jobs", run_jobs_in_process)
    monkeypatch.setattr(loop, "VALIDATION_INTERVAL_STEPS", 1)

    run = Run(results=str(tmp_path / "results"))
    assert run.build_recipe("fv").dataset_names == ("fod500", "ddff12")
    shipped_recipe = Run().build_recipe("fv")
    assert shipped_recipe.dataset_names == ("train", "rgbd")
    for dataset in ("fod500", "ddff12"):
        table = studies.build_poster_table(run, dataset)
        expected_labels = ["as printed", studies.FINAL_WEIGHTS]
        assert table.loc["VDFF"].index.tolist() == expected_labels
        assert table.loc["DFV"].index.tolist() == [*expected_labels, studies.BEST_WEIGHTS]
        assert (table.MSE > 0).all()
    best_weights = replace(poster_rows["DFV"], use_best_weights=True).ensure_weights(run)
    assert storage.load_record(best_weights)["best_step"] in (1, 2, 3)


def test_poster_table_scores_authors_checkpoint_without_training(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "LOCAL_RESULTS", tmp_path / "local")
    save_authors_checkpoint(depth_sets.get_checkpoint_path("dfv"))
    for dataset in ("fod500", "ddff12"):
        table = studies.build_poster_table(Run(results="shipped"), dataset)
        assert table.loc["DFV"].index.tolist() == ["as printed", studies.AUTHORS_WEIGHTS]
        assert 0 < table.MSE["DFV", studies.AUTHORS_WEIGHTS] < 1
    assert not (tmp_path / "local" / "weights").exists()
