"""The recipes and the loss of the depth networks."""

from dataclasses import replace

import pytest
import torch
from helpers import assert_recipe_builds_and_steps

from mfif_core import InputError
from mfif_experiments.training.recipes.depth import NARROW_RECIPES, PUBLISHED_RECIPES
from mfif_experiments.training.recipes.depth_losses import poster_loss

PARAMETER_COUNTS = {
    "dfv": 18_988_484,
    "fv": 18_988_484,
    "ddff": 39_798_280,
    "defocusnet": 3_729_042,
}


@pytest.mark.parametrize(("method", "parameter_count"), PARAMETER_COUNTS.items())
def test_published_recipe_has_expected_size_and_steps(method, parameter_count, monkeypatch):
    recipe = replace(PUBLISHED_RECIPES[method], sides=(64,), pixels=2 * 5 * 64**2, fresh=0.01)
    assert_recipe_builds_and_steps(recipe, parameter_count, monkeypatch)


def test_poster_loss_ignores_pixels_outside_focus_range():
    focus = torch.tensor([1.0, 2, 5]).view(1, 3, 1, 1)
    levels = [torch.zeros(1, 3, 1, 1)] * 4  # equal scores give the depth 8/3
    truth = torch.tensor([[[3.0, 9]]])
    assert poster_loss(levels, focus, truth).item() == pytest.approx((1 / 3) ** 2 / 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"counts": (5, 32), "pixels": 60_000}, "pixels=60000 is too small for 32 frames of 96x96"),
        ({"counts": (33,)}, "counts contains 33; expected at most 32"),
        ({"counts": ()}, "must not be empty"),
        ({"sides": ()}, "must not be empty"),
    ],
)
def test_depth_recipe_rejects_settings_without_a_batch(changes, message):
    with pytest.raises(InputError, match=message):
        replace(NARROW_RECIPES["dfv"], **changes)


def test_narrow_recipes_share_data_settings():
    data_settings = {
        (recipe.counts, recipe.sides, recipe.pixels, recipe.fresh, recipe.seed)
        for recipe in NARROW_RECIPES.values()
    }
    assert len(data_settings) == 1
    assert replace(NARROW_RECIPES["fv"], method="dfv") == NARROW_RECIPES["dfv"]
