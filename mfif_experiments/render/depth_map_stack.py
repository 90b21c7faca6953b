"""Render a focal stack over a given depth map, with FoD500's camera.

The map is cut into slices of nearly equal blur, which are composited from far to near. A lens sees
a little around an outline, where a depth map shows nothing. So each slice continues, with its own
object's texture, behind whatever is nearer (Kraus and Strengert, Eurographics 2007).
All arithmetic is float64, so that every CPU gives the same 8-bit frames.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from mfif_experiments.render import builtin, lens, patterns, scenes
from mfif_experiments.render.depth_synthesis import FOD500_BLUR_RADIUS, FOD500_FOCUS_DISTANCES
from mfif_stack import pixels

#: The blur radius, in pixels, for a difference of 1/m between inverse distance and inverse focus.
RADIUS_PER_DIOPTER = FOD500_BLUR_RADIUS / np.ptp(1 / FOD500_FOCUS_DISTANCES)
#: The slices are this far apart in inverse distance, which is 0.035 pixels of blur radius.
SLICE_DIOPTERS = 0.1
#: Neighbouring pixels belong to different objects if their depths differ by this fraction.
MIN_OUTLINE_STEP = 0.03
#: A region of fewer pixels takes the texture of the nearest object.
MIN_OBJECT_PIXELS = 30
#: A slice continues this many pixels behind nearer ones: over twice the largest blur radius.
HIDDEN_PIXELS = 8


@dataclass(frozen=True)
class DepthSlice:
    """The part of a scene at one distance.

    Attributes:
        inverse_distance: In 1/m.
        window: The rows and columns of the image that `rgba` covers.
        rgba: Linear premultiplied RGBA, (window height, window width, 4).
    """

    inverse_distance: float
    window: tuple[slice, slice]
    rgba: NDArray


def label_objects(depth: NDArray) -> NDArray:
    """Segment a depth map at its discontinuities.

    Args:
        depth: Positive distances, (height, width).

    Returns:
        An integer label for each pixel. Labels are positive, but not consecutive. All are 0 if no
        smooth region has `MIN_OBJECT_PIXELS`.
    """
    log_depth = np.log(depth)
    steps = cv2.morphologyEx(log_depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_smooth = (steps < 2 * MIN_OUTLINE_STEP).view(np.uint8)
    _, components, statistics, _ = cv2.connectedComponentsWithStats(is_smooth, connectivity=4)
    labels: NDArray = np.asarray(components)
    labels = labels * (statistics[labels, cv2.CC_STAT_AREA] >= MIN_OBJECT_PIXELS)
    # An outline's pixels join the neighbour whose depth is most like their own.
    while labels.any() and not labels.all():
        padded_labels = np.pad(labels, 1)
        padded_depth = np.pad(log_depth, 1)
        best_labels = labels.copy()
        best_steps = np.where(labels > 0, -1, np.inf)
        for y, x in np.ndindex(3, 3):
            window = np.s_[y : y + len(labels), x : x + labels.shape[1]]
            step = abs(padded_depth[window] - log_depth)
            is_better = (padded_labels[window] > 0) & (step < best_steps)
            np.copyto(best_labels, padded_labels[window], where=is_better)
            np.copyto(best_steps, step, where=is_better)
        labels = best_labels
    return labels


def sample_textures(rng: Generator, texture_count: int, shape: tuple[int, int]) -> NDArray:
    """Sample tinted crops of the built-in photographs.

    Args:
        rng: The random generator.
        texture_count: The number of textures.
        shape: The (height, width) of each.

    Returns:
        Linear light, float64 (texture_count, height, width, 3).
    """
    textures = np.empty((texture_count, *shape, 3))
    for texture in textures:
        photo = builtin.load_photograph(str(rng.choice(builtin.PHOTOGRAPH_NAMES)))
        texture[:] = patterns.sample_tiled_crop(rng, photo, shape, zoom=rng.uniform(0.5, 1))
        texture *= rng.uniform(0.6, 1, 3)
    return textures.clip(0) ** scenes.GAMMA


def slice_scene(rng: Generator, depth: NDArray) -> list[DepthSlice]:
    """Give each object of a depth map a random texture, and cut the scene into slices.

    Args:
        rng: The random generator.
        depth: Distances in metres, (height, width).

    Returns:
        The slices from far to near.
    """
    distinct_labels, labels = np.unique(label_objects(depth), return_inverse=True)
    textures = sample_textures(rng, len(distinct_labels), depth.shape)
    slice_indices = np.rint(1 / (depth * SLICE_DIOPTERS)).astype(int)
    slices = []
    for index in np.unique(slice_indices).tolist():
        x, y, width, height = cv2.boundingRect((slice_indices == index).view(np.uint8))
        margin = 2 * HIDDEN_PIXELS
        rows = slice(max(y - margin, 0), y + height + margin)
        columns = slice(max(x - margin, 0), x + width + margin)
        indices = slice_indices[rows, columns]
        # An occluded pixel belongs to the closest pixel that is not in front of this slice.
        is_occluded = indices > index
        gaps, nearest = ndimage.distance_transform_edt(is_occluded, return_indices=True)
        is_in_slice = indices[*nearest] == index
        opacity = np.atleast_3d(is_in_slice & (gaps <= HIDDEN_PIXELS))
        nearest_labels = labels[rows, columns][*nearest]
        light = textures[:, rows, columns][nearest_labels, *np.indices(indices.shape)]
        rgba = np.dstack([light * opacity, opacity])
        slices.append(DepthSlice(index * SLICE_DIOPTERS, (rows, columns), rgba))
    return slices


def render_view(slices: list[DepthSlice], shape: tuple[int, int], focus_distance: float) -> NDArray:
    """Blur each slice by its defocus, and composite it over the farther ones.

    Args:
        slices: The result of `slice_scene`.
        shape: The (height, width) of the depth map.
        focus_distance: In metres.

    Returns:
        Linear light, float64 (height, width, 3).
    """
    view = np.zeros((*shape, 4))
    for depth_slice in slices:
        radius = RADIUS_PER_DIOPTER * abs(depth_slice.inverse_distance - 1 / focus_distance)
        kernel = lens.build_disc_kernel(round(radius, 3) or 1e-3).astype(np.float64)
        blurred = cv2.filter2D(depth_slice.rgba, -1, kernel)
        view[depth_slice.window] = blurred + (1 - blurred[..., 3:]) * view[depth_slice.window]
    return view[..., :3] / view[..., 3:]


def render_frames(seed: int, depth: NDArray) -> list[NDArray]:
    """Render a focal stack over a depth map.

    Args:
        seed: Determines the textures and the noise.
        depth: Distances in metres, (height, width).

    Returns:
        One noisy uint8 RGB frame for each of `FOD500_FOCUS_DISTANCES`.
    """
    rng = np.random.default_rng([seed, 500])
    slices = slice_scene(rng, depth)
    frames = []
    for focus_distance in FOD500_FOCUS_DISTANCES:
        light = render_view(slices, depth.shape, focus_distance)
        view = light.clip(0, 1) ** (1 / scenes.GAMMA)
        noise = rng.normal(0, builtin.NOISE_SIGMA, view.shape)
        frames.append(pixels.saturate_cast(255 * view + noise, np.dtype(np.uint8)))
    return frames
