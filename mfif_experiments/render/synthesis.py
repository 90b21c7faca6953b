"""Training examples for the fusion networks, synthesized from photographs with object masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments.render import patterns, scenes
from mfif_experiments.render.camera import simulate_camera
from mfif_experiments.render.photos import Photo, choose_photo
from mfif_experiments.render.sampling import sample_bernoulli, sample_category, sample_log_uniform
from mfif_stack import pixels

#: The number of frames in a training scene.
SCENE_FRAME_COUNT = 7
#: The extra weight of an error inside a thin structure, unless a recipe sets its own.
THIN_STRUCTURE_WEIGHT = 0.25
#: The largest blur radius in a training scene, in pixels per unit of depth.
MAX_APERTURE_PIXELS = 48
#: Squared errors, in 8-bit levels, are clipped here to fit float16, whose maximum is 65,504.
MAX_SQUARED_ERROR = 60_000
#: A value of an 8-bit mask above this midpoint belongs to the object.
MASK_THRESHOLD = 127


@dataclass(frozen=True)
class TrainingScene:
    """A noise-free focal stack, with the targets for a network that selects frames.

    Attributes:
        frames: uint8 (frame_count, height, width, 3), focused from near to far.
        errors: float16 (frame_count, height, width): the weighted squared error against the
            all-in-focus image, in 8-bit levels and averaged over the channels.
        radii: float16 (frame_count, height, width): the blur radius, in pixels.
    """

    frames: NDArray
    errors: NDArray
    radii: NDArray


def _sample_low_contrast_texture(rng: Generator, image: NDArray) -> NDArray:
    """Return a square RGB image's detail, attenuated, on a random tinted and shaded level."""
    side = len(image)
    shading = rng.normal(0, 0.1) * patterns.sample_ramp(rng, (side, side))[..., None]
    brightness = rng.uniform(0.03, 0.97)
    min_tint = rng.random()
    level = brightness * rng.uniform(min_tint, 1, 3) + shading
    detail = image - image.mean((0, 1))
    return level + detail * sample_log_uniform(rng, 0.01, 0.6)


def _sample_highlights(rng: Generator, side: int, zoom: float) -> NDArray:
    """Return (side, side) specular highlights, so bright that defocus makes hard-edged discs."""
    highlights = np.zeros((side, side), np.float32)
    highlight_count = rng.integers(1, 30)
    for x, y in rng.integers(side, size=(highlight_count, 2)).tolist():
        radius = int(rng.integers(0, 4))
        intensity = sample_log_uniform(rng, 0.5, 20)
        cv2.circle(highlights, (x, y), radius, intensity, cv2.FILLED)
    return cv2.GaussianBlur(highlights, (0, 0), 0.6 * zoom)


def sample_surface(rng: Generator, photos: Sequence[Photo], side: int, zoom: float) -> NDArray:
    """Sample a texture: a crop of a photograph, at times with low contrast or specular highlights.

    Args:
        rng: The random generator.
        photos: RGB photographs.
        side: The width and height, in pixels.
        zoom: The factor by which the photograph is scaled.

    Returns:
        Linear light, float32 (side, side, 3). Highlights can exceed 1.
    """
    photo, _ = choose_photo(rng, photos)
    image = patterns.sample_tiled_crop(rng, photo, (side, side), zoom)
    if sample_bernoulli(rng, 0.22):
        image = _sample_low_contrast_texture(rng, image)
    light = np.maximum(image, 0).astype(np.float32) ** scenes.GAMMA
    if sample_bernoulli(rng, 0.17):
        light += _sample_highlights(rng, side, zoom)[..., None]
    return light


