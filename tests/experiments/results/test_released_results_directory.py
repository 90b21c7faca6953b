"""A results directory of release 0.2.0 can still be read, migrated and resumed."""

import shutil

import numpy as np
import pytest
from helpers import TESTS_DIRECTORY

from mfif_core.networks import storage
from mfif_experiments.dtmnet import evaluation
from mfif_experiments.results import weights
from mfif_experiments.results.migration import migrate_results
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run
from mfif_experiments.results.tables import read_table
from mfif_experiments.training.recipes.dtmstack import DTMStackRecipe

RELEASE_DIRECTORY = TESTS_DIRECTORY / "stored-by-0.2.0"


def read_sorted_contents(directory):
    return sorted(path.read_bytes() for path in directory.glob("*/*"))


def test_read_table_reads_format_1():
    (path,) = RELEASE_DIRECTORY.glob("scores/*")
    table = read_table(path)
    assert (table.shape, table.attrs["format"]) == ((2, 8), 1)
    assert table.Q_G.tolist() == pytest.approx([0.577189, 0.625356], abs=1e-6)


def test_migrate_results_renames_files_so_that_lookup_and_resume_work(tmp_path):
    directory = shutil.copytree(RELEASE_DIRECTORY, tmp_path / "results")
    expected_contents = read_sorted_contents(directory)
    assert migrate_results(directory) == 5
    assert migrate_results(directory) == 0
    assert read_sorted_contents(directory) == expected_contents
    run = Run("smoke", results=str(directory))
    assert weights.find_weights(run, DTMStackRecipe(steps=20, scenes=6, size=64))
    assert evaluation.SCORING.find_table(run, Row.named(run, "dtmnet"), "two-frames")

    recipe = run.build_recipe("dtmnet", seed=1)
    path = directory / weights.get_weights_name(run, recipe)
    weights.train_recipe(run, recipe, path, minutes=0)
    assert storage.load_record(path.with_suffix(".checkpoint"))["step"] == 4
    tensors, _ = storage.load_tensors(weights.ensure_trained(run, recipe))
    expected = np.load(RELEASE_DIRECTORY / "outputs.npz")["resumed"]
    np.testing.assert_allclose(tensors["head.4.weight"], expected, atol=1e-3)
