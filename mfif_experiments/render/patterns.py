"""Random 2D inputs of a scene: texture crops, opacity masks and height maps."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments.render.sampling import sample_category
from mfif_stack import pixels

#: The fractional bits of the fixed-point vertex coordinates that OpenCV's drawing functions take.
SUBPIXEL_BITS = 4


def resize_reproducibly(
    image: NDArray, size: tuple[int, ...] | None, zoom: float, interpolation: int
) -> NDArray:
    """Resize an image with the same result on every CPU.

    OpenCV passes 8-bit and float32 images to Intel IPP where that is available, and IPP rounds
    differently. It never does so for float64.

    Args:
        image: (height, width) or (height, width, channels).
        size: The output (width, height), or None to use `zoom`.
        zoom: The scale factor. It is ignored if `size` is given.
        interpolation: An OpenCV interpolation flag.

    Returns:
        The resized image, with the dtype of `image`.
    """
    resized = cv2.resize(image.astype(np.float64), size, None, zoom, zoom, interpolation)
    return pixels.saturate_cast(resized, image.dtype)


def _sample_crop_offset(rng: Generator, image_length: int, crop_length: int) -> np.integer:
    """Return the start of a crop along one axis; it is at most 0 if the crop is the longer."""
    slack = image_length - crop_length
    return rng.integers(min(slack, 0), max(slack, 0) + 1)


def sample_tiled_crop(
    rng: Generator, photo: NDArray, shape: tuple[int, int], zoom: float
) -> NDArray:
    """Crop a scaled image at a random position, and mirror it where the crop exceeds its borders.

    Args:
        rng: The random generator.
        photo: (height, width) or (height, width, channels), with values from 0 to 255.
        shape: The (height, width) of the crop.
        zoom: The factor by which `photo` is scaled first.

    Returns:
        A float32 image of `shape` with the channels of `photo`, divided by 255.
    """
    if zoom != 1:
        interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        photo = resize_reproducibly(photo, None, zoom, interpolation)
    x = _sample_crop_offset(rng, photo.shape[1], shape[1])
    y = _sample_crop_offset(rng, photo.shape[0], shape[0])
    translation = np.array([[1, 0, -x], [0, 1, -y]], np.float64)
    crop = cv2.warpAffine(
        photo, translation, shape[::-1], flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT
    )
    return crop.astype(np.float32) / 255


def sample_blob_mask(
    rng: Generator, shape: tuple[int, int], blob_size: float, coverage: float
) -> NDArray:
    """Sample rounded shapes by thresholding a smooth random field.

    Args:
        rng: The random generator.
        shape: The (height, width) of the mask.
        blob_size: The approximate diameter of a shape, in pixels.
        coverage: The fraction of the pixels that the shapes cover.

    Returns:
        The antialiased opacity: float32 of `shape`, from 0 to 1.
    """
    grid_shape = [int(length / blob_size) + 3 for length in shape]
    grid = rng.standard_normal(grid_shape).astype(np.float32)
    field = resize_reproducibly(grid, shape[::-1], 0, cv2.INTER_CUBIC)
    threshold = np.quantile(field[::4, ::4], 1 - coverage)
    return np.clip((field - threshold) * blob_size / 1.5, 0, 1)


def sample_wire_mask(
    rng: Generator, shape: tuple[int, int], wire_count: int, max_width: float
) -> NDArray:
    """Sample straight or parabolic lines that cross the image.

    Args:
        rng: The random generator.
        shape: The (height, width) of the mask.
        wire_count: The number of lines.
        max_width: The largest line width, in pixels.

    Returns:
        The antialiased opacity: float32 of `shape`, from 0 to 1.
    """
    mask = np.zeros(shape, np.uint8)
    positions = np.linspace(-1, 1, 33)[:, None] * max(shape)
    max_thickness = max(round(max_width), 1)
    for _ in range(wire_count):
        angle = rng.uniform(0, np.pi)
        direction = np.array([np.cos(angle), np.sin(angle)])
        is_curved = rng.choice([0, 1])
        curvature = is_curved * rng.normal(0, 0.6) / max(shape)
        center = rng.random(2) * shape[::-1]
        points = center + positions * direction
        points += curvature * positions**2 * direction[::-1] * (1, -1)
        thickness = int(rng.integers(1, max_thickness + 1))
        vertices = (points * 2**SUBPIXEL_BITS).astype(np.int32)
        cv2.polylines(mask, [vertices], False, 255, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
    return mask.astype(np.float32) / 255


def sample_ramp(rng: Generator, shape: tuple[int, int]) -> NDArray:
    """Sample a linear gradient with a random direction.

    Args:
        rng: The random generator.
        shape: The (height, width) of the result.

    Returns:
        A float32 array of `shape`, with a minimum of 0 and a maximum of 1.
    """
    angle = rng.uniform(0, 2 * np.pi)
    y, x = np.indices(shape, dtype=np.float32)
    plane = x * np.float32(np.cos(angle)) + y * np.float32(np.sin(angle))
    return (plane - plane.min()) / np.ptp(plane)


def sample_height_map(rng: Generator, side: int) -> NDArray:
    """Sample a paraboloid, a ridge, smooth noise or a ramp.

    Args:
        rng: The random generator.
        side: The width and height, in pixels.

    Returns:
        A float32 (side, side) array with a mean of 0 and a peak-to-peak range of 1.
    """
    shape = (side, side)
    kind = sample_category(rng, {"paraboloid": 0.2, "ridge": 0.35, "noise": 0.45, "ramp": 1})
    heights = sample_ramp(rng, shape)
    if kind == "paraboloid":
        offsets = np.indices(shape, np.float32) - side / 2
        heights = np.square(offsets).sum(0)
    elif kind == "ridge":
        crest = rng.uniform(0.3, 0.7)
        heights = np.abs(heights - crest) * rng.choice([1, -1])
    elif kind == "noise":
        heights = cv2.resize(rng.random((4, 4)), shape, interpolation=cv2.INTER_CUBIC)
    normalized = (heights - heights.mean()) / np.ptp(heights)
    return normalized.astype(np.float32)
