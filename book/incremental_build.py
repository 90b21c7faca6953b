"""Build the book, and skip each step whose inputs have not changed.

A completed step leaves a stamp: an empty file named by the fingerprint of its inputs and outputs.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from binder_links import REPOSITORY_URL_VARIABLE
from book_paths import (
    BOOK_DIRECTORY,
    INDEX_NOTEBOOK_PATH,
    NOTEBOOK_PATHS,
    ROOT,
    get_page_path,
    get_site_directory,
)
from notebook_execution import execute_with_shipped_results
from site_rendering import render_site

STAMP_DIRECTORY = BOOK_DIRECTORY / "_build" / "stamps"
PACKAGE_NAMES = ("mfif_stack", "mfif_core", "mfif_experiments")
#: The subdirectories of `book/` whose contents can affect any page.
INPUT_DIRECTORY_NAMES = ("results", "traced", "tabletop", "demo-graphs")
#: The subdirectories of `book/` that only Sphinx reads.
SITE_SOURCE_DIRECTORY_NAMES = ("_static", "benchmarks", "extra")
#: The scripts in `book/` that a build does not run.
UNRELATED_SCRIPT_NAMES = ("adopt.py", "readme_image.py")


def build_book() -> None:
    """Execute the changed notebooks and render the site, and print the path of its index page.

    All notebooks are executed if the library, the results, the data or the build scripts changed.

    Raises:
        papermill.PapermillExecutionError: A notebook failed.
        subprocess.CalledProcessError: Sphinx failed or warned.
    """
    shared_fingerprint = _compute_shared_fingerprint()
    site_paths = _list_site_paths()

    def compute_stamp_path(paths: list[Path]) -> Path:
        fingerprint = shared_fingerprint + _compute_fingerprint(paths)
        return STAMP_DIRECTORY / hashlib.sha256(fingerprint.encode()).hexdigest()

    def compute_notebook_stamp_path(notebook_path: Path) -> Path:
        return compute_stamp_path([notebook_path, get_page_path(notebook_path, BOOK_DIRECTORY)])

    _delete_orphaned_pages()
    stale_paths = [
        path for path in NOTEBOOK_PATHS if not compute_notebook_stamp_path(path).exists()
    ]
    if stale_paths:
        execute_with_shipped_results(stale_paths, BOOK_DIRECTORY)
    if stale_paths or not compute_stamp_path(site_paths).exists():
        render_site(BOOK_DIRECTORY)

    shutil.rmtree(STAMP_DIRECTORY, ignore_errors=True)
    STAMP_DIRECTORY.mkdir()
    for notebook_path in NOTEBOOK_PATHS:
        compute_notebook_stamp_path(notebook_path).touch()
    compute_stamp_path(site_paths).touch()
    print(f"The book is in {get_site_directory(BOOK_DIRECTORY) / 'index.html'}")


def _compute_fingerprint(paths: Iterable[Path]) -> str:
    """Hash the name, size and modification time of each file at or below `paths`."""
    candidate_paths = []
    for path in paths:
        candidate_paths += [path, *path.rglob("*")]
    entries = []
    for path in sorted(candidate_paths):
        if path.is_file() and path.suffix != ".pyc":
            status = path.stat()
            entries.append((str(path), status.st_size, status.st_mtime_ns))
    return hashlib.sha256(repr(entries).encode()).hexdigest()


def _compute_shared_fingerprint() -> str:
    """Return the fingerprint of the inputs whose change invalidates every page."""
    data_directory = Path(os.environ.get("MFIF_DATA") or ROOT / "data")
    paths = [data_directory]
    paths += [ROOT / name for name in PACKAGE_NAMES]
    paths += [BOOK_DIRECTORY / name for name in INPUT_DIRECTORY_NAMES]
    script_paths = BOOK_DIRECTORY.glob("*.py")
    paths += [path for path in script_paths if path.name not in UNRELATED_SCRIPT_NAMES]
    paths += Path(sys.prefix).glob(".mfif-installed-*")  # touched by `make install`
    return _compute_fingerprint(paths) + os.environ.get(REPOSITORY_URL_VARIABLE, "")


def _list_site_paths() -> list[Path]:
    """Return the rendered site, and its sources other than the executed notebooks."""
    index_page_path = get_page_path(INDEX_NOTEBOOK_PATH, BOOK_DIRECTORY)
    paths = [path for path in BOOK_DIRECTORY.glob("*.*") if path != index_page_path]
    paths += [BOOK_DIRECTORY / name for name in SITE_SOURCE_DIRECTORY_NAMES]
    paths.append(get_site_directory(BOOK_DIRECTORY))
    return paths


def _delete_orphaned_pages() -> None:
    """Delete the executed copies of notebooks that were renamed or removed."""
    page_paths = {get_page_path(path, BOOK_DIRECTORY) for path in NOTEBOOK_PATHS}
    for path in set(BOOK_DIRECTORY.glob("chapters/*.ipynb")) - page_paths:
        path.unlink()
