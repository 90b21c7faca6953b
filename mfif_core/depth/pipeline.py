"""Depth from focus: stream a stack's frames, align them, and pass their volume to a method."""

from __future__ import annotations  # so that the book shows the types as they are written

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core import method_registry
from mfif_core.depth import DEPTH_METHODS, evidence
from mfif_core.depth.distance_type import get_certain_type, infer_distance_type
from mfif_core.depth.distances import Distances, FocusAxis, parse_distances
from mfif_core.depth.grouping import compute_working_factor, group_frames
from mfif_core.depth.uncertainty import calibrate_error
from mfif_core.depth.volume import FocalVolume
from mfif_core.networks.runtime import use_full_precision
from mfif_stack import pixels
from mfif_stack.alignment.geometry import compute_common_area
from mfif_stack.alignment.pipeline import build_alignment, estimate_alignment, iter_aligned_frames
from mfif_stack.alignment.warping import apply_alignment, downsample_frame
from mfif_stack.analysis.pipeline import OrderDependence, analyze_stack
from mfif_stack.errors import InputError
from mfif_stack.frames import Frame
from mfif_stack.plan import Plan
from mfif_stack.source import FrameSource
from mfif_stack.threads import parallel_imap, parallel_map

#: The mask of known pixels is upsampled as an 8-bit image, with this value for True.
_KNOWN_LEVEL = 255


@dataclass(frozen=True)
class Depth:
    """The result of `depth_from_focus`.

    Every map has the height and width of the frames and the geometry of the reference frame. The
    depth and its two uncertainties are float32, in the unit that `unit` names.

    Attributes:
        depth: An estimate at every pixel, within the range of the focus distances, even where the
            frames give no evidence. To save or measure, use `known_depth`.
        uncertainty: The expected error of each pixel's depth, as a standard deviation. It is None
            except for the methods "bandnet", "dfv" and "fv".
        spread: The DFV paper's uncertainty: the standard deviation of the focus distances, weighted
            by each frame's probability of being in focus. It is large between two frames even where
            the depth is correct, so prefer `uncertainty`. It is None whenever that is.
        lens: True if the distances were treated as a lens's focus distances, and False if as a
            stage's positions. Pass it to `depth_preview` as `inverse`.
        reference: The index in the stack, from 0, of the frame that the others were aligned to.
        known: A boolean map that is True where the frames determine the depth. It is False on
            textureless surfaces and on those outside the range of focus. For a method without an
            uncertainty it is True everywhere.
        unit: "frames" if the depth is a frame index, from 0 in order of focus; "µm" if the
            distances came from a microscope's file; or "" for the unit of the given `distances`.
        plan: How the stack was analysed: `plan.used` lists the frame indices in order of focus,
            `plan.notes` says which frames were reordered or excluded, and why, and `plan.modality`
            is the modality that was assumed.
        motions: For each frame, the 2x3 matrix that maps (x, y, 1) in the maps to (x, y) in that
            frame, apart from local alignment. It is the identity for a frame that did not move.
        known_depth: A copy of `depth` with NaN where `known` is False. `mfif depth` writes this.
        common_area: The slices of the rows and columns that every frame covers, as in
            `result.depth[result.common_area]`.
    """

    depth: NDArray
    uncertainty: NDArray | None
    spread: NDArray | None
    lens: bool
    reference: int
    known: NDArray
    unit: str
    plan: Plan
    motions: NDArray = field(default_factory=lambda: np.eye(2, 3)[None])

    @property
    def known_depth(self) -> NDArray:
        """`depth`, with NaN where it is not known. This is what `mfif depth` writes."""
        known_depth = self.depth.copy()
        np.copyto(known_depth, np.nan, where=~self.known)
        return known_depth

    @property
    def common_area(self) -> tuple[slice, slice]:
        """The rows and columns that every frame covers, as in `depth[result.common_area]`."""
        return compute_common_area(self.motions, *self.depth.shape[:2])


