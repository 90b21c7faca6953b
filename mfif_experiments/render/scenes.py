"""Composite textured layers through a thin lens.

Depth runs from 0 (near) to 1 (far) and is linear in inverse distance, so a layer's blur radius is
the aperture times the difference between its depth and the focus. Blur and compositing operate on
linear light.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

#: The exponent from stored values to linear light: the usual power-law approximation of sRGB.
GAMMA = 2.2
#: A pixel's true depth is that of the nearest layer whose opacity there exceeds this.
OPACITY_THRESHOLD = 0.5
#: A blur of a smaller radius, in pixels, is skipped.
MIN_BLUR_RADIUS_PIXELS = 0.15
#: A kernel of a smaller radius, in pixels, is supersampled.
MAX_SUPERSAMPLED_RADIUS_PIXELS = 4
#: The spacing, in log(1 + radius), of the blur levels between which a radius map is interpolated.
BLUR_LEVEL_SPACING = 0.35
#: A structure is thin if a square of this side, in pixels, does not fit inside it.
THIN_STRUCTURE_WIDTH_PIXELS = 9
#: A thin structure must be nearer than its surroundings by this fraction of the depth range.
MIN_THIN_STRUCTURE_DEPTH_STEP = 0.05


@dataclass(frozen=True)
class Layer:
    """A textured, partly transparent layer that covers the image.

    Attributes:
        light: Linear light, (height, width, channels), not premultiplied.
        alpha: The opacity, (height, width), from 0 to 1.
        depth: A scalar, or a (height, width) map.
    """

    light: NDArray
    alpha: NDArray
    depth: float | NDArray


def build_blur_kernel(radius: float, softness: float = 0.0) -> NDArray:
    """Build the point spread function of defocus.

    Args:
        radius: The radius of the disc, in pixels.
        softness: From 0, a disc with a hard edge, to 1, almost a Gaussian.

    Returns:
        A square float32 kernel with an odd side and a sum of 1.
    """
    half_width = int(np.ceil(radius * (1 + softness))) + 1
    width = 2 * half_width + 1
    supersampling = 8 if radius < MAX_SUPERSAMPLED_RADIUS_PIXELS else 1
    x = (np.arange(width * supersampling) + 0.5) / supersampling - half_width - 0.5
    distances = np.hypot(x, x[:, None])
    edge_width = max(1 / supersampling, 2 * softness * radius)
    disc: NDArray = np.clip((radius - distances) / edge_width + 0.5, 0, 1) + 1e-12
    if supersampling > 1:
        # A source pixel is a square, not a point, so light crosses its edge at any radius.
        box_size = (supersampling + 1, supersampling + 1)
        disc = cv2.blur(disc, box_size, borderType=cv2.BORDER_CONSTANT)
        disc = disc.reshape(width, supersampling, width, supersampling).sum((1, 3))
    return (disc / disc.sum()).astype(np.float32)


def apply_defocus(image: NDArray, radius: float | NDArray, softness: float = 0.0) -> NDArray:
    """Blur an image with a uniform or a spatially varying radius.

    Args:
        image: (height, width, channels). With a scalar `radius`, also (height, width).
        radius: In pixels: a scalar, or a (height, width) map. With a map, each pixel is
            interpolated between two uniformly blurred images.
        softness: As in `build_blur_kernel`.

    Returns:
        An image of the same shape and dtype. It is `image` itself if a scalar `radius` is less
        than `MIN_BLUR_RADIUS_PIXELS`.
    """
    if np.ndim(radius) == 0:
        if radius < MIN_BLUR_RADIUS_PIXELS:
            return image
        kernel = build_blur_kernel(float(radius), softness)
        return cv2.filter2D(image, -1, kernel).reshape(image.shape)
    levels: Any = np.log1p(radius) / BLUR_LEVEL_SPACING
    blurred = np.zeros_like(image)
    for level in range(int(levels.min()), int(levels.max()) + 2):
        weight: NDArray = np.maximum(1 - np.abs(levels - level), 0).astype(np.float32)
        level_radius = np.expm1(level * BLUR_LEVEL_SPACING)
        blurred += weight[..., None] * apply_defocus(image, level_radius, softness)
    return blurred


def render_layers(
    layers: Sequence[Layer], focus: float, aperture: float, softness: float = 0.0
) -> NDArray:
    """Render one frame: blur each layer, and composite it over the farther ones.

    Args:
        layers: From far to near.
        focus: The depth that is in focus.
        aperture: The blur radius, in pixels, per unit of depth. 0 gives the all-in-focus image.
        softness: As in `build_blur_kernel`.

    Returns:
        The gamma-encoded frame, (height, width, channels), from 0 to 1.
    """
    view = np.zeros_like(layers[0].light)
    for layer in layers:
        radius = aperture * np.abs(layer.depth - focus) if aperture else 0.0
        if layer.alpha.all():
            view = apply_defocus(layer.light, radius, softness)
            continue
        alpha = layer.alpha[..., None]
        rgba = apply_defocus(np.dstack([layer.light * alpha, alpha]), radius, softness)
        view = rgba[..., :-1] + (1 - rgba[..., -1:]) * view
    return np.clip(view, 0, 1) ** np.float32(1 / GAMMA)


def compute_visible_depth(layers: Sequence[Layer]) -> NDArray:
    """Compute the true depth map of a layered scene.

    Args:
        layers: From far to near.

    Returns:
        float32 (height, width): the depth of the nearest opaque layer, or 1 where there is none.
    """
    depth = np.ones(layers[0].alpha.shape, np.float32)
    for layer in layers:
        is_opaque = layer.alpha > OPACITY_THRESHOLD
        depth = np.where(is_opaque, layer.depth, depth).astype(np.float32)
    return depth


def find_thin_structures(depth: NDArray) -> NDArray:
    """Find narrow foreground structures, such as wires and hairs.

    Args:
        depth: A (height, width) map, from 0 (near) to 1 (far).

    Returns:
        A boolean mask of the structures that are narrower than `THIN_STRUCTURE_WIDTH_PIXELS`.
    """
    footprint = np.ones((THIN_STRUCTURE_WIDTH_PIXELS, THIN_STRUCTURE_WIDTH_PIXELS), np.uint8)
    depth_steps = cv2.morphologyEx(depth, cv2.MORPH_BLACKHAT, footprint)
    return depth_steps > MIN_THIN_STRUCTURE_DEPTH_STEP
