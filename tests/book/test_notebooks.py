"""The notebooks: their order, their parameters, and the stored outputs that nbval compares."""

import re
import shutil
import subprocess
import sys

import matplotlib.pyplot as plt
import nbformat
import papermill
import pytest
from book_paths import BOOK_DIRECTORY, INDEX_NOTEBOOK_PATH, NOTEBOOK_PATHS, ROOT

from mfif_experiments.data import datasets, photo_sets
from mfif_experiments.dtmnet import figures
from mfif_experiments.kernels import AsyncSocketKernelManager, SocketKernelManager
from mfif_experiments.training.recipes.dtmnet import build_paper_recipe

NOTEBOOK_DIRECTORY = ROOT / "notebooks"
MOMENTS_NOTEBOOK_PATH = NOTEBOOK_DIRECTORY / "02-moments.ipynb"
TABLE_OF_CONTENTS_PATH = BOOK_DIRECTORY / "_toc.yml"


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def get_cell_text(cell):
    """Return what a code cell printed."""
    return "".join(output.get("text", "") for output in cell.outputs)


def get_notebook_text(notebook):
    return "".join(get_cell_text(cell) for cell in get_code_cells(notebook))


def has_stored_image(output):
    mime_bundle = output.get("data", {})
    has_image_type = any(mime_type.startswith("image/") for mime_type in mime_bundle)
    return has_image_type or "data:image" in str(mime_bundle)


def iter_violations(notebook):
    """Yield each reason why nbval could not check the notebook, or why it would bloat git."""
    cells = get_code_cells(notebook)
    if not any("parameters" in cell.metadata.get("tags", []) for cell in cells):
        yield "no parameters"
    for cell in cells:
        text = get_cell_text(cell)
        should_print = "print(" in cell.source and "def " not in cell.source
        if cell.execution_count is None or (should_print and not text):
            yield "cleared"
        if any(has_stored_image(output) for output in cell.outputs):
            yield "stored image"
        if "figure" in cell.metadata.get("mystnb", {}) and not re.search(r"\d", text):
            yield "figure without a number"
        if any(tag.startswith("nbval") for tag in cell.metadata.get("tags", [])):
            yield "hidden from nbval"


@pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.stem)
def test_notebook_stores_text_outputs_only_and_is_in_table_of_contents(path):
    notebook = nbformat.read(path, as_version=4)
    assert not list(iter_violations(notebook))
    table_of_contents = TABLE_OF_CONTENTS_PATH.read_text()
    assert path == INDEX_NOTEBOOK_PATH or f"chapters/{path.stem}\n" in table_of_contents


@pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.stem)
def test_notebook_does_not_depend_on_sphinx_literalinclude(path):
    assert "literalinclude" not in path.read_text(encoding="utf-8")


def test_notebook_numbers_follow_table_of_contents():
    chapter_names = re.findall(r"chapters/(\S+)", TABLE_OF_CONTENTS_PATH.read_text())
    assert chapter_names == [path.stem for path in NOTEBOOK_PATHS[1:]]


def test_iter_violations_detects_cleared_outputs():
    notebook = nbformat.read(MOMENTS_NOTEBOOK_PATH, as_version=4)
    for cell in get_code_cells(notebook):
        cell.outputs = []
        cell.execution_count = None
    assert "cleared" in iter_violations(notebook)


@pytest.mark.parametrize("degree", [2, 10])
def test_moments_chapter_prints_range_of_plotted_kernel(degree, monkeypatch):
    monkeypatch.setattr(figures, "show_figure", lambda name: None)
    figures.plot_kernel_surfaces(32, [degree])
    minimum, maximum = plt.gca().zz_dataLim.intervalx
    plt.close()
    stored_text = get_notebook_text(nbformat.read(MOMENTS_NOTEBOOK_PATH, as_version=4))
    assert f"Φ({degree}, {degree}) ranges from {minimum:.3f} to {maximum:.3f}" in stored_text


def test_training_chapter_states_data_sizes_of_paper_recipe():
    notebook = nbformat.read(NOTEBOOK_DIRECTORY / "05-training.ipynb", as_version=4)
    text = " ".join(cell.source for cell in notebook.cells)
    image_count = sum("/images/" in name for name in datasets.list_files("train"))
    recipe = build_paper_recipe(whole_images=False)
    assert f"on {image_count - photo_sets.VALIDATION_PHOTO_COUNT} photographs" in text
    assert f"{recipe.pairs:,} pairs" in text
    assert f"{recipe.per_pair} sampled pixels" in text


def test_nbval_fails_on_changed_number(tmp_path):
    shutil.copy(NOTEBOOK_DIRECTORY / "conftest.py", tmp_path)
    original_json = MOMENTS_NOTEBOOK_PATH.read_text(encoding="utf-8")
    changed_path = tmp_path / "changed.ipynb"
    changed_path.write_text(original_json.replace(" of 81\\n", " of 82\\n"), encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", changed_path]
    command += ["--nbval-sanitize-with", NOTEBOOK_DIRECTORY / "nbval.cfg"]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert "1 failed" in process.stdout


def test_papermill_parameter_changes_output():
    path = NOTEBOOK_DIRECTORY / "03-focus-measure.ipynb"
    default_order = 5
    stored_text = get_notebook_text(nbformat.read(path, as_version=4))
    options = {"progress_bar": False, "kernel_manager_class": AsyncSocketKernelManager}
    for order in (default_order, 3):
        notebook = papermill.execute_notebook(path, None, {"order": order}, **options)
        is_unchanged = get_notebook_text(notebook) == stored_text
        assert is_unchanged == (order == default_order)


def test_kernel_managers_use_distinct_sockets_and_no_tcp_ports():
    managers = [SocketKernelManager(), AsyncSocketKernelManager(), AsyncSocketKernelManager()]
    assert {manager.transport for manager in managers} == {"ipc"}
    assert len({manager.ip for manager in managers}) == len(managers)
