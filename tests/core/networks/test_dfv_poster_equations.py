"""DFV's building blocks, against values computed from the poster's equations."""

import pytest
import torch

from mfif_core.networks import dfv


@pytest.mark.parametrize("frame_count", [2, 9])
def test_published_dfv_accepts_any_frame_count(frame_count):
    frames = torch.rand(1, 3, frame_count, 32, 64)
    focus = torch.arange(1.0, frame_count + 1).view(1, -1, 1, 1)
    depth, _ = dfv.DFV().eval()(frames, None, focus)
    assert depth.shape == (1, 32, 64)
    assert 1 <= depth.min() <= depth.max() <= frame_count


def test_differentiate_volume_subtracts_next_frame_and_keeps_last():
    volume = torch.tensor([5.0, 3, 4]).view(1, 1, 3, 1, 1)
    assert dfv.differentiate_volume(volume).flatten().tolist() == [2, -1, 4]


def test_regress_depth_returns_mean_and_standard_deviation():
    probability = torch.tensor([0.5, 0, 0.5]).view(1, 3, 1, 1)
    focus = torch.tensor([1.0, 2, 5]).view(1, 3, 1, 1)
    assert [output.item() for output in dfv.regress_depth(probability, focus)] == [3, 2]