def _sample_foreground_layer(
    rng: Generator, photos: Sequence[Photo], side: int, zoom: float, depth: float, is_nearest: bool
) -> scenes.Layer:
    """Return a layer of wires, of blobs or of a photograph's masked object."""
    shape = (side, side)
    light = sample_surface(rng, photos, side, zoom * sample_log_uniform(rng, 0.6, 1.5))
    if is_nearest:
        kind = sample_category(rng, {"wires": 0.55, "blobs": 0.75, "object": 1})
    else:
        kind = sample_category(rng, {"wires": 0.08, "blobs": 0.6, "object": 1})
    if kind == "wires":
        wire_count = int(rng.integers(1, 6))
        max_width = zoom * sample_log_uniform(rng, 2, 7)
        alpha = patterns.sample_wire_mask(rng, shape, wire_count, max_width)
    elif kind == "blobs":
        blob_size = sample_log_uniform(rng, 40, 200)
        coverage = rng.uniform(0.1, 0.45)
        alpha = patterns.sample_blob_mask(rng, shape, blob_size, coverage)
    else:
        rgba = np.dstack(choose_photo(rng, photos))
        object_zoom = zoom * sample_log_uniform(rng, 0.6, 1.4)
        rgba = patterns.sample_tiled_crop(rng, rgba, shape, object_zoom)
        light = rgba[..., :3] ** scenes.GAMMA
        alpha = rgba[..., 3]
    return scenes.Layer(light, alpha, depth)


def sample_layers(
    rng: Generator, photos: Sequence[Photo], side: int, zoom: float
) -> list[scenes.Layer]:
    """Sample an opaque background, which may be slanted, and up to four flat foreground layers.

    Args:
        rng: The random generator.
        photos: RGB photographs with object masks.
        side: The width and height, in pixels.
        zoom: The scale factor of the textures and the wires.

    Returns:
        The layers from far (depth 1) to near (depth 0).
    """
    shape = (side, side)
    foreground_count = int(rng.choice([0, 1, 2, 3, 4], p=[0.06, 0.26, 0.23, 0.23, 0.22]))
    inner_depths = np.sort(rng.random(max(foreground_count - 1, 0)))
    foreground_depths = [*inner_depths[::-1], 0.0]

    light = sample_surface(rng, photos, side, zoom * sample_log_uniform(rng, 0.6, 1.5))
    background_depth: float | NDArray = 1.0
    is_slanted = sample_bernoulli(rng, 0.2)
    if is_slanted or foreground_count == 0:
        background_depth = 1 - (1 - foreground_depths[0]) * patterns.sample_ramp(rng, shape)
    layers = [scenes.Layer(light, np.ones(shape, np.float32), background_depth)]
    for index, depth in enumerate(foreground_depths[:foreground_count]):
        is_nearest = index == foreground_count - 1
        layers.append(_sample_foreground_layer(rng, photos, side, zoom, depth, is_nearest))
    return layers


def apply_lens_softness(rng: Generator, views: list[NDArray], probability: float) -> list[NDArray]:
    """Simulate, at random, a lens that is not perfectly sharp even in focus.

    Args:
        rng: The random generator.
        views: The float frames of one scene, and its all-in-focus image.
        probability: The probability that the lens is soft.

    Returns:
        `views` itself, or all of them blurred by one Gaussian with a sigma of 0.4 to 1 pixels.
    """
    if not sample_bernoulli(rng, probability):
        return views
    sigma = rng.uniform(0.4, 1.0)
    return [cv2.GaussianBlur(view, (0, 0), sigma) for view in views]


def _sample_focuses(rng: Generator, layers: Sequence[scenes.Layer], aperture: float) -> NDArray:
    """Return `SCENE_FRAME_COUNT` sorted focus depths: one for each layer, and the rest off them."""
    targets = [float(np.mean(layer.depth)) for layer in layers]
    while len(targets) < SCENE_FRAME_COUNT:
        near_target = rng.choice(targets) + rng.normal(0, 1.5 / aperture)
        unrelated_target = rng.uniform(-0.1, 1.1)
        targets.append(rng.choice([near_target, unrelated_target]))
    jitter_sigma = rng.choice([0, 0, 0.5]) / aperture
    return np.sort(targets + rng.normal(0, jitter_sigma, SCENE_FRAME_COUNT))


