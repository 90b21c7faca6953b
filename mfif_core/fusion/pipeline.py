"""Fuse a stack: stream its frames, align them, and pass them to a method."""

from __future__ import annotations  # so that the book shows the types as they are written

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mfif_core import method_registry
from mfif_core.fusion import BLENDING, METHODS
from mfif_core.fusion.buffer import FusionBuffer
from mfif_core.networks.runtime import use_full_precision
from mfif_stack import pixels
from mfif_stack.alignment.geometry import compute_common_area
from mfif_stack.alignment.pipeline import (
    Alignment,
    build_alignment,
    estimate_alignment,
    iter_aligned_frames,
)
from mfif_stack.alignment.warping import apply_alignment
from mfif_stack.analysis.pipeline import analyze_stack
from mfif_stack.channels import CombinedChannels
from mfif_stack.errors import InputError
from mfif_stack.io.stack import Stack
from mfif_stack.plan import Plan
from mfif_stack.source import FrameSource


@dataclass(frozen=True)
class Fusion:
    """The result of `fuse`. Frame indices count from 0, in the stack as it was given.

    Attributes:
        image: The sharp image, with the shape and dtype of the frames.
        index: The index of the frame that dominates each pixel, as height x width uint8 or, past
            256 frames, uint16. With `exact` the pixel is a copy of that frame's, after alignment.
            It is None for the baselines that blend frames.
        reference: The index of the frame whose geometry and exposure the image has.
        motions: For each frame, the 2x3 matrix that takes (x, y, 1) in the image to (x, y) in that
            frame, apart from local alignment. It is the identity for a frame that did not move.
        plan: How the stack was read: `plan.used` lists the indices of the used frames in order of
            focus, `plan.notes` says which frames were moved or left out, and why, and
            `plan.modality` is the modality that was assumed.
        alignment: All corrections that were applied to the frames, including exposure and local
            alignment. `aligned_frames` applies them again.
    """

    image: NDArray
    index: NDArray | None
    reference: int
    motions: NDArray
    plan: Plan
    alignment: Alignment | None = field(default=None, repr=False)

    @property
    def common_area(self) -> tuple[slice, slice]:
        """The rows and columns that every frame covers, as in `image[result.common_area]`.

        Reading it raises `InputError` if the frames drifted so far that there are none.
        """
        return compute_common_area(self.motions, *self.image.shape[:2])


def fuse(
    stack: Sequence[NDArray] | NDArray,
    method: str = "dtmstack",
    *,
    align: bool | NDArray = True,
    exact: bool | None = None,
    repaint: bool = True,
    modality: str | None = None,
    reference: int | None = None,
    weights: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    progress: Callable[[], object] | None = None,
) -> Fusion:
    """Fuse differently focused frames into one sharp image.

    Args:
        stack: What `read_stack` returns, or two or more arrays of one shape and dtype, in order of
            focus: height x width (x RGB or RGBA), as floats or integers of 8 to 32 bits. The
            frames are not modified.
        method: "dtmstack", the paper's "dtmnet", or one of its baselines: "dct", "im", "gf",
            "dsift", "cnn", "pcnn", "drpl", "mmfnet", "geunet". Most need the `paper` extra.
        align: With True, first undo focus breathing, shift, rotation, parallax and exposure
            flicker. With False, use the frames as they are. An array of shape (frames, 2, 3), such
            as the `motions` of another result, is undone in place of the stack's own motion.
            Unless `align` is True, no frame is left out or reordered.
        exact: Copy each pixel from one frame, and neither blend frames nor repaint seams. By
            default that is so for every modality but "photograph", if the method allows it.
        repaint: Let "dtmstack" estimate the pixels beside occlusion edges, which no frame shows
            correctly. Without it, every pixel is a weighted mean of the frames. It has no effect
            with `exact` or with another method.
        modality: The kind of imaging, which selects the defaults: "photograph", "microscopy",
            "fluorescence" (wide-field) or "sections" (optical sections, as from a confocal
            microscope). By default it is inferred from the files' metadata and the frames' content.
        reference: The index, from 0, of the frame whose geometry and exposure are kept. By default
            it is the middle one, or the more detailed of the middle two, unless that has an unusual
            exposure or nothing in focus.
        weights: A .safetensors file in place of the shipped weights (needs the `paper` extra).
        device: Where the networks run: "cpu", or "cuda" (needs the `paper` extra).
        progress: A function without arguments, such as the `update` method of a tqdm bar. It is
            called once for each frame, `len(stack)` times in all, as the method receives the
            frames; those that are left out are counted first. Analysis and alignment come before
            the first call, and repainting after the last. Calls may come from a background thread,
            but never overlap. Its result is ignored, and an exception from it aborts the fusion.

    Returns:
        A `Fusion`, whose `image` is the sharp image.

    Raises:
        InputError: A frame or an option cannot be used; the message says which and why.

    Example:
        >>> import numpy as np
        >>> from mfif_core import fuse
        >>> sharp = np.random.default_rng(0).integers(256, size=(96, 160), dtype=np.uint8)
        >>> is_left = np.arange(160) < 80
        >>> a = np.where(is_left, sharp, 128)  # each frame has one sharp half
        >>> b = np.where(is_left, 128, sharp)
        >>> result = fuse([a, b], align=False)
        >>> result.image.shape, int(result.index[48, 20]), int(result.index[48, 140])
        ((96, 160), 0, 1)
    """
    method_registry.check_method(method, METHODS, device)
    if exact and method in BLENDING:
        raise InputError(f"method {method} blends frames, so it cannot be exact")
    source = FrameSource(stack)
    matrices = align if isinstance(align, np.ndarray) else None
    alignment = build_alignment(len(source), matrices)
    should_estimate_alignment = matrices is None and bool(align)
    plan = analyze_stack(
        source, align=should_estimate_alignment, modality=modality, reference=reference
    )
    if should_estimate_alignment:
        alignment = estimate_alignment(source, plan)
    frames = iter_aligned_frames(source, plan, alignment, progress)

    if exact is None:
        exact = plan.modality.is_measured and method not in BLENDING
    buffer = FusionBuffer(next(frames), len(source), exact=exact, repaint=repaint, plan=plan)
    weights_path = Path(weights) if weights else None
    with method_registry.load_method(method, METHODS) as module, use_full_precision(device):
        module.fuse(frames, buffer, weights_path, device)

    index = None if method in BLENDING else buffer.index
    if index is not None and plan.used != list(range(len(source))):
        frame_indices = np.array(plan.used, index.dtype)  # by position in order of focus
        index = frame_indices[index]
    image = _match_frame_format(buffer.image, stack)
    return Fusion(image, index, plan.reference, alignment.transforms, plan, alignment)


