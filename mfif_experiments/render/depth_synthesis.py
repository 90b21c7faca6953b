"""Focal stacks with true depth, for training: layered, slanted and RGB-D scenes, any camera.

A *position* runs from 0 at the first frame to 1 at the last, linearly in the frame index. Surfaces
are sampled as positions and then converted to depths, so that each interval between two frames is
equally likely however unevenly the frames are spaced.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments.render import lens, ordinary, patterns, scenes, specimens
from mfif_experiments.render.photos import Photo, choose_photo, partition_photos
from mfif_experiments.render.sampling import sample_bernoulli, sample_category, sample_log_uniform
from mfif_experiments.render.synthesis import sample_surface
from mfif_stack import pixels

#: The focus distances of the five frames of a FoD500 stack, in metres.
FOD500_FOCUS_DISTANCES = np.array([0.1, 0.15, 0.3, 0.7, 1.5])
#: The blur radius, in pixels, of the farthest focus distance in the nearest frame. It follows from
#: the thin-lens model with the aperture, field of view and resolution in `tracing`.
FOD500_BLUR_RADIUS = 3.26


@dataclass(frozen=True)
class DepthScene:
    """A noise-free focal stack with its true depth.

    Attributes:
        frames: (frame_count, height, width, 3), from 0 to 255, focused from near to far.
        focuses: (frame_count,): each frame's focus. It is linear in inverse distance, and runs
            from 0 in the first frame to 1 in the last.
        depth: (height, width), on the scale of `focuses`. It can exceed their range.
        distance_ratio: The farthest focus distance divided by the nearest.
        blur_radius: The blur radius, in pixels, of a point at depth 1 in the first frame.
        is_fluorescent: Whether the values are linear in the photon count, as in a microscope.
    """

    frames: NDArray
    focuses: NDArray
    depth: NDArray
    distance_ratio: float
    blur_radius: float
    is_fluorescent: bool = False


def convert_depth_to_distance(depth: NDArray, distance_ratio: float) -> NDArray:
    """Convert normalized inverse distances to distances.

    Args:
        depth: Depths or focuses of a `DepthScene`, of any shape.
        distance_ratio: That scene's farthest focus distance divided by its nearest.

    Returns:
        Distances of the same shape, in units of the nearest focus distance.
    """
    return 1 / (1 - depth * (1 - 1 / distance_ratio))


def render_specimen_scene(
    rng: Generator, photos: Sequence[Photo], side: int, frame_count: int
) -> DepthScene:
    """Render a hairy, fluorescent or layered specimen with even focus steps, as on a macro rail.

    Args:
        rng: The random generator.
        photos: RGB photographs. RGB-D ones are ignored.
        side: The width and height in pixels, a multiple of 4.
        frame_count: At least 2.

    Returns:
        A scene with uint8 frames, or float16 frames if it is fluorescent.
    """
    masked_photos, _ = partition_photos(photos)
    focuses = np.linspace(0, 1, frame_count)
    blur_radius = sample_log_uniform(rng, 3 + frame_count / 4, 14 + 1.5 * frame_count)
    render_specimen = specimens.choose_renderer(rng, (0.08, 0.54, 0.38))
    specimen = render_specimen(rng, masked_photos, side, focuses, blur_radius)
    distance_ratio = sample_log_uniform(rng, 1.1, 3)
    return DepthScene(
        specimen.frames,
        focuses,
        specimen.depth,
        distance_ratio,
        blur_radius,
        specimen.is_fluorescent,
    )


def render_ordinary_scene(
    rng: Generator, photos: Sequence[Photo], side: int, frame_count: int
) -> DepthScene:
    """Render a flat or tilted subject, at times of low contrast, with even focus steps.

    Args:
        rng: The random generator.
        photos: RGB photographs. RGB-D ones are ignored.
        side: The width and height in pixels, a multiple of 4.
        frame_count: At least 2.

    Returns:
        A scene with uint8 frames.
    """
    masked_photos, _ = partition_photos(photos)
    focuses = np.linspace(0, 1, frame_count)
    aperture = ordinary.sample_aperture(rng, frame_count)
    specimen = ordinary.render_specimen(rng, masked_photos, side, focuses, aperture)
    frames = pixels.saturate_cast(specimen.frames, np.dtype(np.uint8))
    distance_ratio = sample_log_uniform(rng, 1.1, 3)
    return DepthScene(frames, focuses, specimen.depth, distance_ratio, aperture)


def _replace_detail(rng: Generator, image: NDArray) -> NDArray:
    """Keep a photograph's shading, and give it a fine lattice, fine noise or no detail at all."""
    sigma = sample_log_uniform(rng, 3, 30)
    shading = cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma)
    pattern = rng.standard_normal(image.shape[:2])
    if sample_bernoulli(rng, 0.7):
        rows, columns = np.indices(image.shape[:2])
        frequency = 2 * np.pi / sample_log_uniform(rng, 2.5, 7)
        wave_count = int(rng.integers(1, 4))
        angles = np.pi * (rng.random() + np.arange(wave_count) / wave_count)
        pattern *= 0.2
        for angle in angles:
            projection = rows * np.sin(angle) + columns * np.cos(angle)
            pattern += np.cos(frequency * projection)
    contrast = sample_log_uniform(rng, 0.02, 0.2) if sample_bernoulli(rng, 0.6) else 0
    modulation = np.atleast_3d(1 + contrast * pattern)
    return pixels.saturate_cast(shading * modulation, np.dtype(np.uint8))


