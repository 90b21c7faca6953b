"""The function `compare`."""

import cv2
import pytest
from skimage.metrics import structural_similarity

from mfif_core import InputError, compare, fuse, fusion_scores
from mfif_core.metrics.truth import psnr

pytestmark = pytest.mark.usefixtures("comparison_directory")


def test_compare_matches_the_single_image_functions(pair_scenes):
    def average_sources(a, b):
        a //= 2  # this modification must not reach the other methods
        return a + b // 2

    methods = [average_sources, "dtmstack-exact"]
    comparison = compare("pairs", "first", methods, "truth", scores="all")
    assert comparison.methods == ["first", "average_sources", "dtmstack-exact"]
    assert comparison.pairs == list(pair_scenes)
    for row in comparison.rows:
        scene = pair_scenes[row["pair"]]
        a, b = scene.frames
        image = {"first": a, "average_sources": a // 2 + b // 2}.get(row["method"])
        if image is None:
            image = fuse([a, b], align=False, exact=True).image
        expected_ssim = structural_similarity(
            cv2.cvtColor(image, cv2.COLOR_RGB2GRAY),
            cv2.cvtColor(scene.sharp, cv2.COLOR_RGB2GRAY),
            gaussian_weights=True,
            use_sample_covariance=False,
        )
        assert row["SSIM"] == pytest.approx(expected_ssim, abs=1e-3)
        expected = fusion_scores(a, b, image, "all") | {"PSNR": psnr(image, scene.sharp)}
        assert {name: row[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"), [({}, "nothing to compare"), ({"methods": "best"}, "unknown method")]
)
def test_compare_rejects_missing_and_unknown_methods(options, message):
    with pytest.raises(InputError, match=message):
        compare("pairs", **options)
