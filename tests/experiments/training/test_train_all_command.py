"""`python -m mfif_experiments train-all`: its plan, its progress, and resuming."""

from dataclasses import replace

import pytest
import torch

from mfif_core.networks import storage
from mfif_experiments import plan
from mfif_experiments.__main__ import main
from mfif_experiments.results import progress, weights
from mfif_experiments.results.run import Run
from mfif_experiments.training import loop
from mfif_experiments.training.profiling import TrainingCost
from mfif_experiments.training.recipes.dtmnet import DTMNetRecipe

FIRST_STAGE = DTMNetRecipe(steps=4, pairs=1, batch=16)
RECIPE = replace(FIRST_STAGE, steps=6, start=FIRST_STAGE)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run that needs only `RECIPE`, at 60 s a step, and that checkpoints every step."""
    monkeypatch.setattr(plan, "list_required_recipes", lambda run: [RECIPE])
    monkeypatch.setattr(weights, "measure_training_cost", lambda run, stage: TrainingCost(0, 60, 1))
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", -1)
    return Run("smoke", results=str(tmp_path / "results"))


def run_train_all(run, monkeypatch, max_step_count=None):
    """Return the exit status and the steps that ran. Ctrl-C follows `max_step_count` steps."""
    steps = []
    run_training_step = loop.run_training_step

    def run_counted_step(setup, batch, step):
        if len(steps) == max_step_count:
            raise KeyboardInterrupt
        steps.append(step)
        return run_training_step(setup, batch, step)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "run_training_step", run_counted_step)
        exit_status = main(["train-all", "--scale", "smoke", "--results", run.results])
    return exit_status, steps


def test_interrupted_run_resumes_with_the_remaining_steps(run, tmp_path, monkeypatch, capsys):
    assert run_train_all(run, monkeypatch, 6) == (130, [0, 1, 2, 3, 0, 1])
    stdout, stderr = capsys.readouterr()
    assert "Stages to train: 2. Resumed from a checkpoint: 0." in stdout
    assert "would take about 10 min" in stdout
    assert "1 of 2 stages finished, 60% of the work" in stdout
    assert "run the same command to resume" in stderr

    assert run_train_all(run, monkeypatch) == (0, [2, 3, 4, 5])
    stdout = capsys.readouterr().out
    assert "Stages to train: 1. Resumed from a checkpoint: 1." in stdout
    assert "would take about 4 min" in stdout
    assert run_train_all(run, monkeypatch) == (0, [])

    uninterrupted_run = replace(run, results=str(tmp_path / "uninterrupted"))
    expected_tensors, _ = storage.load_tensors(weights.ensure_trained(uninterrupted_run, RECIPE))
    resumed_tensors, _ = storage.load_tensors(weights.find_weights(run, RECIPE))
    torch.testing.assert_close(resumed_tensors, expected_tensors, rtol=0, atol=0)


def test_time_left_extrapolates_the_rate_since_resuming(run, monkeypatch):
    run_train_all(run, monkeypatch, 2)
    training_progress = progress.TrainingProgress(run, RECIPE.list_stages())
    assert training_progress.format_status(60) == "Training: 0 of 2 stages finished after 1 min."
    run_train_all(run, monkeypatch, 2)
    assert training_progress.format_status(25 * 60) == (
        "Training: 1 of 2 stages finished, 25% of the work after 25 min; about 1 h 15 min left."
    )


def test_failed_training_gives_exit_status_1_and_its_error(run, monkeypatch, capsys):
    invalid_recipe = run.build_recipe("cnn", side=1)
    monkeypatch.setattr(plan, "list_required_recipes", lambda run: [invalid_recipe])
    exit_status, _ = run_train_all(run, monkeypatch)
    assert exit_status == 1
    assert "error: weights/cnn-" in capsys.readouterr().err
