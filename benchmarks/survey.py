"""Time everything else that a user calls, on a small and a large input that guided no tuning."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks import stackers
from benchmarks.processes import Command, run_commands
from benchmarks.timing import measure_seconds
from mfif_core import depth_from_focus, fuse, write_image
from mfif_core.depth import DEPTH_METHODS
from mfif_core.fusion import METHODS
from mfif_experiments.render import builtin, depth_synthesis, synthesis, tracing
from mfif_experiments.training.profiling import profile_training_steps
from mfif_experiments.training.recipes import catalogue
from mfif_stack.io.reading import read_image

SEED = 3000
#: The (width, height) of the frames in each column.
FRAME_SIZES = ((400, 300), (1600, 1200))
#: A job whose first call takes longer than this is not called again.
MAX_REPEATED_JOB_SECONDS = 3
#: A job whose first call takes at most this long is called five more times, and any other once.
MAX_FAST_JOB_SECONDS = 0.3
#: The number of random scenes over which a training renderer's median time is taken.
SCENE_SAMPLE_COUNT = 15


def _time_after_warmup(job: Callable[[], object]) -> str:
    """Return a job's formatted seconds. Unless it is slow, the first call only loads weights."""
    seconds = measure_seconds(job)
    if seconds <= MAX_REPEATED_JOB_SECONDS:
        repeat_count = 5 if seconds <= MAX_FAST_JOB_SECONDS else 1
        seconds = measure_seconds(job, repeat_count)
    return f"{seconds:.3f}"


def _time_methods(frames: list[NDArray]) -> dict[str, str]:
    """Time each fusion method on the first and the last frame, and each depth method on all."""
    pair = [frames[0], frames[-1]]
    cells = {}
    for method in METHODS:
        cells[f"`fuse`, {method}"] = _time_after_warmup(partial(fuse, pair, method, align=False))
    for method in DEPTH_METHODS:
        estimate_depth = partial(depth_from_focus, frames, None, method, align=False)
        cells[f"`depth_from_focus`, {method}"] = _time_after_warmup(estimate_depth)
    return cells


def _time_commands(work_directory: Path, frames: list[NDArray]) -> dict[str, str]:
    """Time `mfif depth` and `mfif score` on JPEG files."""
    frame_directory = stackers.write_frames(work_directory / "frames", frames, "jpg")
    frame_paths = sorted(frame_directory.iterdir())
    outputs: Command = ["-o", work_directory / "d.tif", "--preview", work_directory / "p.png"]
    commands: dict[str, Command] = {
        "`mfif depth`, with a preview": ["mfif", "depth", frame_directory, *outputs, "--overwrite"],
        "`mfif score`": ["mfif", "score", *frame_paths[:3]],
    }
    return {
        title: _time_after_warmup(partial(run_commands, command))
        for title, command in commands.items()
    }


def _time_file_formats(work_directory: Path, frames: list[NDArray]) -> dict[str, str]:
    """Time writing and reading one image in each format and bit depth."""
    image_8bit = frames[0]
    image_16bit = (frames[0] * np.uint16(256)) | frames[1]
    cases = (
        ("jpg", image_8bit),
        ("png", image_8bit),
        ("tif", image_8bit),
        ("png", image_16bit),
        ("tif", image_16bit),
    )
    cells = {}
    for extension, image in cases:
        path = work_directory / f"x.{extension}"
        write_time = _time_after_warmup(partial(write_image, path, image, overwrite=True))
        read_time = _time_after_warmup(partial(read_image, path))
        title = f"write / read {8 * image.itemsize}-bit .{extension}"
        cells[title] = f"{write_time} / {read_time}"
    return cells


def _time_image_operations(work_directory: Path, size: tuple[int, int]) -> dict[str, str]:
    """Return the column of the table "survey" for frames of `size` (width, height)."""
    frames = builtin.scene(SEED, 5, size).frames
    cells = _time_methods(frames)
    cells |= _time_commands(work_directory, frames)
    cells |= _time_file_formats(work_directory, frames)
    cells["render a built-in pair"] = _time_after_warmup(partial(builtin.scene, SEED, 2, size))
    return cells


def _time_training() -> dict[str, str]:
    """Time the training renderers, and one step of each CPU recipe."""
    photos = builtin.load_training_photos()
    rng = np.random.default_rng(SEED)
    render_scene = partial(synthesis.render_training_scene, rng, photos, 192)
    seconds = {"render a scene for DTMStack": measure_seconds(render_scene, SCENE_SAMPLE_COUNT)}
    for frame_count in (5, 32):
        render_stack = partial(depth_synthesis.render_depth_scene, rng, photos, 176, frame_count)
        title = f"render {frame_count} frames for DFV"
        seconds[title] = measure_seconds(render_stack, SCENE_SAMPLE_COUNT)
    seconds["ray-trace a scene at 64×64"] = measure_seconds(partial(tracing.trace_scene, SEED, 64))
    for name, recipe in catalogue.CPU_RECIPES.items():
        profile = profile_training_steps(recipe, photos, "cpu")
        seconds[f"a training step, {name}"] = profile.step_seconds
    return {title: f"{value:.3f}" for title, value in seconds.items()}


def iter_tables(work_directory: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Time the methods, commands, file formats, renderers and training steps.

    Args:
        work_directory: An existing directory for temporary files.

    Yields:
        The tables "survey" and "training", in seconds, each after its name.
    """
    columns = {
        f"{width}×{height}": _time_image_operations(work_directory, (width, height))
        for width, height in FRAME_SIZES
    }
    yield "survey", pd.DataFrame(columns)
    yield "training", pd.DataFrame({"seconds": _time_training()})