def depth_from_focus(
    stack: Sequence[NDArray] | NDArray,
    distances: Distances = None,
    method: str = "bandnet",
    *,
    distance_type: str | None = None,
    align: bool = True,
    modality: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    progress: Callable[[], object] | None = None,
) -> Depth:
    """Estimate each pixel's depth, and its uncertainty, from differently focused frames.

    Args:
        stack: The result of `read_stack`, or two or more arrays of one size and type, each height x
            width (x RGB or RGBA). Large frames are downsampled for the estimate.
        distances: One focus distance or stage position for each frame, in any unit, or the path of
            a text file that lists them. They need not be sorted or distinct, and `inf` is allowed.
            The default is the z positions in a microscope's file, if `stack` has them, and else
            the frame indices in order of focus.
        method: "bandnet", which is our own network; the DFV poster's "dfv" and "fv"; or one of its
            baselines "vdff", "rdf", "ddff" and "defocusnet". "ddff" takes exactly five frames.
        distance_type: "stage" for the positions of a stage or a rail, or "lens" for the distances
            at which a lens was focused. By default it is inferred from the distances and frames.
        align: Correct focus breathing, shift, rotation, parallax and exposure flicker first. If
            False, no frame is excluded or reordered, and a wrong order is an error.
        modality: "photograph", "microscopy", "fluorescence" or "sections", as in `fuse`. It selects
            the corrections that `align` makes. By default it is inferred from the files' metadata
            and the frames' content.
        weights: A .safetensors file to use in place of the shipped weights, or for "dfv" and "fv" a
            checkpoint that the paper's authors released. It needs the `paper` extra.
        device: Where the network runs: "cpu", or "cuda" or "cuda:N", which need the `paper` extra.
        progress: Called without arguments once for each frame, as the method receives it.

    Returns:
        A `Depth`, whose maps have the size of the frames and the unit of `distances`.

    Raises:
        InputError: A frame or an option cannot be used; the message says which and why.

    Example:
        >>> import numpy as np
        >>> from mfif_core import depth_from_focus
        >>> sharp = np.random.default_rng(0).integers(256, size=(96, 160), dtype=np.uint8)
        >>> left = np.arange(160) < 80
        >>> a, b = np.where(left, sharp, 128), np.where(left, 128, sharp)  # each has one sharp half
        >>> depth = depth_from_focus([a, b], distances=[0.2, 0.5], align=False).depth
        >>> depth.shape, bool(depth[48, 20] < 0.35 < depth[48, 140])
        ((96, 160), True)
    """
    method_registry.check_method(method, DEPTH_METHODS, device)
    unit = "frames" if distances is None else ""
    z_positions = getattr(stack, "z", None)
    if distances is None and z_positions:
        distances = z_positions
        distance_type = distance_type or "stage"
        unit = "µm"
    if distances is None and distance_type == "lens":
        raise InputError("the distance type lens needs distances, but none were given")
    source = FrameSource(stack)
    has_distances = distances is not None
    distances = parse_distances(distances if has_distances else range(len(source)), source.names)
    certain_type = get_certain_type(distances, distance_type)
    weights_path = Path(weights) if weights else None
    with method_registry.load_method(method, DEPTH_METHODS) as module:
        estimate_depth = module.load_estimator(weights_path, device, len(stack))

    order = np.argsort(distances, kind="stable").tolist()
    dependence: OrderDependence = "distances" if has_distances else "order"
    plan = analyze_stack(
        source, align=align, modality=modality, order=order, order_dependence=dependence
    )
    alignment = estimate_alignment(source, plan) if align else build_alignment(len(source))
    if not has_distances:
        distances[list(plan.order)] = np.arange(len(plan.order))
    used_names = [source.names[index] for index in plan.used]
    used_distances = parse_distances(distances[plan.used], used_names)
    factor = compute_working_factor(*source.shape, len(set(used_distances)))
    frames = iter_aligned_frames(source, plan, alignment, progress)
    frames = _iter_working_frames(frames, factor, source.worker_count)

    # Frame indices have no direction, so a stack and its reverse must give the method one input.
    is_reversed = not has_distances and _is_second_frame_after_reference(plan)
    if is_reversed:
        last_position = len(used_distances) - 1
        frames = (replace(frame, position=last_position - frame.position) for frame in frames)
        used_distances = -used_distances[::-1]
    distinct_distances, distance_indices = np.unique(used_distances, return_inverse=True)
    groups = group_frames(frames, distance_indices, is_eight_bit=source.dtype == np.uint8)
    curves = evidence.measure_focus_curves(groups.images)
    group_distances = groups.interpolate_centers(distinct_distances)
    chosen_type = certain_type or infer_distance_type(group_distances, curves[0])
    axis = FocusAxis.from_distances(distinct_distances, chosen_type)
    volume = groups.build_volume(axis)
    with use_full_precision(device):
        outputs = estimate_depth(volume)
    maps = _convert_outputs(outputs, volume, axis, curves)
    if is_reversed:
        maps["depth"] = 0 - maps["depth"]  # unlike negation, this gives no -0.0

    def upsample_map(plane: NDArray) -> NDArray:
        return np.ascontiguousarray(pixels.upsample(plane, factor, *source.shape, cv2.INTER_LINEAR))

    maps = dict(zip(maps, parallel_map(upsample_map, maps.values()), strict=True))
    return Depth(
        depth=maps["depth"],
        uncertainty=maps.get("uncertainty"),
        spread=maps.get("spread"),
        lens=chosen_type == "lens",
        reference=plan.reference,
        known=maps["known"] >= _KNOWN_LEVEL / 2,
        unit=unit,
        plan=plan,
        motions=alignment.transforms,
    )


