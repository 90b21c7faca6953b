"""Crop the training examples of DTMStack's score and merge steps from rendered scenes.

The constants are heuristic choices, with which the shipped weights were trained.
"""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments.render.camera import simulate_camera
from mfif_experiments.render.sampling import sample_log_uniform
from mfif_experiments.render.synthesis import TrainingScene
from mfif_stack import pixels

#: The largest misalignment of a frame along each axis, in pixels; two frames can differ by twice
#: this. Then the bounds that an example chooses from, and their probabilities.
MAX_SHIFT_PIXELS = 6
SHIFT_BOUNDS = (0, 1, 3, MAX_SHIFT_PIXELS)
SHIFT_BOUND_PROBABILITIES = (0.82, 0.08, 0.05, 0.05)
#: The context that the score step needs on each side of its output, in pixels.
INPUT_MARGIN_PIXELS = 2
#: The range of a crop's random position along each axis, in pixels.
CROP_JITTER_PIXELS = 16
#: The side of a rendered scene minus the side of a crop, in pixels.
SCENE_MARGIN_PIXELS = 2 * (INPUT_MARGIN_PIXELS + MAX_SHIFT_PIXELS) + CROP_JITTER_PIXELS
#: The flip code that follows OpenCV's -1, 0 and 1, and stands for no flip.
NO_FLIP_CODE = 2
#: The probabilities that an example is transposed, passes through `simulate_camera`, is converted
#: to grayscale, and gets a bright background as in transmitted-light microscopy.
TRANSPOSE_PROBABILITY = 0.5
CAMERA_PROBABILITY = 0.5
GRAYSCALE_PROBABILITY = 0.15
BRIGHT_BACKGROUND_PROBABILITY = 0.08
#: The values of `simulate_camera`'s `flicker_sigma`, and their probabilities.
FLICKER_SIGMAS = (0, 0.02, 0.12)
FLICKER_PROBABILITIES = (0.65, 0.2, 0.15)


class MergeExample(NamedTuple):
    """The frames of a square crop in the order in which they are merged, and their ground truth.

    Attributes:
        frames: float32 RGB in 8-bit levels, (frames, side + 4, side + 4, 3).
        errors: Each frame's squared error against the all-in-focus image, (frames, side, side).
        radii: Each frame's blur radius in pixels, (frames, side, side).
        max_shift: The bound of the frames' random shifts, in pixels.
        is_processed: Whether the frames passed through `simulate_camera`.
    """

    frames: NDArray
    errors: NDArray
    radii: NDArray
    max_shift: int
    is_processed: bool


def sample_merge_example(
    rng: Generator, scene: TrainingScene, frame_count: int, side: int
) -> MergeExample:
    """Select, crop, misalign and degrade frames of a scene.

    Args:
        rng: The source of randomness.
        scene: A square scene of `side` + `SCENE_MARGIN_PIXELS` pixels.
        frame_count: The number of frames to select.
        side: The height and width of the ground truth, in pixels.

    Returns:
        The example. Its ground truth is not shifted with the frames.
    """
    frame_indices = _sample_merge_order(rng, len(scene.frames), frame_count)
    max_shift = rng.choice(SHIFT_BOUNDS, p=SHIFT_BOUND_PROBABILITIES)
    shifts = rng.integers(-max_shift, max_shift + 1, (frame_count, 2))
    min_offset = MAX_SHIFT_PIXELS + INPUT_MARGIN_PIXELS
    corner = rng.integers(min_offset, min_offset + CROP_JITTER_PIXELS + 1, 2)
    is_transposed = rng.random() < TRANSPOSE_PROBABILITY
    flip_code = int(rng.integers(-1, NO_FLIP_CODE + 1))

    def crop_image(image: NDArray, margin: int = 0, shift: NDArray | int = 0) -> NDArray:
        y, x = corner + shift - margin
        crop_side = side + 2 * margin
        region = image[y : y + crop_side, x : x + crop_side]
        region = torch.from_numpy(region).float().numpy()
        if is_transposed:
            region = cv2.transpose(region)
        return region if flip_code == NO_FLIP_CODE else cv2.flip(region, flip_code)

    clean_frames = [
        crop_image(scene.frames[index], INPUT_MARGIN_PIXELS, shift) / 255
        for index, shift in zip(frame_indices, shifts, strict=True)
    ]
    is_processed = rng.random() < CAMERA_PROBABILITY
    frames = _degrade_frames(rng, clean_frames, is_processed=is_processed)
    errors = np.stack([crop_image(scene.errors[index]) for index in frame_indices])
    radii = np.stack([crop_image(scene.radii[index]) for index in frame_indices])
    return MergeExample(frames, errors, radii, max_shift, is_processed)


def _sample_merge_order(rng: Generator, available_count: int, frame_count: int) -> NDArray:
    """Return random frame indices, ordered outward from a reference frame as `fuse` orders them."""
    frame_indices = np.sort(rng.permutation(available_count)[:frame_count])
    direction = rng.choice([1, -1])
    frame_indices = frame_indices[::direction]
    reference = rng.integers(frame_count)
    return np.concatenate([frame_indices[reference::-1], frame_indices[reference + 1 :]])


def _degrade_frames(rng: Generator, clean_frames: list[NDArray], *, is_processed: bool) -> NDArray:
    """Convert frames in the range from 0 to 1 into a noisy float32 stack in 8-bit levels."""
    if is_processed:
        flicker_sigma = rng.choice(FLICKER_SIGMAS, p=FLICKER_PROBABILITIES)
        frames = simulate_camera(rng, clean_frames, flicker_sigma=flicker_sigma)
    else:
        noise_sigma = rng.uniform(0, 2)
        noise = noise_sigma * rng.standard_normal(np.shape(clean_frames), np.float32)
        frames = np.stack(clean_frames) * 255 + noise
        frames = np.clip(frames + 0.5, 0, 255).astype(np.uint8)
    if rng.random() < GRAYSCALE_PROBABILITY:
        gray_frames = np.stack([pixels.to_grayscale(frame).round() for frame in frames])
        frames = gray_frames[..., None].repeat(pixels.RGB_CHANNEL_COUNT, -1)
    if rng.random() < BRIGHT_BACKGROUND_PROBABILITY:
        frames = frames + np.float32(sample_log_uniform(rng, 200, 8000))
    return frames.astype(np.float32)
