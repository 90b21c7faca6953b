"""`depth_scores` against published and analytic values."""

import cv2
import numpy as np
import pytest
from helpers import require_datasets

from mfif_core import InputError, depth_scores
from mfif_experiments.data import datasets


def read_fod500_meters(name):
    image = datasets.decode_image(f"fod500-depth/{name}.png", cv2.IMREAD_UNCHANGED)
    return (image / 1e4).clip(0, 1.5)


@require_datasets("fod500-depth")
def test_depth_scores_match_published_values():
    actual = []
    for scene_index in range(400, 405):
        prediction = read_fod500_meters(f"{scene_index}_pred")
        truth = read_fod500_meters(f"{scene_index}_gt")
        actual.append(list(depth_scores(prediction, truth).values()))
    expected = [0.03890, 0.17754, 0.30767, 0.26695, 0.04562, 55.547, 85.332, 96.999, 1.620]
    np.testing.assert_allclose(np.mean(actual, 0), expected, rtol=2e-4)


TRUTH_WITH_GAPS = np.array([[2.0, 0, np.inf], [4, np.nan, -1]])


def test_depth_scores_ignore_pixels_without_truth():
    scores = depth_scores(np.full((2, 3), 2.5), TRUTH_WITH_GAPS, np.full((2, 3), 0.25))
    assert (scores["MSE"], scores["Abs. rel."], scores["avgUnc."]) == (1.25, 0.3125, 0.25)
    # The threshold is strict, so a ratio of exactly 1.25 does not count for delta1.
    assert [scores[f"delta{power}"] for power in (1, 2, 3)] == [0, 50, 100]


@pytest.mark.parametrize(
    ("depth", "truth"),
    [
        (TRUTH_WITH_GAPS.T, TRUTH_WITH_GAPS),
        (TRUTH_WITH_GAPS, TRUTH_WITH_GAPS),
        (np.ones((2, 2)), np.zeros((2, 2))),
    ],
    ids=["different shapes", "non-finite depth", "no valid truth"],
)
def test_depth_scores_reject_invalid_maps(depth, truth):
    with pytest.raises(InputError):
        depth_scores(depth, truth)
