"""Correct what no global transform can: parallax, and a subject that moves.

Optical flow takes a change of blur for motion, which costs a still stack about 6 dB. It has so many
parameters that it can even raise such a stack's `match_score`. So it is used only if enough tiles
show a shift of their own, and the score then confirms it.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.alignment import geometry
from mfif_stack.alignment.exposure import GAMMA
from mfif_stack.alignment.match_score import score_images
from mfif_stack.alignment.pyramid import build_pyramid, normalize_grayscale
from mfif_stack.alignment.transforms import Link
from mfif_stack.source import FrameSource
from mfif_stack.threads import get_thread_count, parallel_imap

#: OpenCV's DIS flow needs a thumbnail with at least this side.
MIN_FLOW_SIDE_PIXELS = 48
#: A shift of under about this many pixels of the thumbnail is taken for a change of blur.
MIN_SHIFT_PIXELS = 0.2
#: Fractions of a link's textured tiles that moved by themselves. From the first on, flow is tested,
#: and must raise the score by `MIN_SCORE_GAIN`: rendered still scenes reach 0.11, but gain less.
#: From the second on, any significant gain is enough. In a stack that has passed this test, each
#: link above the third gets a flow.
MIN_TESTED_FRACTION = 0.08
MIN_CERTAIN_FRACTION = 0.25
MIN_CORRECTED_FRACTION = 0.03
MIN_SCORE_GAIN = 0.2
#: Where the flow changes by more than this per pixel, one surface slides over another.
MAX_STRAIN = 0.22


def compute_local_motion_mask(link: Link) -> NDArray:
    """Mark the textured tiles whose residual a shift of their own explains.

    Each tile is pooled with its neighbors: parallax moves those alike, and a growing blur moves
    them apart.

    Args:
        link: A registered pair of frames.

    Returns:
        (rows, columns) floats, nonzero at those tiles and scaled so that their mean is the tiles'
        fraction of the textured ones.
    """
    moments = link.estimate.tile_moments
    if moments is None:
        return np.zeros((1, 1))
    moments = cv2.blur(moments.reshape(*moments.shape[:2], 9), (3, 3)).reshape(moments.shape)
    structure = moments[..., :2, :2]
    gradient_residual = moments[..., :2, 2:]
    squared_difference = moments[..., 2, 2]
    contrast = abs(np.trace(structure, axis1=2, axis2=3))
    damping = np.multiply.outer(0.02 * contrast + 1e-12, np.eye(2))
    shifts = np.linalg.solve(structure + damping, gradient_residual)
    explained = (shifts * gradient_residual).sum((2, 3))
    is_textured = contrast >= pixels.compute_median(contrast) / 2
    is_large = explained > MIN_SHIFT_PIXELS**2 * contrast + 1e-9
    is_moving = is_large & (explained > squared_difference / 2)
    return (is_moving & is_textured) / is_textured.mean()


def is_flow_significant(
    source: FrameSource, links: list[Link], transforms: NDArray, static_mask: NDArray | None
) -> bool:
    """Decide whether a stack needs optical flow.

    Args:
        source: The scanned frames, with their thumbnails.
        links: The registered pairs of neighboring frames.
        transforms: (frame_count, 3, 3) matrices from the reference to each frame.
        static_mask: The static artifacts, or None. Tiles under it do not count as local motion.

    Returns:
        True if flow scores significantly better than the global transform, on the link with the
        most local motion.
    """
    scale = source.thumbnail_scale
    if min(source.shape) // scale < MIN_FLOW_SIDE_PIXELS:
        return False

    def compute_fraction(link: Link) -> float:
        tiles = compute_local_motion_mask(link)
        if static_mask is None:
            return float(tiles.mean())
        coverage = cv2.resize(
            static_mask.astype("f4"), tiles.shape[::-1], interpolation=cv2.INTER_AREA
        )
        is_clear = cv2.dilate(coverage, np.ones((3, 3))) == 0
        return float((tiles * is_clear).mean())

    def align_thumbnail(index: int) -> tuple[NDArray, NDArray]:
        finest_level = build_pyramid(source.thumbnails[index], scale)[-1]
        return finest_level.apply_transform(transforms[index], cv2.INTER_CUBIC)

    link = max(links, key=compute_fraction)
    fraction = compute_fraction(link)
    if fraction < MIN_TESTED_FRACTION:
        return False
    link_flow = _estimate_link_flow(source, link, transforms)
    fixed, fixed_mask = align_thumbnail(link.inner_index)
    moving, moving_mask = align_thumbnail(link.outer_index)
    valid_mask = fixed_mask * moving_mask
    warped = _warp_by_flow(moving, link_flow, cv2.INTER_CUBIC)
    flow_score = score_images(fixed, warped, valid_mask)
    global_score = score_images(fixed, moving, valid_mask)
    min_gain = 0 if fraction > MIN_CERTAIN_FRACTION else MIN_SCORE_GAIN
    return flow_score.is_significantly_better(global_score, min_gain)


def iter_flows(
    source: FrameSource, links: list[Link], transforms: NDArray
) -> Iterator[tuple[int, NDArray, NDArray]]:
    """Estimate the flow of each link, and compose the flows outward from the reference.

    Args:
        source: The scanned frames, with their thumbnails.
        links: The links of both chains, in order.
        transforms: (frame_count, 3, 3) matrices from the reference to each frame.

    Yields:
        The index, `Frame.flow` and `Frame.usable_mask` of each frame that has a flow.
    """

    def estimate_needed_flow(link: Link) -> NDArray | None:
        has_local_motion = compute_local_motion_mask(link).mean() > MIN_CORRECTED_FRACTION
        return _estimate_link_flow(source, link, transforms) if has_local_motion else None

    scale = source.thumbnail_scale
    inner_indices = {link.inner_index for link in links}
    flow: NDArray | None = None
    link_flows = parallel_imap(estimate_needed_flow, links, get_thread_count())
    for link, link_flow in zip(links, link_flows, strict=True):
        if link.inner_index == links[0].inner_index:  # a chain starts at the reference
            flow = None
        outer_flow = _compose_flows(flow, link_flow)
        if link.outer_index in inner_indices:
            flow = outer_flow
        if outer_flow is not None:
            transform = geometry.rescale_transform(transforms[link.outer_index], scale)
            frame_flow = cv2.transform(outer_flow, scale * transform[:, :2])
            usable_mask = _compute_usable_mask(outer_flow, transform)
            yield link.outer_index, np.stack(cv2.split(frame_flow)), usable_mask


def _estimate_link_flow(source: FrameSource, link: Link, transforms: NDArray) -> NDArray:
    """Return the flow between a link's thumbnails, once both are globally aligned."""
    images = []
    for index in (link.inner_index, link.outer_index):
        # In linear light, where defocus moves no edge, and evenly lit.
        gray = normalize_grayscale(source.thumbnails[index])
        light = cv2.pow(gray.clip(0), GAMMA)
        shading = cv2.blur(light, (65, 65)) + 0.08
        image = cv2.convertScaleAbs(light / shading, alpha=64)
        transform = geometry.rescale_transform(transforms[index], source.thumbnail_scale)
        images.append(geometry.warp_affine(image, transform))
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setPatchStride(4)
    link_flow = estimator.calc(images[0], images[1], None)  # type: ignore[call-overload]
    fourth_power = cv2.transform(link_flow * link_flow, np.ones((1, 2))) ** 2
    attenuation = fourth_power / (fourth_power + MIN_SHIFT_PIXELS**4)
    return cv2.GaussianBlur(link_flow * cv2.merge([attenuation] * 2), (0, 0), 1)


