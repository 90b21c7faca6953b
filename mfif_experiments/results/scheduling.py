"""Run jobs concurrently on several GPUs, each job in a process of its own.

One small training leaves a GPU idle between its kernels, and any training leaves it idle while it
waits for a batch. Jobs that share the GPU use that time.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from mfif_experiments.results import pool

#: The largest number of concurrent jobs on one GPU. A heuristic choice.
MAX_JOBS_PER_DEVICE = 8
#: The CPU cores that a job is given: one for its training loop and one for its batches.
CORES_PER_JOB = 2


@dataclass(frozen=True)
class DeviceJob:
    """A job that can run on any one device.

    Attributes:
        function: A picklable function of the device's name. It must be safe to call again after a
            failure.
        memory_bytes: The peak device memory. A job that exceeds a device's runs alone on it.
        seconds: The estimated duration. Longer jobs start first.
    """

    function: Callable[[str], object]
    memory_bytes: float
    seconds: float


class RunningJob(NamedTuple):
    """A started job, with its device's name and the executor of its process."""

    name: str
    job: DeviceJob
    device: str
    executor: Any = None


def choose_device(
    job: DeviceJob, running_jobs: Iterable[RunningJob], free_bytes: Mapping[str, int]
) -> str | None:
    """Find the device with the least work on which a job can start now.

    Args:
        job: The job to start.
        running_jobs: The jobs on all devices.
        free_bytes: The memory that each device has when it runs no job, by name.

    Returns:
        The device's name, or None if the job must wait.
    """
    jobs_by_device: dict[str, list[DeviceJob]] = {device: [] for device in free_bytes}
    for running_job in running_jobs:
        jobs_by_device[running_job.device].append(running_job.job)
    seconds_by_device = {}
    for device, other_jobs in jobs_by_device.items():
        required_bytes = job.memory_bytes + sum(other.memory_bytes for other in other_jobs)
        has_capacity = required_bytes <= free_bytes[device]
        if not other_jobs or (has_capacity and len(other_jobs) < MAX_JOBS_PER_DEVICE):
            seconds_by_device[device] = sum(other.seconds for other in other_jobs)
    return min(seconds_by_device, key=seconds_by_device.__getitem__, default=None)


def run_device_jobs(
    jobs: Mapping[str, DeviceJob], free_bytes: Mapping[str, int], core_count: int
) -> dict[str, str]:
    """Run every job. One that fails is repeated alone on a device, in case it ran out of memory.

    Args:
        jobs: The jobs, by name.
        free_bytes: The free memory of each device, by name.
        core_count: The CPU cores of all jobs together. At least one job per device may run.

    Returns:
        The error message of each failed job, by name.
    """
    max_job_count = max(core_count // CORES_PER_JOB, len(free_bytes))
    waiting = dict(sorted(jobs.items(), key=lambda item: -item[1].seconds))
    running: dict[Future, RunningJob] = {}
    failures = {}
    try:
        while waiting or running:
            for name, job in list(waiting.items()):
                device = choose_device(job, running.values(), free_bytes)
                if device is None or len(running) == max_job_count:
                    continue
                executor, future = pool.start_job(name, partial(job.function, device))
                running[future] = RunningJob(name, waiting.pop(name), device, executor)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                name, job, _, executor = running.pop(future)
                executor.shutdown(kill_workers=True)  # releases the device memory
                message = pool.get_error_message(future)
                if message and math.isfinite(job.memory_bytes):
                    waiting[name] = replace(job, memory_bytes=math.inf)
                elif message:
                    failures[name] = message
    finally:
        for running_job in running.values():
            running_job.executor.shutdown(kill_workers=True)
    return failures
