"""The resumable training loop, which runs every recipe."""

import json
import multiprocessing
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from tqdm import tqdm

from mfif_core.networks import storage
from mfif_experiments.data.checksums import compute_digest
from mfif_experiments.render.photos import Photo
from mfif_experiments.training.checkpoint import restore_checkpoint, save_checkpoint
from mfif_experiments.training.loading import iter_batches
from mfif_experiments.training.recipe import Recipe, TrainingSetup
from mfif_stack.errors import InputError

#: Seconds between checkpoints, and so the most work that an interruption loses.
CHECKPOINT_INTERVAL_SECONDS = 30
#: The number of equal ranges of steps whose mean losses are stored with the weights.
LOSS_BIN_COUNT = 50
#: Steps between validations: five of the DFV paper's epochs, as in its authors' code.
VALIDATION_INTERVAL_STEPS = 200


def train_network(
    recipe: Recipe,
    photos: Sequence[Photo],
    path: Path,
    *,
    initial_weights: Path | None = None,
    device: str = "cpu",
    timeout_minutes: float = np.inf,
    provenance: dict[str, Any] | None = None,
) -> bool:
    """Run one stage of a training, or resume it from its checkpoint.

    Each batch depends only on the seed and the step index, so a resumed training ends with the
    same weights as an uninterrupted one.

    Args:
        recipe: The settings. Its `start` is not loaded here: pass that as `initial_weights`.
        photos: The images and masks from which the examples are rendered.
        path: The weights file to write. Until the training is finished, its state is in the file
            of the same name with the suffix ".checkpoint".
        initial_weights: The weights to start from. Layers that they lack stay randomly initialized.
        device: A torch device name, such as "cpu" or "cuda".
        timeout_minutes: Stop after the first step that ends later than this.
        provenance: Extra JSON-serializable entries for the record that is stored with the weights.

    Returns:
        True if the weights were written, and False if the timeout expired first.

    Raises:
        InputError: If `initial_weights` has layers that the network lacks, or if the checkpoint
            belongs to other settings or photographs.
    """
    start_time = time.monotonic()
    last_checkpoint_time = start_time
    setup = recipe.prepare_training(photos, storage.get_torch_device(device))
    if initial_weights:
        _load_initial_weights(setup, recipe, initial_weights)
    job = _describe_job(recipe, photos)
    progress: dict[str, Any] = {"step": 0, "seconds": 0.0, "losses": [0.0] * LOSS_BIN_COUNT}
    checkpoint_path = get_checkpoint_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if checkpoint_path.exists():
        progress = restore_checkpoint(checkpoint_path, setup, job)
    previous_seconds = progress["seconds"]

    def save_weights(output_path: Path, **extra_entries: Any) -> None:
        record = job | {"seconds": round(progress["seconds"]), "device": device}
        record |= extra_entries
        record |= provenance or {}
        record["threads"] = torch.get_num_threads()
        storage.save_tensors(output_path, setup.network.state_dict(), record)

    steps = range(progress["step"], recipe.steps)
    # The bars of concurrent worker processes would overwrite each other. None requires a terminal.
    hide_bar = True if multiprocessing.parent_process() else None
    progress_bar = tqdm(steps, recipe.method, recipe.steps, initial=steps.start, disable=hide_bar)
    for step, batch in zip(progress_bar, iter_batches(setup, recipe.seed, steps), strict=True):
        bin_index = step * LOSS_BIN_COUNT // recipe.steps
        progress["losses"][bin_index] += run_training_step(setup, batch, step)
        now = time.monotonic()
        completed_count = step + 1
        is_last_step = completed_count == recipe.steps
        progress.update(step=completed_count, seconds=previous_seconds + now - start_time)
        is_checkpoint_due = now - last_checkpoint_time > CHECKPOINT_INTERVAL_SECONDS

        is_validation_due = is_last_step or completed_count % VALIDATION_INTERVAL_STEPS == 0
        if setup.compute_validation_error and is_validation_due:
            error = setup.compute_validation_error()
            if error < progress.get("least_error", np.inf):
                progress["least_error"] = error
                is_checkpoint_due = True  # so that a resumed training compares with this error
                best_path = get_best_weights_path(path)
                save_weights(best_path, best_step=completed_count, validation_error=error)

        is_timed_out = now - start_time > 60 * timeout_minutes and not is_last_step
        if is_timed_out or is_checkpoint_due:
            save_checkpoint(checkpoint_path, setup, job | progress)
            last_checkpoint_time = now
        if is_timed_out:
            return False

    if setup.before_save and recipe.steps:
        setup.before_save()
    save_weights(path, losses=_average_losses(progress["losses"], recipe.steps))
    checkpoint_path.unlink(missing_ok=True)
    return True


