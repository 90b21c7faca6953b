"""Look up trained weights in the result store, and train those that are missing."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mfif_core.networks import storage
from mfif_experiments.data import depth_sets, photo_sets
from mfif_experiments.render import builtin
from mfif_experiments.render.photos import Photo
from mfif_experiments.results import pool, scheduling
from mfif_experiments.results.provenance import build_provenance
from mfif_experiments.results.run import Run
from mfif_experiments.results.store import compute_weights_name, record_use
from mfif_experiments.training import loop, profiling
from mfif_experiments.training.profiling import TrainingCost
from mfif_experiments.training.recipe import Recipe
from mfif_experiments.training.recipes.dtmnet import DTMNetRecipe
from mfif_stack.errors import InputError

#: The data checksums of a smoke run, which trains on the built-in photographs.
SMOKE_DATA = {"built-in": "1"}
#: The GPU memory reserved for a process before its first tensor. An estimate, not a measurement.
GPU_OVERHEAD_BYTES = 2**30

#: The variant of DTMNet whose measured cost is used for all that train on sampled pixels.
_DEFAULT_DTMNET_FIELDS: dict[str, Any] = {"order": 5, "basis": "tchebichef", "normalised": True}

#: Measured costs, by weights name and device.
_cost_cache: dict[tuple[str, str], TrainingCost] = {}


def load_training_photos(run: Run, recipe: Recipe) -> list[Photo]:
    """Load the photographs that a recipe trains on.

    Args:
        run: Selects the scale. A smoke run uses the built-in photographs.
        recipe: Names the datasets.

    Returns:
        The photographs of all the datasets, in order.

    Raises:
        InputError: A dataset has not been downloaded.
    """
    if run.scale == "smoke":
        return builtin.load_training_photos()
    photos: list[Photo] = []
    for name in recipe.dataset_names:
        photos.extend(photo_sets.load_training_photos(name))
    return photos


def get_weights_name(run: Run, recipe: Recipe) -> str:
    """Return the cache name of a recipe's weights.

    Args:
        run: Selects the training data.
        recipe: The training.

    Returns:
        A path relative to a results directory.
    """
    return compute_weights_name(recipe, _compute_data_checksums(run, recipe))


def find_weights(run: Run, recipe: Recipe) -> Path | None:
    """Find a recipe's weights, without training.

    Args:
        run: Selects the scale, seed, device and result store.
        recipe: The training.

    Returns:
        The path of the first stored copy, or None.
    """
    paths = run.store.find_copies(get_weights_name(run, recipe))
    return paths[0] if paths else None


def list_pending_stages(run: Run, recipe: Recipe | None) -> list[Recipe]:
    """List the training stages that must still run to produce a recipe's weights.

    Args:
        run: Selects the scale, seed, device and result store.
        recipe: The last stage, or None.

    Returns:
        The stages after the last one that has stored weights, in training order.
    """
    if recipe is None or find_weights(run, recipe):
        return []
    return [*list_pending_stages(run, recipe.start), recipe]


def train_recipe(run: Run, recipe: Recipe, path: Path, minutes: float = math.inf) -> bool:
    """Train a recipe and its missing earlier stages, resuming from any checkpoint.

    Args:
        run: Selects the scale, seed, device and result store.
        recipe: The last stage.
        path: The output file of the last stage.
        minutes: The timeout for all stages together.

    Returns:
        True if the training finished, and False if it timed out.

    Raises:
        MissingResultError: An earlier stage is missing and the run may only read shipped results.
    """
    record = build_provenance(run, _compute_data_checksums(run, recipe))
    record["seed"] = recipe.seed
    start_time = time.monotonic()
    initial_weights = None
    previous_stage = recipe.start
    if previous_stage is not None:
        initial_weights = find_weights(run, previous_stage)
        if initial_weights is None:
            initial_weights = run.store.get_output_path(get_weights_name(run, previous_stage))
            if not train_recipe(run, previous_stage, initial_weights, minutes):
                return False
        previous_record = storage.load_record(initial_weights)
        earlier_seconds = previous_record.get("earlier_seconds", 0)
        record["earlier_seconds"] = previous_record["seconds"] + earlier_seconds
    elapsed_minutes = (time.monotonic() - start_time) / 60
    photos = load_training_photos(run, recipe)
    return loop.train_network(
        recipe,
        photos,
        path,
        initial_weights=initial_weights,
        device=run.device,
        timeout_minutes=minutes - elapsed_minutes,
        provenance=record,
    )


def train_missing(run: Run, recipes: Sequence[Recipe]) -> dict[str, str]:
    """Train in parallel the recipes that have no stored weights.

    On the CPU, each core runs one training. With the device "cuda", all visible GPUs are used,
    and each runs as many trainings as its memory and the number of cores allow.

    Args:
        run: Selects the scale, seed, device and result store.
        recipes: The trainings. Duplicates run once.

    Returns:
        The error message of each failed training, by weights name.

    Raises:
        MissingResultError: Weights are missing and the run may only read shipped results.
    """
    missing_recipes = {}
    for recipe in recipes:
        if find_weights(run, recipe) is None:
            missing_recipes[get_weights_name(run, recipe)] = recipe
    output_paths = {name: run.store.get_output_path(name) for name in missing_recipes}
    if run.device == "cpu" or len(missing_recipes) <= 1:
        jobs = {}
        for name, recipe in missing_recipes.items():
            jobs[name] = partial(train_recipe, run, recipe, output_paths[name])
        return pool.run_jobs(jobs, pool.ALL_CORES)

    device_jobs = {}
    for name, recipe in missing_recipes.items():
        device_jobs[name] = build_device_job(run, recipe, output_paths[name])
    profiling.release_gpu_memory()
    free_bytes = {device: torch.cuda.mem_get_info(device)[0] for device in list_devices(run)}
    return scheduling.run_device_jobs(device_jobs, free_bytes, os.process_cpu_count() or 1)


def list_devices(run: Run) -> list[str]:
    """List the devices on which a run trains.

    Args:
        run: Selects the device.

    Returns:
        "cuda:N" for every visible GPU if the run's device is "cuda"; otherwise that device alone.

    Raises:
        InputError: The run needs a GPU, and none is available.
    """
    storage.get_torch_device(run.device)
    if run.device != "cuda":
        return [run.device]
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


def build_device_job(run: Run, recipe: Recipe, path: Path) -> scheduling.DeviceJob:
    """Profile a training's pending stages, and describe it for the scheduler.

    Args:
        run: Selects the scale, seed and result store, and the device for profiling.
        recipe: The last stage, whose weights are missing.
        path: The output file of the last stage.

    Returns:
        A job with the total duration and the peak memory of those stages. If profiling fails,
        its memory is infinite, so that it runs alone.
    """
    function = partial(_train_on_device, run, recipe, path)
    seconds = 0.0
    memory_bytes = 0
    for stage in list_pending_stages(run, recipe):
        try:
            cost = measure_training_cost(run, stage)
        except Exception:  # The training will fail again as a job, and be reported then.
            return scheduling.DeviceJob(function, math.inf, seconds)
        seconds += cost.estimate_seconds(stage.steps)
        memory_bytes = max(memory_bytes, cost.memory_bytes)
    return scheduling.DeviceJob(function, memory_bytes + GPU_OVERHEAD_BYTES, seconds)


def measure_training_cost(run: Run, recipe: Recipe) -> TrainingCost:
    """Profile one stage on its own photographs, or on the built-in ones if those are missing.

    All seeds cost the same and share one cached measurement. So do the variants of DTMNet, unless
    they train on whole images, whose cached features depend on the variant.

    Args:
        run: Selects the device.
        recipe: The stage.

    Returns:
        The preparation time, the time per step and the peak memory.
    """
    recipe = recipe.replace_in_all_stages(seed=0)
    if isinstance(recipe, DTMNetRecipe) and recipe.pairs:
        recipe = replace(recipe, **_DEFAULT_DTMNET_FIELDS)
    key = (get_weights_name(run, recipe), run.device)
    if key not in _cost_cache:
        try:
            photos = load_training_photos(run, recipe)
        except InputError:
            photos = builtin.load_training_photos()
        _cost_cache[key] = profiling.profile_training_steps(recipe, photos, run.device)
    return _cost_cache[key]


def ensure_trained(run: Run, recipe: Recipe) -> Path:
    """Return a recipe's weights, training them first if they are missing.

    Args:
        run: Selects the scale, seed, device and result store.
        recipe: The training.

    Returns:
        The path of the safetensors file.

    Raises:
        MissingResultError: The weights are missing and the run may only read shipped results.
        JobsFailedError: The training failed.
    """
    failures = train_missing(run, [recipe])
    pool.raise_on_failures(failures)
    name = get_weights_name(run, recipe)
    path = run.store.find_copies(name)[0]
    record_use(name, path)
    return path


def weights_of(run: Run, name: str, **changes: Any) -> Path:
    """Return the weights of a recipe of the catalogue, training them first if they are missing.

    Args:
        run: Selects the scale, seed, device and result store.
        name: The recipe's name in the catalogue.
        **changes: Recipe fields to override.

    Returns:
        The path of the safetensors file.

    Raises:
        MissingResultError: The weights are missing and the run may only read shipped results.
        JobsFailedError: The training failed.
    """
    recipe = run.build_recipe(name, **changes)
    return ensure_trained(run, recipe)


def _compute_data_checksums(run: Run, recipe: Recipe) -> dict[str, str]:
    """Return the checksum of each of a recipe's training datasets, by name."""
    if run.scale == "smoke":
        return SMOKE_DATA
    return {name: depth_sets.compute_checksum(name) for name in recipe.dataset_names}


def _train_on_device(run: Run, recipe: Recipe, path: Path, device: str) -> None:
    """Call `train_recipe` on `device`, in a worker process that uses no other GPU."""
    if device != "cpu":
        torch.cuda.set_device(device)
    train_recipe(replace(run, device=device), recipe, path)
