"""Plant a fault in the code or in a stored result, and check that nbval notices: `make mutations`.

`mutations/<chapter>.toml` has a table for each fault that the chapter guards: `file` is a glob that
matches one file, and the first occurrence of `old` in it becomes `new`.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from book_paths import NOTEBOOK_PATHS, ROOT

MUTATION_DIRECTORY = Path(__file__).parent / "mutations"
COPIED_DIRECTORIES = (
    "mfif_stack",
    "mfif_core",
    "mfif_experiments",
    "notebooks",
    "book/results",
    "book/traced",
    "book/tabletop",
)
#: A chapter's listing shows any edit of the listed code, so it is hidden from the comparison.
HIDE_LISTINGS = '\n[source listings]\nregex: (?s)<div class="source">.*\nreplace: LISTING\n'


def load_mutations():
    mutations = []
    for path in sorted(MUTATION_DIRECTORY.glob("*.toml")):
        for name, mutation in tomllib.loads(path.read_text(encoding="utf-8")).items():
            mutations.append(pytest.param(path.stem, mutation, id=f"chapter{path.stem}-{name}"))
    return mutations


def mutate_file(root, mutation):
    """Return the path of the mutation's file under `root`, and its mutated text."""
    (path,) = root.glob(mutation["file"])
    text = path.read_text(encoding="utf-8")
    mutated_text = text.replace(mutation["old"], mutation["new"], 1)
    assert mutated_text != text
    return path, mutated_text


def run_nbval_in_copy(directory, chapter, mutation=None):
    for name in COPIED_DIRECTORIES:
        shutil.copytree(ROOT / name, directory / name)
    if mutation:
        path, mutated_text = mutate_file(directory, mutation)
        path.write_text(mutated_text, encoding="utf-8")
        shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
    sanitizer_path = directory / "notebooks" / "nbval.cfg"
    with sanitizer_path.open("a", encoding="utf-8") as file:
        file.write(HIDE_LISTINGS)
    (notebook_path,) = directory.glob(f"notebooks/{chapter}-*")
    command = [sys.executable, "-m", "pytest", "-xq", "--nbval", "--nbval-current-env"]
    command += ["--nbval-sanitize-with", sanitizer_path, notebook_path]
    variables = {"PYTHONPATH": str(directory), "MFIF_DATA": str(directory / "no-data")}
    return subprocess.run(
        command, cwd=directory, env=os.environ | variables, capture_output=True, text=True
    )


def test_every_chapter_has_a_mutation():
    chapters = {path.stem.partition("-")[0] for path in NOTEBOOK_PATHS}
    assert {path.stem for path in MUTATION_DIRECTORY.glob("*.toml")} == chapters


@pytest.mark.parametrize(("chapter", "mutation"), load_mutations())
def test_mutation_applies_to_current_code(chapter, mutation):
    mutate_file(ROOT, mutation)


@pytest.mark.slow
@pytest.mark.parametrize(("chapter", "mutation"), load_mutations())
def test_nbval_catches_mutation(chapter, mutation, tmp_path):
    output = run_nbval_in_copy(tmp_path, chapter, mutation).stdout
    assert re.search("Cell outputs differ|the code has changed", output), output[-2000:]


@pytest.mark.slow
@pytest.mark.parametrize("chapter", ["03", "08", "13", "15"])
def test_unchanged_copy_passes(chapter, tmp_path):
    """The control. `make test` runs every chapter unchanged, but not in a copy."""
    assert run_nbval_in_copy(tmp_path, chapter).returncode == 0


@pytest.mark.slow
def test_edit_that_only_changes_a_listing_is_not_counted_as_caught(tmp_path):
    mutation = {"file": "mfif_core/dtm.py", "old": "Divide each pixel", "new": "Divide every pixel"}
    assert run_nbval_in_copy(tmp_path, "03", mutation).returncode == 0
