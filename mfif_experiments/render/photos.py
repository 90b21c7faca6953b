"""Photographs with an object mask or a depth map, from which the renderers take their textures."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments.render import patterns

#: An 8-bit image and a (height, width) annotation. The annotation is a uint8 object mask (0 or 255)
#: or, in an RGB-D photograph, a float depth map from 0 (near) to 1 (far).
Photo = tuple[NDArray, NDArray]


def convert_photos_to_grayscale(photos: Sequence[Photo]) -> list[Photo]:
    """Convert the image of each photograph to grayscale.

    Args:
        photos: Photographs with RGB images.

    Returns:
        Photographs with (height, width) images and the same annotations.
    """
    return [(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), mask) for image, mask in photos]


def add_random_masks(images: Sequence[NDArray]) -> list[Photo]:
    """Pair each image with a mask of random blobs, as a substitute for an object mask.

    Args:
        images: 8-bit images.

    Returns:
        One photograph for each image. The seed is fixed, so the masks are the same in every call.
    """
    rng = np.random.default_rng(0)
    photos = []
    for image in images:
        opacity = patterns.sample_blob_mask(rng, image.shape[:2], blob_size=120, coverage=0.4)
        photos.append((image, (opacity * 255).astype(np.uint8)))
    return photos


def choose_photo(rng: Generator, photos: Sequence[Photo]) -> Photo:
    """Choose one photograph uniformly at random.

    Args:
        rng: The random generator.
        photos: At least one photograph.

    Returns:
        An element of `photos`, not a copy.
    """
    return photos[int(rng.integers(len(photos)))]


def partition_photos(photos: Sequence[Photo]) -> tuple[list[Photo], list[Photo]]:
    """Separate photographs by the type of their annotation.

    Args:
        photos: Any mixture of masked and RGB-D photographs.

    Returns:
        The photographs with an object mask and those with a depth map, each in the given order.
    """
    masked_photos = []
    rgbd_photos = []
    for photo in photos:
        if photo[1].dtype.kind == "f":
            rgbd_photos.append(photo)
        else:
            masked_photos.append(photo)
    return masked_photos, rgbd_photos
