"""The button that opens a chapter's notebook on Binder."""

import re

import nbformat
import pytest
from binder_links import REPOSITORY_URL_VARIABLE, build_launch_settings
from book_paths import INDEX_NOTEBOOK_PATH, ROOT, get_site_directory
from site_rendering import render_site


def write_minimal_book(book_directory, chapter_name):
    """Write a book with an index page and one chapter, which contain only a title."""
    for subdirectory in ("chapters", "extra/demo"):
        (book_directory / subdirectory).mkdir(parents=True)
    for page_name in ("index", f"chapters/{chapter_name}"):
        title_cell = nbformat.v4.new_markdown_cell("# Title")
        notebook = nbformat.v4.new_notebook(cells=[title_cell])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python"}
        nbformat.write(notebook, book_directory / f"{page_name}.ipynb")
    table_of_contents = f"format: jb-book\nroot: index\nchapters: [file: chapters/{chapter_name}]"
    (book_directory / "_toc.yml").write_text(table_of_contents)
    (book_directory / "_config.yml").write_text("execute: {execute_notebooks: 'off'}")


def test_build_launch_settings_is_empty_without_repository_url(monkeypatch):
    monkeypatch.delenv(REPOSITORY_URL_VARIABLE, raising=False)
    assert build_launch_settings() == {}


@pytest.mark.slow
def test_binder_button_opens_source_notebook_at_built_commit(monkeypatch, tmp_path):
    monkeypatch.setenv(REPOSITORY_URL_VARIABLE, "https://github.com/some/where.git")
    chapter_path = ROOT / "notebooks" / "02-moments.ipynb"
    write_minimal_book(tmp_path, chapter_path.stem)
    render_site(tmp_path)
    html = "".join(path.read_text() for path in get_site_directory(tmp_path).rglob("*.html"))
    link_pattern = r'mybinder.org/v2/gh/some/where/[0-9a-f]{40}\?urlpath=lab/tree/([^"]+)'
    linked_paths = {ROOT / path for path in re.findall(link_pattern, html)}
    assert linked_paths == {INDEX_NOTEBOOK_PATH, chapter_path}
