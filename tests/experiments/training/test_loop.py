"""Resuming, batch prefetching, gradient accumulation and device placement in the training loop."""

import multiprocessing
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.fx.experimental import _config as fx_config

from mfif_core import InputError
from mfif_core.fusion import dtmnet
from mfif_core.networks import storage
from mfif_experiments.training import loading
from mfif_experiments.training.checkpoint import restore_checkpoint
from mfif_experiments.training.loop import run_training_step, train_network
from mfif_experiments.training.recipes.catalogue import SMOKE_RECIPES

CPU = torch.device("cpu")


@pytest.mark.parametrize("name", ["dtmnet", "dtmnet-paper", "dtmstack", "drpl", "bandnet", "dfv"])
def test_resumed_training_equals_uninterrupted_training(photos, tmp_path, name):
    recipe = replace(SMOKE_RECIPES[name], steps=3)
    uninterrupted_path = tmp_path / "uninterrupted.safetensors"
    resumed_path = tmp_path / "resumed.safetensors"
    assert train_network(recipe, photos, uninterrupted_path)
    is_finished = [train_network(recipe, photos, resumed_path, timeout_minutes=0) for _ in range(3)]
    assert is_finished == [False, False, True]
    expected_tensors, _ = storage.load_tensors(uninterrupted_path)
    resumed_tensors, _ = storage.load_tensors(resumed_path)
    torch.testing.assert_close(resumed_tensors, expected_tensors, rtol=0, atol=0)
    assert sorted(tmp_path.iterdir()) == [resumed_path, uninterrupted_path]


def test_checkpoint_is_rejected_for_other_job_and_for_inference(photos, tmp_path):
    recipe = SMOKE_RECIPES["dtmnet"]
    path = tmp_path / "net.safetensors"
    train_network(recipe, photos, path, timeout_minutes=0)
    with pytest.raises(InputError, match=r"other settings or photographs .*: settings"):
        train_network(replace(recipe, rate=1), photos, path)
    with pytest.raises(InputError, match=r"other settings or photographs .*: images"):
        train_network(recipe, photos[1:], path)
    with pytest.raises(InputError, match="unfinished"):
        dtmnet.load_network(path.with_suffix(".checkpoint"))


@pytest.mark.parametrize("name", SMOKE_RECIPES)
@fx_config.patch(meta_nonzero_assume_all_nonzero=True)  # `poster_loss` indexes by a boolean mask
def test_loss_keeps_every_tensor_on_network_device(photos, name):
    """Like a GPU, torch's "meta" device raises if its tensors are mixed with CPU tensors."""
    recipe = SMOKE_RECIPES[name]
    setup = recipe.prepare_training(photos, torch.device("meta"))
    # The repainting examples are fused by the network itself, which needs real values for that.
    sampling_setup = recipe.prepare_training(photos, CPU) if name == "dtmstack" else setup
    batch = sampling_setup.sample_batch(np.random.default_rng(0), 0)
    tensors = [torch.from_numpy(array).to("meta") for array in batch]
    assert setup.compute_loss(*tensors).is_meta


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*use of fork")
@pytest.mark.parametrize(("name", "process_count"), [("bandnet", 0), ("cnn", 3)])
def test_parallel_batches_equal_sequential_batches(photos, name, process_count, monkeypatch):
    recipe = SMOKE_RECIPES[name]
    steps = range(2, 8)
    expected_batches = list(loading.iter_batches(recipe.prepare_training(photos, CPU), 1, steps))
    monkeypatch.setattr(loading, "count_loader_cores", lambda setup: 3)
    other_processes = set(multiprocessing.active_children())
    batches = loading.iter_batches(recipe.prepare_training(photos, CPU), 1, steps)
    first_batch = next(batches)
    assert len(set(multiprocessing.active_children()) - other_processes) == process_count
    np.testing.assert_equal([first_batch, *batches], expected_batches)
    assert set(multiprocessing.active_children()) <= other_processes


def test_restored_optimizer_state_has_strides_of_its_parameter(photos, tmp_path):
    """Fused Adam requires that. The repainting network's kernels are channels-last."""
    recipe = replace(SMOKE_RECIPES["dtmstack"], steps=2)
    train_network(recipe, photos, tmp_path / "net.safetensors", timeout_minutes=0)
    checkpoint_path = tmp_path / "net.checkpoint"
    setup = recipe.prepare_training(photos, CPU)
    restore_checkpoint(checkpoint_path, setup, storage.load_record(checkpoint_path))
    muon, _ = setup.optimizers
    assert not all(parameter.is_contiguous() for parameter in muon.state)
    for parameter, state in muon.state.items():
        assert state["velocity"].stride() == parameter.stride()


def test_micro_batches_accumulate_full_batch_gradient(photos):
    def compute_gradient(micro_batch_count):
        recipe = replace(SMOKE_RECIPES["defocusnet"], parts=micro_batch_count, pixels=3 * 5 * 64**2)
        setup = recipe.prepare_training(photos, CPU)
        batch = setup.sample_batch(np.random.default_rng(0), 0)
        run_training_step(setup, batch, 0)
        return torch.cat([parameter.grad.flatten() for parameter in setup.network.parameters()])

    torch.testing.assert_close(compute_gradient(2), compute_gradient(1), rtol=1e-3, atol=1e-6)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_training_resumes_on_gpu(photos, tmp_path):
    recipe = replace(SMOKE_RECIPES["dtmstack"], steps=2)
    path = tmp_path / "net.safetensors"
    assert train_network(recipe, photos, path, device="cuda", timeout_minutes=0) is False
    assert train_network(recipe, photos, path, device="cuda", timeout_minutes=0) is True
