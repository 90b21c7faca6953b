"""Correct wrong orientation tags. The sensor of a camera that points down gives arbitrary ones."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.io.page import Page, apply_orientation
from mfif_stack.io.tags import IDENTITY_ORIENTATION

#: The side of the compared thumbnails: small enough to remove defocus blur and slight motion.
_THUMBNAIL_SIDE_PIXELS = 32


def correct_orientations(pages: list[Page]) -> list[Page]:
    """Give a page the most common orientation if it then matches its neighbor better.

    Nothing is decoded unless the orientations differ.

    Args:
        pages: The pages of a stack, in order.

    Returns:
        The pages in the same order, each with its own orientation or the most common one.

    Raises:
        InputError: A page that has to be compared cannot be decoded.
    """
    majority_orientation = Counter(page.orientation for page in pages).most_common(1)[0][0]
    majority_indices = [
        index for index, page in enumerate(pages) if page.orientation == majority_orientation
    ]
    corrected_pages = list(pages)
    for page_index, page in enumerate(pages):
        if page.orientation != majority_orientation:
            neighbor_index = min(majority_indices, key=lambda index: abs(index - page_index))
            corrected_pages[page_index] = _select_orientation(page, pages[neighbor_index])
    return corrected_pages


def _select_orientation(page: Page, neighbor: Page) -> Page:
    """Return `page` with its own orientation or the neighbor's, whichever matches `neighbor`."""
    reoriented_page = replace(page, orientation=neighbor.orientation)
    if reoriented_page.layout != neighbor.layout:
        return page
    if page.layout != neighbor.layout:
        return reoriented_page
    neighbor_thumbnail = _read_thumbnail(neighbor)
    stored_thumbnail = _read_thumbnail(replace(page, orientation=IDENTITY_ORIENTATION))

    def compute_correlation(candidate: Page) -> float:
        thumbnail = apply_orientation(stored_thumbnail, candidate.orientation)
        return float(np.vdot(thumbnail, neighbor_thumbnail))

    return max(page, reoriented_page, key=compute_correlation)


def _read_thumbnail(page: Page) -> NDArray:
    """Return a square grayscale thumbnail with a mean of zero."""
    grayscale = pixels.to_grayscale(page.read_image())
    size = (_THUMBNAIL_SIDE_PIXELS, _THUMBNAIL_SIDE_PIXELS)
    thumbnail = cv2.resize(grayscale, size, interpolation=cv2.INTER_AREA)
    return thumbnail - thumbnail.mean()