def _compose_flows(first: NDArray | None, second: NDArray | None) -> NDArray | None:
    """Return the flow that applies `first` and then `second`. None stands for no flow."""
    if first is None:
        return second
    if second is None:
        return first
    return first + _warp_by_flow(second, first, cv2.INTER_LINEAR)


def _compute_coordinates(flow: NDArray) -> NDArray:
    """Return the (x, y) at which each pixel's flow ends, as (height, width, 2)."""
    return flow + np.indices(flow.shape[1::-1], np.float32).T


def _warp_by_flow(image: NDArray, flow: NDArray, interpolation: int) -> NDArray:
    """Sample `image` where each pixel's flow ends."""
    coordinates = _compute_coordinates(flow)
    return cv2.remap(image, coordinates, None, interpolation, None, cv2.BORDER_REPLICATE)


def _compute_usable_mask(flow: NDArray, transform: NDArray) -> NDArray:
    """Return where the flow is continuous and, with `transform` after it, ends inside the frame."""
    derivative_x = cv2.Sobel(flow, -1, 1, 0, scale=1 / 8)
    derivative_y = cv2.Sobel(flow, -1, 0, 1, scale=1 / 8)
    squared_strain = cv2.transform(derivative_x**2 + derivative_y**2, np.ones((1, 2)))
    last_pixel = flow.shape[1] - 1, flow.shape[0] - 1
    frame_coordinates = cv2.transform(_compute_coordinates(flow), transform)
    is_inside = cv2.inRange(frame_coordinates, (0, 0), last_pixel)
    return (squared_strain < MAX_STRAIN**2) & (is_inside > 0)
