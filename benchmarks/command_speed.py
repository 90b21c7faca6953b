"""The time and peak memory of the `mfif` command, as its input grows and beside other stackers."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from subprocess import CalledProcessError

import cv2
import numpy as np
import pandas as pd

from benchmarks import stackers
from benchmarks.processes import (
    FUSE_IMPORT_COMMAND,
    IMPORT_ONLY_COMMAND,
    Command,
    Cost,
    run_commands,
)
from benchmarks.timing import format_median_and_range, run_interleaved
from mfif_core import fuse
from mfif_experiments.data import datasets
from mfif_experiments.render import builtin
from mfif_stack.threads import get_thread_count

#: The number of runs of a command on a large stack, and of one that takes under a second.
ROUND_COUNT = 3
STARTUP_ROUND_COUNT = 9
#: On the real stacks with alignment, these run in every round.
FAST_PEERS = (stackers.FOCUSWEAVE, stackers.FOCUS_STACK)
#: These cannot align every real stack, so they are tried once before they are timed.
FRAGILE_PEERS = (stackers.FOCUS_STACK,)
#: These take up to a minute for a real stack, so they run once on each.
SLOW_PEERS = (stackers.ENFUSE, stackers.SHINESTACKER)


def format_costs(costs: list[Cost]) -> str:
    """Format the costs of repeated runs as one table cell.

    Args:
        costs: At least one run's cost.

    Returns:
        The time of one run, or the median and range of several, and the peak memory.
    """
    seconds = [cost.seconds for cost in costs]
    time = format_median_and_range(seconds, " s", 2) if len(costs) > 1 else f"{seconds[0]:.1f} s"
    return f"{time}, {_get_peak_megabytes(costs):.0f} MB"


def _get_peak_megabytes(costs: list[Cost]) -> float:
    """Return the largest peak memory of any run."""
    return max(cost.megabytes for cost in costs)


def _format_time_ratio(numerators: list[Cost], denominators: list[Cost], digits: int = 1) -> str:
    """Return the median and range of the ratios of times from the same round."""
    ratios = [
        numerator.seconds / denominator.seconds
        for numerator, denominator in zip(numerators, denominators, strict=True)
    ]
    return (
        format_median_and_range(ratios, "×", digits)
        if len(ratios) > 1
        else f"{ratios[0]:.{digits}f}×"
    )


def _fails(job: Callable[[], Cost] | None) -> bool:
    """Return True if an installed peer's command exits with an error."""
    if job is None:
        return False
    try:
        job()
    except CalledProcessError:
        return True
    return False


def _compare_with_peers(
    frame_directory: Path,
    output_path: Path,
    *,
    align: bool,
    peers: tuple[str, ...] = (stackers.FOCUSWEAVE,),
    round_count: int = ROUND_COUNT,
) -> dict[str, str]:
    """Return a row: the costs of our stackers, and each installed peer's cost and ratios."""
    jobs = {
        name: partial(stackers.run_stacker, name, frame_directory, output_path, align=align)
        for name in stackers.list_installed_stackers()
        if name in (*stackers.OWN_STACKERS, *peers)
    }
    failing_peers = [peer for peer in peers if peer in FRAGILE_PEERS and _fails(jobs.get(peer))]
    working_jobs = {name: job for name, job in jobs.items() if name not in failing_peers}
    costs = run_interleaved(working_jobs, round_count)
    row = {name: format_costs(costs[name]) if name in costs else "fails" for name in jobs}
    for peer, name in product(peers, stackers.OWN_STACKERS):
        if peer in costs:
            row[f"{peer}'s time over {name}'s"] = _format_time_ratio(costs[peer], costs[name])
    if stackers.FOCUSWEAVE in costs:
        own_megabytes = _get_peak_megabytes(costs[stackers.MFIF])
        peer_megabytes = _get_peak_megabytes(costs[stackers.FOCUSWEAVE])
        row["mfif's memory over focusweave's"] = f"{own_megabytes / peer_megabytes:.2f}"
    return row


def get_real_stack_directories() -> dict[str, Path]:
    """Get the locations of the real stacks that `make data` downloads.

    Returns:
        Each stack's directory, which need not exist, by name.
    """
    parent = datasets.get_data_root() / "stacks"
    return {name: parent / name for name in datasets.list_stacks("stacks")}


