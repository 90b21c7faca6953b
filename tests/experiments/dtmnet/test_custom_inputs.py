"""A user's own methods and pairs in the fusion tables."""

import numpy as np
import pytest

from mfif_core import InputError, fuse, fusion_scores, write_image
from mfif_experiments.dtmnet import evaluation, studies
from mfif_experiments.dtmnet.published_results import SCORES
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run


def test_custom_method_appears_in_table_2_and_paired_differences(tmp_path):
    run = Run(results="shipped")
    script_path = tmp_path / "my.py"
    script_path.write_text("def first(a, b):\n    return a\n")
    custom_method = f"{script_path}:first"

    table = studies.build_table_2(run, "two-frames", custom_method)
    scores = table[SCORES].droplevel(1).astype(float)
    np.testing.assert_allclose(scores.loc["first (yours)"], scores.loc["source A"], atol=1e-6)

    differences = studies.compute_paired_differences(run, "two-frames", "DTMNet", custom_method)
    assert differences.Q_G["first (yours)"].endswith("*")


@pytest.mark.parametrize("function_name", ["missing", "GAIN", ""])
def test_unknown_custom_function_raises_error_that_lists_functions(tmp_path, function_name):
    script_path = tmp_path / "my.py"
    script_path.write_text("from copy import copy\nGAIN = 2\ndef first(a, b):\n    return a\n")
    with pytest.raises(InputError, match=f"no function '{function_name}'; it defines first$"):
        studies.build_table_2(
            Run(results="shipped"), "two-frames", f"{script_path}:{function_name}"
        )


def test_get_mean_scores_accepts_directory_of_pairs(tmp_path, scene):
    a, b = scene.frames[::2]
    pairs_directory = tmp_path / "pairs"
    pairs_directory.mkdir()
    write_image(pairs_directory / "x_A.png", a)
    write_image(pairs_directory / "x_B.png", b)
    run = Run(results=str(tmp_path / "results"))

    means = evaluation.get_mean_scores(run, {"GF": Row("gf")}, str(pairs_directory))

    fused = fuse([a, b], "gf", align=False).image
    expected = fusion_scores(a, b, fused)
    assert means.loc["GF", SCORES].to_dict() == pytest.approx(expected, abs=1e-6)
