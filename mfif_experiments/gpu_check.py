"""Run every code path that uses a GPU, and write the report that the book includes."""

import platform
import subprocess
import sys
import timeit
from datetime import date
from functools import partial
from pathlib import Path

import pandas as pd
import torch

from mfif_core import depth_from_focus, fuse
from mfif_core.networks import storage
from mfif_experiments import REPOSITORY_ROOT, plan
from mfif_experiments.data import datasets
from mfif_experiments.display.markdown import format_markdown_table
from mfif_experiments.render import builtin
from mfif_experiments.results.run import Run

#: The Markdown file that `book/reproducing.md` includes.
REPORT_PATH = REPOSITORY_ROOT / "book" / "gpu-check.md"
#: Runs of each timed call. The fastest counts, which excludes the first run's initialization.
TIMING_REPEAT_COUNT = 4
_MISSING_DATA_NOTE = (
    "The training photographs were not downloaded, so a few built-in ones were used. With all of "
    "them, DTMNet's paper recipe needs more time to prepare and more memory.\n"
)


def run_gpu_check(run: Run, report_path: Path = REPORT_PATH) -> bool:
    """Run the CUDA tests, time inference, profile every stage, and write and print the report.

    Args:
        run: Selects the device, and the scale of the trainings.
        report_path: The Markdown file to write or overwrite.

    Returns:
        True if the tests passed and every training could be stepped.

    Raises:
        InputError: If `run.device` is not available.
    """
    device = storage.get_torch_device(run.device)
    gpu_name = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU"
    tests_passed, test_summary = _run_cuda_tests()
    stages = []
    for recipe in plan.list_required_recipes(run):
        stages += recipe.list_stages()
    cost_table = plan.profile_recipes(run, stages, resumes=False)
    timing_table = _build_timing_table(run.device)
    paragraphs = [
        f"On {date.today()}, `make gpu-check` ran with {gpu_name}, torch {torch.__version__} "
        f"and Python {platform.python_version()}. The tests of the CUDA paths: {test_summary}.\n",
        format_markdown_table(timing_table),
        f"Every stage of the `{run.scale}` scale was timed alone, at its real batch size and with "
        "the rendering of its batches included:\n",
        format_markdown_table(cost_table.map(_format_cell, na_action="ignore")),
        plan.summarize_costs(run, cost_table) + "\n",
    ]
    if not datasets.is_available("train"):
        paragraphs.append(_MISSING_DATA_NOTE)
    report = "\n".join(paragraphs)
    report_path.write_text(report, encoding="utf-8")
    print(report)
    return tests_passed and "failed" not in cost_table


def _run_cuda_tests() -> tuple[bool, str]:
    """Run the tests marked `cuda`; return whether they passed, and pytest's summary line."""
    command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "tests"]
    process = subprocess.run(
        command, cwd=REPOSITORY_ROOT, capture_output=True, text=True, check=False
    )
    print(process.stdout, process.stderr)
    summary_line = process.stdout.strip().rpartition("\n")[2]
    return process.returncode == 0, summary_line


def _build_timing_table(device: str) -> pd.DataFrame:
    """Return formatted inference times: one row a call, and columns for the CPU and `device`."""
    pair = builtin.scene(0).frames
    stack = builtin.scene(0, 5, (1280, 960)).frames
    calls: dict[str, partial] = {
        "`fuse`, a pair of 520×520": partial(fuse, pair),
        "`fuse`, five frames of 1280×960": partial(fuse, stack),
        "`depth_from_focus`, the same": partial(depth_from_focus, stack),
    }
    columns = {}
    for name in dict.fromkeys(("cpu", device)):
        columns[name] = {label: _time_call(call, name) for label, call in calls.items()}
    return pd.DataFrame(columns)


def _time_call(call: partial, device: str) -> str:
    """Return the shortest duration of `call` on `device`, formatted in milliseconds."""
    bound_call = partial(call, align=False, device=device)
    durations = timeit.repeat(bound_call, number=1, repeat=TIMING_REPEAT_COUNT)
    return f"{1000 * min(durations):.0f} ms"


def _format_cell(value: object) -> object:
    """Format a float with two decimals, and return any other value unchanged."""
    return f"{value:.2f}" if isinstance(value, float) else value
