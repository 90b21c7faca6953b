"""Rename the results of an earlier release to their current cache names.

File contents never change: each file holds the record from which its name is computed.
"""

from collections.abc import Mapping
from pathlib import Path

from mfif_core.networks import storage
from mfif_experiments.data import depth_sets
from mfif_experiments.data.checksums import compute_digest
from mfif_experiments.results.rows import build_row_key
from mfif_experiments.results.store import (
    compute_cache_key,
    compute_scores_name,
    compute_weights_name,
    index_library_weights,
    read_table_record,
)
from mfif_experiments.results.weights import SMOKE_DATA
from mfif_experiments.training.recipes.catalogue import parse_recipe


def migrate_results(directory: Path) -> int:
    """Rename the weights, score tables and checkpoints whose names are out of date.

    A file keeps its name if its current cache name is already taken.

    Args:
        directory: A results directory. It need not exist.

    Returns:
        The number of files renamed.
    """
    weights_names = _compute_weights_names(directory)
    table_names = _compute_table_names(directory, weights_names)
    checkpoint_names = _compute_checkpoint_names(directory)
    names = weights_names | table_names | checkpoint_names
    renames = {path: name for path, name in names.items() if not (directory / name).exists()}
    for path, name in renames.items():
        path.rename(directory / name)
    return len(renames)


def _compute_weights_names(directory: Path) -> dict[Path, str]:
    """Return the current name of each final weights file. Best-validation files are skipped."""
    names = {}
    for path in directory.glob("weights/[!.]*.safetensors"):
        record = storage.load_record(path)
        if "best_step" not in record:
            names[path] = compute_weights_name(parse_recipe(record), record["data"])
    return names


def _compute_table_names(directory: Path, weights_names: Mapping[Path, str]) -> dict[Path, str]:
    """Return the current name of each score table of 0.2.0 whose weights can be identified."""
    library_names = {path: name for name, path in index_library_weights().items()}
    names_by_digest: dict[str | None, str | None] = {None: None}  # A row without weights.
    for path, name in (*library_names.items(), *weights_names.items()):
        names_by_digest[compute_digest(path.read_bytes())] = name

    names = {}
    for path in directory.glob("scores/[!.]*.csv"):
        record = read_table_record(path)
        old_key = record["row"]
        is_old_format = "recipe" in old_key
        if is_old_format and record["weights"] in names_by_digest:
            row_key = build_row_key(
                old_key["method"],
                names_by_digest[record["weights"]],
                use_crf=old_key["crf"],
                both_orders=old_key["both_orders"],
            )
            names[path] = compute_scores_name(row_key, record["data"], is_smoke=record["smoke"])
    return names


def _compute_checkpoint_names(directory: Path) -> dict[Path, str]:
    """Return the current name of each checkpoint of 0.2.0."""
    names = {}
    for path in directory.glob("weights/[!.]*.checkpoint"):
        name = _compute_checkpoint_name(path)
        if name is not None:
            names[path] = name
    return names


def _compute_checkpoint_name(path: Path) -> str | None:
    """Return a checkpoint's current name, or None if it has no name of 0.2.0.

    A checkpoint does not record its data checksums, so candidates are tested against its name.
    """
    record = storage.load_record(path)
    recipe = parse_recipe(record)
    unavailable = set(depth_sets.MANUAL_DOWNLOADS) - set(
        depth_sets.list_available_manual_datasets()
    )
    dataset_names = set(recipe.dataset_names) - unavailable
    checksums = {name: depth_sets.compute_checksum(name) for name in dataset_names}
    for candidate in (SMOKE_DATA, checksums):
        old_key = record["settings"] | {"data": candidate}
        if compute_cache_key(recipe.method, old_key, path.suffix) == path.name:
            return compute_weights_name(recipe, candidate).replace(".safetensors", path.suffix)
    return None