def _is_second_frame_after_reference(plan: Plan) -> bool:
    """Return True if the frame that is processed second follows the reference in focus order."""
    first_chain, second_chain = plan.chains
    second_index = (first_chain + second_chain[1:])[1]
    return plan.used.index(second_index) > plan.used.index(plan.reference)


def _convert_outputs(
    outputs: Sequence[NDArray], volume: FocalVolume, axis: FocusAxis, curves: NDArray
) -> dict[str, NDArray]:
    """Return the maps of a `Depth` at working size, from the outputs of an `Estimator`."""
    height, width = volume.frames.shape[1:3]
    mean, *deviations = (plane[:height, :width] for plane in outputs)
    mean = np.clip(mean, float(axis.values[0]), float(axis.values[-1]))
    depth, slope = axis.convert_to_distance(mean)
    maps = {"depth": depth.astype(np.float32)}
    known_mask = np.ones(depth.shape, bool)
    if deviations:
        spread = deviations[0]
        has_learned_error = len(deviations) > 1
        error = deviations[1] if has_learned_error else volume.estimate_error(mean, spread)
        known_mask = evidence.find_known_pixels(curves, *volume.convert_to_indices(mean, error))
        if has_learned_error:
            error = calibrate_error(volume, mean, spread, error, known_mask)
        maps["uncertainty"] = np.float32(np.minimum(error, 1) * slope)  # 1 is the range of focus
        maps["spread"] = spread * np.float32(slope)
    return maps | {"known": known_mask * np.uint8(_KNOWN_LEVEL)}


def _iter_working_frames(
    frames: Iterator[Frame], factor: int, worker_count: int
) -> Iterator[Frame]:
    """Yield every frame aligned, and downsampled by `factor`.

    Resampling blurs a frame slightly, which would be mistaken for defocus. So frames are warped at
    a higher resolution than the working size, if they have one, and downsampled afterwards.
    """
    factor_before_warp = factor // 2 if factor % 2 == 0 else 1
    factor_after_warp = factor // factor_before_warp

    def resample_frame(frame: Frame) -> Frame:
        frame = downsample_frame(frame, factor_before_warp)
        return apply_alignment(frame, factor_after_warp, cv2.INTER_CUBIC)

    return parallel_imap(resample_frame, frames, worker_count)
