"""Decide whether focus distances are a stage's positions or a lens's distances."""

from typing import get_args

import numpy as np
from numpy.typing import NDArray

from mfif_core.depth.distances import DistanceType
from mfif_stack.errors import InputError

#: With fewer distinct distances than this, the model of a focus curve fits either type.
MIN_DISTANCE_COUNT = 4
#: The model is fitted to about this many curves at most, from the half with the most contrast.
MAX_CURVE_COUNT = 300
#: The half widths of the model, as fractions of the focus range.
HALF_WIDTHS = np.geomspace(0.02, 1, 12)
#: The curves decide the type if its residual is under this fraction of the other type's.
DECISIVE_RESIDUAL_RATIO = 0.8
#: Otherwise the type is "lens" if the coefficient of variation of the gaps between the inverse
#: distances is under this fraction of that between the distances.
MAX_LENS_UNEVENNESS = 0.9


def get_certain_type(distances: NDArray, requested_type: str | None) -> DistanceType | None:
    """Determine the distance type without looking at the frames, if that is possible.

    Args:
        distances: The focus distance of each frame, in any order.
        requested_type: "stage", "lens", or None if the user specified none.

    Returns:
        `requested_type`, or else the only type that `distances` can have, or else None.

    Raises:
        InputError: `requested_type` is unknown, or `distances` cannot have it.
    """
    types = get_args(DistanceType.__value__)
    if requested_type not in (None, *types):
        raise InputError(f"unknown distance type {requested_type!r}: choose {' or '.join(types)}")
    if requested_type == "lens" and distances.min() <= 0:
        raise InputError(f"a lens's distances must be above 0, but one is {distances.min():g}")
    if requested_type == "stage" and np.isinf(distances).any():
        raise InputError("a stage's positions must be finite, but one is inf")
    if requested_type == "stage" or distances.min() <= 0:
        return "stage"
    if requested_type == "lens" or np.isinf(distances).any():
        return "lens"
    return None


def infer_distance_type(distances: NDArray, energies: NDArray) -> DistanceType:
    """Infer the distance type from the frames.

    Args:
        distances: Of each frame; positive, finite and rising.
        energies: The fine band's focus curves, as (frames, rows, columns).

    Returns:
        The type under which the focus curves have one symmetric shape. If the curves are
        inconclusive, the type under which the frames are more evenly spaced in blur.
    """
    inverses = -1 / distances
    is_lens = _measure_unevenness(inverses) < MAX_LENS_UNEVENNESS * _measure_unevenness(distances)
    if len(distances) >= MIN_DISTANCE_COUNT:
        curves = _select_curves(energies)
        stage_residual = _fit_curves(distances, curves)
        lens_residual = _fit_curves(inverses, curves)
        if stage_residual < DECISIVE_RESIDUAL_RATIO * lens_residual:
            is_lens = False
        if lens_residual < DECISIVE_RESIDUAL_RATIO * stage_residual:
            is_lens = True
    return "lens" if is_lens else "stage"


def _measure_unevenness(positions: NDArray) -> float:
    """Return the coefficient of variation of the gaps between `positions`."""
    gaps = np.diff(positions)
    return float((gaps / gaps.mean()).std())


def _standardize_curves(curves: NDArray) -> NDArray:
    """Give each curve, along the last axis, a mean of 0 and a norm of 1."""
    centered = curves - curves.mean(-1, keepdims=True)
    return centered / (np.linalg.norm(centered, axis=-1, keepdims=True) + 1e-30)


def _select_curves(energies: NDArray) -> NDArray:
    """Return standardized curves of the amplitude of detail, as (curves, frames)."""
    amplitudes = np.sqrt(energies.reshape(len(energies), -1).T, dtype=np.float64)
    stride = len(amplitudes) // (2 * MAX_CURVE_COUNT) + 1
    amplitudes = amplitudes[::stride]
    contrasts = amplitudes.max(1) / amplitudes.min(1)
    return _standardize_curves(amplitudes[contrasts >= np.median(contrasts)])


def _fit_curves(positions: NDArray, curves: NDArray) -> float:
    """Return the median residual of Lorentzians that share one width and each have their own peak.

    That is the shape of a focus curve if blur is linear in `positions` and the texture's spectrum
    falls with 1/frequency, as a natural image's does.
    """
    positions = (positions - positions[0]) / np.ptp(positions)
    # The candidate peaks: eight per frame, and an even grid that extends beyond the focus range.
    fractional_indices = np.linspace(0, len(positions) - 1, 8 * len(positions))
    peaks = np.interp(fractional_indices, np.arange(len(positions)), positions)
    peaks = np.union1d(peaks, np.linspace(-0.2, 1.2, 57))
    offsets = np.subtract.outer(peaks, positions)
    residuals = []
    for half_width in HALF_WIDTHS:
        models = _standardize_curves(1 / (1 + (offsets / half_width) ** 2))
        correlations = (curves @ models.T).max(1)
        residuals.append(np.median(1 - correlations))
    return float(min(residuals))
