"""Render curved and slanted surfaces through a thin lens, with exact variances for small blurs.

Far depths differ only by blurs of less than a pixel, so every small kernel here has the variance of
its disc, r^2 / 4. Depth is linear in inverse distance, from 0 (near) to 1 (far). Light is linear.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

#: The radii, in pixels, at which a surface is blurred. Any other radius is interpolated between
#: two of these levels, or clamped to the largest.
LEVEL_RADII = np.array([0, 0.5, 0.9, 1.3, 1.75, 2.3, 3, 3.9, 5, 6.5, 8.5, 11, 14, 18, 23])
#: From these radii on, in pixels, a blur is computed at 1/2 and at 1/4 resolution, to save time.
HALF_RESOLUTION_RADIUS = 4.5
QUARTER_RESOLUTION_RADIUS = 10
#: The number of samples across the pupil over which a kernel is integrated.
PUPIL_SAMPLE_COUNT = 96


@dataclass(frozen=True)
class Surface:
    """A textured surface with a depth at each pixel.

    Attributes:
        light: Linear premultiplied RGBA, (height, width, 4). The farthest surface is opaque, and
            may have any number of channels if it is the only one.
        depth: (height, width).
        window: The rows and columns of the frame that the surface covers.
    """

    light: NDArray
    depth: NDArray
    window: tuple[slice, slice] = np.s_[:, :]


@cache
def build_disc_kernel(radius: float, softness: float = 0) -> NDArray:
    """Build a blur kernel as the mean of the shifts within a disc, each by cubic interpolation.

    The cubic (Keys, a = -0.5) reproduces parabolas, so the kernel keeps the disc's variance.

    Args:
        radius: The radius of the disc, in pixels.
        softness: From 0, a uniform disc, to 1, a bell with the same variance.

    Returns:
        A square float32 kernel with an odd side and a sum of 1. It is cached: do not modify it.
    """
    shifts = (np.arange(PUPIL_SAMPLE_COUNT) + 0.5) / PUPIL_SAMPLE_COUNT * 2 - 1
    pupil_radii = np.hypot(shifts, shifts[:, None])
    pupil = (pupil_radii < 1) * np.exp(-5 * softness * pupil_radii**2)  # (samples, samples)
    variance = (pupil * shifts**2).sum() / pupil.sum()
    shifts *= radius / 2 / np.sqrt(variance)

    half_width = int(np.ceil(radius * (1 + 0.6 * softness))) + 1
    taps = np.arange(-half_width, half_width + 1)
    distances = np.abs(shifts[:, None] - taps)  # (samples, taps)
    inner_weights = (1.5 * distances - 2.5) * distances * distances + 1
    outer_weights = -0.5 * (distances - 1) * np.minimum(distances - 2, 0) ** 2
    cubic_weights = np.where(distances < 1, inner_weights, outer_weights)
    kernel = cubic_weights.T @ pupil @ cubic_weights  # (taps, taps)
    return (kernel / kernel.sum()).astype(np.float32)


def _blur_at_level(image: NDArray, level: int, softness: float) -> NDArray:
    """Blur `image` with the radius `LEVEL_RADII[level]`."""
    if level == 0:
        return image
    radius = LEVEL_RADII[level]
    if radius < HALF_RESOLUTION_RADIUS:
        return cv2.filter2D(image, -1, build_disc_kernel(radius, softness))
    factor = 2 if radius < QUARTER_RESOLUTION_RADIUS else 4
    reduced = cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    # Downsampling and upsampling add variance, so the kernel is correspondingly smaller.
    reduced_radius = np.sqrt((radius / factor) ** 2 - 1)
    reduced = cv2.filter2D(reduced, -1, build_disc_kernel(reduced_radius, softness))
    return cv2.resize(reduced, image.shape[1::-1])


def render_focal_stack(
    surfaces: list[Surface], focuses: NDArray, aperture: float, softness: float = 0
) -> NDArray:
    """Render one frame for each focus depth.

    Args:
        surfaces: From far to near. The first fills the frame. The sides of each are multiples of
            4, and include a margin for its blur.
        focuses: (frame_count,): the depth that is in focus in each frame.
        aperture: The blur radius, in pixels, per unit of difference between depth and focus.
        softness: As in `build_disc_kernel`.

    Returns:
        Linear light without alpha, float32 (frame_count, height, width, channels).
    """
    views = np.empty((len(focuses), *surfaces[0].light.shape), np.float32)
    focus_planes = focuses.reshape(-1, 1, 1)
    level_indices = np.arange(len(LEVEL_RADII))
    for surface in surfaces:
        is_background = surface is surfaces[0]
        height, width = surface.depth.shape
        depth = surface.depth if is_background else surface.depth[2::4, 2::4]
        radii = aperture * abs(depth - focus_planes)
        # Variances add linearly in a mixture, so the interpolation is in the squared radius.
        level_maps = np.interp(radii**2, LEVEL_RADII**2, level_indices).astype(np.float32)
        min_level = int(level_maps.min())
        max_level = int(np.ceil(level_maps.max()))
        levels = range(min_level, max_level + 1)
        blurred = [_blur_at_level(surface.light, level, softness) for level in levels]
        # With each pixel's levels interleaved along x, `remap` interpolates between two of them.
        interleaved = np.stack([np.atleast_3d(image) for image in blurred], 2)
        interleaved = interleaved.reshape(height, -1, interleaved.shape[-1])
        y, x = np.indices((height, width), np.float32)
        x = x * len(levels) - min_level
        for view, level_map in zip(views, level_maps, strict=True):
            level_x = x + cv2.resize(level_map, (width, height))
            light = cv2.remap(interleaved, level_x, y, cv2.INTER_LINEAR)
            if not is_background:
                transparency = 1 - light[..., 3]
                light += view[surface.window] * cv2.merge([transparency] * 4)
            view[surface.window] = np.atleast_3d(light)
    return views[..., :3]
