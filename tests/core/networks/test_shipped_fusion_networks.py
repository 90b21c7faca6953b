"""The size, the tiling, the ONNX export and the file format of the shipped fusion networks."""

import numpy as np
import pytest

from mfif_core import InputError, fuse
from mfif_core.fusion import dtmnet, dtmstack, frame_scoring
from mfif_core.networks import WEIGHTS_DIRECTORY, storage
from mfif_core.networks.dtmnet import DTMNet
from mfif_experiments.results import costs


def test_dtmnet_has_expected_parameter_counts():
    counts = [costs.count_parameters(DTMNet(order)) for order in (3, 4, 5, 6)]
    assert counts == [5634, 6274, 7042, 7938]


def test_dtmnet_scores_are_invariant_to_source_order_and_band_size(scene, monkeypatch):
    a, b = scene.frames[::2]
    network = dtmnet.load_network()
    expected = dtmnet.compute_focus_scores(a, b, network)
    swapped = dtmnet.compute_focus_scores(b, a, network)
    np.testing.assert_allclose(swapped[::-1], expected, atol=1e-5)
    monkeypatch.setattr(dtmnet, "BAND_PIXELS", 7000)
    np.testing.assert_allclose(dtmnet.compute_focus_scores(a, b, network), expected, atol=1e-3)


def run_score_and_merge(steps, frames):
    """Return the score and context of the last frame, and the merge step's logit and score."""
    score, merge, _ = steps
    best = score(*frame_scoring.build_network_input(frames[0]))
    new = score(*frame_scoring.build_network_input(frames[2]))
    merged = merge(*best, *new, np.ones_like(new[0]))
    return [*new, *merged[:2]]


@pytest.mark.parametrize(("width", "height"), [(200, 160), (9, 70)])
def test_dtmstack_onnx_files_match_torch_network(scene, width, height):
    weights = WEIGHTS_DIRECTORY / "dtmstack.safetensors"
    frames = [frame[:height, :width] for frame in scene.frames]
    onnx_outputs = run_score_and_merge(dtmstack.load_steps(), frames)
    torch_outputs = run_score_and_merge(dtmstack.load_steps(weights), frames)
    for onnx_output, torch_output in zip(onnx_outputs, torch_outputs, strict=True):
        np.testing.assert_allclose(onnx_output, torch_output, atol=2e-3)
    assert np.mean(fuse(frames).index == fuse(frames, weights=weights).index) > 0.999


def test_load_network_rejects_newer_format_version(tmp_path):
    path = tmp_path / "new.safetensors"
    storage.save_tensors(path, {}, {"format": storage.FORMAT_VERSION + 1})
    with pytest.raises(InputError, match="upgrade"):
        dtmnet.load_network(path)
