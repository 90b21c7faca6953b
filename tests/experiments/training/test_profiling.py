"""The measured cost of trainings, and the commands that report it."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mfif_experiments import gpu_check, plan
from mfif_experiments.results.run import Run
from mfif_experiments.training import loading, profiling
from mfif_experiments.training.profiling import time_steps, track_saved_tensors
from mfif_experiments.training.recipes import depth
from mfif_experiments.training.recipes.catalogue import PAPER_RECIPES, SMOKE_RECIPES

NAMES_WITH_MICRO_BATCHES = [
    name for name, recipe in PAPER_RECIPES.items() if hasattr(recipe, "parts")
]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES_WITH_MICRO_BATCHES)
def test_paper_scale_activations_stay_under_9_gib(photos, name, monkeypatch):
    """Two full-size examples are measured, and extrapolated to one real micro-batch."""
    monkeypatch.setattr(depth, "load_imagenet", lambda resnet: None)
    recipe = PAPER_RECIPES[name]
    if isinstance(recipe, depth.DepthRecipe):
        side = recipe.sides[0]
        small_recipe = replace(
            recipe, counts=(5,), sides=(side,), fresh=0.01, pixels=2 * 5 * side**2
        )
        batch_ratio = recipe.pixels / small_recipe.pixels
    else:
        small_recipe = replace(recipe, batch=2)
        batch_ratio = recipe.batch / 2
    setup = small_recipe.prepare_training(photos, torch.device("cpu"))
    with track_saved_tensors() as sizes:
        batch = setup.sample_batch(np.random.default_rng(0), 0)
        setup.compute_loss(*map(torch.from_numpy, batch))
    for parameter in setup.network.parameters():
        sizes.pop(parameter.untyped_storage().data_ptr(), None)
    assert 0 < sum(sizes.values()) * batch_ratio / recipe.parts < 9 * 2**30


def test_profile_recipes_measures_each_kind_and_reports_failures():
    run = Run("smoke")
    invalid_recipe = run.build_recipe("cnn", side=1)
    valid_recipe = run.build_recipe("pcnn")
    table = plan.profile_recipes(run, [invalid_recipe, valid_recipe, valid_recipe])
    assert table.failed.notna().tolist() == [True, False]
    assert table.jobs.tolist() == [1, 2]
    assert (table.iloc[1][["ms a step", "GiB", "minutes in all"]] > 0).all()


def test_time_steps_includes_the_rendering_of_prefetched_batches(photos, monkeypatch):
    """The mock clock counts the rendered batches, so a prefetched one cannot be free."""
    setup = SMOKE_RECIPES["dtmnet"].prepare_training(photos, torch.device("cpu"))
    rendered_steps = []

    def sample_batch(rng, step):
        rendered_steps.append(step)
        return setup.sample_batch(rng, step)

    monkeypatch.setattr(loading, "count_loader_cores", lambda setup: 4)
    clock = SimpleNamespace(perf_counter=lambda: len(rendered_steps))
    monkeypatch.setattr(profiling, "time", clock)
    counted_setup = replace(setup, sample_batch=sample_batch)
    assert time_steps(counted_setup, 0, range(3), 3, 0) == (3, 3)
    step_count, seconds = time_steps(counted_setup, 0, range(60), 1, 10)
    assert seconds >= 10
    assert 1 < step_count <= seconds


@pytest.mark.slow
def test_gpu_check_writes_report(tmp_path):
    report_path = tmp_path / "report.md"
    assert gpu_check.run_gpu_check(Run("smoke"), report_path)
    report = report_path.read_text()
    assert all(word in report for word in ("passed", " ms", "ddff", "bandnet stage 6"))