def measure_aligned_fusion(work_directory: Path) -> pd.DataFrame:
    """Measure the stackers on the real stacks, with alignment.

    Args:
        work_directory: An existing directory for temporary files.

    Returns:
        The table "aligned", with a column for each stack.
    """
    output_path = work_directory / "out.jpg"
    directories = get_real_stack_directories()
    rows = {
        name: _compare_with_peers(directory, output_path, align=True, peers=FAST_PEERS)
        for name, directory in directories.items()
    }
    slow_peers = [peer for peer in stackers.list_installed_stackers() if peer in SLOW_PEERS]
    for peer, name in product(slow_peers, directories):
        cost = stackers.run_stacker(peer, directories[name], output_path, align=True)
        rows[name][peer] = format_costs([cost])
    return pd.DataFrame(rows)


def measure_unaligned_fusion(work_directory: Path) -> pd.DataFrame:
    """Measure the stackers on the real stacks and on large 16-bit TIFFs, without alignment.

    Args:
        work_directory: An existing directory for temporary files.

    Returns:
        The table "unaligned", with a row for each stack.
    """
    rows = {
        name: _compare_with_peers(directory, work_directory / "out.jpg", align=False)
        for name, directory in get_real_stack_directories().items()
    }
    tiles = builtin.scene(1, 10, (1000, 800)).frames
    frames = (np.tile(tile * np.uint16(257), (5, 6, 1)) for tile in tiles)
    frame_directory = stackers.write_frames(work_directory / "frames", frames, "tif")
    rows["ten 16-bit TIFFs of 24 MP"] = _compare_with_peers(
        frame_directory, work_directory / "out.tif", align=False, round_count=1
    )
    return pd.DataFrame(rows).T


def measure_startup(work_directory: Path) -> pd.DataFrame:
    """Measure the commands whose time is dominated by starting Python.

    Args:
        work_directory: An existing directory for temporary files.

    Returns:
        The table "start-up".
    """
    frames = datasets.example("lytro", "05").frames
    frame_directory = stackers.write_frames(work_directory / "frames", frames, "jpg")
    rows = {}
    rows["one Lytro pair"] = _compare_with_peers(
        frame_directory,
        work_directory / "out.jpg",
        align=False,
        peers=(stackers.ENFUSE,),
        round_count=STARTUP_ROUND_COUNT,
    )
    jobs = {
        "`mfif --help`": partial(run_commands, ["mfif", "--help"]),
        "Python, importing our libraries": partial(run_commands, IMPORT_ONLY_COMMAND),
    }
    for title, costs in run_interleaved(jobs, STARTUP_ROUND_COUNT).items():
        rows[title] = {stackers.MFIF: format_costs(costs)}
    return pd.DataFrame(rows).T


def _format_scaling_rows(costs: dict[str, list[Cost]]) -> dict[str, list[str]]:
    """Return a row for each title: its cost, and its time relative to the first title's."""
    baseline_title = next(iter(costs))
    rows = {}
    for title, values in costs.items():
        ratio = _format_time_ratio(values, costs[baseline_title], digits=2)
        rows[title] = [format_costs(values), "" if title == baseline_title else ratio]
    return rows


def _measure_core_scaling(output_path: Path) -> dict[str, list[str]]:
    """Return the rows of `phone-12mp` on two cores and on one, with and without start-up."""
    frame_directory = get_real_stack_directories()["phone-12mp"]
    run_mfif = partial(
        stackers.run_stacker, stackers.MFIF, frame_directory, output_path, align=True
    )

    def measure_round(core_count: int) -> tuple[Cost, Cost]:
        total = run_mfif(core_count=core_count)
        startup = run_commands(FUSE_IMPORT_COMMAND, core_count=core_count)
        return total, replace(total, seconds=total.seconds - startup.seconds)

    jobs = {"two": partial(measure_round, 2), "one": partial(measure_round, 1)}
    rounds = run_interleaved(jobs, ROUND_COUNT)
    total_costs = {
        "phone-12mp on two cores": [total for total, _ in rounds["two"]],
        "the same on one": [total for total, _ in rounds["one"]],
    }
    net_costs = {
        "phone-12mp on two cores, less start-up": [net for _, net in rounds["two"]],
        "the same on one, less start-up": [net for _, net in rounds["one"]],
    }
    return _format_scaling_rows(total_costs) | _format_scaling_rows(net_costs)


