"""Render a training's batches in step order, in parallel if the network is on a GPU."""

import multiprocessing
import os
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset

from mfif_experiments.training.recipe import BatchSampler, TrainingSetup
from mfif_stack.threads import parallel_imap

#: The largest number of threads that render the batches of one training. A heuristic choice.
MAX_THREAD_COUNT = 12
#: The same for processes. CNN's batch takes one core about 11 ms, so eight deliver one in 1.4 ms.
MAX_PROCESS_COUNT = 8


@dataclass(frozen=True)
class _BatchDataset(Dataset):
    """Maps a step index to its batch, which depends only on that index and on `seed`."""

    sample_batch: BatchSampler
    seed: int

    def __getitem__(self, step: int) -> Sequence[NDArray]:
        """Render the batch of `step`."""
        rng = np.random.default_rng([self.seed, step])
        return self.sample_batch(rng, step)


def count_loader_cores(setup: TrainingSetup) -> int:
    """Count the cores that may render batches while the network trains.

    Args:
        setup: The training.

    Returns:
        1 if the network is on the CPU, whose cores it needs itself; otherwise all usable cores.
    """
    is_on_cpu = next(setup.network.parameters()).is_cpu
    return 1 if is_on_cpu else os.process_cpu_count() or 1


def iter_batches(setup: TrainingSetup, seed: int, steps: range) -> Generator[Sequence[NDArray]]:
    """Render the batches of a range of steps. Their values do not depend on the number of workers.

    Args:
        setup: Provides the batch sampler, and selects threads or processes.
        seed: Seeds each batch's random generator, together with the step index.
        steps: The step indices.

    Yields:
        The batches, in the order of `steps`. Closing the generator stops the workers.
    """
    dataset = _BatchDataset(setup.sample_batch, seed)
    core_count = count_loader_cores(setup)
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    if core_count == 1 or not setup.renders_in_processes or not can_fork:
        yield from parallel_imap(dataset.__getitem__, steps, min(core_count, MAX_THREAD_COUNT))
        return
    # Forked workers share the photographs with this process, and they never call CUDA.
    yield from DataLoader(
        dataset,
        batch_size=None,
        sampler=steps,
        num_workers=min(core_count, MAX_PROCESS_COUNT),
        collate_fn=list,
        worker_init_fn=_disable_opencv_threads,
        multiprocessing_context="fork",
        generator=torch.Generator(),
    )


def _disable_opencv_threads(worker_index: int) -> None:
    """Run OpenCV in the calling thread, since its thread pool does not survive a fork."""
    cv2.setNumThreads(0)
