"""The public photographs from which the training scenes are synthesized."""

import re
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_experiments.data.datasets import decode_image, list_files
from mfif_experiments.render.photos import Photo

#: The last photographs of the set "train" are held out, for choosing settings.
VALIDATION_PHOTO_COUNT = 50
#: The width of the white border that is cropped from each NYU image.
NYU_BORDER_PIXELS = 12


def _load_masked_photos() -> list[Photo]:
    """Return ECSSD's images with their object masks, without the validation photographs."""
    image_files = [file for file in list_files("train") if "/images/" in file]
    photos = []
    for image_file in image_files[:-VALIDATION_PHOTO_COUNT]:
        mask_file = image_file.replace("/images/", "/masks/").replace(".jpg", ".png")
        photos.append((decode_image(image_file), decode_image(mask_file, cv2.IMREAD_GRAYSCALE)))
    return photos


def _normalize_disparity(disparity: NDArray) -> NDArray:
    """Map inverse distances linearly to float32 depths from 0 (nearest) to 1 (farthest)."""
    return 1 - cv2.normalize(disparity.astype(np.float32), None, 0, 1, cv2.NORM_MINMAX)


def _load_nyu_photo(image_file: str) -> Photo:
    """Return an NYU image and its depth, smoothed because the file is coarsely quantized."""
    interior = np.s_[NYU_BORDER_PIXELS:-NYU_BORDER_PIXELS, NYU_BORDER_PIXELS:-NYU_BORDER_PIXELS]
    depth_file = image_file.replace("/images/", "/depths/").replace(".jpg", ".png")
    distances = decode_image(depth_file, cv2.IMREAD_GRAYSCALE)[interior].astype(np.float32)
    disparity = 1 / cv2.bilateralFilter(distances, 9, 2, 4)
    return decode_image(image_file)[interior], _normalize_disparity(disparity)


def _load_middlebury_photo(image_file: str) -> Photo:
    """Return a Middlebury view and its depth, inpainted where the disparity is unknown."""
    disparity_file = re.sub(r"/(view|im)", "/disp", image_file)
    disparity = decode_image(disparity_file, cv2.IMREAD_GRAYSCALE)
    unknown_mask = (disparity == 0).view(np.uint8)
    disparity = cv2.inpaint(disparity, unknown_mask, 3, cv2.INPAINT_NS)
    return decode_image(image_file), _normalize_disparity(disparity)


def _load_rgbd_photos() -> list[Photo]:
    """Return the NYU and Middlebury images with their depth maps."""
    photos = []
    for file in list_files("rgbd"):
        if "/images/" in file:
            photos.append(_load_nyu_photo(file))
        elif re.search(r"/(view|im)\d", file):
            photos.append(_load_middlebury_photo(file))
    return photos


@cache
def load_training_photos(dataset: str) -> list[Photo]:
    """Load the RGB photographs that weights are trained on.

    Args:
        dataset: "train" for photographs with object masks, or "rgbd" for those with depth maps.

    Returns:
        The cached photographs. The list is empty for any other `dataset`, such as a set of stacks.

    Raises:
        InputError: If a file is missing or modified.
    """
    if dataset == "train":
        return _load_masked_photos()
    if dataset == "rgbd":
        return _load_rgbd_photos()
    return []
