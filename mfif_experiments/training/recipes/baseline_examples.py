"""Render the training pairs of the learned fusion baselines.

The constants are heuristic choices, with which the shipped results were trained.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments.render import patterns, scenes
from mfif_experiments.render.camera import simulate_camera
from mfif_experiments.render.photos import Photo, choose_photo
from mfif_experiments.render.sampling import sample_log_uniform
from mfif_experiments.render.synthesis import TrainingScene, synthesize_masked_pair

#: A pixel is foreground if its alpha exceeds the first value. Otherwise it is on the boundary if
#: its blurred alpha exceeds the second.
FOREGROUND_ALPHA = 0.5
BOUNDARY_ALPHA = 0.02
#: The probability that the two sources of a matted pair are swapped.
SWAP_PROBABILITY = 0.5
#: The side of a rendered scene minus the side of a crop from it, in pixels.
SCENE_MARGIN_PIXELS = 32


class PairExample(NamedTuple):
    """A square pair of sources, and its ground truth.

    Attributes:
        sources: (2, side, side, 3), RGB from 0 to 255.
        mask: (side, side) or (side, side, 1), the weight of the first source, from 0 to 1.
        sharp: (side, side, 3), the all-in-focus image, from 0 to 255.
    """

    sources: NDArray
    mask: NDArray
    sharp: NDArray


def sample_masked_pair(
    rng: Generator, photos: Sequence[Photo], side: int, blur: str = "varied"
) -> PairExample:
    """Blur a random crop inside a mask for one source, and outside it for the other.

    Args:
        rng: The source of randomness.
        photos: The images and masks to crop from.
        side: The height and width in pixels.
        blur: The blur model; see `synthesize_masked_pair`.

    Returns:
        A pair with a binary mask.
    """
    image, object_mask = _sample_crop(rng, photos, side)
    sources, mask = synthesize_masked_pair(rng, (image, object_mask), blur)
    return PairExample(sources, mask, image)


def sample_matted_pair(rng: Generator, photos: Sequence[Photo], side: int) -> PairExample:
    """Render MMF-Net's alpha-matte model, in which the foreground's blur covers the background.

    With the matte a, the foreground F, the background B and the blur g, the near-focused source
    is aF + (1 - a)g(B), and the far-focused source is g(aF) + (1 - g(a))B.

    Args:
        rng: The source of randomness.
        photos: The images and masks to crop from.
        side: The height and width in pixels.

    Returns:
        A pair whose mask is MMF-Net's guidance map: 0 or 1, and 0.5 along the boundary.
    """
    foreground, mask = _sample_crop(rng, photos, side)
    background, _ = _sample_crop(rng, photos, side)
    radius = sample_log_uniform(rng, 1.2, 7)
    softness = rng.random()
    alpha = mask[..., None] / 255
    foreground = alpha * foreground / 255
    background = background.astype(np.float32) / 255
    blurred_foreground = scenes.apply_defocus(foreground, radius, softness)
    blurred_alpha = scenes.apply_defocus(alpha, radius, softness)
    blurred_background = scenes.apply_defocus(background, radius, softness)
    near_focused = foreground + (1 - alpha) * blurred_background
    far_focused = blurred_foreground + (1 - blurred_alpha) * background
    sources = [near_focused, far_focused]
    guidance = np.where(blurred_alpha > BOUNDARY_ALPHA, 0.5, 0)
    guidance = np.where(alpha > FOREGROUND_ALPHA, 1, guidance)
    if rng.random() < SWAP_PROBABILITY:
        sources.reverse()
        guidance = 1 - guidance
    sharp = foreground + (1 - alpha) * background
    return PairExample(simulate_camera(rng, sources), guidance, 255 * sharp)


def sample_scene_pair(rng: Generator, scene: TrainingScene, side: int) -> PairExample:
    """Crop two random frames of a rendered scene.

    Args:
        rng: The source of randomness.
        scene: A square scene of `side` + `SCENE_MARGIN_PIXELS` pixels.
        side: The height and width in pixels.

    Returns:
        A pair whose mask weights each frame by the other's local squared error. Its all-in-focus
        image is approximated by the frame with the lower error at each pixel.
    """
    y, x = rng.integers(SCENE_MARGIN_PIXELS + 1, size=2)
    frame_indices = rng.permutation(len(scene.frames))[:2]
    region = np.s_[frame_indices, y : y + side, x : x + side]
    frames = scene.frames[region]
    errors = scene.errors[region].astype(np.float32)
    error_a = cv2.blur(errors[0], (5, 5))
    error_b = cv2.blur(errors[1], (5, 5))
    sources = simulate_camera(rng, list(frames / np.float32(255)))
    mask = (error_b + 1) / (error_a + error_b + 2)
    is_a_sharper = (error_a < error_b)[..., None]
    return PairExample(sources, mask, np.where(is_a_sharper, frames[0], frames[1]))


def _sample_crop(rng: Generator, photos: Sequence[Photo], side: int) -> Photo:
    """Return a random square of one photograph's image, and one of another photograph's mask."""
    image = choose_photo(rng, photos)[0]
    image = patterns.sample_tiled_crop(rng, image, (side, side), 1)
    mask = choose_photo(rng, photos)[1]
    mask = patterns.sample_tiled_crop(rng, mask, (side, side), 0.5)
    return np.rint(image * 255).astype(np.uint8), mask * 255