def sample_patterned_photos(rng: Generator, photos: Sequence[Photo]) -> list[Photo]:
    """Sample textures for a scene with periodic or textureless surfaces.

    Args:
        rng: The random generator.
        photos: RGB photographs. RGB-D ones are ignored.

    Returns:
        Three photographs: one unchanged, and two whose detail is replaced by a synthetic pattern.
    """
    masked_photos, _ = partition_photos(photos)
    unchanged, *originals = [choose_photo(rng, masked_photos) for _ in range(3)]
    patterned = [(_replace_detail(rng, image), mask) for image, mask in originals]
    return [unchanged, *patterned]


def _sample_camera(rng: Generator, frame_count: int) -> tuple[NDArray, float, float]:
    """Return a `DepthScene`'s `focuses`, `distance_ratio` and `blur_radius`."""
    if sample_bernoulli(rng, 0.55) and frame_count == len(FOD500_FOCUS_DISTANCES):
        diopters = 1 / FOD500_FOCUS_DISTANCES
        focuses = (diopters - diopters[0]) / (diopters[-1] - diopters[0])
        fod500_ratio = FOD500_FOCUS_DISTANCES[-1] / FOD500_FOCUS_DISTANCES[0]
        return focuses, fod500_ratio, FOD500_BLUR_RADIUS * sample_log_uniform(rng, 0.75, 1.6)
    distance_ratio = sample_log_uniform(rng, 1.5, 20)
    step_count = frame_count - 1
    steps = np.ones(step_count)
    if sample_bernoulli(rng, 0.5):  # even steps in distance, or in its logarithm, are uneven here
        exponents = -np.linspace(0, 1, step_count) * rng.uniform(0.3, 1)
        steps = distance_ratio**exponents
        jitter_sigma = rng.choice([0, 0.3])
        steps *= np.exp(rng.normal(0, jitter_sigma, step_count))
    max_blur_radius = 12 + frame_count * rng.choice([0.5, 0.5, 2.5])
    blur_radius = sample_log_uniform(rng, 2.5, max_blur_radius)
    focuses = np.r_[0, np.cumsum(steps)] / steps.sum()
    return focuses, distance_ratio, blur_radius


def _convert_position_to_depth(positions: NDArray, focuses: NDArray) -> NDArray:
    """Interpolate `focuses` at `positions`, extrapolating the end steps to positions -1 and 2."""
    step_count = len(focuses) - 1
    min_depth = focuses[0] - focuses[1] * step_count
    max_depth = 1 + (1 - focuses[-2]) * step_count
    knot_positions = np.r_[-1, np.linspace(0, 1, len(focuses)), 2]
    knot_depths = np.r_[min_depth, focuses, max_depth]
    return np.interp(positions, knot_positions, knot_depths).astype(np.float32)