def render_training_scene(
    rng: Generator,
    photos: Sequence[Photo],
    side: int,
    thin_structure_weight: float = THIN_STRUCTURE_WEIGHT,
) -> TrainingScene:
    """Render a random layered scene.

    Args:
        rng: The random generator.
        photos: RGB photographs with object masks.
        side: The width and height, in pixels.
        thin_structure_weight: Errors inside thin structures are multiplied by 1 plus this.

    Returns:
        `SCENE_FRAME_COUNT` frames, with their errors and blur radii.
    """
    # A zoom above 1 imitates a crop of a high-resolution photograph.
    zoom = sample_log_uniform(rng, 1.5, 3) if sample_bernoulli(rng, 0.16) else 1.0
    layers = sample_layers(rng, photos, side, zoom)
    depth = scenes.compute_visible_depth(layers)
    aperture_range = (2, 8) if sample_bernoulli(rng, 0.35) else (7, 28)
    aperture = sample_log_uniform(rng, *aperture_range)
    aperture = min(aperture * zoom, MAX_APERTURE_PIXELS)
    softness = rng.choice([0, rng.random()])
    focuses = _sample_focuses(rng, layers, aperture)

    views = [scenes.render_layers(layers, focus, aperture, softness) for focus in focuses]
    views.append(scenes.render_layers(layers, focus=0, aperture=0))
    views = apply_lens_softness(rng, views, probability=0.2)
    frames = 255 * np.stack(views[:-1])
    all_in_focus = 255 * views[-1]

    weights = 1 + scenes.find_thin_structures(depth) * np.float32(thin_structure_weight)
    channel_weights = np.full(pixels.RGB_CHANNEL_COUNT, 1 / 3, np.float32)
    errors = np.square(frames - all_in_focus) @ channel_weights * weights
    errors = np.minimum(errors, MAX_SQUARED_ERROR).astype(np.float16)
    focus_planes = focuses.astype(np.float32).reshape(-1, 1, 1)
    radii = aperture * abs(depth - focus_planes)
    return TrainingScene(np.rint(frames).astype(np.uint8), errors, radii.astype(np.float16))


def synthesize_masked_pair(rng: Generator, photo: Photo, blur: str) -> tuple[NDArray, NDArray]:
    """Synthesize two sources with complementary blur, by Eq. 13 of the DTMNet paper.

    Args:
        rng: The random generator.
        photo: A grayscale or RGB photograph with an object mask.
        blur: "paper" (a 7x7 Gaussian of sigma 3), "clean" (a random radius and softness) or
            "varied" (as "clean", followed by `simulate_camera`).

    Returns:
        The uint8 sources, (2, height, width) or (2, height, width, 3), and the boolean
        (height, width) mask of the pixels at which the first is in focus.
    """
    image, object_mask = photo
    sharp = image.astype(np.float32) / 255
    mask = object_mask > MASK_THRESHOLD
    if sample_bernoulli(rng, 0.5):
        mask = ~mask
    if blur == "paper":
        blurred = cv2.GaussianBlur(sharp, (7, 7), 3)
    else:
        radius = sample_log_uniform(rng, 1.2, 7)
        blurred = scenes.apply_defocus(sharp, radius, softness=rng.random())
        sharp = scenes.apply_defocus(sharp, rng.uniform(0, 0.4) * radius, softness=1)
    is_focused = mask[..., None] if sharp.ndim == pixels.COLOR_NDIM else mask
    pair = [np.where(is_focused, sharp, blurred), np.where(is_focused, blurred, sharp)]  # Eq. 13
    if blur == "varied":
        return simulate_camera(rng, pair, flicker_sigma=0.03), mask
    return np.rint(np.stack(pair) * 255).astype(np.uint8), mask
