"""A wrong frame order is corrected or rejected, and a right one is kept."""

import cv2
import numpy as np
import pytest
from helpers import render_tilted_plane, require_datasets, write_tiff_frames
from hypothesis import given
from hypothesis import strategies as st

from mfif_core import InputError, depth_from_focus, fuse, read_stack
from mfif_experiments.data import datasets
from mfif_experiments.render import builtin, scenes
from mfif_stack.analysis.pipeline import analyze_stack
from mfif_stack.source import FrameSource

FRAMES, _, _ = render_tilted_plane(12)


def render_flat_subject():
    light = builtin.load_photograph("gravel")[:96, :128].astype(np.float32)
    return [scenes.apply_defocus(light, abs(index - 5.2)).astype(np.uint8) for index in range(12)]


@given(st.integers(0, 999), st.integers(5, 12), st.booleans(), st.sampled_from([0, 2]))
def test_analyze_stack_keeps_a_correct_order(seed, frame_count, has_motion, sway):
    frames = builtin.scene(seed, frame_count, (128, 96), moving=has_motion, sway=sway).frames
    assert analyze_stack(FrameSource(frames)).used == list(range(frame_count))


@require_datasets("stacks", "mobile-depth", "hci")
@pytest.mark.parametrize("dataset", ["stacks", "mobile-depth", "hci"])
def test_analyze_stack_keeps_real_stacks_unchanged(dataset):
    for name in datasets.list_stacks(dataset):
        frames = [
            cv2.resize(frame, (400, 300), interpolation=cv2.INTER_AREA)
            for frame in datasets.load_stack(dataset, name)[:30]
        ]
        assert not analyze_stack(FrameSource(frames)).notes, name


@pytest.mark.parametrize(
    "order",
    [[0, 9, 10, 11, *range(1, 9)], [*range(7, 12), *range(7)], [8, *range(1, 8), 0, 9, 10, 11]],
    ids=["lexicographic", "rotated", "two swapped"],
)
def test_analysis_corrects_and_reports_a_wrong_order(order):
    frames = [FRAMES[index] for index in order]
    depth_result = depth_from_focus(frames)
    fusion = fuse(frames, exact=True)
    assert [order[index] for index in depth_result.plan.used] == list(range(12))
    assert "out of sequence" in depth_result.plan.notes[0]
    np.testing.assert_allclose(depth_result.depth, depth_from_focus(FRAMES).depth, atol=1e-4)
    np.testing.assert_array_equal(fusion.image, np.choose(fusion.index[..., None], frames))
    with pytest.raises(InputError, match=r"out of sequence: frame \d"):
        depth_from_focus(frames, np.arange(12))


@pytest.mark.parametrize("seed", range(6))
def test_depth_rejects_a_shuffled_stack(seed):
    frames = builtin.scene(seed, 12, (128, 96)).frames
    shuffled = [frames[index] for index in (5, 11, 2, 8, 0, 6, 10, 3, 7, 1, 9, 4)]
    with pytest.raises(InputError, match=r"out of sequence: frame \d"):
        depth_from_focus(shuffled, align=False)


def test_depth_without_alignment_rejects_a_wrong_order():
    frames = render_tilted_plane(10)[0]
    with pytest.raises(InputError, match="out of sequence"):
        depth_from_focus([*frames[5:], *frames[:5]], align=False)


def test_fuse_without_alignment_excludes_and_reorders_no_frame():
    frames, sharp, _ = render_tilted_plane(10)
    frames = [*frames[5:], sharp, frames[0] // 8, *frames[:5]]
    assert fuse(frames).plan.notes
    plan = fuse(frames, align=False).plan
    assert (plan.used, plan.notes) == (list(range(12)), ())


def test_analysis_keeps_the_position_of_a_motion_blurred_frame():
    frames = [*FRAMES[:4], cv2.blur(FRAMES[4], (9, 1)), *FRAMES[5:]]
    assert not fuse(frames).plan.notes


def test_analysis_keeps_the_order_and_the_sharp_frame_of_a_flat_subject():
    assert not fuse(render_flat_subject()).plan.notes


def test_analysis_resolves_an_ambiguous_order_by_file_names(tmp_path):
    directory = write_tiff_frames(tmp_path / "frames", render_flat_subject())
    stack = read_stack(sorted(directory.iterdir()))
    stems = [stack.pages[index].path.stem for index in depth_from_focus(stack).plan.used]
    assert stems == [f"f{number}" for number in range(1, 13)]
