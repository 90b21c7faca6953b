"""Name and locate results. Each is one file, named after a hash of all that determines it."""

import json
import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mfif_core.networks import WEIGHTS_DIRECTORY, storage
from mfif_experiments import REPOSITORY_ROOT
from mfif_experiments.data.checksums import compute_digest
from mfif_experiments.training.recipe import Recipe
from mfif_experiments.training.recipes.catalogue import parse_recipe
from mfif_stack.errors import InputError

#: The directory of the committed results.
SHIPPED_RESULTS = REPOSITORY_ROOT / "book" / "results"
#: The default directory for results that are not shipped.
LOCAL_RESULTS = REPOSITORY_ROOT / "runs" / "local"
#: The value of the parameter `results` under which nothing is computed. `make book` uses it.
SHIPPED_ONLY = "shipped"
#: The environment variable that names the file to which `record_use` appends.
JOURNAL_VARIABLE = "MFIF_JOURNAL"

#: The number of hexadecimal digits of the hash in a file name. Stored results depend on it.
_HASH_LENGTH = 8


class MissingResultError(InputError):
    """A requested result is not shipped, or no longer matches its weights."""


def compute_cache_key(prefix: str, key: dict[str, Any], suffix: str) -> str:
    """Compute the file name under which a result is cached.

    Args:
        prefix: The readable start of the name. It may include a subdirectory.
        key: JSON-serializable values that determine the result. Their order does not matter.
        suffix: The file extension, with its dot.

    Returns:
        "PREFIX-HASH.EXTENSION".
    """
    serialized_key = json.dumps(key, sort_keys=True).encode()
    digest = compute_digest(serialized_key, _HASH_LENGTH)
    return f"{prefix}-{digest}{suffix}"


def compute_weights_name(recipe: Recipe, data_checksums: dict[str, str]) -> str:
    """Compute the cache name of a recipe's weights.

    Args:
        recipe: The training.
        data_checksums: The checksum of each training dataset, by name.

    Returns:
        "weights/METHOD-HASH.safetensors".
    """
    key = {
        "settings": recipe.get_settings(),
        "network": recipe.get_network_settings(),
        "data": data_checksums,
    }
    return compute_cache_key(f"weights/{recipe.method}", key, ".safetensors")


def compute_scores_name(
    row_key: dict[str, Any], data_checksums: dict[str, str], *, is_smoke: bool
) -> str:
    """Compute the cache name of a score table.

    Args:
        row_key: The row's key, from `build_row_key`.
        data_checksums: One item: the dataset's name or directory, and its checksum.
        is_smoke: Whether the table belongs to a smoke run.

    Returns:
        "scores/METHOD-DATASET-HASH.csv".
    """
    method_words = row_key["method"].replace("+", "").split()
    dataset = next(iter(data_checksums))
    prefix = f"scores/{'-'.join(method_words)}-{Path(dataset).name}"
    key = {"row": row_key, "data": data_checksums, "smoke": is_smoke}
    return compute_cache_key(prefix, key, ".csv")


@cache
def index_library_weights() -> dict[str, Path]:
    """Index the weights that ship in `mfif_core`, of which book/results has no second copy.

    Returns:
        The path of each file, by cache name.
    """
    paths_by_name = {}
    for path in WEIGHTS_DIRECTORY.rglob("*.safetensors"):
        record = storage.load_record(path)
        name = compute_weights_name(parse_recipe(record), record["data"])
        paths_by_name[name] = path
    return paths_by_name


@dataclass(frozen=True)
class Store:
    """The locations in which results are looked up and written.

    Attributes:
        output_directory: The directory of new results. If None, a missing result is an error.
        includes_shipped: Whether the shipped results are searched too.
    """

    output_directory: Path | None
    includes_shipped: bool

    @classmethod
    def from_parameter(cls, results: str) -> Store:
        """Build the store that a notebook's parameter `results` selects.

        Args:
            results: A directory, `SHIPPED_ONLY`, or "" for the shipped and the local results.

        Returns:
            The store. No directory is created.
        """
        if results == SHIPPED_ONLY:
            return cls(None, includes_shipped=True)
        if not results:
            return cls(LOCAL_RESULTS, includes_shipped=True)
        return cls(Path(results), includes_shipped=False)

    def find_copies(self, name: str) -> list[Path]:
        """Find every stored copy of a result.

        Args:
            name: The result's cache name.

        Returns:
            The existing files, with shipped ones before that in `output_directory`.
        """
        candidates = []
        if self.includes_shipped:
            candidates.append(SHIPPED_RESULTS / name)
            library_path = index_library_weights().get(name)
            if library_path is not None:
                candidates.append(library_path)
        if self.output_directory is not None:
            candidates.append(self.output_directory / name)
        return [path for path in candidates if path.exists()]

    def get_output_path(self, name: str) -> Path:
        """Return the path for a new result, and report on stderr if it was expected to be shipped.

        Args:
            name: The result's cache name.

        Returns:
            A path in `output_directory`.

        Raises:
            MissingResultError: The store has no `output_directory`.
        """
        if self.output_directory is None:
            raise MissingResultError(
                f"book/results has no current {name}: `make results` computes and adopts it"
            )
        if self.includes_shipped:
            message = f"{name} is not shipped, so it is made in {self.output_directory}"
            print(message, file=sys.stderr)
        return self.output_directory / name


def read_table_record(path: Path) -> dict[str, Any]:
    """Read a stored table's metadata, without parsing its rows.

    Args:
        path: A CSV file whose first line is "#" followed by JSON.

    Returns:
        The parsed JSON object.
    """
    with path.open(encoding="utf-8") as file:
        first_line = file.readline()
    return json.loads(first_line.removeprefix("#"))


def record_use(name: str, path: Path) -> None:
    """Append a result to the journal, from which `make adopt` learns what the notebooks use.

    Nothing is written unless the variable `JOURNAL_VARIABLE` is set.

    Args:
        name: The result's cache name.
        path: The copy that was used.
    """
    journal_path = os.environ.get(JOURNAL_VARIABLE)
    if journal_path:
        with Path(journal_path).open("a", encoding="utf-8") as file:
            print(name, path, sep="\t", file=file)
