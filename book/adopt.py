"""Replace the shipped results by those that a completed run of the notebooks used."""

import sys
from pathlib import Path

from readme_image import write_readme_image
from reproduction import JOURNAL_NAME

from mfif_core.depth import DEPTH_METHODS
from mfif_core.fusion import METHODS
from mfif_core.networks import WEIGHTS_DIRECTORY, storage
from mfif_experiments.results import weights
from mfif_experiments.results.run import Run
from mfif_experiments.results.store import LOCAL_RESULTS, SHIPPED_RESULTS
from mfif_experiments.training.export import export_shipped_networks
from mfif_experiments.training.recipes import catalogue

#: The methods whose weights are in the wheel. The others' are in `weights/baselines`.
WHEEL_METHODS = ("dtmnet", "dtmstack", "bandnet")
#: Larger weights are shipped only for the default seed, to limit the size of the repository. The
#: scores of the other seeds are still shipped.
MAX_OTHER_SEED_WEIGHTS_BYTES = 2_000_000


def import_results(results_directory: Path) -> None:
    """Copy a run's results into `book/results` and `mfif_core/weights`, and delete unused ones.

    If the weights of the wheel change, their ONNX files and the README's image are regenerated.

    Args:
        results_directory: The results of a completed run at the default scale and seed.

    Raises:
        SystemExit: The run is incomplete, or did not use the library's default weights.
    """
    used_paths = _read_journal(results_directory)
    library_paths = _get_library_weights_paths()
    missing_names = sorted(library_paths.keys() - used_paths.keys())
    if missing_names:
        sys.exit(
            f"{results_directory} lacks {', '.join(missing_names)}: it was made with another scale "
            "or seed, or with FoD500 or DDFF-12"
        )

    source_paths = {}  # by destination path
    for name, source_path in used_paths.items():
        if _should_ship(source_path):
            destination_path = library_paths.get(name, SHIPPED_RESULTS / name)
            source_paths[destination_path] = source_path
    changed_paths = _copy_changed_files(source_paths)

    for unused_path in set(SHIPPED_RESULTS.rglob("*.*")) - source_paths.keys():
        unused_path.unlink()
    for source_path in source_paths.values():
        # A local copy would still be found after the shipped file is deleted to recompute it.
        if source_path.is_relative_to(LOCAL_RESULTS):
            source_path.unlink()
    if any(path.parent == WEIGHTS_DIRECTORY for path in changed_paths):
        export_shipped_networks()
        write_readme_image()
    print(f"{len(source_paths)} results are shipped, of which {len(changed_paths)} are new.")


def _read_journal(results_directory: Path) -> dict[str, Path]:
    """Return the path of each result that the run used, by name. Exit if there is no journal."""
    journal_path = results_directory / JOURNAL_NAME
    if not journal_path.exists():
        sys.exit(
            f"{results_directory} is not a completed run, since it has no {JOURNAL_NAME}: "
            "run `make reproduce SCALE=cpu` first"
        )
    used_paths = {}
    for line in journal_path.read_text(encoding="utf-8").splitlines():
        name, path = line.split("\t")
        used_paths[name] = Path(path)
    return used_paths


def _get_library_weights_paths() -> dict[str, Path]:
    """Return the path of each library method's default weights, by the name of that result."""
    run = Run()
    paths = {}
    for method in catalogue.CPU_RECIPES.keys() & (METHODS | DEPTH_METHODS):
        name = weights.get_weights_name(run, run.build_recipe(method))
        subdirectory = "" if method in WHEEL_METHODS else "baselines"
        paths[name] = WEIGHTS_DIRECTORY / subdirectory / f"{method}.safetensors"
    return paths


def _should_ship(path: Path) -> bool:
    """Return False for large weights that were not trained with the default seed."""
    if path.stat().st_size <= MAX_OTHER_SEED_WEIGHTS_BYTES:
        return True
    return storage.load_record(path)["seed"] == Run().seed


def _copy_changed_files(source_paths: dict[Path, Path]) -> list[Path]:
    """Copy each value to its key unless their contents are equal. Return the paths written."""
    # All sources are read before the first write, so a missing one changes nothing.
    contents = {path: source_path.read_bytes() for path, source_path in source_paths.items()}
    changed_paths = []
    for path, content in contents.items():
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            changed_paths.append(path)
    return changed_paths


if __name__ == "__main__":
    import_results(Path(sys.argv[1]))
