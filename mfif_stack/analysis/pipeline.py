"""Decide a stack's modality, which frames to use, their order, and the reference frame."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.analysis import outliers
from mfif_stack.analysis.frame_statistics import (
    FrameStatistics,
    estimate_excess_noise,
    measure_frame,
)
from mfif_stack.analysis.modality import estimate_emission_levels, infer_modality
from mfif_stack.analysis.order import (
    MIN_FRAME_COUNT,
    estimate_frame_order,
    find_out_of_order_frames,
)
from mfif_stack.errors import InputError
from mfif_stack.frames import PAIR_FRAME_COUNT, compute_gradient_energy
from mfif_stack.io.order import sort_paths_numerically
from mfif_stack.modality import Modality
from mfif_stack.plan import Plan
from mfif_stack.source import FrameSource

#: A frame is not the reference if its mean intensity is off its neighbors' by this factor, or
#: if under this fraction of the stack's detail is even roughly in focus in it.
MAX_REFERENCE_EXPOSURE_RATIO = 1.1
MIN_IN_FOCUS_FRACTION = 0.03
#: A tile's energy is taken for noise alone up to this many times its least value in the stack.
MIN_DETAIL_TO_NOISE_RATIO = 2.0

#: What the result depends on: nothing, the order of the frames, or the distances that came with it.
type OrderDependence = Literal["none", "order", "distances"]
_EMISSIVE_MODALITIES = Modality.FLUORESCENCE, Modality.SECTIONS
_ORDER_ADVICE = {
    "order": "Rename them, or list the frames in order of focus",
    "distances": "Check that each distance belongs to its frame, or leave those frames out",
}


def analyze_stack(
    source: FrameSource,
    *,
    align: bool = True,
    modality: str | None = None,
    reference: int | None = None,
    order: Sequence[int] | None = None,
    order_dependence: OrderDependence = "none",
) -> Plan:
    """Read every frame once, and return how the stack is to be used.

    Args:
        source: The frames.
        align: Whether alignment is to be estimated. If not, no frame is excluded or moved.
        modality: The value of a `Modality`, in place of the inferred one.
        reference: The index of the reference frame, in place of the middle one.
        order: The frames' indices in their supposed order of focus; by default as they are given.
        order_dependence: With "order", a wrong order that cannot be corrected with certainty is an
            error. With "distances", any wrong order is.

    Returns:
        The modality, the order, the excluded frames and the reference frame.

    Raises:
        InputError: A frame or an argument is invalid, or the order is wrong as described above.
    """
    _validate_options(len(source), modality, reference)
    order = tuple(range(len(source)) if order is None else order)
    is_measured = getattr(source.stack, "has_acquisition", False)
    if len(source) == PAIR_FRAME_COUNT and modality not in _EMISSIVE_MODALITIES:
        # A pair has no trend to analyze.
        energies = source.scan_frames(
            lambda image, _: compute_gradient_energy(image), keep_thumbnails=align
        )
        modality = modality or infer_modality([], has_microscope_metadata=is_measured)
        plan = Plan(order, order[0], Modality(modality))
        return _select_reference(plan, energies, reference)

    statistics = source.scan_frames(measure_frame, keep_thumbnails=align)
    ordered_statistics = [statistics[index] for index in order]
    modality = modality or infer_modality(ordered_statistics, has_microscope_metadata=is_measured)
    plan = Plan(order, order[0], Modality(modality))
    if plan.modality in _EMISSIVE_MODALITIES:
        plan = replace(plan, emission_levels=estimate_emission_levels(statistics))
    else:
        excess_noise = estimate_excess_noise(statistics)
        plan = replace(plan, excess_noise=tuple(excess_noise.tolist()))
    if not getattr(source.stack, "has_z_order", False):
        if align and not plan.modality.is_measured:
            plan = _exclude_outliers(plan, source, statistics, reference)
        if align or order_dependence != "none":
            plan = _sort_frames(plan, source, statistics, order_dependence, may_move=align)
    energies = [frame.gradient_energy for frame in statistics]
    plan = _select_reference(plan, energies, reference)
    if align and reference is None and not plan.modality.is_measured:
        plan = _replace_unsuitable_reference(plan, statistics)
    return plan


def _validate_options(frame_count: int, modality: str | None, reference: int | None) -> None:
    """Raise `InputError` for an unknown `modality` or a `reference` out of range."""
    if modality is not None and modality not in Modality:
        raise InputError(f"unknown modality {modality!r}: choose from {', '.join(Modality)}")
    if reference is not None and reference not in range(frame_count):
        raise InputError(
            f"reference is {reference}; expected a frame index from 0 to {frame_count - 1}"
        )


def _format_names(source: FrameSource, indices: Sequence[int]) -> str:
    """List the frames' file names, without their directories."""
    return ", ".join(Path(source.names[index]).name for index in indices)


def _compute_tile_sharpness(plan: Plan, statistics: Sequence[FrameStatistics]) -> NDArray:
    """Return a row for each used frame, without the effects of its exposure and its noise."""
    sharpness = np.stack([statistics[index].tile_sharpness for index in plan.used])
    if plan.modality in _EMISSIVE_MODALITIES:
        return sharpness
    exposures = np.array([[abs(statistics[index].mean_intensity) or 1] for index in plan.used])
    noise_ratios = np.exp([[2 * plan.excess_noise[index]] for index in plan.used])
    energies = (sharpness / exposures) ** 2
    noise_energy = (energies / noise_ratios).min(0)
    energies -= noise_energy * (noise_ratios - 1)
    return np.sqrt(energies.clip(MIN_DETAIL_TO_NOISE_RATIO * noise_energy))


