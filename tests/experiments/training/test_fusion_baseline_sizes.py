"""The parameter counts, file sizes and operation counts of the learned fusion baselines."""

from dataclasses import replace

import pytest
import torch
from helpers import assert_recipe_builds_and_steps
from torch.utils.flop_counter import FlopCounterMode

from mfif_core.networks import storage
from mfif_experiments.training.recipe import NETWORK_CLASSES
from mfif_experiments.training.recipes.baselines import NARROW_RECIPES, PUBLISHED_RECIPES

PARAMETER_COUNTS = {
    "cnn": 8_758_784,
    "pcnn": 305_283,
    "drpl": 1_070_018,
    "mmfnet": 5_218_372,
    "geunet": 9_728_101,
}
#: The batch size and channel count for one pair of sources, where they are not (1, 6).
INPUT_SHAPES = {"cnn": (1, 2), "pcnn": (2, 1), "geunet": (1, 2)}


@pytest.mark.parametrize(("method", "parameter_count"), PARAMETER_COUNTS.items())
def test_published_recipe_has_expected_parameter_count_and_trains(
    method, parameter_count, monkeypatch
):
    recipe = replace(PUBLISHED_RECIPES[method], side=80 if method == "geunet" else 32, batch=2)
    assert_recipe_builds_and_steps(recipe, parameter_count, monkeypatch)


@pytest.mark.parametrize("method", NARROW_RECIPES)
def test_shipped_baseline_is_within_file_size_and_flop_limits(method):
    assert storage.find_default_weights(method).stat().st_size < 1.5e6
    input_shape = INPUT_SHAPES.get(method, (1, 6))
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = NETWORK_CLASSES[method](**NARROW_RECIPES[method].size).eval()
        network(torch.empty(*input_shape, 520, 520))
    assert counter.get_total_flops() < 40e9