def _measure_batch_scaling(work_directory: Path) -> dict[str, list[str]]:
    """Return the rows of one command that fuses every Lytro pair, on all threads and on one."""
    input_directory = work_directory / "batch"
    files_by_pair = datasets.list_stacks("lytro")
    for pair_name, files in files_by_pair.items():
        pair_directory = input_directory / pair_name
        pair_directory.mkdir(parents=True)
        for file in files:
            shutil.copy(datasets.get_verified_path(file), pair_directory)
    output_directory = work_directory / "batch-output"
    command: Command = [
        "mfif",
        "fuse",
        input_directory,
        "--out-dir",
        output_directory,
        "--overwrite",
    ]
    jobs = {
        f"{len(files_by_pair)} Lytro pairs with `--out-dir`": partial(run_commands, command),
        "the same with `--threads 1`": partial(run_commands, [*command, "--threads", "1"]),
    }
    return _format_scaling_rows(run_interleaved(jobs, ROUND_COUNT))


def measure_scaling(work_directory: Path) -> pd.DataFrame:
    """Measure `mfif fuse` as the frame count, the frame size and the core count change.

    Args:
        work_directory: An existing directory for temporary files.

    Returns:
        The table "growth". The rows on cores need Linux, two cores and the real stacks, and those
        on a batch need Lytro.
    """
    frames = builtin.scene(0, 10, (1280, 960), moving=True).frames
    repeated_frames = []
    for frame in frames:
        repeated_frames += [frame] * 10
    stacks = {
        "10 frames of 1.2 MP": frames,
        "ten times the frames": repeated_frames,
        "ten times the pixels": [cv2.resize(frame, (4048, 3036)) for frame in frames],
    }
    output_path = work_directory / "out.jpg"
    run_mfif = partial(stackers.run_stacker, stackers.MFIF, output_path=output_path, align=True)
    jobs = {}
    for index, (title, stack) in enumerate(stacks.items()):
        frame_directory = stackers.write_frames(work_directory / f"s{index}", stack, "jpg")
        jobs[title] = partial(run_mfif, frame_directory)
    rows = _format_scaling_rows(run_interleaved(jobs, round_count=1))

    if sys.platform == "linux" and get_thread_count() > 1 and datasets.is_available("stacks"):
        rows |= _measure_core_scaling(output_path)
    if datasets.is_available("lytro"):
        rows |= _measure_batch_scaling(work_directory)
    return pd.DataFrame(rows, ["`mfif fuse`", "time, as a multiple of the first"]).T


def _prepare_comparison(directory: Path, side: int, pair_count: int, method_count: int) -> Command:
    """Hard-link copies of one pair and its fusion, and return the command that compares them."""
    frames = builtin.scene(0, 2, (side, side)).frames
    stackers.write_frames(directory, [*frames, fuse(frames).image])
    first_path, second_path, fused_path = sorted(directory.iterdir())
    subdirectories = [directory / f"m{index}" for index in range(method_count + 1)]
    for subdirectory in subdirectories:
        subdirectory.mkdir()
    source_directory, *output_directories = subdirectories
    for pair_index in range(pair_count):
        (source_directory / f"{pair_index}_A.png").hardlink_to(first_path)
        (source_directory / f"{pair_index}_B.png").hardlink_to(second_path)
        for output_directory in output_directories:
            (output_directory / f"{pair_index}.png").hardlink_to(fused_path)
    return ["mfif", "compare", source_directory, "--outputs", *output_directories]


def measure_comparison(work_directory: Path) -> pd.DataFrame:
    """Measure `mfif compare` for one method and for ten, and for 20 pairs and for 1,000.

    Args:
        work_directory: An existing directory for temporary files.

    Returns:
        The table "comparing".
    """
    one_method = _prepare_comparison(work_directory / "methods1", 520, pair_count=6, method_count=1)
    ten_methods = _prepare_comparison(
        work_directory / "methods10", 520, pair_count=6, method_count=10
    )
    few_pairs = _prepare_comparison(work_directory / "few", 128, pair_count=20, method_count=2)
    many_pairs = _prepare_comparison(work_directory / "many", 128, pair_count=1000, method_count=2)
    commands: dict[str, Command] = {
        "6 pairs of 520×520, four scores: one method": one_method,
        "the same: ten methods": ten_methods,
        "6 pairs of 520×520, all scores: one method": [*one_method, "--scores", "all"],
        "all scores: ten methods": [*ten_methods, "--scores", "all"],
        "20 pairs of 128×128": few_pairs,
        "1,000 such pairs": many_pairs,
    }
    cells = {title: format_costs([run_commands(command)]) for title, command in commands.items()}
    return pd.DataFrame({"`mfif compare`": cells})
