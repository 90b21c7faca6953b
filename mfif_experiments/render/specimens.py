"""Training scenes of typical subjects: layered, hairy, printed or fluorescent.

Depth and focus are defined as in `scenes`. The target image shows each surface as its sharpest
frame does, so that a network is never trained to produce detail that no frame contains.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments.render import lens, patterns, scenes
from mfif_experiments.render.photos import Photo
from mfif_experiments.render.sampling import sample_bernoulli, sample_category, sample_log_uniform
from mfif_experiments.render.synthesis import apply_lens_softness, sample_layers, sample_surface

#: A surface's smallest blur radius, in pixels, is removed from the target image below the first
#: value, and kept in full above the second.
RESIDUAL_BLUR_RANGE_PIXELS = (0.9, 1.8)
#: The cumulative probabilities of the types of fluorescent structure.
EMITTER_DISTRIBUTION = {"beads": 0.3, "filaments": 0.5, "tissue": 1}
#: A pixel is empty if no structure's dominance (about 0 to 1) reaches this there.
MIN_DOMINANCE = 2e-3


@dataclass(frozen=True)
class Specimen:
    """A noise-free focal stack with its ground truth.

    Attributes:
        frames: (frame_count, height, width, 3), from 0 to 255.
        sharp: The target image, (height, width, 3), from 0 to 255.
        depth: The true depth, (height, width).
        is_fluorescent: Whether the values are linear in the photon count, as in a microscope.
    """

    frames: NDArray
    sharp: NDArray
    depth: NDArray
    is_fluorescent: bool = False


#: The signature of the `render_*_specimen` functions: (rng, photos, side, focuses, aperture).
SpecimenRenderer = Callable[[Generator, Sequence[Photo], int, NDArray, float], Specimen]


def _compute_residual_defocus(depth: float | NDArray, focuses: NDArray, aperture: float) -> NDArray:
    """Return the depth difference to the nearest focus, faded to 0 where its blur is negligible."""
    differences = np.subtract.outer(focuses.astype(np.float32), depth)
    defocus = np.abs(differences).min(0)
    weight = np.interp(defocus * aperture, RESIDUAL_BLUR_RANGE_PIXELS, (0, 1))
    return (defocus * weight).astype(np.float32)


def _build_specimen(rng: Generator, views: list[NDArray], depth: NDArray) -> Specimen:
    """Quantize gamma-encoded views (0 to 1) to uint8. The last view is the target image."""
    views = apply_lens_softness(rng, views, probability=0.25)
    values = np.stack([cv2.convertScaleAbs(view, alpha=255) for view in views])
    return Specimen(values[:-1], values[-1], depth)


def _sample_background(rng: Generator, photos: Sequence[Photo], side: int) -> NDArray:
    """Return the linear light of a photograph or of a plain backdrop, from black to white."""
    if sample_bernoulli(rng, 0.6):
        return sample_surface(rng, photos, side, zoom=sample_log_uniform(rng, 0.6, 2))
    dark_level = sample_log_uniform(rng, 0.002, 0.1)
    bright_level = rng.uniform(0.1, 0.95)
    level = rng.choice([dark_level, bright_level])
    shading = 1 + rng.normal(0, 0.12) * patterns.sample_ramp(rng, (side, side))[..., None]
    tint = rng.uniform(0.8, 1, 3)
    return (level * tint * shading).astype(np.float32) ** scenes.GAMMA


def _sample_hair_mask(
    rng: Generator, side: int, roots: NDArray, max_length: float, max_width: float
) -> NDArray:
    """Return the opacity of curved hairs that start at the (x, y) rows of `roots`."""
    supersampling = 2
    mask = np.zeros((supersampling * side, supersampling * side), np.uint8)
    vertex_scale = supersampling * 2**patterns.SUBPIXEL_BITS
    positions = np.linspace(0, 1, 9)
    mean_angle = rng.uniform(0, 2 * np.pi)
    angle_sigma = rng.choice([0.4, 3])
    for x, y in roots:
        root_angle = mean_angle + rng.normal(0, angle_sigma)
        is_curved = rng.choice([0, 1])
        angles = root_angle + is_curved * rng.normal(0, 0.5) * positions
        length = max_length * rng.uniform(0.4, 1)
        path = x + 1j * y + length * positions * np.exp(1j * angles)
        vertices = (vertex_scale * np.c_[path.real, path.imag]).astype(np.int32)
        width = supersampling * max_width * rng.uniform(0.5, 1)
        thickness = max(round(width), 1)
        cv2.polylines(mask, [vertices], False, 255, thickness, cv2.LINE_AA, patterns.SUBPIXEL_BITS)
    return cv2.resize(mask, (side, side), interpolation=cv2.INTER_AREA) / np.float32(255)


def _sample_flat_layers(rng: Generator, photos: Sequence[Photo], side: int) -> list[scenes.Layer]:
    """Return `sample_layers`, at times with another background or an extra layer of wires."""
    zoom = sample_log_uniform(rng, 1, 2) if sample_bernoulli(rng, 0.2) else 1
    layers = sample_layers(rng, photos, side, zoom)
    if sample_bernoulli(rng, 0.3):
        layers[0] = replace(layers[0], light=_sample_background(rng, photos, side))
    if sample_bernoulli(rng, 0.4):
        wire_count = int(rng.integers(1, 5))
        max_width = sample_log_uniform(rng, 1.5, 6)
        alpha = patterns.sample_wire_mask(rng, (side, side), wire_count, max_width)
        light = sample_surface(rng, photos, side, zoom=1)
        layers.append(scenes.Layer(light, alpha, depth=rng.random()))
    return layers


def render_layered_specimen(
    rng: Generator, photos: Sequence[Photo], side: int, focuses: NDArray, aperture: float
) -> Specimen:
    """Render flat objects and wires, most of which are exactly in focus in some frame.

    Args:
        rng: The random generator.
        photos: RGB photographs with object masks.
        side: The width and height, in pixels.
        focuses: (frame_count,): the depth that is in focus in each frame, in ascending order.
        aperture: The blur radius, in pixels, per unit of depth.

    Returns:
        A uint8 specimen. Its farthest and its nearest layer may lie outside the focus range.
    """
    layers = _sample_flat_layers(rng, photos, side)
    for index, layer in enumerate(layers):
        if np.ndim(layer.depth) == 0 and sample_bernoulli(rng, 0.85):
            frame_index = np.abs(focuses - layer.depth).argmin()
            layers[index] = replace(layer, depth=focuses[frame_index])
    if sample_bernoulli(rng, 0.15):
        min_radius = sample_log_uniform(rng, 2, 16)
        layers[0] = replace(layers[0], depth=focuses[-1] + min_radius / aperture)
    layers[1:] = sorted(layers[1:], key=lambda layer: -float(layer.depth))
    if len(layers) > 1 and sample_bernoulli(rng, 0.08):
        min_radius = sample_log_uniform(rng, 2, 12)
        layers[-1] = replace(layers[-1], depth=focuses[0] - min_radius / aperture)

    softness = rng.choice([0, 0, rng.random()])
    target_layers = [
        replace(layer, depth=_compute_residual_defocus(layer.depth, focuses, aperture))
        for layer in layers
    ]
    views = [scenes.render_layers(layers, focus, aperture, softness) for focus in focuses]
    views.append(scenes.render_layers(target_layers, 0, aperture, softness))
    return _build_specimen(rng, views, scenes.compute_visible_depth(layers))


def _sample_hairy_body(
    rng: Generator, photos: Sequence[Photo], side: int, mean_depth: float
) -> list[scenes.Layer]:
    """Return a domed body and up to three layers of its hairs, each with a depth map."""
    blob_size = sample_log_uniform(rng, 70, 220)
    coverage = rng.uniform(0.12, 0.5)
    body_mask = patterns.sample_blob_mask(rng, (side, side), blob_size, coverage)
    dome = cv2.GaussianBlur(body_mask, (0, 0), 12)
    body_depth = mean_depth + rng.uniform(0, 0.4) * (0.5 - dome)
    body_depth = body_depth + 0.1 * patterns.sample_height_map(rng, side)
    shading = 1 - rng.uniform(0, 0.9) * (1 - dome)
    texture = sample_surface(rng, photos, side, zoom=sample_log_uniform(rng, 0.6, 1.5))
    layers = [scenes.Layer(texture * shading[..., None], body_mask, body_depth)]

    dark_level = sample_log_uniform(rng, 0.01, 0.2)
    bright_level = rng.uniform(0.2, 1.3)
    brightness = rng.choice([dark_level, bright_level])
    min_tint = rng.random()
    color = brightness * rng.uniform(min_tint, 1, 3)
    hair_count = int(sample_log_uniform(rng, 2, 40))
    max_length = sample_log_uniform(rng, 25, 130)
    max_width = sample_log_uniform(rng, 0.7, 3)
    body_points = np.argwhere(body_mask > scenes.OPACITY_THRESHOLD)[:, ::-1]
    if not body_points.size:
        return layers
    hair_layer_count = rng.choice([0, 1, 2, 3])
    for elevation in np.sort(rng.uniform(0.02, 0.3, hair_layer_count)):
        roots = rng.choice(body_points, hair_count)
        hair_mask = _sample_hair_mask(rng, side, roots, max_length, max_width)
        gloss = 1 + patterns.sample_height_map(rng, side)[..., None] * rng.uniform(0, 1.2)
        depth_variation = patterns.sample_height_map(rng, side) * rng.uniform(0, 0.35)
        hair_depth = (body_depth - elevation + depth_variation).astype(np.float32)
        hair_light = (color * gloss).astype(np.float32)
        layers.append(scenes.Layer(hair_light, hair_mask, hair_depth))
    return layers


def _insert_layer(layer: scenes.Layer, depth_buffer: NDArray) -> lens.Surface:
    """Return the part of `layer` in front of `depth_buffer`, and update that buffer in place."""
    visibility = np.clip((depth_buffer - layer.depth) * 50 + 1, 0, 1)
    alpha = layer.alpha * visibility
    rgba = cv2.cvtColor(layer.light, cv2.COLOR_RGB2RGBA) * alpha[..., None].astype(np.float32)
    np.copyto(depth_buffer, layer.depth, where=alpha > scenes.OPACITY_THRESHOLD)
    return lens.Surface(rgba, np.asarray(layer.depth))


def render_hairy_specimen(
    rng: Generator, photos: Sequence[Photo], side: int, focuses: NDArray, aperture: float
) -> Specimen:
    """Render one or two curved, hairy bodies in front of a background.

    Args:
        rng: The random generator.
        photos: RGB photographs.
        side: The width and height in pixels, a multiple of 4.
        focuses: (frame_count,): the depth that is in focus in each frame.
        aperture: The blur radius, in pixels, per unit of depth.

    Returns:
        A uint8 specimen. The background and the bodies may lie outside the focus range.
    """
    background_range = (0.55, 1) if sample_bernoulli(rng, 0.6) else (1, 1.8)
    background_depth = rng.uniform(*background_range)
    height_map = patterns.sample_height_map(rng, side)
    depth = background_depth + height_map * sample_log_uniform(rng, 0.03, 0.7)
    background = cv2.cvtColor(_sample_background(rng, photos, side), cv2.COLOR_RGB2RGBA)
    surfaces = [lens.Surface(background, depth.copy())]

    min_depth = rng.choice([0.1, 0.1, -0.4])
    max_depth = min(background_depth, 1) - 0.1
    body_count = rng.choice([1, 1, 2])
    body_depths = np.sort(rng.uniform(min_depth, max_depth, body_count))
    for body_depth in body_depths[::-1]:
        surfaces.extend(
            _insert_layer(layer, depth)
            for layer in _sample_hairy_body(rng, photos, side, body_depth)
        )

    softness = rng.choice([0, 0, 0.5, 1])
    target_surfaces = [
        replace(surface, depth=_compute_residual_defocus(surface.depth, focuses, aperture))
        for surface in surfaces
    ]
    linear_views = [
        *lens.render_focal_stack(surfaces, focuses, aperture, softness),
        *lens.render_focal_stack(target_surfaces, np.zeros(1), aperture, softness),
    ]
    views = [cv2.pow(view.clip(0, 1), 1 / scenes.GAMMA) for view in linear_views]
    return _build_specimen(rng, views, depth)


def _sample_print_pattern(rng: Generator, side: int) -> NDArray:
    """Return a two-level pattern from 0 to 1: stripes, a grid, a checkerboard or random cells."""
    y, x = np.indices((side, side))
    cell_width, cell_height = rng.integers(3, 14, 2).tolist()
    columns = x // cell_width % 2
    rows = y // cell_height % 2
    bits = rng.integers(2, size=(side, side), dtype=np.uint8)
    cells = cv2.resize(bits, None, None, cell_width, cell_height, cv2.INTER_NEAREST)
    candidates = [columns, columns & rows, columns ^ rows, cells[:side, :side]]
    pattern = candidates[int(rng.integers(len(candidates)))].astype(np.float32)
    angle_degrees = rng.uniform(0, 180) if sample_bernoulli(rng, 0.5) else 0
    rotation = cv2.getRotationMatrix2D((side / 2, side / 2), angle_degrees, 1)
    return cv2.warpAffine(pattern, rotation, (side, side), borderMode=cv2.BORDER_REFLECT)


def render_printed_specimen(
    rng: Generator, photos: Sequence[Photo], side: int, focuses: NDArray, aperture: float
) -> Specimen:
    """Render a slanted print or test chart.

    Args:
        rng: The random generator.
        photos: Unused; it is part of the `SpecimenRenderer` signature.
        side: The width and height in pixels, a multiple of 4.
        focuses: (frame_count,): the depth that is in focus in each frame.
        aperture: The blur radius, in pixels, per unit of depth.

    Returns:
        A uint8 specimen. Its target image has no residual defocus, because a two-level pattern
        can be recovered even between the focus depths of two frames.
    """
    gamma = rng.choice([1, scenes.GAMMA])
    tint = rng.uniform(0.8, 1, 3) if sample_bernoulli(rng, 0.5) else np.ones(3)
    ink_level = rng.uniform(0.03, 0.4)
    paper_level = rng.uniform(0.6, 0.95)
    levels = ink_level + (paper_level - ink_level) * _sample_print_pattern(rng, side)
    values = np.multiply.outer(levels, tint)
    light = (values**gamma).astype(np.float32)
    depth = patterns.sample_ramp(rng, (side, side))
    surface = lens.Surface(cv2.cvtColor(light, cv2.COLOR_RGB2RGBA), depth)
    softness = float(rng.choice([0, 1]))
    linear_frames = lens.render_focal_stack([surface], focuses, aperture, softness)
    views = [view.clip(0, 1) ** np.float32(1 / gamma) for view in (*linear_frames, light)]
    return _build_specimen(rng, views, depth)


def _sample_emitters(rng: Generator, photos: Sequence[Photo], side: int, kind: str) -> NDArray:
    """Return the (side, side) intensity of a structure; `kind` is in `EMITTER_DISTRIBUTION`."""
    if kind == "beads":
        light = np.zeros((side, side), np.float32)
        bead_count = int(sample_log_uniform(rng, 1, 20))
        for x, y in rng.integers(side, size=(bead_count, 2)).tolist():
            radius = int(sample_log_uniform(rng, 1, 7))
            intensity = rng.uniform(0.3, 1)
            cv2.circle(light, (x, y), radius, intensity, cv2.FILLED)
        return light
    if kind == "filaments":
        filament_count = int(sample_log_uniform(rng, 2, 20))
        roots = rng.integers(side, size=(filament_count, 2))
        max_length = sample_log_uniform(rng, 30, 150)
        max_width = sample_log_uniform(rng, 1, 4)
        return _sample_hair_mask(rng, side, roots, max_length, max_width)
    texture = sample_surface(rng, photos, side, zoom=sample_log_uniform(rng, 0.6, 2))
    light = texture[..., 1].clip(0, 1)
    light = light / (light.max() + 1e-6)
    light = light ** np.float32(rng.uniform(0.3, 1))
    if sample_bernoulli(rng, 0.4):
        return light
    blob_size = sample_log_uniform(rng, 20, 120)
    coverage = rng.uniform(0.1, 0.6)
    return light * patterns.sample_blob_mask(rng, (side, side), blob_size, coverage)


def _sample_emitter_depth(rng: Generator, side: int) -> NDArray:
    """Return the float32 depth map of a fluorescent structure, roughly from 0 to 1."""
    is_shallow = sample_bernoulli(rng, 0.5)
    depth_range = sample_log_uniform(rng, 0.02, 0.3) if is_shallow else rng.uniform(0.3, 1)
    height_map = patterns.sample_height_map(rng, side)
    mean_depth = 0.5 + (1 - depth_range) * (rng.random() - 0.5)
    return height_map * depth_range + np.float32(mean_depth)


def _compute_dominance(light: NDArray) -> NDArray:
    """Return a structure's intensity at and near each pixel, which is always positive."""
    surroundings = cv2.blur(light, (9, 9)) * 0.3 + cv2.blur(light, (41, 41)) * 0.1
    return light + surroundings + 1e-4


