"""Corrections to the network's focus score, for what it cannot tell from one frame alone."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack.modality import Modality
from mfif_stack.plan import Plan

#: What the score of a textureless area gains when its noise grows e times. It was measured with
#: noise of 1 to 4 levels.
NOISE_SENSITIVITY = 13
#: How far the scores of a textureless area reach above their lowest decile.
NOISE_SCORE_SPREAD = 2
#: What a frame of emitted light scores for e times the brightness, or the coarse detail.
BRIGHTNESS_WEIGHT = 64
COARSE_DETAIL_WEIGHT = 24
#: Coarse detail is the difference of two Gaussians with these sigmas, in cells of the score map.
COARSE_SIGMAS = 1, 4


def discount_noise(focus: NDArray, excess_noise: float) -> NDArray:
    """Lower a noisy frame's score to what it would be with the other frames' noise.

    The score is about a logarithm of the energy of detail plus noise. Its lowest decile stands for
    the noise alone, so the discount fades where detail dominates.

    Args:
        focus: The frame's focus score, as (1, 1, rows, columns).
        excess_noise: The logarithm of its noise over that of the other frames.

    Returns:
        The corrected score, with the same shape.
    """
    sample = np.sort(focus[..., ::4, ::4], axis=None)
    noise_score = sample[sample.size // 10] + np.float32(NOISE_SCORE_SPREAD)
    height_above_noise = (focus - noise_score).clip(0)
    noise_fraction = np.exp(height_above_noise * np.float32(-2 / NOISE_SENSITIVITY))
    return focus - np.float32(NOISE_SENSITIVITY * excess_noise) * noise_fraction


def score_emission(gray: NDArray, plan: Plan) -> NDArray:
    """Compute the term that is added to the focus score of a fluorescent frame.

    The network learned from photographs, where the darker view of a textureless area is the better
    one, since the brighter holds a halo. It would dim every smooth object. An optical section is
    instead brightest in focus. A wide-field frame does have halos, so there coarse detail counts.

    Args:
        gray: The frame's luma, as (rows, columns) float32 at the size of the score map.
        plan: The stack's plan, which must have `emission_levels`.

    Returns:
        The (rows, columns) term, in the unit of the score.
    """
    assert plan.emission_levels
    black_level, brightest_mean = plan.emission_levels
    signal_level = np.float32(brightest_mean - black_level or 1)
    light = (gray - np.float32(black_level)) / signal_level
    if plan.modality is Modality.SECTIONS:
        brightness = cv2.blur(light, (3, 3)).clip(1e-6)
        return BRIGHTNESS_WEIGHT * np.log(brightness)
    fine, coarse = (cv2.GaussianBlur(light, (0, 0), sigma) for sigma in COARSE_SIGMAS)
    energy = cv2.GaussianBlur((fine - coarse) ** 2, (0, 0), 2)
    return COARSE_DETAIL_WEIGHT / 2 * np.log(energy + 0.01)  # fainter detail is left to the network
