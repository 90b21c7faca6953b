"""Validation, data ranges and alignment of the images that `fusion_scores` receives."""

import numpy as np
import pytest
from helpers import get_metric_case_paths, require_datasets

from mfif_core import InputError, fuse, fusion_scores
from mfif_experiments.data import datasets
from mfif_stack.io.reading import read_image


@pytest.mark.parametrize(
    ("dtype", "scale"), [("u2", 257), ("u2", 1), ("f4", 1 / 255), ("f8", 1), ("u2", 4095 / 255)]
)
def test_fusion_scores_are_independent_of_dtype(dtype, scale):
    images = [read_image(path) for path in get_metric_case_paths("01-grey-hard-select")]
    converted_images = [(image * float(scale)).astype(dtype) for image in images]
    assert fusion_scores(*converted_images) == pytest.approx(fusion_scores(*images))


def test_fusion_scores_reject_mismatched_small_and_uniform_images(scene):
    a, b, fused = scene.frames
    with pytest.raises(InputError, match="source B is 199x160, but source A is 200x160"):
        fusion_scores(a, b[:, 1:], fused)
    with pytest.raises(InputError, match="11 pixels"):
        fusion_scores(a[:10], b[:10], fused[:10])
    with pytest.raises(InputError, match="one gray level"):
        fusion_scores(a, b, np.full_like(a, 9))


@pytest.mark.parametrize("data_range", [1, 255])
@pytest.mark.parametrize("image_index", range(3))
def test_overshoot_is_clipped_and_does_not_set_the_data_range(scene, data_range, image_index):
    a, _, b = scene.frames
    images = [image / 255 * data_range for image in (a, b, scene.sharp)]
    images[image_index][0, :2] = [[data_range], [0]]
    expected = fusion_scores(*images)
    images[image_index][0, :2] = [[5 * data_range], [-data_range]]
    assert fusion_scores(*images) == expected


def test_data_range_is_inferred_or_given(scene):
    a, _, b = scene.frames
    fused = scene.sharp
    expected = pytest.approx(fusion_scores(a, b, fused), abs=1e-4)
    for converted_fused in (fused / 255, fused / 1, fused * np.uint16(257)):
        assert fusion_scores(a, b, converted_fused) == expected
    assert fusion_scores(a / 64, b / 64, fused / 64, data_range=255 / 64) == expected


def test_ambiguous_data_range_is_rejected(scene):
    a, _, b = scene.frames
    fused = scene.sharp
    for images in (
        (a / 64, b / 64, fused / 64),
        (a / 255, b / 255, fused / 1),
        (a, b, fused * 16.0),
    ):
        with pytest.raises(InputError, match="data_range="):
            fusion_scores(*images)


@require_datasets("lytro")
def test_aligned_and_unaligned_fusions_score_alike():
    a, b = datasets.load_stack("lytro", "01")
    aligned_scores = fusion_scores(a, b, fuse([a, b], align=True).image)
    unaligned_scores = fusion_scores(a, b, fuse([a, b], align=False).image)
    assert aligned_scores == pytest.approx(unaligned_scores, abs=0.02)
