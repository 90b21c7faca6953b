"""Weights that an earlier release stored still load, and give the same outputs."""

import numpy as np
import pytest
import torch
from helpers import TESTS_DIRECTORY

from mfif_core import depth_from_focus, fuse
from mfif_core.metrics.truth import psnr
from mfif_core.networks import storage
from mfif_core.networks.dtmstack import DTMStack

RELEASE_0_2_DIRECTORY = TESTS_DIRECTORY / "stored-by-0.2.0"
RELEASE_0_4_DIRECTORY = TESTS_DIRECTORY / "stored-by-0.4.0"
RELEASE_0_2_OUTPUTS = np.load(RELEASE_0_2_DIRECTORY / "outputs.npz")


def find_release_0_2_weights(architecture):
    (path,) = RELEASE_0_2_DIRECTORY.glob(f"weights/{architecture}-*.safetensors")
    return path


@pytest.mark.parametrize("method", ["dtmnet", "dtmstack"])
def test_release_0_2_fusion_weights_give_same_index_map(method):
    path = find_release_0_2_weights(method)
    result = fuse(RELEASE_0_2_OUTPUTS["frames"], method, weights=path, align=False, exact=True)
    assert np.mean(result.index == RELEASE_0_2_OUTPUTS[method]) > 0.999


def test_release_0_2_weights_blend_without_repaint_stage():
    frames = RELEASE_0_2_OUTPUTS["frames"]
    path = find_release_0_2_weights("dtmstack")
    blended = fuse(frames, exact=False, weights=path, align=False).image
    copied = fuse(frames, exact=True, weights=path, align=False).image
    assert 25 < psnr(blended, copied) < np.inf


def test_release_0_4_weights_give_same_repaint_residual():
    """That release's network had no terms for fine detail."""
    network = storage.load_network(DTMStack, RELEASE_0_4_DIRECTORY / "dtmstack.safetensors")
    arrays = np.load(RELEASE_0_4_DIRECTORY / "repaint.npz").values()
    image, differences, dominance, expected = map(torch.tensor, arrays)
    (actual,) = network.repaint(image, differences, dominance)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=0)


def test_release_0_2_depth_weights_give_same_depth():
    path = find_release_0_2_weights("dfv")
    result = depth_from_focus(RELEASE_0_2_OUTPUTS["frames"], weights=path, align=False)
    np.testing.assert_allclose(result.depth, RELEASE_0_2_OUTPUTS["dfv"], atol=1e-4)
