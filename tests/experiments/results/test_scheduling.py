"""The assignment of jobs to GPUs. The devices here are only names."""

import math
import os
from functools import partial

import pytest
import torch

from mfif_core.networks import storage
from mfif_experiments.results import scheduling, weights
from mfif_experiments.results.run import Run
from mfif_experiments.results.scheduling import DeviceJob, RunningJob


def choose_device(memory_bytes, running):
    """Choose between two devices of 10 bytes. `running` has (device, bytes, seconds) items."""
    running_jobs = [RunningJob("", DeviceJob(print, *cost), device) for device, *cost in running]
    job = DeviceJob(print, memory_bytes, 1)
    return scheduling.choose_device(job, running_jobs, {"a": 10, "b": 10})


@pytest.mark.parametrize(
    ("memory_bytes", "running", "expected_device"),
    [
        (1, [("a", 1, 5)], "b"),
        (1, [("a", 1, 2), ("a", 1, 2), ("b", 1, 5)], "a"),
        (4, [("a", 7, 1), ("b", 6, 9)], "b"),
        (5, [("a", 7, 1), ("b", 6, 9)], None),
        (math.inf, [("a", 1, 1)], "b"),
        (1, [("a", math.inf, 1), ("b", 99, 1)], None),
        (1, [("a", 0, 0)] * scheduling.MAX_JOBS_PER_DEVICE + [("b", 1, 9)], "b"),
    ],
)
def test_choose_device_takes_least_loaded_device_with_capacity(
    memory_bytes, running, expected_device
):
    assert choose_device(memory_bytes, running) == expected_device


def test_run_device_jobs_uses_every_device_and_repeats_failed_jobs_once(tmp_path):
    def log_attempt(name, failure_count, device):
        with (tmp_path / name).open("a") as file:
            print(device, file=file)
        if name == "killed":
            os._exit(9)
        if len((tmp_path / name).read_text().split()) <= failure_count:
            raise MemoryError(name)

    jobs = {
        "killed": DeviceJob(partial(log_attempt, "killed", 0), 1, 1),
        "recovers": DeviceJob(partial(log_attempt, "recovers", 1), 1, 2),
        "fails": DeviceJob(partial(log_attempt, "fails", 9), 1, 3),
        "longest": DeviceJob(partial(log_attempt, "longest", 0), 1, 4),
    }
    failures = scheduling.run_device_jobs(jobs, {"a": 10, "b": 10}, core_count=8)
    assert failures == {"killed": "its process was killed", "fails": "MemoryError: fails"}
    devices = {name: (tmp_path / name).read_text().split() for name in jobs}
    assert [len(attempts) for attempts in devices.values()] == [2, 2, 2, 1]
    assert [attempts[0] for attempts in devices.values()] == ["a", "b", "b", "a"]


def test_list_devices_expands_cuda_to_every_visible_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert weights.list_devices(Run(device="cuda")) == ["cuda:0", "cuda:1"]
    assert weights.list_devices(Run(device="cuda:1")) == ["cuda:1"]


def test_device_job_trains_its_recipe_and_runs_alone_if_profiling_fails(tmp_path):
    run = Run("smoke", results=str(tmp_path))
    path = tmp_path / "net.safetensors"
    job = weights.build_device_job(run, run.build_recipe("pcnn"), path)
    assert weights.GPU_OVERHEAD_BYTES < job.memory_bytes < math.inf
    job.function("cpu")
    assert storage.load_record(path)["method"] == "pcnn"
    invalid_job = weights.build_device_job(run, run.build_recipe("cnn", side=1), path)
    assert invalid_job.memory_bytes == math.inf


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_train_missing_runs_concurrent_jobs_on_gpus(tmp_path):
    run = Run("smoke", device="cuda", results=str(tmp_path))
    recipes = [run.build_recipe(name) for name in ("cnn", "dtmnet", "dtmstack")]
    assert weights.train_missing(run, recipes) == {}
    for recipe in recipes:
        record = storage.load_record(weights.find_weights(run, recipe))
        assert record["device"] in weights.list_devices(run)
