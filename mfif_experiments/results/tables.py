"""Read, write and cache result tables: CSV files whose first line is a comment with JSON."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from mfif_experiments.results.provenance import build_provenance
from mfif_experiments.results.run import Run
from mfif_experiments.results.store import compute_cache_key, read_table_record, record_use
from mfif_stack.errors import InputError
from mfif_stack.io.files import atomic_write

#: The version of the file format that is written, and the newest that can be read.
FORMAT_VERSION = 1


def write_table(path: Path, table: pd.DataFrame, record: dict[str, Any]) -> None:
    """Write a table atomically, with floats rounded to eight significant digits.

    Args:
        path: The output file. Missing parent directories are created.
        table: The values. The index is not written.
        record: JSON-serializable metadata for the first line.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    header = json.dumps({"format": FORMAT_VERSION, **record})
    body = table.to_csv(index=False, float_format="%.8g", lineterminator="\n")
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(f"# {header}\n{body}", encoding="utf-8")


def read_table(path: Path) -> pd.DataFrame:
    """Read a table that `write_table` wrote.

    Args:
        path: The CSV file.

    Returns:
        The table, with its record in `attrs`. A column "stack" is read as text.

    Raises:
        InputError: The file's format is newer than `FORMAT_VERSION`.
    """
    record = read_table_record(path)
    if record["format"] > FORMAT_VERSION:
        raise InputError(f"{path} has format {record['format']}: upgrade mfif_core to read it")
    table = pd.read_csv(path, skiprows=1, dtype={"stack": str})
    table.attrs = record
    return table


def load_or_compute_table(
    run: Run, name: str, key: dict[str, Any], compute_table: Callable[[], pd.DataFrame]
) -> pd.DataFrame:
    """Return a cached table, computing it first if it is missing. For scores, use `Scoring`.

    Args:
        run: Selects the scale, seed, device and result store.
        name: The prefix of the file name.
        key: JSON-serializable values that determine the table. An item "data", with checksums by
            dataset, is also recorded in the provenance.
        compute_table: Computes the table, which must have a single index level.

    Returns:
        The table as read from its file, with its record in `attrs`.

    Raises:
        MissingResultError: The table is missing and the run may only read shipped results.
    """
    cache_name = compute_cache_key(name, key, ".csv")
    if not run.store.find_copies(cache_name):
        output_path = run.store.get_output_path(cache_name)
        record = build_provenance(run, key.get("data", {}))
        record["threads"] = torch.get_num_threads()
        table = compute_table().rename_axis("row")
        write_table(output_path, table.reset_index(), record)
    path = run.store.find_copies(cache_name)[0]
    record_use(cache_name, path)
    return read_table(path).set_index("row").rename_axis(None)
