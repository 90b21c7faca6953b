"""The time of the library's functions, beside the papers' own pipelines."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pandas as pd
import torch

from benchmarks import fresh_process
from benchmarks.timing import format_median_and_range, measure_seconds, run_interleaved
from mfif_core import depth_from_focus, fuse, fusion_scores
from mfif_core.fusion import dtmnet
from mfif_experiments.data import datasets, depth_sets
from mfif_experiments.results import timing

#: The number of rounds that are reported, after one warm-up round.
ROUND_COUNT = 5
#: In each round, a job that is faster than this is called `FAST_JOB_REPEAT_COUNT` times.
MAX_FAST_JOB_SECONDS = 0.15
FAST_JOB_REPEAT_COUNT = 9
#: The number of calls on the GPU, and how many of the first are discarded.
GPU_CALL_COUNT = 30
GPU_WARMUP_CALL_COUNT = 5
#: The title of the row that `fresh_process` measures.
FRESH_PROCESS_TITLE = "`fuse`, exact, in a fresh process"


def _build_timers(jobs: Mapping[str, Callable[[], object]]) -> dict[str, Callable[[], float]]:
    """Return, for each job, a function that measures its seconds in one round."""
    timers: dict[str, Callable[[], float]] = {}
    for name, job in jobs.items():
        is_fast = measure_seconds(job, repeat_count=2) < MAX_FAST_JOB_SECONDS
        timers[name] = partial(measure_seconds, job, FAST_JOB_REPEAT_COUNT if is_fast else 1)
    return timers


def _time_against_baseline(timers: Mapping[str, Callable[[], float]]) -> dict[str, list[str]]:
    """Return a row for each timer: its time, and its speedup over the first."""
    seconds = run_interleaved(timers, 1 + ROUND_COUNT)
    milliseconds = {name: 1000 * np.array(values[1:]) for name, values in seconds.items()}
    baseline_name = next(iter(timers))
    rows = {}
    for name, times in milliseconds.items():
        speedups = milliseconds[baseline_name] / times
        speedup_cell = "" if name == baseline_name else format_median_and_range(speedups, "×")
        rows[name] = [format_median_and_range(times, " ms"), speedup_cell]
    return rows


def _time_on_gpu(job: Callable[..., object]) -> str:
    """Return the formatted time of `job(device="cuda")`."""
    gpu_job = partial(job, device="cuda")
    milliseconds = [1000 * measure_seconds(gpu_job) for _ in range(GPU_CALL_COUNT)]
    return format_median_and_range(milliseconds[GPU_WARMUP_CALL_COUNT:], " ms")


def measure_functions(work_directory: Path) -> pd.DataFrame:
    """Time fusion and scoring of one 520x520 pair, and depth from five 256x256 frames.

    Args:
        work_directory: An existing directory for temporary files.

    Returns:
        The table "functions". It has rows for the GPU if there is one.
    """
    pair = [cv2.resize(frame, (520, 520)) for frame in datasets.example("lytro", "05").frames]
    source_a, source_b = pair
    network = dtmnet.load_network()
    fuse_pair = partial(fuse, pair, align=False)
    fused = fuse_pair().image
    stack = depth_sets.load_traced("000")
    full_size_weights = timing.save_untrained_network("dfv", work_directory)
    estimate_depth = partial(depth_from_focus, stack.frames, stack.distances, align=False)

    def run_banded_pipeline() -> object:
        decision_map = dtmnet.compute_decision_map(source_a, source_b, network, both_orders=False)
        return dtmnet.combine_sources(decision_map, source_a, source_b)

    def run_paper_pipeline() -> object:
        with patch.object(dtmnet, "BAND_PIXELS", source_a.size):  # the whole image in one pass
            return run_banded_pipeline()

    fusion_jobs: dict[str, Callable[[], object]] = {
        "the DTMNet paper's pipeline": run_paper_pipeline,
        "the same in bands, as our `dtmnet` runs it": run_banded_pipeline,
        "`fuse`, exact": partial(fuse_pair, exact=True),
        "`fuse`": fuse_pair,
        "`fusion_scores`": partial(fusion_scores, source_a, source_b, fused),
        "`fusion_scores`, all 14": partial(fusion_scores, source_a, source_b, fused, "all"),
    }
    depth_jobs = {
        "DFV at the paper's size": partial(estimate_depth, "dfv", weights=full_size_weights),
        "`depth_from_focus`": estimate_depth,
    }
    pair_path = work_directory / "pair.npy"
    np.save(pair_path, pair)
    page_fault_counts = []

    def time_fresh_process() -> float:
        cost = fresh_process.measure_exact_fusion(pair_path)
        page_fault_counts.append(cost.page_fault_count)
        return cost.seconds

    fusion_timers = _build_timers(fusion_jobs) | {FRESH_PROCESS_TITLE: time_fresh_process}
    rows = _time_against_baseline(fusion_timers)
    rows |= _time_against_baseline(_build_timers(depth_jobs))
    if torch.cuda.is_available():
        rows["`fuse`, on the GPU"] = [_time_on_gpu(fuse_pair), ""]
        rows["`depth_from_focus`, on the GPU"] = [_time_on_gpu(estimate_depth), ""]
    table = pd.DataFrame(rows, ["time", "speed, as a multiple of the paper's"]).T
    page_faults = format_median_and_range(page_fault_counts, "", digits=0)
    table["page faults a call"] = pd.Series({FRESH_PROCESS_TITLE: page_faults})
    return table
