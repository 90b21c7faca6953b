"""The time and peak memory of `mfif fuse` and `mfif depth` on each kind of demanding input."""

import math
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
import tifffile
from numpy.typing import NDArray

from benchmarks import stackers
from benchmarks.command_speed import format_costs
from benchmarks.processes import run_commands
from mfif_experiments.render import builtin

#: The (width, height) of the rendered scene, which the hyperstack and the long stack keep.
SCENE_SIZE = (800, 600)
#: The (width, height) of the TIFF and RAW frames, and of the largest frames.
CAMERA_SIZE = (4000, 3000)
LARGE_SIZE = (8192, 5464)
#: The frame count of the rendered scene, and how often the long stack repeats each frame.
FRAME_COUNT = 10
REPEAT_COUNT = 10
#: The hyperstack's number of time points. Its channels are the scene's three colors.
TIME_POINT_COUNT = 3
#: The factors from 8-bit levels to 16-bit levels, and to those of a 12-bit sensor.
UINT16_SCALE = np.uint16(257)
SENSOR_SCALE = np.uint16(16)
#: The tags of a minimal DNG, as tifffile's `extratags`.
DNG_TAGS = [
    (50706, "B", 4, (1, 4, 0, 0), True),  # DNGVersion
    (271, "s", 0, "Maker", True),
    (272, "s", 0, "Model", True),
    (33421, "H", 2, (2, 2), True),  # CFARepeatPatternDim
    (33422, "B", 4, (0, 1, 1, 2), True),  # CFAPattern: RGGB
    (50717, "I", 1, 4095, True),  # WhiteLevel
]


def _iter_resized_frames(frames: list[NDArray], size: tuple[int, int]) -> Iterator[NDArray]:
    """Yield every second frame at `size`, with detail at the scale of a pixel."""
    rng = np.random.default_rng(0)
    for frame in frames[::2]:
        resized: NDArray = cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC)
        noise: NDArray = rng.integers(4, size=resized.shape, dtype=np.uint8)
        yield cv2.add(resized, noise)


def _write_tiff_stack(directory: Path, frames: list[NDArray]) -> tuple[str, Path]:
    """Write 16-bit TIFFs, and return the row title and the input path."""
    deep_frames = (frame * UINT16_SCALE for frame in _iter_resized_frames(frames, CAMERA_SIZE))
    stackers.write_frames(directory, deep_frames, "tif")
    return f"{_describe_files(directory, CAMERA_SIZE)}, 16-bit TIFF", directory


def _write_raw_stack(directory: Path, frames: list[NDArray]) -> tuple[str, Path]:
    """Write 12-bit Bayer mosaics as DNGs, and return the row title and the input path."""
    directory.mkdir()
    for frame_index, frame in enumerate(_iter_resized_frames(frames, CAMERA_SIZE)):
        mosaic = frame[..., 1].copy()
        mosaic[::2, ::2] = frame[::2, ::2, 0]
        mosaic[1::2, 1::2] = frame[1::2, 1::2, 2]
        path = directory / f"{frame_index}.dng"
        levels = mosaic * SENSOR_SCALE
        tifffile.imwrite(path, levels, photometric="cfa", extratags=DNG_TAGS, metadata=None)
    return f"{_describe_files(directory, CAMERA_SIZE)}, camera RAW", directory


def _write_hyperstack(directory: Path, frames: list[NDArray]) -> tuple[str, Path]:
    """Write a 16-bit ImageJ hyperstack, and return the row title and the input path."""
    directory.mkdir()
    path = directory / "hyperstack.tif"
    volume = np.stack(frames).transpose(0, 3, 1, 2) * UINT16_SCALE  # Z, C, Y, X
    series = np.stack([volume] * TIME_POINT_COUNT)
    tifffile.imwrite(path, series, imagej=True, metadata={"axes": "TZCYX"})
    axes = f"{TIME_POINT_COUNT} time points, {volume.shape[1]} channels and {len(frames)} frames"
    return f"a 16-bit hyperstack: {axes} of {_format_megapixels(SCENE_SIZE)}", path


def _write_long_stack(directory: Path, frames: list[NDArray]) -> tuple[str, Path]:
    """Write each frame `REPEAT_COUNT` times as a JPEG; return the row title and the input path."""
    stackers.write_frames(directory, np.repeat(frames, REPEAT_COUNT, axis=0), "jpg")
    return f"{_describe_files(directory, SCENE_SIZE)}, JPEG", directory


def _write_large_stack(directory: Path, frames: list[NDArray]) -> tuple[str, Path]:
    """Write JPEGs of `LARGE_SIZE`, and return the row title and the input path."""
    stackers.write_frames(directory, _iter_resized_frames(frames, LARGE_SIZE), "jpg")
    return f"{_describe_files(directory, LARGE_SIZE)}, JPEG", directory


def _describe_files(directory: Path, size: tuple[int, int]) -> str:
    """Return the number of frames in `directory` and their size, as the start of a row title."""
    frame_count = len(list(directory.iterdir()))
    return f"{frame_count} frames of {_format_megapixels(size)}"


def _format_megapixels(size: tuple[int, int]) -> str:
    """Return the pixel count of (width, height) with two significant digits."""
    return f"{math.prod(size) / 1e6:.2g} MP"


def measure_inputs(work_directory: Path) -> pd.DataFrame:
    """Run `mfif fuse` and `mfif depth` once on each kind of input, with alignment, to TIFF.

    Args:
        work_directory: An existing directory for temporary files.

    Returns:
        The table "inputs". The row on camera RAW needs the `raw` extra.
    """
    frames = builtin.scene(0, FRAME_COUNT, SCENE_SIZE, moving=True).frames
    writers = [_write_tiff_stack]
    if find_spec("rawpy"):
        writers.append(_write_raw_stack)
    writers += [_write_hyperstack, _write_long_stack, _write_large_stack]
    rows: dict[str, dict[str, str]] = {}
    for write_stack in writers:
        with TemporaryDirectory(dir=work_directory) as directory:
            title, input_path = write_stack(Path(directory, "frames"), frames)
            rows[title] = {}
            for subcommand in ("fuse", "depth"):
                output_path = Path(directory, f"{subcommand}.tif")
                cost = run_commands(["mfif", subcommand, input_path, "-o", output_path])
                rows[title][f"`mfif {subcommand}`"] = format_costs([cost])
    return pd.DataFrame(rows).T
