"""Build the book for publication, which requires the public data sets."""

import sys
from pathlib import Path

from book_paths import BOOK_DIRECTORY, get_site_directory
from incremental_build import build_book


def build_publishable_book() -> None:
    """Build the book, and verify that no page lacks its public data.

    Raises:
        SystemExit: A page shows a built-in scene as a substitute for a public data set.
    """
    build_book()
    page_names = find_pages_with_substitutes(get_site_directory(BOOK_DIRECTORY))
    if page_names:
        sys.exit(f"Cannot publish: built-in scenes replace public data in {', '.join(page_names)}")


def find_pages_with_substitutes(site_directory: Path) -> list[str]:
    """Find the chapters that show a built-in scene as a substitute for a public data set.

    Args:
        site_directory: The rendered HTML site.

    Returns:
        The chapters' file names, sorted.
    """
    from mfif_experiments.data.datasets import SUBSTITUTE_PREFIX

    paths = sorted(site_directory.glob("chapters/*.html"))
    return [path.name for path in paths if SUBSTITUTE_PREFIX in path.read_text(encoding="utf-8")]
