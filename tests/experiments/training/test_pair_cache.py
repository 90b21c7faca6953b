"""The cached pairs of DTMNet's paper recipe, against pairs that are rendered at every step."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from mfif_experiments.render.photos import convert_photos_to_grayscale
from mfif_experiments.training.recipes import pair_cache
from mfif_experiments.training.recipes.dtmnet import build_paper_recipe, compute_pair_loss

GPU = pytest.param(
    "cuda",
    marks=[
        pytest.mark.cuda,
        pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    ],
)


def compute_gradient(network, loss):
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(loss, parameters)
    return torch.cat([gradient.flatten().cpu() for gradient in gradients])


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize(
    ("changes", "budget_bytes", "has_features"),
    [
        ({}, 2**30, True),
        ({"order": 3, "normalised": False}, 0, False),
        ({"basis": "learned"}, 2**30, False),
    ],
)
def test_cached_batch_has_loss_and_gradient_of_rendered_batch(
    photos, monkeypatch, device, changes, budget_bytes, has_features
):
    monkeypatch.setattr(pair_cache, "get_feature_budget", lambda device: budget_bytes)
    recipe = replace(build_paper_recipe(whole_images=True), batch=3, **changes)
    gray_photos = convert_photos_to_grayscale(photos[:2])
    cpu_network = recipe.build_network()
    network = recipe.build_network().to(device)
    cache = pair_cache.PairCache(gray_photos, network, cpu_network, recipe.batch)
    assert cache.has_features == has_features
    (source_indices,) = cache.sample_batch(np.random.default_rng(1), 0)
    assert set(source_indices[:, 0] % 2) == {0, 1}  # both orders of the sources occur
    loss = cache.compute_loss(torch.from_numpy(source_indices).to(device))

    rng = np.random.default_rng(1)
    photo_indices = rng.integers(len(gray_photos), size=recipe.batch)
    pairs = [recipe.render_pair(rng, gray_photos[index], cpu_network) for index in photo_indices]
    sources, labels = map(torch.stack, zip(*pairs, strict=True))
    scales = torch.ones(2 * len(cpu_network.kernels))
    expected_loss = compute_pair_loss(cpu_network, scales, sources, labels)
    assert loss.item() == pytest.approx(expected_loss.item(), rel=1e-5)
    expected_gradient = compute_gradient(cpu_network, expected_loss)
    gradient_error = compute_gradient(network, loss) - expected_gradient
    assert gradient_error.norm() < 1e-3 * expected_gradient.norm()


def test_cache_selects_the_rendered_sources_for_every_flip_and_order(photos):
    recipe = replace(build_paper_recipe(whole_images=True), batch=64)
    gray_photos = convert_photos_to_grayscale(photos[:1])
    network = recipe.build_network()
    cache = pair_cache.PairCache(gray_photos, network, network, recipe.batch)
    (source_indices,) = cache.sample_batch(np.random.default_rng(0), 0)
    assert set(source_indices[:, 0]) == set(range(8))
    rng = np.random.default_rng(0)
    rng.integers(1, size=recipe.batch)
    for indices in source_indices:
        sources, labels = recipe.render_pair(rng, gray_photos[0], network)
        assert torch.equal(cache._sources[indices], sources)
        assert torch.equal(cache._sharp_masks[indices[1]].long(), labels)
