"""The suite of the headline ratios of time and peak memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from benchmarks import command_speed, function_speed, input_speed, lower_bounds
from mfif_experiments.data import datasets

#: The function that measures each table, by the stem of the file that the book includes.
TABLES = {
    "functions": function_speed.measure_functions,
    "start-up": command_speed.measure_startup,
    "growth": command_speed.measure_scaling,
    "comparing": command_speed.measure_comparison,
    "aligned": command_speed.measure_aligned_fusion,
    "unaligned": command_speed.measure_unaligned_fusion,
    "inputs": input_speed.measure_inputs,
    "floors": lower_bounds.measure_lower_bounds,
}
#: The tables that need the real stacks.
REAL_STACK_TABLES = ("aligned", "unaligned", "floors")


def iter_tables(
    work_directory: Path, names: Iterable[str] = TABLES
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Measure each table whose data is available, and print a note for each of the others.

    Args:
        work_directory: An existing directory for temporary files.
        names: Keys of `TABLES`; by default all.

    Yields:
        Each table after its name.
    """
    for name in names:
        if name in REAL_STACK_TABLES and not datasets.is_available("stacks"):
            print(f"The table '{name}' needs `make data`, so it is not updated.")
        else:
            yield name, TABLES[name](work_directory)
