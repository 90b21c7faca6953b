"""The recipe of each named training, at each scale."""

from dataclasses import fields, replace
from typing import Any

from mfif_experiments.training.recipe import Recipe
from mfif_experiments.training.recipes import baselines, depth, repaint
from mfif_experiments.training.recipes.dtmnet import DTMNetRecipe, build_paper_recipe
from mfif_experiments.training.recipes.dtmstack import DTMStackRecipe
from mfif_stack.errors import InputError

#: The recipes of the shipped results. The longest training comes first, so that the others fill
#: the remaining cores.
CPU_RECIPES: dict[str, Recipe] = {
    "bandnet": depth.BANDNET_RECIPE,
    "dtmstack": repaint.DTMSTACK_RECIPE,
    **baselines.NARROW_RECIPES,
    **depth.NARROW_RECIPES,
    **depth.SHORT_BANDNET_RECIPES,
    "dtmnet-paper": build_paper_recipe(whole_images=False),
    "dtmnet": DTMNetRecipe(),
}
#: The same trainings, with the published sizes and schedules where a paper has them.
PAPER_RECIPES: dict[str, Recipe] = {
    **CPU_RECIPES,
    **baselines.PUBLISHED_RECIPES,
    **depth.PUBLISHED_RECIPES,
    "dtmnet-paper": build_paper_recipe(whole_images=True),
}


def _build_smoke_recipe(recipe: Recipe) -> Recipe:
    """Reduce every stage to three steps, and a depth recipe's batches to a few small stacks."""
    if isinstance(recipe, depth.DepthRecipe):
        return recipe.replace_in_all_stages(
            steps=3, counts=(5,), sides=(64,), pixels=40_000, fresh=0.1, rate=1e-3
        )
    return recipe.replace_in_all_stages(steps=3)


#: The same trainings, shortened to seconds for tests.
SMOKE_RECIPES: dict[str, Recipe] = {
    **{name: _build_smoke_recipe(recipe) for name, recipe in CPU_RECIPES.items()},
    "dtmstack": replace(
        repaint.DTMSTACK_RECIPE, steps=5, start=DTMStackRecipe(steps=20, scenes=6, size=64)
    ),
    "dtmnet-paper": replace(build_paper_recipe(whole_images=False), steps=20, pairs=8, batch=4),
    "dtmnet": DTMNetRecipe(steps=60, pairs=8, batch=256),
}
RECIPES_BY_SCALE = {"smoke": SMOKE_RECIPES, "cpu": CPU_RECIPES, "paper": PAPER_RECIPES}


def get_recipe(name: str, scale: str) -> Recipe:
    """Look up a training.

    Args:
        name: A key of `CPU_RECIPES`; every scale has the same names.
        scale: A key of `RECIPES_BY_SCALE`.

    Returns:
        The last stage of the training, with seed 0.

    Raises:
        InputError: If no training has that name.
    """
    if name not in CPU_RECIPES:
        raise InputError(f"{name!r} is not a training: choose from {', '.join(CPU_RECIPES)}")
    return RECIPES_BY_SCALE[scale][name]


def parse_recipe(record: dict[str, Any]) -> Recipe:
    """Reconstruct the recipe of stored weights or of a checkpoint.

    Args:
        record: The stored metadata, with "method" and the "settings" of `Recipe.get_settings`.

    Returns:
        An instance of the method's first recipe class that has all the stored fields. Fields
        that the record lacks have their default values.
    """
    method = record["method"]
    settings: dict[str, Any] = {}
    for name, value in record["settings"].items():
        settings[name] = tuple(value) if isinstance(value, list) else value  # JSON has no tuples
    if "start" in settings:
        settings["start"] = parse_recipe({"method": method, "settings": settings["start"]})
    stages = CPU_RECIPES[method].list_stages()
    recipe_class = next(type(stage) for stage in stages if settings.keys() <= _list_fields(stage))
    return recipe_class(method, **settings)


def _list_fields(recipe: Recipe) -> set[str]:
    """Return the names of a recipe's dataclass fields."""
    return {recipe_field.name for recipe_field in fields(recipe)}
