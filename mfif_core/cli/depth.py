"""`mfif depth`: estimate the depth map of each stack."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mfif_core.cli.batch import get_batch_output, run_batch
from mfif_core.cli.outputs import OutputFiles
from mfif_core.cli.shared import FULL_AREA, Report, get_library_options, open_progress_bar
from mfif_core.depth import DEPTH_METHODS, METHODS_WITH_UNCERTAINTY
from mfif_core.depth.distance_text import parse_distances_argument
from mfif_core.depth.pipeline import Depth, depth_from_focus
from mfif_core.depth.preview import depth_preview
from mfif_stack.channels import CombinedChannels
from mfif_stack.errors import InputError
from mfif_stack.io.stack import Stack, read_hyperstack
from mfif_stack.io.writing import TIFF_WRITER, WRITER_BY_SUFFIX, check_output_path, write_image

#: The text that the summary and the preview show for each value of `Depth.unit`.
_UNIT_LABELS = {"frames": "frame numbers", "µm": "microns", "": "the unit of the distances"}


@dataclass(frozen=True)
class _DepthStatistics:
    """What the summary reports of one time point.

    Attributes:
        min_depth: The smallest estimate, including those at unknown pixels.
        max_depth: The largest estimate, including those at unknown pixels.
        known_fraction: The fraction of the pixels whose depth is known.
    """

    min_depth: float
    max_depth: float
    known_fraction: float


def run_command(args: Namespace) -> int:
    """Estimate the depth of the stack of -o, or of each stack of --out-dir.

    Args:
        args: The parsed arguments of `mfif depth`.

    Returns:
        The exit status: 1 if any stack of a batch failed, and otherwise 0.

    Raises:
        InputError: The options conflict, or the stack of -o cannot be processed.
    """
    for option in ("uncertainty", "preview"):
        if args.out_dir and getattr(args, option):
            raise InputError(f"--{option} names one file, so it cannot be combined with --out-dir")
    return run_batch(args, _estimate_stack_depth)


def _estimate_stack_depth(args: Namespace, inputs: list[Path], batch_name: str | None) -> Report:
    """Estimate the depth of every time point of one input, and write the results."""
    time_points = read_hyperstack(inputs)
    stack = time_points[0][0]
    output_path = args.output if batch_name is None else get_batch_output(args, inputs[0], ".tif")
    outputs = OutputFiles(stack, "T", overwrite=args.overwrite)
    outputs.add_file(output_path, is_map=True)
    outputs.add_file(args.uncertainty, is_map=True)
    _check_options(args, output_path, stack, len(time_points))
    distances = None
    if args.distances is not None:
        distances = parse_distances_argument(args.distances, stack.names)

    distance_type = args.distance_type
    statistics = []
    frame_count = len(time_points) * len(stack)
    with outputs, open_progress_bar(frame_count, output_path.name, "frame") as progress:
        for time_index, channels in enumerate(time_points):
            frames = CombinedChannels(channels) if len(channels) > 1 else channels[0]
            result = depth_from_focus(
                frames,
                distances,
                distance_type=distance_type,
                progress=progress,
                **get_library_options(args),
            )
            distance_type = "lens" if result.lens else "stage"  # later time points reuse it
            _write_result(args, outputs, stack, result, time_index)
            statistics.append(_compute_statistics(args, result))
    unit_label = _UNIT_LABELS[result.unit]
    if distances is not None:
        unit_label += f", taken as a {distance_type}'s"
    description = _format_statistics(statistics, unit_label, is_filled=args.fill)
    summary = f"{output_path}: depth from {len(result.plan.used)} frames, {description}"
    return Report([*stack.notes, *result.plan.notes], [summary])


def _check_options(args: Namespace, output_path: Path, stack: Stack, time_count: int) -> None:
    """Raise InputError if the options conflict with each other or with the input."""
    if args.crop and time_count > 1:
        raise InputError(f"--crop takes one stack, not {time_count} time points")
    if args.preview:
        check_output_path(args.preview, stack, overwrite=args.overwrite)
    map_paths = [path for path in (output_path, args.uncertainty) if path]
    for path in map_paths:
        if WRITER_BY_SUFFIX[path.suffix.lower()] != TIFF_WRITER:
            raise InputError(f"{path}: only a .tif holds floats; for an 8-bit image, use --preview")
    resolved_paths = [path.resolve() for path in (*map_paths, args.preview) if path]
    if len(set(resolved_paths)) < len(resolved_paths):
        raise InputError("-o, --uncertainty and --preview must name different files")
    if args.uncertainty and args.method in DEPTH_METHODS.keys() - METHODS_WITH_UNCERTAINTY:
        raise InputError(f"method {args.method} gives no --uncertainty")


def _write_result(
    args: Namespace, outputs: OutputFiles, stack: Stack, result: Depth, time_index: int
) -> None:
    """Write the depth and uncertainty of one time point, and the preview of the first."""
    area = result.common_area if args.crop else FULL_AREA
    depth = result.depth[area] if args.fill else result.known_depth[area]
    uncertainty = None if result.uncertainty is None else result.uncertainty[area]
    outputs.write_images(
        [depth, uncertainty], {"T": time_index}, result.reference, cropped=args.crop
    )
    if args.preview and time_index == 0:
        preview = depth_preview(depth, inverse=result.lens, unit=_UNIT_LABELS[result.unit])
        write_image(
            args.preview,
            preview,
            like=stack,
            reference=result.reference,
            overwrite=args.overwrite,
            is_map=True,
        )


def _compute_statistics(args: Namespace, result: Depth) -> _DepthStatistics:
    """Summarize the part of `result` that is written."""
    area = result.common_area if args.crop else FULL_AREA
    depth = result.depth[area]
    known_mask = result.known[area]
    known_fraction = int(np.count_nonzero(known_mask)) / known_mask.size
    return _DepthStatistics(float(depth.min()), float(depth.max()), known_fraction)


def _format_statistics(
    statistics: list[_DepthStatistics], unit_label: str, *, is_filled: bool
) -> str:
    """Describe the depth range and the known percentage over all time points."""
    min_depth = np.inf
    max_depth = -np.inf
    known_fraction = 0.0
    for time_point in statistics:
        min_depth = min(min_depth, time_point.min_depth)
        max_depth = max(max_depth, time_point.max_depth)
        known_fraction += time_point.known_fraction / len(statistics)
    coverage = f"{np.floor(100 * known_fraction):.0f} % known"
    if known_fraction != 1:
        coverage += "; the rest is a guess" if is_filled else "; the rest is NaN"
    return f"{min_depth:.4g} to {max_depth:.4g} in {unit_label} ({coverage})"
