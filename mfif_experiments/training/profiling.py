"""Run the start of a training, to measure its time and memory before it is run in full."""

import gc
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import torch

from mfif_core.networks import storage
from mfif_experiments.render.photos import Photo
from mfif_experiments.training import loading, loop
from mfif_experiments.training.recipe import Recipe, TrainingSetup

#: The least numbers of steps of the warm-up, which is not timed, and of the timed period.
MIN_WARMUP_STEP_COUNT = 1
MIN_TIMED_STEP_COUNT = 2
#: The least durations of both on a GPU, in seconds. The warm-up lets cuDNN select its kernels and
#: fills the scene caches. The timed period is long against the rendering of its first batch.
GPU_WARMUP_SECONDS = 2.0
GPU_TIMED_SECONDS = 5.0


@dataclass(frozen=True)
class TrainingCost:
    """The measured time and memory of a training.

    Attributes:
        preparation_seconds: The time before the first step.
        step_seconds: The mean time of a step, including the rendering of its batch.
        memory_bytes: On a GPU the peak reserved memory; on a CPU one micro-batch's activations.
    """

    preparation_seconds: float
    step_seconds: float
    memory_bytes: int

    def estimate_seconds(self, step_count: int) -> float:
        """Extrapolate the duration of a stage.

        Args:
            step_count: The number of steps to run.

        Returns:
            The seconds for the preparation and those steps.
        """
        return self.preparation_seconds + self.step_seconds * step_count


@contextmanager
def track_saved_tensors() -> Iterator[dict[int, int]]:
    """Record the memory that autograd saves for the backward pass, while the context is active.

    Yields:
        A dict that is filled with the size in bytes of each saved storage, by its address.
    """
    sizes: dict[int, int] = {}

    def record_size(tensor: torch.Tensor) -> torch.Tensor:
        tensor_storage = tensor.untyped_storage()
        sizes[tensor_storage.data_ptr()] = tensor_storage.nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record_size, lambda tensor: tensor):
        yield sizes


def profile_training_steps(recipe: Recipe, photos: Sequence[Photo], device: str) -> TrainingCost:
    """Measure the sustained rate of one stage at its real batch size, and write no weights.

    This also downloads any pretrained weights that the recipe starts from.

    Args:
        recipe: The training to measure.
        photos: The images and masks from which the examples are rendered.
        device: A torch device name, such as "cpu" or "cuda".

    Returns:
        The measured time and memory.
    """
    torch_device = storage.get_torch_device(device)
    if torch_device.type == "cuda":
        torch.cuda.init()
        release_gpu_memory()
        torch.cuda.reset_peak_memory_stats(torch_device)
    return _profile_stage(recipe, photos, torch_device)


def time_steps(
    setup: TrainingSetup, seed: int, steps: range, min_step_count: int, min_seconds: float
) -> tuple[int, float]:
    """Train for a while with a new loader, so that every batch is rendered in the measured time.

    Args:
        setup: The training to advance.
        seed: The seed of the batches.
        steps: The step indices that may be run. It must not be empty.
        min_step_count: Run at least this many steps, if `steps` has them.
        min_seconds: Run for at least this long, if `steps` lasts.

    Returns:
        The number of steps that were run, and their total duration in seconds.
    """
    start_time = time.perf_counter()
    step_count = 0
    elapsed_seconds = 0.0
    with closing(loading.iter_batches(setup, seed, steps)) as batches:
        for step, batch in zip(steps, batches, strict=True):
            loop.run_training_step(setup, batch, step)
            step_count += 1
            elapsed_seconds = time.perf_counter() - start_time
            if step_count >= min_step_count and elapsed_seconds >= min_seconds:
                break
    return step_count, elapsed_seconds


def release_gpu_memory() -> None:
    """Return the memory of profiled trainings to the driver, so that other processes can use it."""
    gc.collect()  # a mixed-precision network is part of a reference cycle
    torch.cuda.empty_cache()


def _profile_stage(recipe: Recipe, photos: Sequence[Photo], device: torch.device) -> TrainingCost:
    """Prepare a stage, warm it up, and time it."""
    start_time = time.perf_counter()
    setup = recipe.prepare_training(photos, device)
    if setup.after_load and recipe.start:
        setup.after_load()
    preparation_seconds = time.perf_counter() - start_time

    is_gpu = device.type == "cuda"
    steps = range(max(recipe.steps, MIN_WARMUP_STEP_COUNT + MIN_TIMED_STEP_COUNT))
    warmup_steps = steps[: len(steps) // 2]
    warmup_seconds = GPU_WARMUP_SECONDS if is_gpu else 0
    timed_seconds = GPU_TIMED_SECONDS if is_gpu else 0
    warmup_count, _ = time_steps(
        setup, recipe.seed, warmup_steps, MIN_WARMUP_STEP_COUNT, warmup_seconds
    )
    step_count, seconds = time_steps(
        setup, recipe.seed, steps[warmup_count:], MIN_TIMED_STEP_COUNT, timed_seconds
    )
    if is_gpu:
        memory_bytes = torch.cuda.max_memory_reserved(device)
    else:
        memory_bytes = _measure_activation_bytes(setup, recipe.seed)
    return TrainingCost(preparation_seconds, seconds / step_count, memory_bytes)


def _measure_activation_bytes(setup: TrainingSetup, seed: int) -> int:
    """Return the bytes that the first micro-batch saves; the following ones reuse that memory."""
    (batch,) = loading.iter_batches(setup, seed, range(1))
    tensors = [torch.from_numpy(array) for array in batch]
    micro_batch = [tensor.tensor_split(setup.micro_batch_count)[0] for tensor in tensors]
    with track_saved_tensors() as sizes:
        setup.compute_loss(*micro_batch)
    return sum(sizes.values())
