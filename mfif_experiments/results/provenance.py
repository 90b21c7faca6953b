"""Describe the run and the software that computed a result."""

import platform
import subprocess
from datetime import date
from functools import cache
from importlib import metadata
from typing import Any

from mfif_experiments import REPOSITORY_ROOT
from mfif_experiments.results.run import Run

#: The distributions whose versions every result records.
_PACKAGES = (
    "numpy",
    "torch",
    "opencv-python-headless",
    "onnxruntime",
    "pydensecrf2",
    "scikit-image",
    "scipy",
)


def build_provenance(run: Run, data_checksums: dict[str, str]) -> dict[str, Any]:
    """Build the provenance fields that are stored with every result.

    Args:
        run: The run that computes the result.
        data_checksums: The checksum of each input dataset, by name.

    Returns:
        JSON-serializable "scale", "seed", "device", "data", "date", "commit" and "versions".
    """
    return {
        "scale": run.scale,
        "seed": run.seed,
        "device": run.device,
        "data": data_checksums,
        "date": date.today().isoformat(),
        "commit": _get_commit(),
        "versions": _get_versions(),
    }


@cache
def _get_commit() -> str:
    """Return `git describe` of the repository, or "unknown" if that fails."""
    command = ["git", "-C", str(REPOSITORY_ROOT), "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        process = subprocess.run(command, capture_output=True, text=True, check=True)
    except OSError, subprocess.CalledProcessError:
        return "unknown"
    return process.stdout.strip()


@cache
def _get_versions() -> dict[str, str]:
    """Return the versions of Python and of those `_PACKAGES` that are installed."""
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    versions = {name: installed[name] for name in _PACKAGES if name in installed}
    return {"python": platform.python_version(), **versions}
