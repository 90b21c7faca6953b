"""Detect which fused images were made from the sources after alignment.

The scores compare pixel by pixel, so those images must be scored against the aligned sources.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Both thresholds are heuristics.
#: An image within this mean distance of the original sources, in gray levels, was made from them.
_MAX_COPY_DISTANCE = 0.05
#: An image was made from the aligned sources if its distance to them is less than this fraction of
#: its distance to the original sources.
_MAX_ALIGNED_DISTANCE_RATIO = 0.7
#: Distances are measured on one row in this many, for speed.
_ROW_STRIDE = 8


class SourceGroup(NamedTuple):
    """One version of the two sources, and the fused images to score against it.

    Attributes:
        sources: The gray levels of A and B.
        fused_indices: The indices of the fused images that were made from them.
        is_aligned: Whether these are the sources after alignment.
    """

    sources: list[NDArray]
    fused_indices: list[int]
    is_aligned: bool


def group_by_sources(
    sources: list[NDArray],
    fused_images: list[NDArray],
    compute_aligned_sources: Callable[[], list[NDArray]],
) -> list[SourceGroup]:
    """Assign each fused image to the original or to the aligned sources.

    Args:
        sources: The gray levels of A and B.
        fused_images: The gray levels of at least one fused image, of the same size.
        compute_aligned_sources: Returns the gray levels of A and B after alignment. It is not
            called if every fused image copies the pixels of `sources`.

    Returns:
        One or two groups, none of them empty, with the original sources first.
    """
    distances = [_compute_source_distance(sources, fused) for fused in fused_images]
    aligned_sources = sources
    if max(distances) > _MAX_COPY_DISTANCE:
        aligned_sources = compute_aligned_sources()
    original_group = SourceGroup(sources, [], is_aligned=False)
    aligned_group = SourceGroup(aligned_sources, [], is_aligned=True)
    for index, distance in enumerate(distances):
        group = original_group
        if distance > _MAX_COPY_DISTANCE:
            aligned_distance = _compute_source_distance(aligned_sources, fused_images[index])
            if aligned_distance < _MAX_ALIGNED_DISTANCE_RATIO * distance:
                group = aligned_group
        group.fused_indices.append(index)
    return [group for group in (original_group, aligned_group) if group.fused_indices]


def _compute_source_distance(sources: list[NDArray], fused: NDArray) -> float:
    """Return the mean absolute difference from a fused pixel to the nearer source's."""
    a, b, fused = (image[::_ROW_STRIDE] for image in (*sources, fused))
    distance_to_a = abs(fused - a)
    distance_to_b = abs(fused - b)
    return float(np.minimum(distance_to_a, distance_to_b).mean())
