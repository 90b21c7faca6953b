"""Random stacks of the simple kinds that most users capture, with ground truth.

A scene is a flat or tilted subject, alone or in front of a background that may never come into
focus. The subject can span the whole focus range or only a small part of it. Depth and focus run
from 0 to 1, as in `scenes`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments.render import lens, patterns, scenes
from mfif_experiments.render.photos import Photo, choose_photo
from mfif_experiments.render.sampling import sample_bernoulli, sample_log_uniform
from mfif_experiments.render.specimens import Specimen
from mfif_stack import pixels

#: The stack lengths, which are equally likely.
FRAME_COUNTS = (2, 3, 5, 7, 10, 16, 30, 60, 100)
#: The blur radius grows by at most this many pixels from one frame to the next.
MAX_RADIUS_STEP_PIXELS = 5


@dataclass(frozen=True)
class OrdinaryStack:
    """A noisy focal stack with its ground truth.

    Attributes:
        frames: uint8 grayscale or RGB frames, in order of focus.
        all_in_focus: The least blurred view of every pixel, from 0 to 255, without noise, motion
            or exposure drift.
        transforms: For each frame, the 2x3 matrix from `all_in_focus` to that frame.
        gains: Each frame's exposure, relative to `all_in_focus`.
    """

    frames: list[NDArray]
    all_in_focus: NDArray
    transforms: NDArray
    gains: NDArray


def _sample_texture(rng: Generator, photos: Sequence[Photo], side: int, gamma: float) -> NDArray:
    """Return opaque RGBA light: a photograph whose contrast may be reduced."""
    photo, _ = choose_photo(rng, photos)
    zoom = sample_log_uniform(rng, 0.7, 1.6)
    image = patterns.sample_tiled_crop(rng, photo, (side, side), zoom)
    contrast_range = (0.8, 0.95) if sample_bernoulli(rng, 0.6) else (0.15, 0.6)
    contrast = rng.uniform(*contrast_range)
    black_level = rng.uniform(0.01, 0.97 - contrast)
    light = (black_level + contrast * image) ** gamma
    return cv2.cvtColor(light, cv2.COLOR_RGB2RGBA)


def render_specimen(
    rng: Generator, photos: Sequence[Photo], side: int, focuses: NDArray, aperture: float
) -> Specimen:
    """Render the noise-free frames of a flat or tilted subject. This is a `SpecimenRenderer`.

    Args:
        rng: The random generator.
        photos: RGB photographs.
        side: The width and height in pixels, a multiple of 4.
        focuses: (frame_count,): the depth that is in focus in each frame.
        aperture: The blur radius, in pixels, per unit of depth.

    Returns:
        A float32 specimen, whose values are either gamma-encoded or linear.
    """
    gamma = scenes.GAMMA if sample_bernoulli(rng, 0.5) else 1.0
    depth_range = rng.uniform(0.15, 1.0)
    near_depth = rng.uniform(0, 1 - depth_range)
    tilt = 0.0 if sample_bernoulli(rng, 0.3) else depth_range
    ramp = patterns.sample_ramp(rng, (side, side))
    subject = _sample_texture(rng, photos, side, gamma)
    subject_fills_frame = sample_bernoulli(rng, 0.45)
    if subject_fills_frame:
        depth = near_depth + tilt * ramp
        surfaces = [lens.Surface(subject, depth)]
    else:
        far_depth = near_depth + depth_range
        is_never_sharp = sample_bernoulli(rng, 0.4)
        if is_never_sharp:
            far_depth = 1 + sample_log_uniform(rng, 3, 16) / aperture
        blob_size = rng.uniform(100, 260)
        coverage = rng.uniform(0.2, 0.55)
        opacity = patterns.sample_blob_mask(rng, (side, side), blob_size, coverage)
        subject_depth = near_depth + 0.5 * tilt * ramp
        background_depth = np.full_like(ramp, far_depth)
        surfaces = [
            lens.Surface(_sample_texture(rng, photos, side, gamma), background_depth),
            lens.Surface(subject * opacity.reshape(side, side, 1), subject_depth),
        ]
        depth = np.where(opacity > scenes.OPACITY_THRESHOLD, subject_depth, background_depth)

    softness = float(rng.integers(2))  # a disc, or a Gaussian
    target_surfaces = []
    for surface in surfaces:
        defocus = abs(np.subtract.outer(focuses, surface.depth))
        target_surfaces.append(lens.Surface(surface.light, defocus.min(0)))
    views = [
        *lens.render_focal_stack(surfaces, focuses, aperture, softness),
        *lens.render_focal_stack(target_surfaces, np.zeros(1), aperture, softness),
    ]
    values = np.stack([255 * cv2.pow(view.clip(0, 1), 1 / gamma) for view in views])
    return Specimen(values[:-1], values[-1], depth)


def sample_aperture(rng: Generator, frame_count: int) -> float:
    """Sample an aperture that leaves no large gap between the focus of neighbouring frames.

    Args:
        rng: The random generator.
        frame_count: The number of evenly spaced frames.

    Returns:
        The blur radius, in pixels, of the nearest depth when the farthest is in focus.
    """
    return min(rng.uniform(6, 30), MAX_RADIUS_STEP_PIXELS * (frame_count - 1))


def warp_image(image: NDArray, transform: NDArray) -> NDArray:
    """Apply an affine transform with Lanczos interpolation.

    Args:
        image: (height, width) or (height, width, channels).
        transform: The 2x3 matrix that maps (x, y, 1) in `image` to (x, y) in the result.

    Returns:
        An image of the same size and dtype, mirrored at the borders; for the identity, `image`.
    """
    if np.allclose(transform, np.eye(2, 3)):
        return image
    size = image.shape[1::-1]
    return cv2.warpAffine(image, transform, size, None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT)


def _sample_transforms(rng: Generator, side: int, focuses: NDArray) -> NDArray:
    """Return the (frame_count, 2, 3) transforms of focus breathing and camera shake."""
    breathing = rng.uniform(-0.04, 0.04)
    shake_pixels = sample_log_uniform(rng, 0.3, 2)
    transforms = np.empty((len(focuses), 2, 3))
    for transform, focus in zip(transforms, focuses, strict=True):
        scale = 1 + breathing * (focus - 0.5)
        angle_degrees = rng.normal(0, 0.15)
        transform[:] = cv2.getRotationMatrix2D((side / 2, side / 2), angle_degrees, scale)
        transform[:, 2] += rng.normal(0, shake_pixels, 2)
    return transforms


def render_stack(
    seed: int,
    photos: Sequence[Photo],
    side: int = 288,
    *,
    frame_count: int | None = None,
    has_motion: bool | None = None,
) -> OrdinaryStack:
    """Render a stack with noise, and at times with motion, exposure drift or only one channel.

    Args:
        seed: Determines the scene, and each argument that is None.
        photos: The RGB textures.
        side: The width and height in pixels, a multiple of 4.
        frame_count: The number of frames.
        has_motion: Whether to add focus breathing and camera shake.

    Returns:
        The frames, with the image, transforms and gains from which they were rendered.
    """
    rng = np.random.default_rng([seed, 7])
    frame_count = frame_count or int(rng.choice(FRAME_COUNTS))
    if has_motion is None:
        has_motion = sample_bernoulli(rng, 0.4)
    focuses = np.linspace(0, 1, frame_count)
    aperture = sample_aperture(rng, frame_count)
    specimen = render_specimen(rng, photos, side, focuses, aperture)
    views = [*specimen.frames, specimen.sharp]
    if sample_bernoulli(rng, 0.2):
        views = [pixels.to_grayscale(view) for view in views]

    transforms = np.tile(np.eye(2, 3), (frame_count, 1, 1))
    if has_motion:
        transforms = _sample_transforms(rng, side, focuses)
    exposure_drift = rng.uniform(0.05, 0.3) if sample_bernoulli(rng, 0.4) else 0.0
    gains = 1 - exposure_drift * focuses
    noise_level = sample_log_uniform(rng, 0.5, 5)

    frames = []
    for view, transform, gain in zip(views[:-1], transforms, gains, strict=True):
        noise_sigma = noise_level * rng.uniform(0.85, 1.15)
        noise = rng.normal(0, noise_sigma, view.shape)
        frame = gain * warp_image(view, transform) + noise
        frames.append(pixels.saturate_cast(frame, np.dtype(np.uint8)))
    return OrdinaryStack(frames, views[-1], transforms, gains)
