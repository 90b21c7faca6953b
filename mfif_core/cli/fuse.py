"""`mfif fuse`: fuse each stack into one sharp image."""

from argparse import Namespace
from pathlib import Path

from mfif_core.cli.batch import get_batch_output, run_batch
from mfif_core.cli.outputs import OutputFiles
from mfif_core.cli.shared import FULL_AREA, Report, get_library_options, open_progress_bar
from mfif_core.fusion import BLENDING
from mfif_core.fusion.pipeline import Fusion, aligned_frames, fuse_channels
from mfif_stack.errors import InputError
from mfif_stack.io.stack import Stack, read_hyperstack
from mfif_stack.io.writing import JPEG_WRITER, WRITER_BY_SUFFIX, check_output_path, write_image


def run_command(args: Namespace) -> int:
    """Fuse the stack of -o, or each stack of --out-dir.

    Args:
        args: The parsed arguments of `mfif fuse`.

    Returns:
        The exit status: 1 if any stack of a batch failed, and otherwise 0.

    Raises:
        InputError: The options conflict, or the stack of -o cannot be fused.
    """
    if args.index and args.out_dir:
        raise InputError("--index names one file, so it cannot be combined with --out-dir")
    return run_batch(args, _fuse_stack)


def _fuse_stack(args: Namespace, inputs: list[Path], batch_name: str | None) -> Report:
    """Fuse every time point and channel of one input, and write the results."""
    time_points = read_hyperstack(inputs)
    stack = time_points[0][0]
    stack_count = len(time_points) * len(time_points[0])
    output_path = args.output
    aligned_directory = args.aligned
    if batch_name is not None:
        output_path = get_batch_output(args, inputs[0], _get_default_suffix(stack, stack_count))
        if aligned_directory:
            aligned_directory /= batch_name
    outputs = OutputFiles(stack, "TC", overwrite=args.overwrite)
    outputs.add_file(output_path)
    outputs.add_file(args.index, is_map=True)
    _check_options(args, output_path, stack_count)
    if aligned_directory:
        aligned_directory.mkdir(parents=True, exist_ok=True)
    options = get_library_options(args)
    options["exact"] = args.exact or None  # None lets the modality decide
    options["reference"] = args.reference
    options["repaint"] = not args.no_repaint

    aligned_paths = {}
    frame_count = stack_count * len(stack)
    with outputs, open_progress_bar(frame_count, output_path.name, "frame") as progress:
        for time_index, channels in enumerate(time_points):
            results = fuse_channels(channels, progress=progress, **options)
            for channel_index, result in enumerate(results):
                if aligned_directory:
                    aligned_paths = _plan_aligned_paths(args, aligned_directory, stack, result)
                _write_result(args, outputs, result, {"T": time_index, "C": channel_index})
    if aligned_paths:
        _write_aligned_frames(args, aligned_paths, stack, result)
    return _build_report(args, output_path, stack, stack_count, result)


def _get_default_suffix(stack: Stack, stack_count: int) -> str:
    """Return the frames' suffix if that format can hold the result, and otherwise ".tif"."""
    frame_suffix = stack.pages[0].path.suffix.lower()
    return frame_suffix if frame_suffix in WRITER_BY_SUFFIX and stack_count == 1 else ".tif"


def _check_options(args: Namespace, output_path: Path, stack_count: int) -> None:
    """Raise InputError if the options conflict with each other or with the input."""
    if args.index and WRITER_BY_SUFFIX[args.index.suffix.lower()] == JPEG_WRITER:
        raise InputError(f"{args.index}: JPEG would alter the frame indices; write .png or .tif")
    if args.index and args.index.resolve() == output_path.resolve():
        raise InputError(f"{output_path} cannot be both the fused image and the --index map")
    if args.index and args.method in BLENDING:
        raise InputError(f"method {args.method} blends frames, so it has no --index")
    if stack_count > 1 and (args.crop or args.aligned):
        raise InputError("--crop and --aligned take one stack, not several channels or time points")


def _write_result(
    args: Namespace, outputs: OutputFiles, result: Fusion, indices: dict[str, int]
) -> None:
    """Write the fused image and the index map of one time point and channel."""
    area = result.common_area if args.crop else FULL_AREA
    index_map = None if result.index is None else result.index[area]
    images = [result.image[area], index_map]
    outputs.write_images(images, indices, result.reference, cropped=args.crop)


def _plan_aligned_paths(
    args: Namespace, directory: Path, stack: Stack, result: Fusion
) -> dict[int, Path]:
    """Return a validated output path by frame index. The names sort in order of focus."""
    digit_count = len(str(len(stack)))
    paths = {}
    for focus_rank, frame_index in enumerate(result.plan.used):
        stem = stack.pages[frame_index].path.stem
        paths[frame_index] = directory / f"{focus_rank:0{digit_count}}-{stem}.tif"
        check_output_path(paths[frame_index], stack, overwrite=args.overwrite)
    return paths


def _write_aligned_frames(
    args: Namespace, paths: dict[int, Path], stack: Stack, result: Fusion
) -> None:
    """Write each used frame, with the geometry and exposure of `result`, to its path."""
    area = result.common_area if args.crop else FULL_AREA
    for frame_index, frame in aligned_frames(stack, result):
        write_image(
            paths[frame_index],
            frame[area],
            like=stack,
            reference=frame_index,
            overwrite=args.overwrite,
            cropped=args.crop,
        )


def _build_report(
    args: Namespace, output_path: Path, stack: Stack, stack_count: int, result: Fusion
) -> Report:
    """Return the notes on the input, and a summary of what was fused."""
    modality = result.plan.modality
    summary = []
    if modality.is_measured:
        message = "A microscope's values are measurements, so no exposure is matched"
        if args.method not in BLENDING:
            message += ", and each pixel is copied from one frame"
        summary.append(message)
    quantity = f"{len(result.plan.used)} frames"
    if stack_count > 1:
        quantity = f"{stack_count} stacks of {quantity}"
    reference_name = Path(stack.names[result.reference]).name
    details = f"modality: {modality}, reference: {reference_name}"
    summary.append(f"{output_path}: fused {quantity} ({details})")
    return Report([*stack.notes, *result.plan.notes], summary)