def _sample_texture(rng: Generator, photos: Sequence[Photo], side: int, zoom: float) -> NDArray:
    """Return opaque RGBA light, (side, side, 4), with a random scale and brightness."""
    light = sample_surface(rng, photos, side, zoom * sample_log_uniform(rng, 0.45, 1.3))
    brightness = np.float32(rng.uniform(0.4, 1))
    return cv2.cvtColor(light * brightness, cv2.COLOR_RGB2RGBA)


def _sample_rgbd_background(
    rng: Generator, rgbd_photos: Sequence[Photo], side: int
) -> tuple[NDArray, NDArray]:
    """Return the RGBA light and the position map of a crop of an RGB-D photograph."""
    image, depth = choose_photo(rng, rgbd_photos)
    rgbd = np.dstack([image, depth * 255])
    rgbd = patterns.sample_tiled_crop(rng, rgbd, (side, side), zoom=rng.uniform(0.5, 0.9))
    near, far = np.sort(rng.uniform([-0.1, 0.5], [0.5, 1.1]))
    depth = rgbd[..., 3]
    positions = near + (far - near) * (depth - depth.min()) / (np.ptp(depth) + 0.02)
    light = rgbd[..., :3].clip(0) ** scenes.GAMMA
    return cv2.cvtColor(light, cv2.COLOR_RGB2RGBA), positions


def _sample_smooth_background(
    rng: Generator, photos: Sequence[Photo], side: int, zoom: float
) -> tuple[NDArray, NDArray]:
    """Return the RGBA light and the position map of a smooth surface, which is usually far."""
    position_range = (0.7, 1.04) if sample_bernoulli(rng, 0.7) else (0.2, 1.1)
    mean_position = rng.uniform(*position_range)
    height_map = patterns.sample_height_map(rng, side)
    max_amplitude = rng.choice([0.2, 1.2])
    positions = mean_position + height_map * sample_log_uniform(rng, 0.02, max_amplitude)
    return _sample_texture(rng, photos, side, zoom), positions


def _sample_silhouette(rng: Generator, photos: Sequence[Photo], side: int) -> NDArray:
    """Return the (side, side) opacity of a polygon, an ellipse, a rod or a photographed object."""
    kind = sample_category(rng, {"object": 0.2, "polygon": 0.65, "ellipse": 1})
    if kind == "object":
        _, mask = choose_photo(rng, photos)
        return cv2.resize(mask, (side, side), interpolation=cv2.INTER_AREA) / 255
    vertex_count = int(rng.integers(4, 8)) if kind == "polygon" else 40
    jitter = rng.uniform(-0.25, 0.25, vertex_count)
    turns = (np.arange(vertex_count) + jitter) / vertex_count + rng.random()
    points = np.exp(2j * np.pi * turns)
    aspect_ratios = [1, rng.uniform(0.5, 1), sample_log_uniform(rng, 0.06, 0.5)]
    aspect_ratio = rng.choice(aspect_ratios, p=[0.35, 0.4, 0.25])
    rotation = np.exp(2j * np.pi * rng.random())
    points = (points.real + 1j * aspect_ratio * points.imag) * rotation
    vertices = (np.c_[points.real, points.imag] + 1) * 2 * side
    supersampled = np.zeros((4 * side, 4 * side), np.uint8)
    cv2.fillPoly(supersampled, [vertices.astype(np.int32)], 255)
    return cv2.resize(supersampled, (side, side), interpolation=cv2.INTER_AREA) / 255


def _sample_object_mask(rng: Generator, photos: Sequence[Photo], side: int) -> NDArray:
    """Return a square opacity mask: a silhouette smaller than `side`, or wires that span it."""
    object_side = 4 * int(sample_log_uniform(rng, 5, side / 4.5))
    if sample_bernoulli(rng, 0.08):
        wire_count = int(rng.integers(1, 4))
        max_width = sample_log_uniform(rng, 2, 9)
        return patterns.sample_wire_mask(rng, (side, side), wire_count, max_width)
    return _sample_silhouette(rng, photos, object_side)


