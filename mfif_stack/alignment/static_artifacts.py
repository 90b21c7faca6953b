"""Find what stays with the camera while the specimen moves: dust, a field stop, a scale bar.

Alignment would spread each into a trail. Instead, they are kept as the reference frame shows them.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack.alignment import geometry
from mfif_stack.alignment.pyramid import apply_bandpass
from mfif_stack.alignment.transforms import PyramidLoader
from mfif_stack.plan import Plan
from mfif_stack.source import FrameSource

#: The reference is compared with up to this many frames, spread over the range of displacements.
SAMPLE_FRAME_COUNT = 4
#: Detail is static if it changes by less than this fraction of its energy between frames, and by
#: this many times more once the frames are aligned.
MAX_CHANGE_FRACTION = 0.25
MIN_ALIGNED_CHANGE_RATIO = 3

_ENERGY_WINDOW = 7, 7
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


def compute_static_mask(
    source: FrameSource, plan: Plan, transforms: NDArray, load_pyramid: PyramidLoader
) -> NDArray | None:
    """Find the detail that matches better between unaligned frames than between aligned ones.

    Args:
        source: The scanned frames.
        plan: The used frames and the reference.
        transforms: (frame_count, 3, 3) matrices from the reference to each frame.
        load_pyramid: Returns the pyramid of a frame index.

    Returns:
        A uint8 mask of the thumbnails' size, which is 1 on static artifacts; None if there are
        none, or if no frame moved.
    """
    displacements = {
        index: geometry.compute_displacement(transforms[index], *source.shape)
        for index in plan.used
    }
    moved_indices = [
        index for index in plan.used if displacements[index] > source.thumbnail_scale / 2
    ]
    if not moved_indices:
        return None
    moved_indices.sort(key=displacements.__getitem__, reverse=True)
    sample_stride = math.ceil(len(moved_indices) / SAMPLE_FRAME_COUNT)
    sample_indices = moved_indices[::sample_stride]

    reference = load_pyramid(plan.reference)[-1].image
    reference_detail = apply_bandpass(reference)
    change, aligned_change, difference, aligned_difference = np.zeros((4, *reference.shape), "f4")
    for index in sample_indices:
        image = load_pyramid(index)[-1].image
        transform = geometry.rescale_transform(transforms[index], source.thumbnail_scale)
        detail = apply_bandpass(image)
        frame_change = cv2.blur((detail - reference_detail) ** 2, _ENERGY_WINDOW)
        np.maximum(change, frame_change, out=change)  # a chance match does not last
        aligned_residual = geometry.warp_affine(detail, transform) - reference_detail
        aligned_residual *= geometry.compute_valid_mask(transform, *reference.shape)
        frame_change = cv2.blur(aligned_residual**2, _ENERGY_WINDOW)
        np.maximum(aligned_change, frame_change, out=aligned_change)
        np.maximum(difference, cv2.absdiff(image, reference), out=difference)
        residual = cv2.absdiff(geometry.warp_affine(image, transform), reference)
        np.maximum(aligned_difference, residual, out=aligned_difference)
        residual_in_frame = geometry.warp_affine(residual, cv2.invertAffineTransform(transform))
        np.maximum(aligned_difference, residual_in_frame, out=aligned_difference)

    energy = cv2.blur(reference_detail**2, _ENERGY_WINDOW)
    is_unchanged = change < MAX_CHANGE_FRACTION * energy - 1e-6
    is_worse_aligned = aligned_change > MIN_ALIGNED_CHANGE_RATIO * change
    edges = (is_unchanged & is_worse_aligned).view(np.uint8)
    edges = cv2.morphologyEx(edges, cv2.MORPH_OPEN, _NEIGHBORHOOD)
    if not edges.any():
        return None
    # The inside of a stop or a bar has no detail, so it is filled in from its edges.
    is_interior = 4 * cv2.dilate(difference, _NEIGHBORHOOD) + 0.02 < aligned_difference
    region_count, labels = cv2.connectedComponents(edges | is_interior.view(np.uint8))
    has_edge = np.bincount(labels[edges > 0], minlength=region_count) > 0
    return cv2.dilate(has_edge.view(np.uint8)[labels], _NEIGHBORHOOD)


def compute_usable_mask(static_mask: NDArray, transform: NDArray, scale: int) -> NDArray:
    """Find where an aligned frame may be used in spite of the static artifacts.

    Args:
        static_mask: The result of `compute_static_mask`.
        transform: The matrix from the reference to the frame, at full resolution.
        scale: The number of frame pixels that one pixel of the mask spans.

    Returns:
        A boolean mask of the same size: True where neither the reference nor the frame has one.
    """
    thumbnail_transform = geometry.rescale_transform(transform, scale)
    in_frame = geometry.warp_affine(static_mask, thumbnail_transform, cv2.INTER_NEAREST)
    return (static_mask | in_frame) == 0
