"""Random crops and camera defects for the depth networks' training examples.

Stacks have the shape (frames, height, width, 3) and values from 0 to 255. The probabilities and
ranges are heuristic choices, with which the shipped weights were trained.
"""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments.render.camera import shift_image, simulate_camera
from mfif_experiments.render.depth_synthesis import DepthScene
from mfif_experiments.render.sampling import sample_log_uniform
from mfif_stack import pixels

#: The number of ways to flip an image, and the index of the one that leaves it unchanged.
FLIP_COUNT = 4
NO_FLIP = 3
#: The probability that one frame's noise level departs from the trend of the others.
NOISE_OUTLIER_PROBABILITY = 0.3
#: The probability that a stack keeps its three color channels; otherwise it becomes grayscale.
COLOR_PROBABILITY = 0.85
#: The probability that a stack gets only additive noise, instead of `simulate_camera`.
NOISE_ONLY_PROBABILITY = 0.6
#: The probability that a stack which passes through `simulate_camera` is slightly misaligned.
MISALIGNMENT_PROBABILITY = 0.5
#: The margin of the noise field from which each frame's noise is cropped, in pixels.
NOISE_MARGIN_PIXELS = 32
#: The exclusive upper bound of the width of a border that a frame does not cover, in pixels.
MISSING_BORDER_LIMIT_PIXELS = 48


class SquareCrop(NamedTuple):
    """A square region of an image, with one of its eight orientations.

    Attributes:
        corner: The (y, x) of the top left pixel.
        side: The height and width in pixels.
        orientation: 0 flips both axes, 1 the vertical, 2 the horizontal and 3 neither. 4 to 7
            transpose the region, and then flip it likewise.
    """

    corner: NDArray
    side: int
    orientation: int = NO_FLIP

    def extract_from(self, image: NDArray) -> NDArray:
        """Crop and orient an image.

        Args:
            image: (height, width) or (height, width, channels), in a dtype that OpenCV supports.

        Returns:
            The region. It is a view of `image` if `orientation` is `NO_FLIP`.
        """
        y, x = self.corner
        region = image[y : y + self.side, x : x + self.side]
        is_transposed, flip_index = divmod(self.orientation, FLIP_COUNT)
        if is_transposed:
            region = cv2.transpose(region)
        return region if flip_index == NO_FLIP else cv2.flip(region, flip_index - 1)


def magnify_scene(rng: Generator, scene: DepthScene, side: int) -> DepthScene:
    """Upsample a random crop of a scene by 1.3 to 3, as a microscope often oversamples its detail.

    A fluorescent scene is also blurred along the frame axis, which gives its objects a thickness.

    Args:
        rng: The source of randomness.
        scene: A square scene of at least `side` pixels.
        side: The height and width of the result, in pixels.

    Returns:
        The magnified scene, with its blur radius scaled to match.
    """
    magnification = sample_log_uniform(rng, 1.3, 3)
    crop_side = int(side / magnification)
    corner = rng.integers(len(scene.depth) - crop_side + 1, size=2)
    crop = SquareCrop(corner, crop_side)
    size = (side, side)
    regions = (crop.extract_from(frame).astype(np.float32) for frame in scene.frames)
    frames = np.stack([cv2.resize(region, size) for region in regions])
    if scene.is_fluorescent:
        window_frame_count = 1 + 2 * int(rng.integers(3))
        blurred = cv2.blur(frames.reshape(len(frames), -1), (1, window_frame_count))
        scale = np.float32(255 / (blurred.max() + 1e-6))
        frames = blurred.reshape(frames.shape) * scale
    depth = cv2.resize(crop.extract_from(scene.depth), size, interpolation=cv2.INTER_NEAREST_EXACT)
    frames = pixels.saturate_cast(frames, scene.frames.dtype)
    blur_radius = scene.blur_radius * side / crop_side
    return replace(scene, frames=frames, depth=depth, blur_radius=blur_radius)


def resample_frames(rng: Generator, frames: NDArray) -> NDArray:
    """Shift all frames but one by a subpixel offset and back, to smooth noise as alignment does.

    Args:
        rng: The source of randomness.
        frames: The stack, which is not modified.

    Returns:
        A stack of the same shape and dtype. Float values can overshoot the input's range.
    """
    frames = frames.copy()
    for frame_index in rng.permutation(len(frames))[1:]:
        shift = rng.uniform(-0.35, 0.35, 2)
        shifted_frame = shift_image(frames[frame_index], shift)
        frames[frame_index] = shift_image(shifted_frame, -shift)
    return frames