def _sample_placement(
    rng: Generator, object_side: int, frame_side: int
) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Place an object on a 4-pixel grid; return the overlap in frame and in object coordinates."""
    min_cell = -object_side // 8
    max_cell = (frame_side - object_side // 2) // 4
    top, left = (4 * rng.integers(min_cell, max_cell, 2)).tolist()
    rows = slice(max(top, 0), min(top + object_side, frame_side))
    columns = slice(max(left, 0), min(left + object_side, frame_side))
    object_rows = slice(rows.start - top, rows.stop - top)
    object_columns = slice(columns.start - left, columns.stop - left)
    return (rows, columns), (object_rows, object_columns)


def _encode_view(view: NDArray, sigma: float) -> NDArray:
    """Apply the Gaussian blur of the lens and the sensor, and gamma-encode to uint8."""
    if sigma:
        view = cv2.GaussianBlur(view, (0, 0), sigma)
    encoded = np.maximum(view, 1e-9) ** np.float32(1 / scenes.GAMMA)
    return cv2.convertScaleAbs(encoded, alpha=255)


def render_depth_scene(
    rng: Generator, photos: Sequence[Photo], side: int, frame_count: int
) -> DepthScene:
    """Render curved objects in front of a smooth or an RGB-D background, with a random camera.

    Args:
        rng: The random generator.
        photos: RGB photographs with object masks, and optionally RGB-D photographs.
        side: The width and height in pixels, a multiple of 4.
        frame_count: At least 2. With 5, the camera is often FoD500's.

    Returns:
        A scene with uint8 frames.
    """
    masked_photos, rgbd_photos = partition_photos(photos)
    focuses, distance_ratio, blur_radius = _sample_camera(rng, frame_count)
    zoom = sample_log_uniform(rng, 1, 2) if sample_bernoulli(rng, 0.15) else 1.0

    if rgbd_photos and sample_bernoulli(rng, 0.15):
        light, background_positions = _sample_rgbd_background(rng, rgbd_photos, side)
        object_count = int(rng.integers(3))
    else:
        light, background_positions = _sample_smooth_background(rng, masked_photos, side, zoom)
        max_object_count = rng.choice([7, 18]) * side // 160
        object_count = int(rng.integers(0, max_object_count + 1))
    depth = _convert_position_to_depth(background_positions, focuses)
    surfaces = [lens.Surface(light, depth.copy())]

    max_radius = min(blur_radius * 0.9, lens.LEVEL_RADII[-1])
    margin = 4 * int(max_radius / 4 + 1)
    max_position = max(np.median(background_positions), 0)
    object_positions = np.sort(rng.uniform(-0.05, max_position, object_count))
    for mean_position in object_positions[::-1]:
        alpha = _sample_object_mask(rng, masked_photos, side)
        alpha = np.pad(alpha, margin).astype(np.float32)
        object_side = len(alpha)
        window, object_window = _sample_placement(rng, object_side, side)
        height_map = patterns.sample_height_map(rng, object_side)
        positions = mean_position + height_map * sample_log_uniform(rng, 0.01, 0.25)
        object_depth = _convert_position_to_depth(positions, focuses)[object_window]
        light = _sample_texture(rng, masked_photos, object_side, zoom) * alpha[..., None]
        surfaces.append(lens.Surface(light[object_window], object_depth, window))
        is_opaque = alpha[object_window] > scenes.OPACITY_THRESHOLD
        np.copyto(depth[window], object_depth, where=is_opaque)

    softness = rng.choice([0, 0, 0.5, 1])
    views = lens.render_focal_stack(surfaces, focuses, blur_radius, softness)
    sigma = rng.choice([0, rng.uniform(0.3, 0.6), rng.uniform(0.3, 1)])
    frames = np.stack([_encode_view(view, sigma) for view in views])
    return DepthScene(frames, focuses, depth, distance_ratio, blur_radius)
