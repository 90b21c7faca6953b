"""Occlusion and blur in the stacks that are rendered from FoD500's depth maps."""

import numpy as np
import pytest

from mfif_experiments.render import depth_map_stack
from mfif_experiments.render.depth_synthesis import FOD500_FOCUS_DISTANCES


@pytest.fixture
def white_square_on_black(monkeypatch):
    """Return the slices of a white square at 0.1 m, in front of a black wall at 1.5 m."""
    depth = np.full((64, 64), 1.5)
    depth[20:44, 20:44] = 0.1
    textures = np.stack([np.zeros((64, 64, 3)), np.ones((64, 64, 3))])
    monkeypatch.setattr(depth_map_stack, "sample_textures", lambda *_: textures)
    return depth_map_stack.slice_scene(np.random.default_rng(0), depth)


def test_render_view_occludes_blurred_background_at_sharp_edge(white_square_on_black):
    view = depth_map_stack.render_view(white_square_on_black, (64, 64), FOD500_FOCUS_DISTANCES[0])
    np.testing.assert_allclose(view[32, 17:23, 0], [0, 0, 0, 1, 1, 1], atol=1e-6)


def test_render_view_spreads_edge_by_blur_radius_and_conserves_energy(white_square_on_black):
    rgb_view = depth_map_stack.render_view(
        white_square_on_black, (64, 64), FOD500_FOCUS_DISTANCES[-1]
    )
    view = rgb_view[..., 0]
    assert view.sum() == pytest.approx(24**2, rel=1e-4)
    assert view[32, 15] < 1e-6 < view[32, 17] < 0.1
    assert view[32, 19] + view[32, 20] == pytest.approx(1, abs=1e-4)
