"""The wheel, in a new environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
import tifffile

from mfif_experiments import REPOSITORY_ROOT

UV = os.environ.get("UV") or shutil.which("uv") or REPOSITORY_ROOT / ".uv" / "bin" / "uv"
#: Prints how many of the public docstrings have examples, and how many of those fail.
DOCTEST_PROGRAM = """
import doctest, mfif_core
tests = []
for name in mfif_core.__all__:
    tests += doctest.DocTestFinder().find(getattr(mfif_core, name), globs={})
tests = [test for test in tests if test.examples]
print(len(tests), sum(doctest.DocTestRunner().run(test).failed for test in tests))
"""
#: The shell lines of the documentation that install the project or run `make`.
SETUP_LINE = re.compile(r"(?m)^(git clone|python3 -m pip|uv|make|source) .*")


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory):
    """A directory with the wheel, and with an environment `env` that has none of its extras."""
    directory = tmp_path_factory.mktemp("plain")
    run_process(directory, UV, "build", "--wheel", "--out-dir", directory, REPOSITORY_ROOT)
    run_process(directory, UV, "venv", "--python", sys.executable, "env")
    wheels = directory.glob("*.whl")
    run_process(directory, UV, "pip", "install", "-p", "env", "--only-binary", ":all:", *wheels)
    return directory


def run_process(working_directory, *command, check=True):
    """Return the completed process. With `check`, a failure shows its stderr."""
    process = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
    if check:
        assert process.returncode == 0, (command, process.stderr)
    return process


def iter_examples(page_path):
    """Yield the language and the source of each example that a reader would copy from a page."""
    if page_path.suffix == ".ipynb":
        cells = nbformat.read(page_path, 4).cells
    else:
        cells = [nbformat.v4.new_markdown_cell(page_path.read_text(encoding="utf-8"))]
    for cell in cells:
        if cell.cell_type == "code" and not cell.metadata.get("tags"):
            yield "python", cell.source
        elif cell.cell_type == "markdown":
            yield from re.findall(r"(?s)```(sh|python)\n(.*?)```", cell.source)


def run_examples(page_path, working_directory, bin_directory):
    """Run a page's examples in one Python process, without the lines that match `SETUP_LINE`."""
    statements = ["import subprocess"]
    for language, source in iter_examples(page_path):
        if language == "python":
            statements.append(source)
        else:
            script = f"set -e; PATH={bin_directory}:$PATH; {SETUP_LINE.sub('', source)}"
            statements.append(f"subprocess.run({script!r}, shell=True, check=True)")
    assert len(statements) > 1
    run_process(working_directory, bin_directory / "python", "-c", "\n".join(statements))


@pytest.mark.slow
def test_wheel_is_small_and_runs_the_examples_without_torch_or_a_compiler(
    install_directory, stack_directory
):
    (wheel_path,) = install_directory.glob("*.whl")
    bin_directory = install_directory / "env" / "bin"
    python = bin_directory / "python"
    assert wheel_path.stat().st_size < 5e6
    assert run_process(install_directory, python, "-c", "import torch", check=False).returncode == 1
    assert run_process(install_directory, python, "-c", DOCTEST_PROGRAM).stdout == "6 0\n"
    names = zipfile.ZipFile(wheel_path).namelist()
    assert not [name for name in names if "experiments" in name or "weights/baselines" in name]
    for subcommand, method in (("fuse", "dtmnet"), ("depth", "fv"), ("depth", "vdff")):
        arguments = [subcommand, stack_directory, "-o", "x.tif", "--method", method]
        process = run_process(install_directory, bin_directory / "mfif", *arguments, check=False)
        assert "install the 'paper' extra" in process.stderr

    # All pages share one directory, which checks that their output files do not collide.
    shutil.copytree(REPOSITORY_ROOT / "book" / "tabletop", install_directory / "book" / "tabletop")
    notebook_paths = sorted(REPOSITORY_ROOT.glob("notebooks/2[2-4]*"))
    for page_path in (REPOSITORY_ROOT / "README.md", *notebook_paths):
        run_examples(page_path, install_directory, bin_directory)
    training_page = REPOSITORY_ROOT / "book" / "training.md"
    run_examples(training_page, install_directory, Path(sys.executable).parent)
    assert tifffile.imread(install_directory / "sharp.tif").shape == (450, 720, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [str(REPOSITORY_ROOT), f"git+file://{REPOSITORY_ROOT}"], ids=["checkout", "git"]
)
def test_uv_tool_install_selects_python_and_needs_no_torch(
    source, stack_directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path / "bin"))
    run_process(tmp_path, UV, "tool", "install", source)
    assert not list(tmp_path.glob("tools/*/lib/*/site-packages/torch"))
    for subcommand in ("fuse", "depth"):
        run_process(tmp_path, "bin/mfif", subcommand, stack_directory, "-o", f"{subcommand}.tif")
        assert tifffile.imread(tmp_path / f"{subcommand}.tif").shape[:2] == (160, 200)
