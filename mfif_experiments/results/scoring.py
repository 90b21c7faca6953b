"""Compute score tables on demand, and store one file per row and dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mfif_experiments.data.checksums import compute_digest
from mfif_experiments.results import pool, weights
from mfif_experiments.results.provenance import build_provenance
from mfif_experiments.results.rows import Row, expand_seeds
from mfif_experiments.results.run import Run
from mfif_experiments.results.store import compute_scores_name, read_table_record, record_use
from mfif_experiments.results.tables import read_table, write_table

#: The scoring jobs that share a GPU. Most of their time is the CRF and the metrics, on the CPU.
GPU_WORKER_COUNT = 4

# Each tolerance is both the relative and the absolute one between a recomputed and a stored score.
#: Without a network, scores differed by under 2e-6 between CPUs with and without SIMD.
_CLASSICAL_TOLERANCE = 1e-5
#: With a network they differed by up to 5e-5, because a few decisions change.
_CPU_NETWORK_TOLERANCE = 2e-4
#: For a network on a GPU. Not measured.
_GPU_NETWORK_TOLERANCE = 5e-3


@dataclass(frozen=True)
class Scoring:
    """The scoring protocol of one paper's tables.

    A method that reads scores computes the missing ones first. It raises `MissingResultError` if
    the run may only read shipped results, and `JobsFailedError` if a computation fails.

    Attributes:
        list_stacks: Maps (run, dataset) to the names of its stacks.
        score_stack: Maps (run, row, dataset, stack name) to scores by column.
        get_data_checksum: Maps (run, dataset) to a string that identifies its contents.
        is_available: Maps (run, dataset) to whether its first stack can be loaded.
        fallback_dataset: The dataset on which `verify_scores` recomputes scores when the requested
            one is not available.
        get_tolerance: Maps (row, column) to the tolerance of a score that is unusually sensitive
            to rounding, and to 0 for any other.
    """

    list_stacks: Callable[[Run, str], Sequence[str]]
    score_stack: Callable[[Run, Row, str, str], dict[str, Any]]
    get_data_checksum: Callable[[Run, str], str]
    is_available: Callable[[Run, str], bool]
    fallback_dataset: str
    get_tolerance: Callable[[Row, str], float] = lambda row, column: 0.0

    def compute_table_name(self, run: Run, row: Row, dataset: str) -> str:
        """Compute the cache name of a row's score table.

        Args:
            run: Selects the scale, seed, device and result store.
            row: The method and its weights.
            dataset: The dataset's name.

        Returns:
            A path relative to a results directory.
        """
        data_checksums = {dataset: self.get_data_checksum(run, dataset)}
        row_key = row.build_key(run)
        return compute_scores_name(row_key, data_checksums, is_smoke=run.scale == "smoke")

    def find_table(self, run: Run, row: Row, dataset: str) -> Path | None:
        """Find a row's stored score table.

        Args:
            run: Selects the scale, seed, device and result store.
            row: The method and its weights.
            dataset: The dataset's name.

        Returns:
            Its path, or None if it is missing or was computed with other weights.
        """
        paths = run.store.find_copies(self.compute_table_name(run, row, dataset))
        # Some seeds' weights are not shipped. Their tables are accepted without this check.
        if row.recipe and weights.find_weights(run, row.recipe):
            digest = _compute_weights_digest(run, row)
            paths = [path for path in paths if read_table_record(path)["weights"] == digest]
        return paths[0] if paths else None

    def ensure_tables(
        self, run: Run, rows: Mapping[Any, Row], *datasets: str
    ) -> dict[tuple[Any, str], Path]:
        """Return each row's table on each dataset, training and scoring first what is missing.

        Args:
            run: Selects the scale, seed, device and result store.
            rows: The methods, by any hashable label.
            *datasets: The datasets' names.

        Returns:
            The tables' paths by (label, dataset).
        """
        keys = list(product(rows, datasets))
        stored_paths = {}
        missing_tables = {}
        for label, dataset in keys:
            row = rows[label]
            stored_paths[label, dataset] = self.find_table(run, row, dataset)
            if stored_paths[label, dataset] is None:
                missing_tables[self.compute_table_name(run, row, dataset)] = (row, dataset)

        self._compute_tables(run, missing_tables)

        paths = {}
        for label, dataset in keys:
            row = rows[label]
            path = stored_paths[label, dataset] or self.find_table(run, row, dataset)
            assert path is not None
            record_use(self.compute_table_name(run, row, dataset), path)
            paths[label, dataset] = path
        return paths

    def get_scores(self, run: Run, rows: Mapping[Any, Row], *datasets: str) -> pd.DataFrame:
        """Return the scores of every stack.

        Args:
            run: Selects the scale, seed, device and result store.
            rows: The methods, by any hashable label.
            *datasets: The datasets' names.

        Returns:
            One column per score, with the index levels "row", "set" and "stack".
        """
        paths = self.ensure_tables(run, rows, *datasets)
        tables = {key: _read_scores(path) for key, path in paths.items()}
        return pd.concat(tables, names=["row", "set"])

    def get_mean_scores(self, run: Run, rows: Mapping[str, Row], dataset: str) -> pd.DataFrame:
        """Return each row's mean scores over the stacks of a dataset.

        Args:
            run: Selects the scale, seed, device and result store.
            rows: The methods, by table label.
            dataset: The dataset's name.

        Returns:
            One column per score, indexed by label in the order of `rows`.
        """
        scores = self.get_scores(run, rows, dataset)
        means = scores.groupby("row", sort=False).mean()
        return means.rename_axis(None)

    def get_scores_by_seed(
        self, run: Run, rows: Mapping[str, Row], dataset: str, stack: str | None = None
    ) -> pd.DataFrame:
        """Return each trained row's scores for each of the run's seeds.

        Args:
            run: Selects the scale, seed, device and result store.
            rows: The methods, by table label. Those without a recipe are omitted.
            dataset: The dataset's name.
            stack: The name of one stack, or None for the mean over the dataset.

        Returns:
            One column per score, indexed by (label, seed).
        """
        scores = self.get_scores_by_seed_and_stack(run, rows, dataset)
        if stack:
            scores = scores.xs(stack, level="stack")
        return average_over_stacks(scores)

    def get_scores_by_seed_and_stack(
        self, run: Run, rows: Mapping[str, Row], dataset: str
    ) -> pd.DataFrame:
        """Return each trained row's scores on every stack, for each of the run's seeds.

        Args:
            run: Selects the scale, seed, device and result store.
            rows: The methods, by table label. Those without a recipe are omitted.
            dataset: The dataset's name.

        Returns:
            One column per score, with the index levels "row", "seed" and "stack".
        """
        paths = self.ensure_tables(run, expand_seeds(run, rows), dataset)
        tables = {label_and_seed: _read_scores(path) for (label_and_seed, _), path in paths.items()}
        return pd.concat(tables, names=["row", "seed"])

    def verify_scores(self, run: Run, rows: Mapping[str, Row], dataset: str) -> str:
        """Recompute every score of each row on one stack, and compare it with the stored value.

        The code is not part of a cache key, so this is what detects a stale table.

        Args:
            run: Selects the scale, seed, device and result store.
            rows: The methods, by table label.
            dataset: The dataset whose first stack is used. If it is not available,
                `fallback_dataset` is used instead.

        Returns:
            A line for the reader. It includes a checksum of the stored tables, for nbval.

        Raises:
            AssertionError: A recomputed score differs by more than its tolerance.
        """
        verified_dataset = dataset if self.is_available(run, dataset) else self.fallback_dataset
        stack_name = self.list_stacks(run, verified_dataset)[0]
        # The fallback tables are always requested, so that they are shipped for use without data.
        datasets = dict.fromkeys((dataset, verified_dataset, self.fallback_dataset))
        paths = self.ensure_tables(run, rows, *datasets)
        for label, row in rows.items():
            path = paths[label, verified_dataset]
            stored = _read_scores(path).loc[stack_name]
            recomputed = pd.Series(self.score_stack(run, row, verified_dataset, stack_name))
            column = self._find_stale_column(run, row, recomputed, stored)
            if column is not None:
                raise AssertionError(
                    f"{label} now has {column} {recomputed[column]:.6f} on {verified_dataset} "
                    f"{stack_name}, not {stored[column]:.6f}: the code has changed. Delete this "
                    f"row's tables, such as {path}, and run `make results`"
                )

        stored_bytes = b"".join(paths[label, dataset].read_bytes() for label in rows)
        subject = f"{len(rows)} rows" if len(rows) > 1 else "this row"
        location = f"stack {stack_name} of {verified_dataset}"
        if verified_dataset != dataset:
            location += f" (the dataset {dataset} has not been downloaded)"
        return (
            f"Check: the scores of {subject} were recomputed on {location}, and match the stored "
            f"ones. Checksum of the stored scores: {compute_digest(stored_bytes, 8)}."
        )

    def _find_stale_column(
        self, run: Run, row: Row, recomputed: pd.Series, stored: pd.Series
    ) -> str | None:
        """Return the first column whose two values differ by more than its tolerance, if any."""
        min_tolerance = _get_default_tolerance(run, row)
        for column, value in recomputed.items():
            tolerance = max(min_tolerance, self.get_tolerance(row, column))
            if not np.isclose(value, stored[column], tolerance, tolerance, equal_nan=True):
                return column
        return None

    def _compute_tables(self, run: Run, tables: Mapping[str, tuple[Row, str]]) -> None:
        """Train and score in parallel. `tables` maps each cache name to its row and dataset."""
        output_paths = {name: run.store.get_output_path(name) for name in tables}
        recipes = [row.recipe for row, _ in tables.values() if row.recipe]
        failures = weights.train_missing(run, recipes)
        jobs = {}
        for name, (row, dataset) in tables.items():
            if row.recipe is None or weights.find_weights(run, row.recipe):
                jobs[name] = partial(self._write_scores, run, row, dataset, output_paths[name])
        worker_count = pool.ALL_CORES if run.device == "cpu" else GPU_WORKER_COUNT
        failures |= pool.run_jobs(jobs, worker_count)
        pool.raise_on_failures(failures)

    def _write_scores(self, run: Run, row: Row, dataset: str, path: Path) -> None:
        """Score every stack of `dataset`, and write the table to `path`."""
        scores = []
        for stack_name in self.list_stacks(run, dataset):
            stack_scores = self.score_stack(run, row, dataset, stack_name)
            scores.append({"stack": stack_name} | stack_scores)
        record = {"row": row.build_key(run), "weights": _compute_weights_digest(run, row)}
        record |= build_provenance(run, {dataset: self.get_data_checksum(run, dataset)})
        write_table(path, pd.DataFrame(scores), record)


def average_over_stacks(scores: pd.DataFrame) -> pd.DataFrame:
    """Compute each row's mean scores for each seed.

    Args:
        scores: Values with the index levels "row" and "seed", and optionally "stack".

    Returns:
        The same columns, indexed by (label, seed) in their original order.
    """
    means = scores.groupby(["row", "seed"], sort=False).mean()
    return means.rename_axis([None, None])


def _read_scores(path: Path) -> pd.DataFrame:
    """Read a score table, indexed by stack name."""
    return read_table(path).set_index("stack")


def _get_default_tolerance(run: Run, row: Row) -> float:
    """Return the tolerance of a row's scores, except for unusually sensitive columns."""
    if row.ensure_weights(run) is None:
        return _CLASSICAL_TOLERANCE
    return _CPU_NETWORK_TOLERANCE if run.device == "cpu" else _GPU_NETWORK_TOLERANCE


def _compute_weights_digest(run: Run, row: Row) -> str | None:
    """Return the digest of a row's weights file, or None if it has none."""
    path = row.ensure_weights(run)
    return compute_digest(path.read_bytes()) if path else None
