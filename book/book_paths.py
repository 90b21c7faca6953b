"""The paths of the book's sources and outputs."""

from pathlib import Path

#: The repository root. Importing it from `mfif_experiments` would load the whole library.
ROOT = Path(__file__).resolve().parents[1]
BOOK_DIRECTORY = ROOT / "book"
#: The source notebooks, in reading order.
NOTEBOOK_PATHS = sorted((ROOT / "notebooks").glob("*.ipynb"))
#: The notebook that becomes the book's index page.
INDEX_NOTEBOOK_PATH = NOTEBOOK_PATHS[0]


def get_page_path(notebook_path: Path, book_directory: Path) -> Path:
    """Return the path of a notebook's executed copy.

    Args:
        notebook_path: One of `NOTEBOOK_PATHS`.
        book_directory: The source directory of a Jupyter Book.

    Returns:
        `index.ipynb` for the index notebook, and a path in `chapters/` for any other.
    """
    if notebook_path == INDEX_NOTEBOOK_PATH:
        return book_directory / "index.ipynb"
    return book_directory / "chapters" / notebook_path.name


def get_site_directory(book_directory: Path) -> Path:
    """Return the directory into which Jupyter Book writes the HTML site.

    Args:
        book_directory: The source directory of a Jupyter Book.

    Returns:
        The directory that contains `index.html`. It does not exist before the first build.
    """
    return book_directory / "_build" / "html"