def _compute_fluorescent_truth(
    frames: NDArray, focuses: NDArray, depths: list[NDArray], dominances: list[NDArray]
) -> tuple[NDArray, NDArray]:
    """Return the target image and depth: each pixel shows its dominant structure in focus."""
    best_views = []
    for depth in depths:
        frame_indices = np.abs(depth - focuses[:, None, None]).argmin(0)
        best_views.append(np.take_along_axis(frames, frame_indices[None, ..., None], 0)[0])
    weights = np.stack(dominances) ** 4  # (structure_count, height, width)
    normalized_weights = weights / weights.sum(0)
    sharp = (np.stack(best_views) * normalized_weights[..., None]).sum(0)
    dominant_indices = weights.argmax(0, keepdims=True)
    dominant_depth = np.take_along_axis(np.stack(depths), dominant_indices, 0)[0]
    return sharp, dominant_depth


def render_fluorescent_specimen(
    rng: Generator, photos: Sequence[Photo], side: int, focuses: NDArray, aperture: float
) -> Specimen:
    """Render fluorescent structures, whose light adds up without occlusion.

    Half of the scenes are optical sections, in which the intensity also falls with defocus.

    Args:
        rng: The random generator.
        photos: RGB photographs, which provide the texture of tissue.
        side: The width and height in pixels, a multiple of 4.
        focuses: (frame_count,): the depth that is in focus in each frame; at least two.
        aperture: The blur radius, in pixels, per unit of depth.

    Returns:
        A float16 specimen in linear light. All empty pixels have one random depth.
    """
    focus_step = np.ptp(focuses) / (len(focuses) - 1)
    section_sigma = np.inf
    if sample_bernoulli(rng, 0.5):
        section_sigma = focus_step * sample_log_uniform(rng, 0.5, 2.5)
    main_kind = sample_category(rng, EMITTER_DISTRIBUTION)
    softness = rng.choice([0.5, 1])
    min_tint = 0.1 if sample_bernoulli(rng, 0.25) else 1
    structure_count = rng.integers(1, 3) if main_kind == "tissue" else rng.integers(2, 6)

    frames = np.zeros((len(focuses), side, side, 3), np.float32)
    focus_planes = focuses[:, None, None]
    depths = []
    dominances = []
    for _ in range(structure_count):
        is_main_kind = sample_bernoulli(rng, 0.8)
        kind = main_kind if is_main_kind else sample_category(rng, EMITTER_DISTRIBUTION)
        light = _sample_emitters(rng, photos, side, kind)
        light = cv2.GaussianBlur(light, (0, 0), rng.uniform(0.5, 1.3))
        light = light * rng.uniform(0.3, 1)
        depth = _sample_emitter_depth(rng, side)
        surface = lens.Surface(light[..., None], depth)
        views = lens.render_focal_stack([surface], focuses, aperture, softness)
        attenuation = np.square((depth - focus_planes) / section_sigma, dtype=np.float32)
        attenuation = np.exp(-0.5 * attenuation)
        tint = rng.uniform(min_tint, 1, 3).astype(np.float32)
        frames += views * attenuation[..., None] * tint
        depths.append(depth)
        dominances.append(_compute_dominance(light))
    frames = np.maximum(frames, 0) * np.float32(255 / (frames.max() + 1e-9))

    sharp, depth = _compute_fluorescent_truth(frames, focuses, depths, dominances)
    is_empty = np.max(dominances, 0) < MIN_DOMINANCE
    depth[is_empty] = rng.uniform(-0.2, 1.2)
    return Specimen(frames.astype(np.float16), sharp.astype(np.float16), depth, is_fluorescent=True)


def choose_renderer(rng: Generator, probabilities: tuple[float, float, float]) -> SpecimenRenderer:
    """Choose a type of specimen at random.

    Args:
        rng: The random generator.
        probabilities: Those of a layered, a hairy and a fluorescent specimen, with a sum of 1.

    Returns:
        The function that renders the chosen type.
    """
    renderers = (render_layered_specimen, render_hairy_specimen, render_fluorescent_specimen)
    return renderers[rng.choice(len(renderers), p=probabilities)]