def add_uneven_noise(rng: Generator, frames: NDArray) -> NDArray:
    """Add Gaussian noise whose level differs between frames, as after an exposure correction.

    Args:
        rng: The source of randomness.
        frames: The stack, which is not modified. A grayscale stack gets grayscale noise.

    Returns:
        A float stack of the same shape, clipped to the range from 0 to 255.
    """
    frame_count = len(frames)
    log_levels = rng.uniform(-0.35, 0.35) * np.linspace(-0.5, 0.5, frame_count)
    log_level_sigma = rng.uniform(0, 0.12)
    log_levels += rng.normal(0, log_level_sigma, frame_count)
    if rng.random() < NOISE_OUTLIER_PROBABILITY:
        outlier_index = rng.integers(frame_count)
        log_levels[outlier_index] += rng.uniform(-0.3, 0.4)
    levels = sample_log_uniform(rng, 0.7, 5) * np.exp(log_levels)
    is_grayscale = np.array_equal(frames[0, ..., 0], frames[0, ..., 1])
    channel_count = 1 if is_grayscale else pixels.RGB_CHANNEL_COUNT
    noise = rng.standard_normal((*frames.shape[:3], channel_count), np.float32)
    noise *= levels.astype(np.float32).reshape(-1, 1, 1, 1)
    return np.clip(frames + noise, 0, 255)


def simulate_missing_border(rng: Generator, frames: NDArray) -> None:
    """Copy a growing border strip from each frame's neighbor, in one half of the stack.

    This imitates an aligned stack whose outer frames do not cover the whole reference frame.

    Args:
        rng: The source of randomness.
        frames: The stack to modify in place.
    """
    quarter_turn_count = int(rng.integers(4))
    direction = rng.choice([1, -1])
    view = np.rot90(frames, quarter_turn_count, (1, 2))[::direction]
    outer_indices = range((len(view) + 1) // 2, len(view))
    widths = np.sort(rng.integers(MISSING_BORDER_LIMIT_PIXELS, size=len(outer_indices)))
    for frame_index, width in zip(outer_indices, widths, strict=True):
        view[frame_index, :width] = view[frame_index - 1, :width]


def simulate_capture(rng: Generator, frames: list[NDArray]) -> NDArray:
    """Permute and scale the color channels, then add noise or all the defects of a camera.

    Args:
        rng: The source of randomness.
        frames: Clean, square, 8-bit RGB frames, which are not modified.

    Returns:
        The uint8 stack.
    """
    is_color = rng.random() < COLOR_PROBABILITY
    channel_order = rng.permutation(3) if is_color else [1, 1, 1]
    channel_gains = rng.uniform(0.7, 1.1, (3, 1))
    color_matrix = np.eye(3)[channel_order] * channel_gains
    frames = [cv2.transform(frame, color_matrix) for frame in frames]
    if rng.random() < NOISE_ONLY_PROBABILITY:
        _add_noise_in_place(rng, frames)
        return np.stack(frames)
    if rng.random() < MISALIGNMENT_PROBABILITY:  # alignment resamples all frames but one
        shift_sigma = sample_log_uniform(rng, 0.15, 0.8)
        for frame_index in rng.permutation(len(frames))[1:]:
            shift = rng.normal(0, shift_sigma, 2)
            frames[frame_index] = shift_image(frames[frame_index], shift)
    normalized_frames = [frame * np.float32(1 / 255) for frame in frames]
    flicker_sigma = rng.choice([0, 0.01, 0.04], p=[0.4, 0.45, 0.15])
    return simulate_camera(rng, normalized_frames, flicker_sigma=flicker_sigma)


def _add_noise_in_place(rng: Generator, frames: list[NDArray]) -> None:
    """Add a random crop of one Gaussian noise field to each frame, which saves random draws."""
    side = len(frames[0])
    field_side = side + NOISE_MARGIN_PIXELS
    noise_field = rng.standard_normal((field_side, field_side, 3), np.float32)
    noise_field *= sample_log_uniform(rng, 0.2, 2.5)
    corners = rng.integers(NOISE_MARGIN_PIXELS, size=(len(frames), 2))
    for frame, corner in zip(frames, corners, strict=True):
        noise = SquareCrop(corner, side).extract_from(noise_field)
        cv2.add(frame, noise, frame, dtype=cv2.CV_8U)
