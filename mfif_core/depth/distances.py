"""Validate focus distances, and convert them to the inputs of a method and back."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mfif_core.depth.distance_text import read_distances
from mfif_stack.errors import InputError

#: The `distances` argument of `depth_from_focus`.
Distances = Sequence[float] | NDArray | str | os.PathLike[str] | None
#: Blur grows in proportion to a stage's positions, and to the inverse of a lens's distances.
type DistanceType = Literal["stage", "lens"]

#: Beyond this ratio of a lens's farthest distance to its nearest, depth is averaged as its inverse.
MAX_DISTANCE_RATIO = 20
#: An infinite depth is given as this many times the farthest finite focus distance.
INFINITE_DEPTH_FACTOR = 100
#: The range to which a gap between frames is clipped, relative to the mean gap, in BandNet's input.
MIN_RELATIVE_GAP = 0.05
MAX_RELATIVE_GAP = 20


@dataclass(frozen=True)
class FocusAxis:
    """The values over which a method averages depth, and their conversion to distances.

    Attributes:
        values: One for each distinct distance. They rise, and span 1.
        origin: The distance, or minus its inverse, at a value of 0.
        span: The change of that quantity per unit of `values`.
        is_lens: Blur grows with the inverse of `values`.
        max_distance: The largest depth to report if `values` stand for inverses, and else None.
    """

    values: NDArray
    origin: float
    span: float
    is_lens: bool = False
    max_distance: float | None = None

    @classmethod
    def from_distances(cls, distances: NDArray, distance_type: DistanceType) -> FocusAxis:
        """Build the axis of a stack.

        Args:
            distances: Two or more distinct focus distances, in ascending order.
            distance_type: How blur depends on them.

        Returns:
            An axis of inverse distances for a lens whose distances exceed `MAX_DISTANCE_RATIO`,
            and else one that is linear in the distances.
        """
        is_lens = distance_type == "lens"
        max_distance = None
        if is_lens and distances[-1] > MAX_DISTANCE_RATIO * distances[0]:
            max_distance = min(distances[-1], INFINITE_DEPTH_FACTOR * distances[-2])
            distances = -1 / distances
            is_lens = False
        # float32 cannot resolve a stage's positions unless they are shifted to start at zero.
        origin = 0.0 if is_lens else float(distances[0])
        span = float(np.ptp(distances))
        return cls((distances - origin) / span, origin, span, is_lens, max_distance)

    def convert_to_distance(self, values: NDArray) -> tuple[NDArray, NDArray | float]:
        """Convert values on this axis to the unit of the focus distances.

        Args:
            values: An array of any shape.

        Returns:
            The float64 distances, and their derivative with respect to `values`.
        """
        distances = self.origin + self.span * values.astype(np.float64)
        if self.max_distance is None:
            return distances, self.span
        distances = 1 / np.maximum(-distances, 1 / self.max_distance)
        return distances, self.span * distances**2


def parse_distances(distances: Distances, names: Sequence[str]) -> NDArray:
    """Convert and validate a user's focus distances.

    Args:
        distances: Numbers, or the path of a file for `read_distances`.
        names: The name of each frame, for matching the file's rows and for error messages.

    Returns:
        One float64 distance for each of `names`.

    Raises:
        InputError: The count is wrong, a distance is NaN or minus infinity, all are equal, or
            infinity is combined with a distance that is not positive.
    """
    if isinstance(distances, str | os.PathLike):
        distances = read_distances(distances, names)
    try:
        values = np.asarray(distances, float).ravel()
    except TypeError, ValueError:
        raise InputError("distances must be numbers, or the path of a text file") from None
    if len(values) != len(names):
        raise InputError(f"there are {len(values)} distances for {len(names)} frames")
    for name, value in zip(names, values, strict=True):
        if not value > -np.inf:
            raise InputError(f"the distance of {name} is {value}")
    if values.min() == values.max():
        raise InputError(f"every distance is {values[0]:g}: the frames must differ in focus")
    if values.min() <= 0 and np.isinf(values).any():
        raise InputError(
            f"with a distance of inf, the others must be above 0, but one is {values.min():g}"
        )
    return values


def compute_spacing_features(values: NDArray, *, is_lens: bool) -> NDArray:
    """Describe the gaps between each frame and its two neighbours, as an input of BandNet.

    A gap has three features: the logarithm of its size in blur over the mean size; twice the log
    ratio of its two distances for a lens, or else 0; and 1, which marks that the neighbour exists.

    Args:
        values: The focus value of each frame, in order of focus.
        is_lens: Blur is linear in 1 / `values`, not in `values`.

    Returns:
        float32 (frames, 6): the features of the gap before each frame, then of the gap after it.
        Beyond the ends of the stack they are 0.
    """
    gaps = np.abs(np.diff(1 / values if is_lens else values))
    log_gaps = np.log(np.clip(gaps / gaps.mean(), MIN_RELATIVE_GAP, MAX_RELATIVE_GAP))
    log_ratios = np.diff(np.log(values)) if is_lens else np.zeros_like(log_gaps)
    gap_features = np.c_[log_gaps, 2 * log_ratios, np.ones_like(log_gaps)]
    previous_gaps = np.pad(gap_features, ((1, 0), (0, 0)))
    next_gaps = np.pad(gap_features, ((0, 1), (0, 0)))
    return np.c_[previous_gaps, next_gaps].astype(np.float32)
