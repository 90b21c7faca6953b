"""Each command's time beside a lower bound: the work that no implementation can avoid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.command_speed import ROUND_COUNT, get_real_stack_directories
from benchmarks.processes import IMPORT_ONLY_COMMAND, Command, run_commands
from benchmarks.timing import measure_seconds
from mfif_core import Stack, depth_from_focus, fuse, read_stack, write_image
from mfif_core.networks import WEIGHTS_DIRECTORY
from mfif_stack import threads

#: The side of the square matrices whose product gives the machine's peak floating-point rate.
MATRIX_SIDE = 1500


@dataclass(frozen=True)
class Subcommand:
    """A subcommand of `mfif`, and its equivalent in the library.

    Attributes:
        name: The subcommand.
        function: The library function that it calls.
        result_attribute: The attribute of that function's result that it writes.
        method: The default method, which names the weights.
        extension: The output format, without a dot.
    """

    name: str
    function: Callable[..., object]
    result_attribute: str
    method: str
    extension: str


SUBCOMMANDS = (
    Subcommand("fuse", fuse, "image", "dtmstack", "jpg"),
    Subcommand("depth", depth_from_focus, "depth", "bandnet", "tif"),
)


def _measure_flops_per_second() -> float:
    """Return the rate of a large float32 matrix product."""
    matrix = torch.rand(MATRIX_SIDE, MATRIX_SIDE)
    seconds = measure_seconds(lambda: matrix @ matrix, repeat_count=7)
    return 2 * MATRIX_SIDE**3 / seconds


def _measure_command_seconds(command: Command, repeat_count: int) -> float:
    """Return the median time of `repeat_count` runs."""
    return float(np.median([run_commands(command).seconds for _ in range(repeat_count)]))


def _count_flops(subcommand: Subcommand, stack: Stack) -> tuple[int, NDArray]:
    """Run the method in torch; return its floating-point operations and its output array."""
    weights = WEIGHTS_DIRECTORY / f"{subcommand.method}.safetensors"
    # The counter sees only the operations of its own thread.
    with FlopCounterMode(display=False) as counter, threads.limit_threads(1):
        result = subcommand.function(stack, align=False, weights=weights)
    return counter.get_total_flops(), getattr(result, subcommand.result_attribute)


def measure_lower_bounds(work_directory: Path) -> pd.DataFrame:
    """Time `mfif fuse` and `mfif depth` on two real stacks, beside their unavoidable parts.

    Args:
        work_directory: An existing directory for temporary files.

    Returns:
        The table "floors", in seconds: imports, decoding, the network and encoding; their sum; and
        the command's time without and with alignment, also as a multiple of that sum.
    """
    flops_per_second = _measure_flops_per_second()
    import_seconds = _measure_command_seconds(IMPORT_ONLY_COMMAND, repeat_count=5)
    rows = {}
    for stack_name in ("pcb", "phone-12mp"):
        directory = get_real_stack_directories()[stack_name]
        stack = read_stack(directory)
        with threads.limit_threads(1):
            serial_decode_seconds = measure_seconds(partial(list, stack), ROUND_COUNT)
        decode_seconds = serial_decode_seconds / min(threads.get_thread_count(), len(stack))
        for subcommand in SUBCOMMANDS:
            output_path = work_directory / f"out.{subcommand.extension}"
            flop_count, output = _count_flops(subcommand, stack)
            write_output = partial(write_image, output_path, output, overwrite=True)
            encode_seconds = measure_seconds(write_output, ROUND_COUNT)
            parts = [import_seconds, decode_seconds, flop_count / flops_per_second, encode_seconds]
            lower_bound = sum(parts)
            row = [f"{seconds:.2f}" for seconds in (*parts, lower_bound)]

            command: Command = ["mfif", subcommand.name, directory, "-o", output_path]
            for options in (["--overwrite", "--no-align"], ["--overwrite"]):
                seconds = _measure_command_seconds([*command, *options], ROUND_COUNT)
                row.append(f"{seconds:.2f} ({seconds / lower_bound:.1f}×)")
            rows[f"{subcommand.name}, {stack_name}"] = row
    columns = ["imports", "decode", "network", "encode", "floor", "unaligned", "aligned"]
    return pd.DataFrame(rows, columns).T
