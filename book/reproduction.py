"""Compute results by executing the notebooks: all of them again, or only the missing ones."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from book_paths import BOOK_DIRECTORY, ROOT, get_site_directory
from notebook_execution import execute_sequentially
from site_rendering import render_site

#: The file in a results directory that lists the results that a completed run used.
JOURNAL_NAME = "used.tsv"
#: What a reproduction does not copy from `book/`: outputs, data and scripts.
EXCLUDED_PATTERNS = ("_build", "chapters", "results", "traced", "*.py", "*.ipynb")


def reproduce_book(scale: str, device: str, seed: int) -> None:
    """Compute every result in `runs/SCALE/results`, and build `runs/SCALE/book` from them.

    All networks are trained first, and then the notebooks score them. Results and checkpoints that
    are already in that directory are reused, so an interrupted run resumes.

    Args:
        scale: "smoke", "cpu" or "paper".
        device: The torch device, such as "cpu" or "cuda".
        seed: The seed of every training.

    Raises:
        SystemExit: `python -m mfif_experiments train-all` or a notebook failed.
    """
    run_directory = ROOT / "runs" / scale
    book_directory = run_directory / "book"
    results_directory = run_directory / "results"
    parameters = {"scale": scale, "device": device, "seed": seed, "results": str(results_directory)}

    # A subprocess releases all its GPU memory when it exits.
    command = [sys.executable, "-m", "mfif_experiments", "train-all"]
    command += [f"--{name}={value}" for name, value in parameters.items()]
    exit_status = subprocess.run(command, check=False).returncode
    if exit_status:
        sys.exit(f"The training exited with status {exit_status}, so no notebook was run.")

    print("The notebooks now score the networks and draw the figures.", flush=True)
    shutil.rmtree(book_directory, ignore_errors=True)
    ignore = shutil.ignore_patterns(*EXCLUDED_PATTERNS)
    shutil.copytree(BOOK_DIRECTORY, book_directory, ignore=ignore)
    execute_sequentially(book_directory, parameters, results_directory / JOURNAL_NAME)
    render_site(book_directory)
    print(f"The book is in {get_site_directory(book_directory) / 'index.html'}")


def compute_missing_results() -> None:
    """Compute in `runs/local` each result that `book/results` lacks.

    Raises:
        SystemExit: A notebook failed.
    """
    from mfif_experiments.results.migration import migrate_results
    from mfif_experiments.results.store import LOCAL_RESULTS

    migrate_results(LOCAL_RESULTS)
    with tempfile.TemporaryDirectory() as temporary_directory:
        execute_sequentially(Path(temporary_directory), {}, LOCAL_RESULTS / JOURNAL_NAME)
