"""Refresh the outputs that are stored in the source notebooks, which nbval compares."""

import os
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from book_paths import NOTEBOOK_PATHS, get_page_path
from notebook_execution import INJECTED_PARAMETERS_TAG, execute_with_shipped_results

if TYPE_CHECKING:
    from nbformat import NotebookNode

#: An image or a download that is embedded in HTML, and the text that is stored instead.
#: `notebooks/nbval.cfg` makes the same substitution.
DATA_URL_PATTERN = r'data:(?:image|application|text)/[^"]*'
DATA_URL_PLACEHOLDER = "PICTURE"


def refresh_stored_outputs() -> None:
    """Overwrite each notebook's outputs with the text that it produces without the public data.

    Raises:
        papermill.PapermillExecutionError: A notebook failed. No notebook is then overwritten.
    """
    import nbformat

    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["MFIF_DATA"] = temporary_directory
        book_directory = Path(temporary_directory)
        execute_with_shipped_results(NOTEBOOK_PATHS, book_directory)
        for notebook_path in NOTEBOOK_PATHS:
            page_path = get_page_path(notebook_path, book_directory)
            notebook = nbformat.read(page_path, as_version=4)
            _normalize_notebook(notebook)
            nbformat.write(notebook, notebook_path)


def _normalize_notebook(notebook: NotebookNode) -> None:
    """Remove the injected parameters, the binary outputs and the Python version, in place."""
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    notebook.cells = [
        cell for cell in notebook.cells if INJECTED_PARAMETERS_TAG not in cell.metadata.tags
    ]
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for execution_count, cell in enumerate(code_cells, 1):
        cell.execution_count = execution_count
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = execution_count
            _remove_binary_data(output.get("data", {}))


def _remove_binary_data(mime_bundle: dict[str, str]) -> None:
    """Delete an output's PNG image and replace the data URLs in its HTML, in place."""
    mime_bundle.pop("image/png", None)
    if "text/html" in mime_bundle:
        html = mime_bundle["text/html"]
        mime_bundle["text/html"] = re.sub(DATA_URL_PATTERN, DATA_URL_PLACEHOLDER, html)
