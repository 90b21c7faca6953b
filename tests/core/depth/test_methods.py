"""Every depth method, and BandNet's accuracy in each runtime."""

import numpy as np
import pytest
import torch

from mfif_core import InputError, depth_from_focus, depth_scores
from mfif_core.depth import DEPTH_METHODS, METHODS_WITH_UNCERTAINTY
from mfif_core.networks import WEIGHTS_DIRECTORY
from mfif_experiments.data import depth_sets


@pytest.mark.parametrize("method", DEPTH_METHODS)
def test_method_correlates_with_true_depth_at_odd_size(traced_stack, method):
    crop = np.s_[:203, :165]
    frames = [frame[crop] for frame in traced_stack.frames]
    result = depth_from_focus(frames, traced_stack.distances, method)
    min_correlation = 0.4 if method == "ddff" else 0.5  # the distances are not an input of DDFF
    correlation = np.corrcoef(result.depth.ravel(), traced_stack.truth[crop].ravel())[0, 1]
    assert correlation > min_correlation
    assert (result.uncertainty is not None) == (method in METHODS_WITH_UNCERTAINTY)


@pytest.mark.parametrize("method", DEPTH_METHODS)
@pytest.mark.parametrize("shape", [(1, 1), (8, 8, 3)])
def test_method_returns_finite_depth_for_tiny_black_frames(method, shape):
    frames = [np.zeros(shape, np.uint8)] * 5
    assert np.isfinite(depth_from_focus(frames, None, method).depth).all()


def test_bandnet_meets_accuracy_targets_on_traced_scenes():
    scene_scores = []
    for name in ("000", "001", "002"):
        stack = depth_sets.load_traced(name)
        result = depth_from_focus(stack.frames, stack.distances)
        truth = stack.truth.clip(0, 1.5)
        confident_mask = result.uncertainty < np.quantile(result.uncertainty, 0.8)
        scores = depth_scores(result.depth, truth)
        confident_scores = depth_scores(result.depth, truth * confident_mask)
        scene_scores.append([scores["MSE"], scores["delta1"], confident_scores["MSE"]])
    mse, delta1, confident_mse = np.mean(scene_scores, 0)
    assert mse < 0.02
    assert delta1 > 80
    assert confident_mse < 0.6 * mse


@pytest.mark.parametrize("frame_count", [2, 7, 35])
def test_bandnet_onnx_model_matches_torch_network(render_ramp, frame_count):
    frames, _ = render_ramp(np.linspace(0, 1, frame_count), 8, (28, 100))
    onnx_result = depth_from_focus(frames)
    torch_result = depth_from_focus(frames, weights=WEIGHTS_DIRECTORY / "bandnet.safetensors")
    tolerance = 1e-3 * frame_count
    np.testing.assert_allclose(onnx_result.depth, torch_result.depth, atol=tolerance)
    np.testing.assert_allclose(onnx_result.uncertainty, torch_result.uncertainty, atol=tolerance)


@pytest.mark.cuda
def test_bandnet_on_cuda_matches_cpu_or_raises_input_error(traced_stack):
    if torch.cuda.is_available():
        cuda_depth = depth_from_focus(traced_stack.frames, device="cuda").depth
        cpu_depth = depth_from_focus(traced_stack.frames).depth
        assert np.abs(cuda_depth - cpu_depth).mean() < 0.01 * 4
    else:
        with pytest.raises(InputError, match="no CUDA GPU"):
            depth_from_focus(traced_stack.frames, device="cuda")
