"""Run a command on one stack (-o) or on each of several (--out-dir)."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from copy import copy
from itertools import groupby
from pathlib import Path

from mfif_core.cli.shared import Report, print_report
from mfif_stack.errors import REPORTED_ERRORS, InputError, report_error
from mfif_stack.io.acquisition import is_ome_path
from mfif_stack.io.directory import find_stack_directories, is_input_file
from mfif_stack.io.stack import read_hyperstack
from mfif_stack.threads import compute_worker_count, parallel_imap

#: Takes the arguments, the inputs of one stack, and its name in a batch (None with -o).
StackCommand = Callable[[Namespace, list[Path], str | None], Report]
#: Stacks are processed side by side if their frames have at most this many bytes: 2 megapixels of
#: 8-bit RGB. A larger stack keeps the cores busy by itself.
MAX_SMALL_FRAME_BYTES = 6_000_000
#: An estimate of the peak memory of processing a small stack, for each byte of one frame.
SMALL_STACK_MEMORY_RATIO = 60


def run_batch(args: Namespace, process_stack: StackCommand) -> int:
    """Process every stack. With --out-dir, a failed stack is reported and the others continue.

    Args:
        args: The parsed arguments of `mfif fuse` or `mfif depth`.
        process_stack: Reads one stack and writes its results.

    Returns:
        The exit status: 1 if any stack of a batch failed, and otherwise 0.

    Raises:
        InputError: -o is combined with --format, or its one stack cannot be processed.
    """
    if args.output:
        if args.format:
            raise InputError("--format requires --out-dir; with -o, the file name sets the format")
        print_report(process_stack(args, args.inputs, None))
        return 0
    inputs = []
    for path in args.inputs:
        inputs += _expand_input(path, args.out_dir)
    args = copy(args)
    args.inputs = inputs
    name_counts = Counter(_get_output_stem(args, path).casefold() for path in inputs)
    args.out_dir.mkdir(parents=True, exist_ok=True)

    def process_input(path: Path) -> Report | Exception:
        name = _get_output_stem(args, path)
        if name_counts[name.casefold()] > 1:
            return InputError(f"{path}: another input is also named {name}; process it with -o")
        try:
            return process_stack(args, [path], name)
        except REPORTED_ERRORS as error:
            return error

    exit_status = 0
    for paths, worker_count in _iter_input_groups(inputs):
        for outcome in parallel_imap(process_input, paths, worker_count):
            if isinstance(outcome, Report):
                print_report(outcome)
            else:
                exit_status = report_error(outcome)
    return exit_status


def _iter_input_groups(inputs: list[Path]) -> Iterator[tuple[list[Path], int]]:
    """Yield runs of consecutive inputs, each with the number of them to process at once."""
    frame_bytes = {path: _read_frame_bytes(path) for path in inputs}
    for is_small, group in groupby(inputs, lambda path: frame_bytes[path] <= MAX_SMALL_FRAME_BYTES):
        paths = list(group)
        stack_bytes = SMALL_STACK_MEMORY_RATIO * max(frame_bytes[path] for path in paths)
        yield paths, compute_worker_count(stack_bytes, len(paths)) if is_small else 1


def _read_frame_bytes(path: Path) -> int:
    """Return the size of an input's frames from its headers; 0 if processing it will fail."""
    try:
        return read_hyperstack([path])[0][0].frame_bytes
    except REPORTED_ERRORS:
        return 0


def get_batch_output(args: Namespace, input_path: Path, default_suffix: str) -> Path:
    """Name the output file of one input of a batch.

    Args:
        args: The parsed arguments, with --out-dir.
        input_path: The stack's directory or file.
        default_suffix: The suffix without --format, such as ".tif".

    Returns:
        A path in --out-dir that is named after `input_path`.

    Raises:
        InputError: That path is one of the batch's input files.
    """
    suffix = f".{args.format}" if args.format else default_suffix
    output_path: Path = args.out_dir / f"{_get_output_stem(args, input_path)}{suffix}"
    if output_path.exists() and is_input_file(output_path, args.inputs):
        raise InputError(f"{output_path} is one of the inputs, which are never overwritten")
    return output_path


def _expand_input(path: Path, output_directory: Path) -> list[Path]:
    """Replace a directory of stack directories by those directories."""
    directories = find_stack_directories(path) if path.is_dir() else []
    resolved_output = output_directory.resolve()
    inputs = [directory for directory in directories if directory.resolve() != resolved_output]
    return inputs or [path]


def _get_output_stem(args: Namespace, input_path: Path) -> str:
    """Return the input's name without its suffix. An ".ome" stays unless --format is given."""
    if input_path.is_dir():
        return input_path.resolve().name
    if args.format and is_ome_path(input_path):
        return Path(input_path.stem).stem
    return input_path.stem
