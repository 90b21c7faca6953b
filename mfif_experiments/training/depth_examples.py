"""Build the depth networks' examples, from rendered scenes or from the DFV paper's datasets.

An example is a list of arrays in the order of the fields of `DepthBatch`, without the batch axis.
Its frames have the shape (frames, height, width, 3) and values from 0 to 255. Constants that cite
no source are heuristic choices, with which the shipped weights were trained.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from mfif_core.depth import distances
from mfif_experiments.data import depth_sets
from mfif_experiments.render.camera import simulate_photon_counts
from mfif_experiments.render.depth_synthesis import (
    FOD500_BLUR_RADIUS,
    FOD500_FOCUS_DISTANCES,
    DepthScene,
    convert_depth_to_distance,
)
from mfif_experiments.training.depth_augmentation import (
    FLIP_COUNT,
    SquareCrop,
    simulate_capture,
    simulate_missing_border,
)

#: The bound of `DepthBatch.range_excess`, as a fraction of the focus range. The frames do not show
#: how far outside that range a surface lies.
MAX_RANGE_EXCESS = 0.6
#: The cumulative probabilities of selecting a random subset of a scene's frames, and consecutive
#: frames. Otherwise the frames are evenly spaced.
RANDOM_FRAMES_THRESHOLD = 0.3
CONSECUTIVE_FRAMES_THRESHOLD = 0.55
#: The cumulative probabilities that the focus values are a lens's focus distances, and a stage's
#: positions. Otherwise they are frame numbers.
LENS_DISTANCES_THRESHOLD = 0.55
STAGE_POSITIONS_THRESHOLD = 0.75
#: The probability that a stack without lens distances is reversed.
REVERSAL_PROBABILITY = 0.5
#: The number of frames in a training or validation stack of the DFV paper.
PAPER_FRAME_COUNT = 5
#: The DFV authors' factor on FoD500's metres, which brings them near DDFF-12's disparities.
FOD500_DEPTH_SCALE = 0.2
#: The fraction of a crop's pixels that should have a known depth, as in the DFV authors' code; and
#: the number of crops that are tried before the last one is accepted.
MIN_KNOWN_FRACTION = 0.8
MAX_CROP_ATTEMPTS = 10
#: DDFF-12's blur radius per unit of disparity: its light fields have 4 views to either side.
DDFF12_BLUR_PER_DISPARITY = 4
#: The height and width of a network's input are multiples of this many pixels.
NETWORK_STRIDE = 32


class DepthBatch(NamedTuple):
    """B stacks of N frames of HxW pixels, with the ground truth in each form that a loss uses.

    Attributes:
        frames: (B, 3, N, H, W), RGB from 0 to 1.
        spacing_features: (B, N, features); see `distances.compute_spacing_features`.
        focus: (B, N, 1, 1), the focus value of each frame, in ascending order.
        truth: (B, H, W), the true focus value. It is 0 where unknown, which is below any `focus`.
        true_index: (B, H, W), `truth` as a fractional frame index, from 0 to N - 1.
        blur_offsets: (B, N), values whose differences are blur radii in pixels.
        range_excess: (B, H, W), the signed distance of the surface from `truth`, which rendered
            examples clip to the focus range, as a fraction of that range.
        weight: (B, H, W), the weight of each pixel in the loss; about 1 on average.
    """

    frames: Tensor
    spacing_features: Tensor
    focus: Tensor
    truth: Tensor
    true_index: Tensor
    blur_offsets: Tensor
    range_excess: Tensor
    weight: Tensor


def sample_rendered_example(
    rng: Generator,
    scene: DepthScene,
    frame_count: int,
    side: int,
    missing_border_probability: float = 0,
    near_exponent: float = 0,
) -> list[NDArray]:
    """Crop a rendered scene, simulate its capture, and choose a kind of focus values for it.

    Args:
        rng: The source of randomness.
        scene: A square scene with at least `frame_count` frames and `side` pixels.
        frame_count: The number of frames in the example.
        side: The height and width of the example, in pixels.
        missing_border_probability: The probability of applying `simulate_missing_border`.
        near_exponent: If the focus values are lens distances, a pixel's weight is proportional to
            its distance to the power of minus this.

    Returns:
        The example. Its focus values span a range of 1.
    """
    frame_indices = _sample_frame_indices(rng, len(scene.frames), frame_count)
    corner = rng.integers(len(scene.depth) - side + 1, size=2)
    crop = SquareCrop(corner, side, int(rng.integers(2 * FLIP_COUNT)))
    frames, weight = _capture_frames(rng, scene, frame_indices, crop)
    if missing_border_probability and rng.random() < missing_border_probability:
        simulate_missing_border(rng, frames)

    focuses = scene.focuses[frame_indices]
    blur_offsets = focuses * scene.blur_radius
    unclipped_depth = crop.extract_from(scene.depth)
    depth = unclipped_depth.clip(focuses[0], focuses[-1])
    range_excess = (unclipped_depth - depth) / np.ptp(focuses)
    range_excess = range_excess.clip(-MAX_RANGE_EXCESS, MAX_RANGE_EXCESS)

    variate = rng.random()
    is_lens = variate < LENS_DISTANCES_THRESHOLD
    if is_lens:
        focus = convert_depth_to_distance(focuses, scene.distance_ratio)
        truth = convert_depth_to_distance(depth, scene.distance_ratio)
        if near_exponent:
            distance_weight = truth**-near_exponent
            weight = weight * distance_weight / distance_weight.mean()
    elif variate < STAGE_POSITIONS_THRESHOLD:  # inverse distances have the same spacing
        focus = focuses + 1
        truth = depth + 1
    else:
        focus = np.arange(1.0, frame_count + 1)
        truth = np.interp(depth, focuses, focus)

    if not is_lens and rng.random() < REVERSAL_PROBABILITY:
        origin = focus[-1] + 1
        frames = frames[::-1]
        focus = origin - focus[::-1]
        truth = origin - truth
        blur_offsets = blur_offsets[::-1]
        range_excess = -range_excess

    focus_range = np.ptp(focus)
    focus = focus / focus_range
    truth = (truth / focus_range).clip(focus[0], focus[-1])
    return _build_example(frames, focus, truth, blur_offsets, range_excess, weight, is_lens=is_lens)


def sample_dataset_example(
    rng: Generator, dataset_name: str, stack_name: str, side: int
) -> list[NDArray]:
    """Select five frames of a training stack, and crop and flip them as the DFV paper does.

    Args:
        rng: The source of randomness.
        dataset_name: "fod500" or "ddff12".
        stack_name: The name of a stack in that dataset.
        side: The height and width of the example, in pixels.

    Returns:
        The example. Its frames are in ascending order of focus value, as in `depth_from_focus`.
        For DDFF-12, whose values are disparities, that is from far to near.
    """
    stack = depth_sets.LOADERS[dataset_name](stack_name)
    assert stack.truth is not None and stack.distances is not None
    ranks = np.sort(rng.permutation(len(stack.frames))[:PAPER_FRAME_COUNT])
    frame_indices = np.argsort(stack.distances)[ranks]
    corner_limits = np.array(stack.truth.shape) - side + 1
    for _ in range(MAX_CROP_ATTEMPTS):
        corner = rng.integers(corner_limits)
        crop = SquareCrop(corner, side, int(rng.integers(FLIP_COUNT)))
        truth = crop.extract_from(stack.truth)
        if (truth > 0).mean() >= MIN_KNOWN_FRACTION:
            break
    frames = np.stack([crop.extract_from(stack.frames[index]) for index in frame_indices])
    focus = stack.distances[frame_indices]
    if dataset_name == "ddff12":
        blur_offsets = DDFF12_BLUR_PER_DISPARITY * focus
        return _build_example(frames, focus, truth, blur_offsets, is_lens=False)
    blur_offsets = FOD500_BLUR_RADIUS / np.ptp(1 / FOD500_FOCUS_DISTANCES) / focus
    focus = FOD500_DEPTH_SCALE * focus
    truth = FOD500_DEPTH_SCALE * truth
    return _build_example(frames, focus, truth, blur_offsets, is_lens=True)


def build_validation_example(stack: depth_sets.DepthStack, max_side: int) -> list[NDArray]:
    """Crop the top left square of a stack, and sort its frames by focus value.

    Args:
        stack: A stack with ground truth and focus values.
        max_side: The largest side in pixels. The side is a multiple of `NETWORK_STRIDE`.

    Returns:
        The first four arrays of an example: frames, spacing features, focus and truth.
    """
    assert stack.truth is not None and stack.distances is not None
    side = min(max_side, *stack.truth.shape) // NETWORK_STRIDE * NETWORK_STRIDE
    frame_indices = np.argsort(stack.distances)
    frames = np.stack(stack.frames)[frame_indices, :side, :side]
    focus = stack.distances[frame_indices]
    truth = stack.truth[:side, :side]
    return _build_example(frames, focus, truth, focus, is_lens=False)[:4]


def _sample_frame_indices(rng: Generator, available_count: int, frame_count: int) -> NDArray:
    """Return `frame_count` ascending indices: random, consecutive or evenly spaced."""
    variate = rng.random()
    if variate < RANDOM_FRAMES_THRESHOLD:
        return np.sort(rng.permutation(available_count)[:frame_count])
    if variate < CONSECUTIVE_FRAMES_THRESHOLD:
        first_index = rng.integers(available_count - frame_count + 1)
        return np.arange(frame_count) + first_index
    positions = np.linspace(0, available_count - 1, frame_count)
    return np.rint(positions).astype(int)


def _capture_frames(
    rng: Generator, scene: DepthScene, frame_indices: NDArray, crop: SquareCrop
) -> tuple[NDArray, NDArray | int]:
    """Return the cropped frames with simulated noise, and the loss weight of their pixels."""
    clean_frames = (scene.frames[index] for index in frame_indices)
    if not scene.is_fluorescent:
        regions = [crop.extract_from(frame) for frame in clean_frames]
        return simulate_capture(rng, regions), 1
    frames = np.stack([crop.extract_from(frame.astype(np.float32)) for frame in clean_frames])
    # Bright pixels get more weight, so that sparse beads count as much as the dark background.
    energy = frames.max((0, 3)) ** 2
    relative_energy = energy / (np.mean(energy) + 1)
    weight = 0.15 + np.minimum(relative_energy, 80)
    weight = weight / np.mean(weight)
    frames = simulate_photon_counts(rng, frames)[:-1]
    scale = 255 / (np.ptp(frames) + 1e-6)
    return (frames - frames.min()) * scale, weight


def _build_example(
    frames: NDArray,
    focus: NDArray,
    truth: NDArray,
    blur_offsets: NDArray,
    range_excess: NDArray | int = 0,
    weight: NDArray | int = 1,
    *,
    is_lens: bool,
) -> list[NDArray]:
    """Add the derived fields of an example, and broadcast scalars to the shape of `truth`."""
    true_index = np.interp(truth, focus, np.arange(len(focus)))
    spacing_features = distances.compute_spacing_features(focus, is_lens=is_lens)
    zeros = 0 * truth
    return [
        frames,
        spacing_features,
        focus[:, None, None],
        truth,
        true_index,
        blur_offsets,
        range_excess + zeros,
        weight + zeros,
    ]
