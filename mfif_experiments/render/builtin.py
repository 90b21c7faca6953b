"""Built-in scenes with ground truth, textured with scikit-image's sample photographs.

The shipped weights were trained neither on these scenes nor on those photographs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments.render import patterns, scenes
from mfif_experiments.render.photos import Photo, add_random_masks
from mfif_stack import pixels

#: The functions of `skimage.data` that provide the textures.
PHOTOGRAPH_NAMES = (
    "astronaut",
    "coffee",
    "chelsea",
    "rocket",
    "immunohistochemistry",
    "gravel",
    "brick",
    "grass",
)
#: The caption of an image of a built-in scene, after an article.
CREDIT = "built-in scene, rendered from scikit-image's CC0 and public-domain photographs"
#: The standard deviation of each frame's Gaussian noise, in 8-bit levels.
NOISE_SIGMA = 1.5
#: In a scene whose longer side exceeds this, in pixels, textures, wires, blur and shake scale up.
BASE_SIDE_PIXELS = 1024
#: The magnification of a moving stack's last frame relative to its first (focus breathing).
BREATHING_SCALE = 1.04


@dataclass(frozen=True)
class Scene:
    """A focal stack, and its ground truth in the geometry of a frame without motion.

    Attributes:
        frames: uint8 RGB frames, focused from near to far.
        sharp: The noise-free all-in-focus image, uint8 RGB.
        wire_mask: Boolean (height, width): the pixels that show a wire.
        transforms: (frame_count, 2, 3). `transforms[i]` maps (x, y, 1) in `sharp` to (x, y) in
            `frames[i]`.
    """

    frames: list[NDArray]
    sharp: NDArray
    wire_mask: NDArray
    transforms: NDArray


@cache
def load_photograph(name: str) -> NDArray:
    """Load one of scikit-image's sample photographs.

    Args:
        name: A function of `skimage.data`, such as those in `PHOTOGRAPH_NAMES`.

    Returns:
        uint8 (height, width, 3). The array is cached: do not modify it.
    """
    from skimage import data

    image = getattr(data, name)()
    return image if image.ndim == pixels.COLOR_NDIM else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)


def load_training_photos() -> list[Photo]:
    """Load photographs with which a training can be tested without the public data.

    Returns:
        A crop of at most 400x300 pixels of each sample photograph, with a random mask.
    """
    return add_random_masks([load_photograph(name)[:300, :400] for name in PHOTOGRAPH_NAMES])


def _compute_zoom(size: tuple[int, int]) -> float:
    """Return the scale factor, at least 1, of the features of a scene of `size` pixels."""
    return max(max(size) / BASE_SIDE_PIXELS, 1)


def sample_handheld_transforms(seed: int, frame_count: int, size: tuple[int, int]) -> NDArray:
    """Sample a handheld camera's motion: focus breathing, and a random rotation and translation.

    Args:
        seed: The random seed.
        frame_count: The number of frames.
        size: The (width, height) of a frame.

    Returns:
        (frame_count, 2, 3): the similarity transform from a frame without motion to each frame.
    """
    rng = np.random.default_rng([seed, frame_count, 1])
    center = ((size[0] - 1) / 2, (size[1] - 1) / 2)
    transforms = np.empty((frame_count, 2, 3))
    for index, scale in enumerate(np.linspace(1, BREATHING_SCALE, frame_count)):
        angle_degrees = rng.normal(0, 0.2)
        transforms[index] = cv2.getRotationMatrix2D(center, angle_degrees, scale)
    transforms[..., 2] += rng.normal(0, 2 * _compute_zoom(size), (frame_count, 2))
    return transforms


def _sample_layers(
    rng: Generator,
    textures: Sequence[NDArray],
    shape: tuple[int, int],
    focuses: NDArray,
    zoom: float,
) -> list[scenes.Layer]:
    """Return a background, layers of blobs and a layer of wires, each in focus in some frame."""
    inner_count = min(len(focuses) - 2, 4)
    inner_depths = np.sort(rng.choice(focuses[1:-1], inner_count, replace=False))
    blob_depths = [*inner_depths[::-1], 0.0]
    depths = [1.0, *blob_depths, 0.0]
    opacities: list[NDArray] = [np.ones(shape, np.float32)]
    for _ in blob_depths:
        opacities.append(patterns.sample_blob_mask(rng, shape, max(shape) / 6, coverage=0.16))
    opacities.append(patterns.sample_wire_mask(rng, shape, wire_count=7, max_width=4 * zoom))

    texture_order = rng.permutation(len(textures)).tolist()
    layers = []
    for index, (alpha, depth) in enumerate(zip(opacities, depths, strict=True)):
        texture = textures[texture_order[index % len(textures)]]
        crop = patterns.sample_tiled_crop(rng, texture, shape, zoom * 1.2)
        tint = rng.uniform(0.75, 1, 3).astype(np.float32)
        # In float32, powers and filters differ between CPUs by enough to change 8-bit values.
        light = (crop * tint).astype(np.float64) ** scenes.GAMMA
        layers.append(scenes.Layer(light, alpha, depth))
    return layers


def _apply_parallax(layers: list[scenes.Layer], camera_offset: NDArray) -> list[scenes.Layer]:
    """Translate the layers for a lateral camera offset (x, y); near layers move the most."""
    if not camera_offset.any():
        return layers
    shifted_layers = []
    for layer in layers:
        transform = np.c_[np.eye(2), camera_offset * (1.2 - layer.depth)]
        size = layer.alpha.shape[::-1]
        light, alpha = (
            cv2.warpAffine(image, transform, size, None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT)
            for image in (layer.light, layer.alpha)
        )
        shifted_layers.append(scenes.Layer(light, alpha.clip(0, 1), layer.depth))
    return shifted_layers


def scene(
    seed: int,
    frame_count: int = 2,
    size: tuple[int, int] = (520, 520),
    *,
    blur: float | None = None,
    moving: bool = False,
    sway: float = 0,
    textures: Sequence[NDArray] | None = None,
) -> Scene:
    """Render wires in front of rounded shapes in front of a background.

    Args:
        seed: Determines the textures, shapes, noise and motion.
        frame_count: At least 2. The focus steps evenly from the wires to the background.
        size: The (width, height). Textures and wires scale with it beyond `BASE_SIDE_PIXELS`.
        blur: The blur radius of the wires, in pixels, when the background is in focus. The
            default grows with `frame_count` and `size`.
        moving: Whether to add focus breathing of 4 % over the stack, and camera shake.
        sway: The approximate parallax between the wires and the background, in pixels from one
            frame to the next. If it is not 0, `sharp` has the viewpoint of the middle frame.
        textures: 8-bit RGB images to use instead of scikit-image's.

    Returns:
        The noisy frames and their ground truth.
    """
    rng = np.random.default_rng([seed, frame_count])
    textures = textures or [load_photograph(name) for name in PHOTOGRAPH_NAMES]
    zoom = _compute_zoom(size)
    blur = blur or zoom * min(2 + frame_count, 16)
    border = max(size) // 20
    padded_shape = (size[1] + 2 * border, size[0] + 2 * border)
    focuses = np.linspace(0, 1, frame_count)
    layers = _sample_layers(rng, textures, padded_shape, focuses, zoom)

    identity = np.eye(2, 3)
    transforms = np.tile(identity, (frame_count, 1, 1))
    if moving:
        transforms = sample_handheld_transforms(seed, frame_count, size)
    camera_steps = np.random.default_rng([seed, 2]).normal(0, sway, (frame_count, 2))
    camera_positions = np.cumsum(camera_steps, 0)
    camera_offsets = camera_positions - camera_positions[frame_count // 2]

    def capture_frame(
        focus: float, aperture: float, offset: NDArray, transform: NDArray, noise_sigma: float
    ) -> NDArray:
        """Render the layers, warp and crop the view, add noise and quantize to 8 bits."""
        view = scenes.render_layers(_apply_parallax(layers, offset), focus, aperture)
        border_shift = transform[:, :2] @ (border, border)
        crop_transform = transform - np.c_[np.zeros((2, 2)), border_shift]
        is_identity = np.array_equal(transform, identity)
        interpolation = cv2.INTER_NEAREST if is_identity else cv2.INTER_LANCZOS4
        view = 255 * cv2.warpAffine(
            view, crop_transform, size, flags=interpolation, borderMode=cv2.BORDER_REFLECT
        )
        view = view + noise_sigma * rng.standard_normal(view.shape, np.float32)
        return pixels.saturate_cast(view, np.dtype(np.uint8))

    frames = [
        capture_frame(focus, blur, offset, transform, NOISE_SIGMA)
        for focus, offset, transform in zip(focuses, camera_offsets, transforms, strict=True)
    ]
    sharp = capture_frame(
        focus=0, aperture=0, offset=np.zeros(2), transform=identity, noise_sigma=0
    )
    wire_opacity = layers[-1].alpha[border:-border, border:-border]
    return Scene(frames, sharp, wire_opacity > scenes.OPACITY_THRESHOLD, transforms)
