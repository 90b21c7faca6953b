"""Mixed precision and the channels-last format, which are switched on here for the CPU."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from mfif_core.networks import storage
from mfif_experiments.training import loop, precision
from mfif_experiments.training.recipes import depth
from mfif_experiments.training.recipes.catalogue import CPU_RECIPES, PAPER_RECIPES, SMOKE_RECIPES

CPU = torch.device("cpu")
LARGE_NETWORKS = ["dfv", "ddff", "defocusnet", "drpl", "mmfnet", "geunet"]
CONVOLUTIONS = nn.Conv2d | nn.Conv3d


@pytest.fixture(autouse=True)
def skip_imagenet_download(monkeypatch):
    monkeypatch.setattr(depth, "load_imagenet", lambda resnet: None)


def reduce_batch(recipe):
    if isinstance(recipe, depth.DepthRecipe):
        # DFV normalizes one pooled value per stack, which is ill-conditioned for two stacks.
        stack_count = 6 if recipe.is_poster_design else 2
        return replace(recipe, sides=(64,), pixels=stack_count * 5 * 64**2, fresh=0.1, parts=1)
    return replace(recipe, side=80 if recipe.method == "geunet" else 66, batch=2, parts=1)


def record_output_dtypes(network):
    """Return a dict that receives the dtype of each convolution's output, by layer."""
    dtypes = {}
    for layer in network.modules():
        if isinstance(layer, CONVOLUTIONS):
            layer.register_forward_hook(
                lambda layer, _, output: dtypes.update({layer: output.dtype})
            )
    return dtypes


def assert_step_matches_float32(recipe, photos, device, monkeypatch):
    """Assert that only hidden layers use bfloat16, and that the loss stays within 3 %."""
    monkeypatch.setattr(precision, "supports_mixed_precision", lambda device: False)
    float32_setup = recipe.prepare_training(photos, device)
    batch = float32_setup.sample_batch(np.random.default_rng(0), 0)
    expected_loss = loop.run_training_step(float32_setup, batch, 0)

    monkeypatch.setattr(precision, "supports_mixed_precision", lambda device: True)
    setup = recipe.prepare_training(photos, device)
    dtypes = record_output_dtypes(setup.network)
    assert loop.run_training_step(setup, batch, 0) == pytest.approx(expected_loss, rel=0.03)
    assert set(dtypes.values()) == {torch.bfloat16, torch.float32}
    for layer, dtype in dtypes.items():
        assert (dtype == torch.float32) == (layer.out_channels <= 3)
        assert layer.weight.movedim(1, -1).is_contiguous()
        assert layer.weight.grad.dtype == torch.float32


@pytest.mark.parametrize("name", LARGE_NETWORKS)
def test_mixed_precision_step_matches_float32_at_reduced_width(photos, name, monkeypatch):
    """The recipe asks for the published size, but receives the reduced-width network."""
    recipe = reduce_batch(PAPER_RECIPES[name])
    network = CPU_RECIPES[name].build_network()
    monkeypatch.setattr(type(recipe), "build_network", lambda recipe: deepcopy(network))
    assert_step_matches_float32(recipe, photos, CPU, monkeypatch)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", LARGE_NETWORKS)
def test_mixed_precision_step_matches_float32_on_gpu(photos, name, monkeypatch):
    device = torch.device("cuda")
    if not precision.supports_mixed_precision(device):
        pytest.skip("needs a GPU with bfloat16")
    assert_step_matches_float32(reduce_batch(PAPER_RECIPES[name]), photos, device, monkeypatch)


@pytest.mark.parametrize("name", ["dfv", "drpl", "bandnet"])
def test_reduced_width_recipes_stay_in_float32(photos, name, monkeypatch):
    monkeypatch.setattr(precision, "supports_mixed_precision", lambda device: True)
    setup = reduce_batch(SMOKE_RECIPES[name]).prepare_training(photos, CPU)
    dtypes = record_output_dtypes(setup.network)
    loop.run_training_step(setup, setup.sample_batch(np.random.default_rng(0), 0), 0)
    assert set(dtypes.values()) == {torch.float32}


def test_evaluation_mode_computes_in_float32():
    network = SMOKE_RECIPES["drpl"].build_network()
    precision.enable_mixed_precision(network)
    dtypes = record_output_dtypes(network)
    network.eval()(torch.rand(1, 6, 16, 16))
    assert set(dtypes.values()) == {torch.float32}


def test_resumed_mixed_precision_training_equals_uninterrupted(photos, tmp_path, monkeypatch):
    recipe = replace(SMOKE_RECIPES["drpl"], steps=2, side=24)
    prepare_training = type(recipe).prepare_training

    def prepare_mixed_precision(recipe, photos, device):
        setup = prepare_training(recipe, photos, device)
        precision.enable_mixed_precision(setup.network)
        return setup

    monkeypatch.setattr(type(recipe), "prepare_training", prepare_mixed_precision)
    expected_path = tmp_path / "uninterrupted.safetensors"
    resumed_path = tmp_path / "resumed.safetensors"
    assert loop.train_network(recipe, photos, expected_path)
    assert not loop.train_network(recipe, photos, resumed_path, timeout_minutes=0)
    assert loop.train_network(recipe, photos, resumed_path)
    resumed_tensors, _ = storage.load_tensors(resumed_path)
    expected_tensors, _ = storage.load_tensors(expected_path)
    torch.testing.assert_close(resumed_tensors, expected_tensors, rtol=0, atol=0)
    assert resumed_tensors["layers.0.0.weight"].dtype == torch.float32