def _exclude_outliers(
    plan: Plan, source: FrameSource, statistics: Sequence[FrameStatistics], reference: int | None
) -> Plan:
    """Exclude lighting outliers and all-in-focus frames, except a `reference` that was given."""

    def exclude_frames(plan: Plan, indices: list[int], reason: str) -> Plan:
        indices = [index for index in indices if index != reference]
        if not indices:
            return plan
        note = f"left out as {reason}: {_format_names(source, indices)}"
        excluded_indices = (*plan.excluded_indices, *indices)
        return replace(plan, excluded_indices=excluded_indices, notes=(*plan.notes, note))

    indices = outliers.find_lighting_outliers(source, statistics, plan.order)
    plan = exclude_frames(plan, indices, "lit unlike the other frames")
    rows = outliers.find_all_in_focus_frames(_compute_tile_sharpness(plan, statistics))
    all_in_focus_indices = [plan.used[row] for row in rows]
    plan = exclude_frames(plan, all_in_focus_indices, "already sharp everywhere")
    # A lighting outlier is a focus step and keeps its position. An all-in-focus image is not.
    removed_indices = set(all_in_focus_indices) & set(plan.excluded_indices)
    order = tuple(index for index in plan.order if index not in removed_indices)
    return replace(plan, order=order)


def _sort_frames(
    plan: Plan,
    source: FrameSource,
    statistics: Sequence[FrameStatistics],
    order_dependence: OrderDependence,
    *,
    may_move: bool,
) -> Plan:
    """Put the frames in order of focus, or raise `InputError` as `order_dependence` demands."""
    used = plan.used
    positions_by_path = {Path(source.names[index]): position for position, index in enumerate(used)}
    name_order = list(range(len(used)))
    if len(positions_by_path) == len(used) and hasattr(source.stack, "names"):
        sorted_paths = sort_paths_numerically(list(positions_by_path))
        name_order = [positions_by_path[path] for path in sorted_paths]
    tile_sharpness = _compute_tile_sharpness(plan, statistics)
    positions, is_certain = estimate_frame_order(tile_sharpness, name_order)
    moved_indices = [used[position] for position in find_out_of_order_frames(positions)]
    if not moved_indices:
        return plan
    names = _format_names(source, moved_indices)
    is_correctable = may_move and is_certain and order_dependence == "order"
    if order_dependence != "none" and not is_correctable:
        advice = _ORDER_ADVICE[order_dependence]
        raise InputError(f"by their content, these frames are out of sequence: {names}. {advice}")

    order = [used[position] for position in positions]
    for position, index in enumerate(plan.order):  # an excluded frame stays after its predecessor
        if index in plan.excluded_indices:
            new_position = order.index(plan.order[position - 1]) + 1 if position else 0
            order.insert(new_position, index)
    note = f"out of sequence, and put in their places: {names}"
    return replace(plan, order=tuple(order), notes=(*plan.notes, note))


def _select_reference(
    plan: Plan, gradient_energies: Sequence[float], reference: int | None
) -> Plan:
    """Choose the reference and the side to start with, alike for a stack and its reverse.

    The reference is the middle frame, or the more detailed of the middle two.
    """
    used = plan.used
    if reference is None:
        middle_indices = used[(len(used) - 1) // 2 : len(used) // 2 + 1]
        reference = max(middle_indices, key=gradient_energies.__getitem__)
    energies = [-np.inf, *(gradient_energies[index] for index in used), -np.inf]
    position = used.index(reference) + 1
    starts_forward = energies[position + 1] > energies[position - 1]
    if len(used) % 2 == 0 and position in (len(used) // 2, len(used) // 2 + 1):
        starts_forward = position > len(used) // 2  # the side that does not hold the other middle
    return replace(plan, reference=reference, starts_forward=starts_forward)


def _replace_unsuitable_reference(plan: Plan, statistics: Sequence[FrameStatistics]) -> Plan:
    """Move the reference to the nearest frame that has a usual exposure and something in focus.

    A wholly blurred frame fixes the geometry poorly, and would have every sharp frame resampled.
    """
    used = plan.used
    position = used.index(plan.reference)
    intensities = np.array([statistics[index].mean_intensity for index in used])
    windows = (intensities[max(center - 2, 0) : center + 3] for center in range(len(used)))
    trend = np.array([pixels.compute_median(window) for window in windows])
    is_suitable = abs(intensities - trend) <= (MAX_REFERENCE_EXPOSURE_RATIO - 1) * abs(trend)

    sharpness = _compute_tile_sharpness(plan, statistics)
    detail = sharpness - sharpness.min(0)
    peaks = detail.max(0)
    in_focus_detail = (detail > outliers.IN_FOCUS_FRACTION * peaks) @ peaks
    reference_detail = (detail[position] > peaks / 3) @ peaks  # roughly in focus is enough
    min_detail = MIN_IN_FOCUS_FRACTION * peaks.sum()
    if reference_detail < min_detail and len(used) >= MIN_FRAME_COUNT:
        is_suitable &= in_focus_detail >= min_detail
    if not is_suitable.any():
        return plan
    distances = abs(np.arange(len(used)) - position)
    nearest = int(np.where(is_suitable, distances, len(used)).argmin())
    return replace(plan, reference=used[nearest])
