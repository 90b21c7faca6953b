"""Properties of the default fusion that hold for every stack, tested on seeded random ones."""

from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from benchmarks import robustness
from mfif_core import aligned_frames, depth_from_focus, fuse
from mfif_core.metrics.truth import psnr
from mfif_experiments.render import builtin, ordinary, scenes

# Built from bits, since Hypothesis mixes the project's own constants into integers: any edit of the
# source would then change the examples.
SEEDS = st.tuples(*[st.booleans()] * 13).map(lambda bits: int(np.dot(bits, 2 ** np.arange(13))))
FRAME_COUNTS = st.sampled_from([2, 3, 5, 8, 14])
few_examples = settings(max_examples=8, phases=[Phase.generate])
REPEATED_FRAME_DEFECT = pytest.mark.xfail(
    strict=True, reason="known defect: the repainting counts each copy, which costs up to 0.8 dB"
)


@cache
def render_stack(seed, frame_count, has_motion=False):
    photos = builtin.load_training_photos()
    return ordinary.render_stack(seed, photos, 160, frame_count=frame_count, has_motion=has_motion)


def score_frames(indices, stack, **options):
    """Return the visible PSNR of fusing some of a still stack's frames, without exposure drift."""
    frames = [(stack.frames[index] / stack.gains[index]).astype(np.float32) for index in indices]
    return robustness.compute_visible_psnr(fuse(frames, **options).image, stack.all_in_focus)


@settings(few_examples, max_examples=16)
@given(SEEDS, FRAME_COUNTS, st.booleans())
def test_default_is_not_visibly_worse_than_laplacian_argmax(seed, frame_count, has_motion):
    score, baseline = robustness.score_stack(render_stack(seed, frame_count, has_motion))
    assert score > baseline - robustness.MAX_REGRET_DB


@pytest.mark.xfail(strict=True, reason="known defect: a zoom of 1.7 % is not proven, at 3.6 dB")
def test_zoom_is_corrected_in_a_small_stack_whose_frames_share_little_detail():
    score, baseline = robustness.score_stack(render_stack(2000, 5, has_motion=True))
    assert score > baseline - robustness.MAX_REGRET_DB


@pytest.mark.parametrize(
    ("name", "sharp_index", "radius_step"),
    [
        ("astronaut", 0, 0.8),
        ("gravel", 4, 2.932446838836851),
        ("coffee", 5, 0.8000000000000002),
        ("brick", 4, 1.5),
        ("rocket", 0, 1.9673160480401144),
        ("rocket", 2, 1.7304174847743319),
        ("grass", 5, 1.7324759508943375),
        ("grass", 3, 0.99999),
        pytest.param(
            "coffee",
            4,
            2.028645531884443,
            marks=pytest.mark.xfail(strict=True, reason="known defect: the result is 0.5 dB worse"),
        ),
    ],
)
def test_result_is_as_good_as_a_frame_that_is_sharp_everywhere(name, sharp_index, radius_step):
    sharp = builtin.load_photograph(name)[100:260, 100:260]
    rng = np.random.default_rng(0)
    frames = []
    for index in range(7):
        view = scenes.apply_defocus(
            sharp.astype(np.float32), radius_step * abs(index - sharp_index)
        )
        frames.append(np.rint(view + rng.normal(0, 2, view.shape)).clip(0, 255).astype(np.uint8))
    expected = robustness.compute_visible_psnr(frames[sharp_index], sharp)
    assert robustness.compute_visible_psnr(fuse(frames).image, sharp) > expected - 0.2


@settings(few_examples, max_examples=5)
@given(SEEDS)
def test_more_closely_spaced_frames_do_not_make_the_result_worse(seed):
    stack = render_stack(seed, 61)
    sparse_score = score_frames(range(0, 61, 6), stack)
    assert score_frames(range(61), stack) > sparse_score - 0.5


@pytest.mark.parametrize(
    ("seed", "repeated_index"),
    [
        *((seed, seed % 8) for seed in (0, *range(2, 9))),
        pytest.param(1, 1, marks=REPEATED_FRAME_DEFECT),
        pytest.param(4442, 3, marks=REPEATED_FRAME_DEFECT),
    ],
)
def test_repeating_a_frame_does_not_make_the_result_worse(seed, repeated_index):
    stack = render_stack(seed, 8)
    repeated = sorted([*range(8), repeated_index, repeated_index])
    assert score_frames(repeated, stack) > score_frames(range(8), stack) - 0.5


@few_examples
@given(SEEDS, FRAME_COUNTS, st.booleans())
def test_no_value_leaves_the_range_of_the_aligned_frames_nearby(seed, frame_count, has_motion):
    frames = builtin.scene(seed, frame_count, (160, 128), moving=has_motion).frames
    result = fuse(frames)
    aligned = np.array([frame for _, frame in aligned_frames(frames, result)])
    neighbourhood = np.ones((3, 3), np.uint8)
    image = result.image.astype(int)
    undershoot = cv2.erode(aligned.min(0), neighbourhood) - image
    overshoot = image - cv2.dilate(aligned.max(0), neighbourhood)
    assert max(undershoot.max(), overshoot.max()) <= 2 * has_motion  # rounding


@settings(few_examples, max_examples=12)
@given(SEEDS, FRAME_COUNTS)
def test_still_stack_is_not_resampled_reordered_or_shortened(seed, frame_count):
    result = fuse(render_stack(seed, frame_count).frames, exact=True)
    assert (result.motions == np.eye(2, 3)).all()
    assert not any(index in result.alignment.flows for index in range(frame_count))
    assert (result.plan.used, result.plan.modality) == (list(range(frame_count)), "photograph")


@settings(few_examples, max_examples=4)
@given(SEEDS, st.floats(-50, 50), st.floats(0.01, 100))
def test_depth_follows_shifted_scaled_and_reversed_stage_positions(seed, offset, scale):
    frames = render_stack(seed, 8).frames
    positions = np.arange(8.0)
    expected = offset + scale * depth_from_focus(frames, positions).depth
    moved_positions = offset + scale * positions
    for order in (slice(None), slice(None, None, -1)):
        actual = depth_from_focus(frames[order], moved_positions[order]).depth
        np.testing.assert_allclose(actual, expected, atol=0.01 * scale)


def test_robustness_check_fails_for_the_mean_of_the_frames():
    """The control: the comparison with the baseline can fail."""
    stack = render_stack(1, 8)
    expected = stack.all_in_focus
    mean = np.mean([frame / gain for frame, gain in zip(stack.frames, stack.gains, strict=True)], 0)
    baseline = robustness.fuse_by_laplacian(stack, 0)
    scores = [robustness.compute_visible_psnr(image, expected) for image in (mean, baseline)]
    assert scores[0] < scores[1] - robustness.MAX_REGRET_DB


@pytest.mark.parametrize("frame_count", [30, 120])
def test_repainting_does_not_degrade_a_surface_without_occlusions(frame_count):
    sharp = builtin.load_photograph("gravel")[:96, :128]
    depth = np.tile(np.linspace(0, 1, 128, dtype=np.float32), (96, 1))
    focus_depths = np.linspace(0, 1, frame_count)
    views = (
        scenes.apply_defocus(sharp.astype(np.float32), 16 * abs(depth - z)) for z in focus_depths
    )
    frames = [np.rint(view).astype(np.uint8) for view in views]
    repainted = fuse(frames, align=False, repaint=True).image
    blended = fuse(frames, align=False, repaint=False).image
    assert psnr(repainted, sharp) > psnr(blended, sharp) - 0.1
