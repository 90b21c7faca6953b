"""The values of the fusion scores, against the MATLAB toolbox and against their definitions."""

import csv

import cv2
import pytest
from helpers import METRIC_CASES_DIRECTORY, get_metric_case_paths, require_datasets

from mfif_core import fusion_scores
from mfif_core.metrics.fusion import SCORES
from mfif_experiments.data import datasets
from mfif_stack.io.reading import read_image


def read_expected_rows(file_name):
    lines = (METRIC_CASES_DIRECTORY / file_name).read_text().splitlines()
    return list(csv.DictReader(lines))


def read_case_images(case_name):
    return [read_image(path) for path in get_metric_case_paths(case_name)]


@pytest.mark.parametrize("row", read_expected_rows("expected.csv"), ids=lambda row: row["case"])
def test_default_scores_match_the_toolbox(row):
    expected = {name: float(row[name]) for name in ("Q_MI", "Q_G", "Q_CB")}
    expected["Q_Y"] = float(row["Q_Y_exact"])
    actual = fusion_scores(*read_case_images(row["case"]))
    assert actual == pytest.approx(expected, abs=1e-9, rel=0)


@pytest.mark.parametrize(
    "row", read_expected_rows("expected-more.csv"), ids=lambda row: row["case"]
)
def test_additional_scores_match_the_toolbox(row):
    names = [name for name in SCORES if name in row]
    row["Q_E_exact"] = row["Q_E_survey"]
    expected = {name: float(row.get(f"{name}_exact", row[name])) for name in names}
    assert len(expected) == 10
    actual = fusion_scores(*read_case_images(row["case"]), names)
    assert actual == pytest.approx(expected, abs=1e-9, rel=1e-9)


@require_datasets("lytro", "fused-by-authors")
@pytest.mark.parametrize(
    "row", read_expected_rows("published.csv"), ids=lambda row: row["method"] + row["pair"]
)
def test_scores_of_published_outputs_match_the_reference_values(row):
    pattern = f"fused-by-authors/{row['method']}/lytro-{row['pair']}.*"
    (path,) = datasets.get_data_root().glob(pattern)
    a, b = datasets.load_stack("lytro", row["pair"])
    actual = fusion_scores(a, b, read_image(path))
    expected = {name: float(row[name]) for name in actual}
    assert actual == pytest.approx(expected, abs=1e-8, rel=0)


def test_scores_are_symmetric_in_the_sources_up_to_toolbox_quirks():
    a, b, fused = read_case_images("02-colour-soft-blend")
    swapped_scores = fusion_scores(b, a, fused, "all")
    assert fusion_scores(a, b, fused, "all") == pytest.approx(swapped_scores, abs=1e-4)


def test_scores_are_optimal_for_identical_images_and_worsen_with_blur():
    _, _, image = read_case_images("02-colour-soft-blend")
    identical_scores = fusion_scores(image, image, image, "all")
    expected = dict.fromkeys(["Q_Y", "Q_CB", "Q_S", "Q_W", "Q_E", "Q_C"], 1)
    expected |= {"Q_MI": 2, "Q_M": 3, "Q_SF": 0, "Q_CV": 0}
    assert {name: identical_scores[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    blurred_scores = fusion_scores(image, image, cv2.blur(image, (5, 5)), "all")
    for name, score in SCORES.items():
        blurred_merit = score.compute_merit(blurred_scores[name])
        assert blurred_merit < score.compute_merit(identical_scores[name]), name
