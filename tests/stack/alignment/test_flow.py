"""Optical flow corrects parallax, and is not used where a global transform is enough."""

import numpy as np
import pytest
from stack_helpers import list_non_reference_frames

from mfif_core import fuse
from mfif_core.metrics.truth import psnr
from mfif_experiments.render import builtin
from mfif_stack.alignment import flow

INTERIOR = np.s_[20:-20, 20:-20]


def compute_interior_psnr(image, scene):
    return psnr(image[INTERIOR], scene.sharp[INTERIOR])


@pytest.mark.parametrize("seed", [11, 12, 13])
def test_flow_corrects_parallax(seed):
    scene = builtin.scene(seed, 7, (320, 240), blur=5, sway=2.5)
    result = fuse(scene.frames)
    globally_aligned = fuse(scene.frames, align=result.motions).image
    baselines = [
        compute_interior_psnr(image, scene) for image in (globally_aligned, scene.frames[3])
    ]
    assert compute_interior_psnr(result.image, scene) > max(baselines) + 1


def test_flow_covers_all_links_when_only_the_last_ones_are_significant(monkeypatch):
    scene = builtin.scene(11, 7, (320, 240), blur=5, sway=2.5)
    expected_psnr = compute_interior_psnr(fuse(scene.frames).image, scene)
    links = []
    is_flow_significant = flow.is_flow_significant

    def is_significant_on_last_links(source, all_links, *arguments):
        links.extend(all_links)
        return is_flow_significant(source, all_links[4:], *arguments)

    monkeypatch.setattr(flow, "is_flow_significant", is_significant_on_last_links)
    result = fuse(scene.frames)
    assert all(link.outer_index in result.alignment.flows for link in links)
    assert compute_interior_psnr(result.image, scene) > expected_psnr - 0.1


def test_flow_is_not_used_for_focus_breathing():
    frames = builtin.scene(4, 7, (320, 240), moving=True).frames
    assert all(frame.flow is None for frame in list_non_reference_frames(frames))