def fuse_channels(channels: Sequence[Sequence[NDArray]], **options: Any) -> Iterator[Fusion]:
    """Fuse each channel of a microscope's stack by itself, but with one motion for all.

    The motion and the reference frame are estimated on the sum of the channels, so that the results
    stay registered with each other. The channels are then fused one by one, as they are requested.

    Args:
        channels: One stack for each channel, all with the same frame count and size, such as one
            time point from `read_hyperstack`.
        **options: Any arguments of `fuse` but `stack`, which apply to every channel. `progress` is
            called once for each frame of each channel.

    Returns:
        An iterator that yields a `Fusion` for each channel, in the order of `channels`.

    Raises:
        InputError: A frame or an option cannot be used, or the channels to be aligned have
            different frame counts. An error in fusing one channel is raised when it is requested.
    """
    if len(channels) > 1 and options.get("align", True) is True:
        source = FrameSource(CombinedChannels(channels))
        plan = analyze_stack(
            source, modality=options.get("modality"), reference=options.get("reference")
        )
        transforms = estimate_alignment(source, plan).transforms
        options |= {"align": transforms, "reference": plan.reference}
    return (fuse(channel, **options) for channel in channels)


def aligned_frames(
    stack: Sequence[NDArray] | NDArray, result: Fusion, *, align: bool = True
) -> Iterator[tuple[int, NDArray]]:
    """Iterate over the frames that a result used, as they were fused.

    Args:
        stack: The stack that was fused.
        result: What `fuse` returned for it.
        align: With False, yield the same frames without their corrections.

    Yields:
        Pairs of a frame's index in `stack` and its pixels, with the shape and dtype of the frames
        and the geometry and exposure of `result.image`. Outside a frame's field of view its edge is
        repeated. The reference comes first, and then the others outward from it, one side after
        the other; `dict(aligned_frames(stack, result))` collects them by index.

    Raises:
        InputError: A frame of `stack` cannot be read.
    """
    source = FrameSource(stack)
    alignment = result.alignment or build_alignment(len(source), result.motions)
    used = result.plan.used
    for frame in iter_aligned_frames(source, result.plan, alignment):
        index = used[frame.position]
        image = apply_alignment(frame).image if align else stack[index]
        yield index, _match_frame_format(np.asarray(image), stack)


def _match_frame_format(image: NDArray, stack: Sequence[NDArray] | NDArray) -> NDArray:
    """Undo `convert_for_opencv`: return `image` with the dtype and axes of the stack's frames."""
    if isinstance(stack, Stack):
        return pixels.saturate_cast(image, np.dtype(stack.pages[0].layout.dtype))
    first_frame = np.asarray(stack[0])
    return pixels.saturate_cast(image, first_frame.dtype).reshape(first_frame.shape)
