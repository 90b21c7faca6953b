"""Train or fine-tune a network on a user's own all-in-focus images."""

import math
from dataclasses import replace
from pathlib import Path

from mfif_core.networks import storage
from mfif_experiments.training import loop
from mfif_experiments.training.recipe import Recipe
from mfif_experiments.training.recipes import catalogue
from mfif_experiments.training.recipes.dtmnet import DTMNetRecipe
from mfif_experiments.training.recipes.dtmstack import DTMStackRecipe
from mfif_experiments.training.user_images import load_training_crops
from mfif_stack.errors import InputError
from mfif_stack.io.files import check_writable

#: The methods that can be fitted: those whose weights the library ships.
METHODS = ("dtmnet", "dtmstack", "bandnet")
#: The default number of fine-tuning steps, which takes a few minutes on one core.
FINE_TUNING_STEP_COUNT = 1000
#: The learning rate of fine-tuning, as a fraction of the recipe's. A heuristic choice.
FINE_TUNING_RATE_FACTOR = 0.2


def fit_network(
    method: str,
    image_directory: Path,
    output_path: Path,
    *,
    step_count: int | None = None,
    fine_tune: bool = True,
    seed: int = 0,
    device: str = "cpu",
) -> None:
    """Write weights for the `--weights` option. An interrupted call resumes from its checkpoint.

    Args:
        method: One of `METHODS`.
        image_directory: All-in-focus images; see `load_training_crops`.
        output_path: The .safetensors file to create. Temporary files are written next to it.
        step_count: The total over all stages. By default `FINE_TUNING_STEP_COUNT` when
            fine-tuning, and otherwise as many as the shipped weights were trained for.
        fine_tune: Start from the shipped weights at a reduced learning rate, not from random ones.
        seed: Seeds the initialization and the batches.
        device: A torch device name, such as "cpu" or "cuda".

    Raises:
        InputError: If `output_path` has another suffix, exists or is not writable, if
            `step_count` is negative, or if the images are unusable.
    """
    if output_path.suffix != ".safetensors":
        raise InputError(f"{output_path}: the name must end in .safetensors")
    if output_path.exists():
        raise InputError(f"{output_path} exists: choose another name, or delete it")
    if step_count is not None and step_count < 0:
        raise InputError(f"the number of steps is {step_count}; expected 0 or more")
    check_writable(output_path)
    photos = load_training_crops(image_directory)
    recipes = _build_stages(method, step_count, fine_tune=fine_tune)
    intermediate_paths = [
        output_path.with_stem(f"{output_path.stem}-stage-{stage_number}")
        for stage_number in range(1, len(recipes))
    ]
    initial_weights = storage.find_default_weights(method) if fine_tune else None
    for recipe, path in zip(recipes, [*intermediate_paths, output_path], strict=True):
        if not path.exists():
            loop.train_network(
                replace(recipe, seed=seed),
                photos,
                path,
                initial_weights=initial_weights,
                device=device,
                provenance={"fine_tuned": fine_tune, "seed": seed},
            )
        initial_weights = path
    for path in intermediate_paths:
        path.unlink()


def _build_stages(method: str, step_count: int | None, *, fine_tune: bool) -> list[Recipe]:
    """Return the last shipped stage of each recipe class, with `step_count` split pro rata."""
    shipped_recipe = catalogue.CPU_RECIPES[method]
    shipped_stages = shipped_recipe.list_stages()
    shipped_step_count = sum(stage.steps for stage in shipped_stages)
    if step_count is None:
        step_count = FINE_TUNING_STEP_COUNT if fine_tune else shipped_step_count
    rate_factor = FINE_TUNING_RATE_FACTOR if fine_tune else 1

    stages_by_class: dict[type[Recipe], list[Recipe]] = {}
    for stage in shipped_stages:
        stages_by_class.setdefault(type(stage), []).append(stage)

    recipes = []
    for stages in stages_by_class.values():
        class_step_count = sum(stage.steps for stage in stages)
        steps = math.ceil(step_count * class_step_count / shipped_step_count)
        max_rate = max(stage.rate for stage in stages)
        recipe = replace(stages[-1], start=None, steps=steps, rate=max_rate * rate_factor)
        # A short training renders fewer scenes or pairs, so that it starts quickly.
        if isinstance(recipe, DTMStackRecipe):
            network_settings = shipped_recipe.get_network_settings()
            recipe = replace(recipe, scenes=min(recipe.scenes, steps + 1), **network_settings)
        if isinstance(recipe, DTMNetRecipe):
            recipe = replace(recipe, pairs=min(recipe.pairs, steps + 8))
        recipes.append(recipe)
    return recipes
