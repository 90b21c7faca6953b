"""Estimate a stack's alignment from its thumbnails, and iterate over its frames with it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from mfif_stack.alignment import exposure, flow, static_artifacts, transforms
from mfif_stack.alignment.hot_pixels import HotPixelFilter
from mfif_stack.alignment.pyramid import MIN_SIDE_PIXELS, Pyramid, build_pyramid
from mfif_stack.array_store import ArrayStore
from mfif_stack.errors import InputError
from mfif_stack.frames import Frame
from mfif_stack.plan import Plan
from mfif_stack.source import FrameSource, compute_thumbnail_scale
from mfif_stack.threads import get_thread_count, submit_in_background


@dataclass(frozen=True)
class Alignment:
    """What brings each frame into the geometry and exposure of the reference, by frame index.

    Attributes:
        transforms: One 2x3 matrix for each frame, as in `Frame`; the identity if it did not move.
        gains, flows, flow_masks: As in `Frame`, for the frames that have them.
        static_mask: The thumbnails' pixels that stay with the camera, such as dust.
        blank_indices: The frames that show only noise.
        removes_hot_pixels: Whether moved frames lose their hot pixels.
    """

    transforms: NDArray
    gains: dict[int, NDArray] = field(default_factory=dict)
    flows: ArrayStore = field(default_factory=ArrayStore)
    flow_masks: ArrayStore = field(default_factory=ArrayStore)
    static_mask: NDArray | None = None
    blank_indices: frozenset[int] = frozenset()
    removes_hot_pixels: bool = False


def build_alignment(frame_count: int, matrices: NDArray | None = None) -> Alignment:
    """Build an alignment that applies the given transforms and nothing else.

    Args:
        frame_count: The number of frames in the stack.
        matrices: (frame_count, 2, 3) transforms from the reference; by default identities.

    Returns:
        An alignment without gains, flows or masks.

    Raises:
        InputError: `matrices` has another shape.
    """
    expected_shape = (frame_count, 2, 3)
    if matrices is None:
        return Alignment(np.tile(np.eye(2, 3), (frame_count, 1, 1)))
    if matrices.shape != expected_shape:
        raise InputError(
            f"align has shape {matrices.shape}; expected (frame_count, 2, 3) = {expected_shape}"
        )
    return Alignment(matrices.astype(float))


def estimate_alignment(source: FrameSource, plan: Plan) -> Alignment:
    """Estimate the corrections that are significant, and that the modality allows.

    Args:
        source: The frames, scanned with their thumbnails.
        plan: The result of `analyze_stack` for them.

    Returns:
        The corrections; none for frames with a side under `MIN_SIDE_PIXELS`.

    Raises:
        InputError: Two neighboring photographs do not show the same scene.
    """
    if min(source.shape) < MIN_SIDE_PIXELS:
        return build_alignment(len(source))

    @lru_cache(2 * get_thread_count() + 2)
    def load_pyramid(index: int) -> Pyramid:
        return build_pyramid(source.thumbnails[index], source.thumbnail_scale)

    registration = transforms.register_stack(source, plan, load_pyramid)
    matrices = registration.transforms
    static_mask = static_artifacts.compute_static_mask(source, plan, matrices, load_pyramid)
    alignment = Alignment(
        matrices[:, :2],
        static_mask=static_mask,
        blank_indices=frozenset(registration.blank_indices),
        removes_hot_pixels=True,
    )
    if plan.modality.is_measured:
        return alignment
    if flow.is_flow_significant(source, registration.links, matrices, static_mask):
        for index, frame_flow, usable_mask in flow.iter_flows(source, registration.links, matrices):
            alignment.flows[index] = frame_flow
            alignment.flow_masks[index] = usable_mask
        alignment = replace(alignment, static_mask=None)  # a static layer is part of the scene
    return replace(alignment, gains=exposure.estimate_gains(source, plan, matrices))


def iter_aligned_frames(
    source: FrameSource,
    plan: Plan,
    alignment: Alignment,
    progress: Callable[[], object] | None = None,
) -> Iterator[Frame]:
    """Read the used frames, and attach their corrections, which `warping` applies where needed.

    Args:
        source: The frames.
        plan: The used frames, their order and the reference.
        alignment: The corrections.
        progress: Called without arguments once for every frame of the stack: at the start for each
            excluded frame, and then just before each used frame is yielded.

    Yields:
        The reference frame, and then the others outward from it, one side after the other.
    """
    first_chain, second_chain = plan.chains
    indices = first_chain + second_chain[1:]
    positions = {index: position for position, index in enumerate(plan.used)}
    is_moved = (alignment.transforms != np.eye(2, 3)).any((1, 2))
    pending_filter = None
    report_frame = progress or (lambda: None)
    for _ in range(len(source) - len(indices)):
        report_frame()
    for index, image in zip(indices, source.iter_images(indices), strict=True):
        excess_noise = plan.excess_noise[index] if plan.excess_noise else 0
        frame = Frame(positions[index], image, excess_noise=excess_noise)
        if index == plan.reference:
            if alignment.removes_hot_pixels and is_moved.any():
                pending_filter = submit_in_background(partial(HotPixelFilter, image))
        else:
            if pending_filter:
                hot_pixel_filter = pending_filter.result()
                image = hot_pixel_filter.remove_hot_pixels(image, alignment.transforms[index])
            frame = _attach_corrections(replace(frame, image=image), index, alignment)
        report_frame()
        yield frame
        del frame, image  # before the next frame is decoded


def _attach_corrections(frame: Frame, index: int, alignment: Alignment) -> Frame:
    """Return `frame` with the corrections that `alignment` holds for the frame `index`."""
    transform = alignment.transforms[index]
    scale = compute_thumbnail_scale(*frame.image.shape[:2])
    is_blank = index in alignment.blank_indices
    frame = replace(frame, gains=alignment.gains.get(index), cell_size=scale, is_blank=is_blank)
    if index in alignment.flows:
        usable_mask = alignment.flow_masks[index]
        return replace(
            frame, transform=transform, flow=alignment.flows[index], usable_mask=usable_mask
        )
    if np.array_equal(transform, np.eye(2, 3)):
        return frame
    if alignment.static_mask is None:
        return replace(frame, transform=transform)
    usable_mask = static_artifacts.compute_usable_mask(alignment.static_mask, transform, scale)
    return replace(frame, transform=transform, usable_mask=usable_mask)