def run_training_step(setup: TrainingSetup, batch: Sequence[NDArray], step: int) -> float:
    """Accumulate the gradient over the micro-batches, clip it, and step the optimizers.

    Args:
        setup: The training to advance.
        batch: The result of `setup.sample_batch`: arrays whose first axis indexes the examples.
        step: The step index, which selects the learning rate and seeds dropout.

    Returns:
        The loss of the batch before the update.

    Raises:
        RuntimeError: If the norm of the gradient is not finite.
    """
    network = setup.network
    device = next(network.parameters()).device
    batch_size = len(batch[0])
    micro_batch_count = min(setup.micro_batch_count, batch_size)
    split_arrays = [np.array_split(array, micro_batch_count) for array in batch]
    losses = []
    network.zero_grad()
    with torch.random.fork_rng([] if device.type == "cpu" else [device]):
        _get_default_generator(device).manual_seed(step)
        for micro_batch in zip(*split_arrays, strict=True):
            batch_fraction = len(micro_batch[0]) / batch_size
            tensors = (torch.from_numpy(array).to(device) for array in micro_batch)
            loss = batch_fraction * setup.compute_loss(*tensors)
            loss.backward()
            losses.append(loss.detach())
    nn.utils.clip_grad_norm_(network.parameters(), setup.max_gradient_norm, error_if_nonfinite=True)
    for optimizer in setup.optimizers:
        optimizer.param_groups[0]["lr"] = setup.compute_learning_rate(step)
        optimizer.step()
    total_loss = 0.0
    for loss in losses:  # `item` waits for a GPU, so it is called after all work is queued
        total_loss += loss.item()
    return total_loss


def get_checkpoint_path(weights: Path) -> Path:
    """Locate the state of an unfinished training.

    Args:
        weights: The path of a training's final weights.

    Returns:
        A path in the same directory.
    """
    return weights.with_suffix(".checkpoint")


def get_best_weights_path(weights: Path) -> Path:
    """Locate the weights with the lowest validation error.

    Args:
        weights: The path of a training's final weights.

    Returns:
        A path in the same directory. Only a training that validates writes that file.
    """
    return weights.with_stem(f"{weights.stem}-best")


def _load_initial_weights(setup: TrainingSetup, recipe: Recipe, path: Path) -> None:
    """Load the layers that `path` has into the network, and call the `after_load` hook."""
    tensors = storage.load_tensors(path)[0]
    unexpected_keys = setup.network.load_state_dict(tensors, strict=False).unexpected_keys
    if unexpected_keys:
        raise InputError(
            f"{path}: its layers are not those of this {recipe.method} "
            f"(unexpected key {unexpected_keys[0]!r})"
        )
    if setup.after_load and recipe.steps:
        setup.after_load()


def _describe_job(recipe: Recipe, photos: Sequence[Photo]) -> dict[str, Any]:
    """Return the entries that identify a training, as they read back from JSON."""
    # The masks are not in the checksum, because generated masks can differ between CPUs.
    image_bytes = b"".join(image.tobytes() for image, _ in photos)
    job = {
        "method": recipe.method,
        "network": recipe.get_network_settings(),
        "settings": recipe.get_settings(),
        "images": compute_digest(image_bytes),
    }
    return json.loads(json.dumps(job))


def _average_losses(loss_sums: list[float], step_count: int) -> list[float]:
    """Return the mean loss of each bin that contains a step."""
    bin_indices = np.arange(step_count) * LOSS_BIN_COUNT // step_count
    bin_sizes = np.bincount(bin_indices, minlength=LOSS_BIN_COUNT).tolist()
    return [total / size for total, size in zip(loss_sums, bin_sizes, strict=True) if size]


def _get_default_generator(device: torch.device) -> torch.Generator:
    """Return the random generator that dropout uses on `device`."""
    if device.type == "cpu":
        return torch.default_generator
    return torch.cuda.default_generators[device.index]
