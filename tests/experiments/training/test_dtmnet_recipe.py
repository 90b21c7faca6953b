"""Training DTMNet with our recipe and with the paper's."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from mfif_core.fusion import dtmnet
from mfif_experiments.render import synthesis
from mfif_experiments.training.loop import train_network
from mfif_experiments.training.recipes.dtmnet import DTMNetRecipe, build_paper_recipe


@pytest.mark.parametrize("basis", ["tchebichef", "dct", "learned"])
def test_training_generalizes_and_updates_only_learned_kernels(photos, tmp_path, basis):
    recipe = DTMNetRecipe(steps=250, pairs=21, batch=256, basis=basis)
    path = tmp_path / "net.safetensors"
    held_out_photo = photos[5]
    train_network(recipe, photos[:5] + photos[6:], path)
    network = dtmnet.load_network(path)
    rng = np.random.default_rng(0)
    (a, b), mask = synthesis.synthesize_masked_pair(rng, held_out_photo, "paper")
    scores = dtmnet.compute_focus_scores(a, b, network)
    assert np.mean(dtmnet.compute_initial_decision_map(scores) == mask) > 0.9
    assert torch.equal(network.kernels, recipe.build_network().kernels) == (basis != "learned")


def test_paper_recipe_drops_learning_rate_after_20_epochs():
    recipe = build_paper_recipe(whole_images=True)
    rates = [recipe.compute_learning_rate(298 * epoch) for epoch in (19, 20)]
    assert rates == pytest.approx([1e-4, 1e-5])


def test_paper_recipe_trains_on_whole_images(photos, tmp_path):
    recipe = replace(build_paper_recipe(whole_images=True), steps=2, batch=2)
    assert train_network(recipe, photos, tmp_path / "net.safetensors")
