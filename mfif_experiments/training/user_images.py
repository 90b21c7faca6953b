"""Cut training photographs from a directory of a user's all-in-focus images."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mfif_experiments.render.photos import Photo, add_random_masks
from mfif_stack import pixels
from mfif_stack.errors import InputError
from mfif_stack.io.reading import IMAGE_SUFFIXES, read_image

#: The number of crops to aim for. Each image that is read gives at least one.
TARGET_CROP_COUNT = 500
#: The largest number of images that are read. A larger directory is subsampled evenly.
MAX_IMAGE_COUNT = 4 * TARGET_CROP_COUNT
#: The largest height and width of a crop, in pixels at the image's own resolution.
MAX_CROP_SIDE = 400
#: The smallest accepted height and width of an image, in pixels.
MIN_IMAGE_SIDE = 64
#: The quantile that becomes 255 when an image is converted to 8 bits; higher values saturate.
WHITE_QUANTILE = 0.999


def load_training_crops(directory: Path) -> list[Photo]:
    """Read the images in a directory tree, and cut reproducible random crops from them.

    Args:
        directory: Searched recursively. Hidden files and directories are skipped.

    Returns:
        8-bit RGB crops of at most `MAX_CROP_SIDE` pixels a side, each with a random mask.

    Raises:
        InputError: If there are no images, or if one is unreadable or has a side shorter than
            `MIN_IMAGE_SIDE`.
    """
    paths = _find_image_paths(directory)
    if not paths:
        raise InputError(f"no images in {directory}")
    rng = np.random.default_rng(0)
    stride = math.ceil(len(paths) / MAX_IMAGE_COUNT)
    crops = []
    for path in paths[::stride]:
        image = _convert_to_rgb8(read_image(path))
        height, width = image.shape[:2]
        if min(height, width) < MIN_IMAGE_SIDE:
            raise InputError(
                f"{path} is {width}x{height}; expected at least {MIN_IMAGE_SIDE} pixels a side"
            )
        max_crop_count = 2 * height * width // MAX_CROP_SIDE**2  # covers the image about twice
        crop_count = min(TARGET_CROP_COUNT // len(paths), max_crop_count)
        offset_limits = [max(side - MAX_CROP_SIDE, 0) + 1 for side in (height, width)]
        offsets = rng.integers(offset_limits, size=(max(crop_count, 1), 2))
        for y, x in offsets.tolist():
            crops.append(image[y : y + MAX_CROP_SIDE, x : x + MAX_CROP_SIDE].copy())
    return add_random_masks(crops)


def _find_image_paths(directory: Path) -> list[Path]:
    """Return the sorted paths of the images below `directory`, except hidden ones."""
    paths = []
    for path in directory.rglob("*"):
        is_hidden = any(name.startswith(".") for name in path.relative_to(directory).parts)
        if not is_hidden and path.suffix.lower() in IMAGE_SUFFIXES:
            paths.append(path)
    return sorted(paths)


def _convert_to_rgb8(image: NDArray) -> NDArray:
    """Return uint8 RGB. Other dtypes have no reliable white level, so their range is stretched."""
    colors = pixels.get_color_channels(image)
    if colors.dtype != np.uint8:
        low, high = np.quantile(colors, [0, WHITE_QUANTILE])
        scale = 255 / (high - low or 1)
        colors = pixels.saturate_cast((colors - low) * scale, np.dtype(np.uint8))
    return np.broadcast_to(colors, (*colors.shape[:2], pixels.RGB_CHANNEL_COUNT))
