"""Infer each image's data range: the pixel value that stands for white."""

import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.errors import InputError

#: The data ranges of 8, 10, 12, 14 and 16 bits.
_STANDARD_RANGES = (255, 1023, 4095, 16383, 65535)

# The next four thresholds are heuristics.
#: The factor by which the values of a float source may exceed its data range.
_MAX_OVERSHOOT_FACTOR = 1.1
#: The fraction of a float source's values that may exceed its data range by any amount.
_MAX_OUTLIER_FRACTION = 0.001
#: A float source whose peak lies between 1 and this is ambiguous: it is either brighter than white
#: on a scale of 1, or very dark on a scale of 255.
_MIN_PEAK_FOR_8_BIT_RANGE = 16
#: A data range fits a fused image if its mean intensity is then within this factor of the sources'.
_MAX_INTENSITY_RATIO = 8

_DATA_RANGE_HINT = "give the value of white as data_range= (--data-range)"


def infer_data_ranges(
    images: list[NDArray], names: list[str], data_range: float | None
) -> list[float]:
    """Find the data range of each image. A fused image never sets it, since it may overshoot.

    Args:
        images: The two sources, and then the fused images; each (height, width, channels).
        names: The name of each image in error messages.
        data_range: The data range of every image that is not uint8; None infers it.

    Returns:
        One data range for each image. That of a uint8 image is always 255.

    Raises:
        InputError: `data_range` is not positive and finite, or it is None and no standard data
            range fits an image.
    """
    if data_range is not None:
        if not 0 < data_range < np.inf:
            raise InputError(f"data_range must be above 0, not {data_range}")
        return [255 if image.dtype == np.uint8 else data_range for image in images]
    sources = images[:2]
    source_ranges = []
    for source in sources:
        same_type_sources = [other for other in sources if other.dtype == source.dtype]
        source_ranges.append(_infer_source_range(same_type_sources))
    fused_ranges = [
        _infer_fused_range(fused, name, sources, source_ranges)
        for fused, name in zip(images[2:], names[2:], strict=True)
    ]
    return source_ranges + fused_ranges


def _infer_source_range(sources: list[NDArray]) -> float:
    """Return the smallest standard range that holds sources of one dtype, as 4095 for 12 bits."""
    if sources[0].dtype == np.uint8:
        return 255
    is_float = sources[0].dtype.kind == "f"
    peak = max(float(source.max()) for source in sources)
    robust_peak = peak
    if is_float:
        quantiles = [float(np.quantile(source, 1 - _MAX_OUTLIER_FRACTION)) for source in sources]
        robust_peak = max(quantiles) / _MAX_OVERSHOOT_FACTOR
        if robust_peak <= 1:
            return 1
    is_ambiguous = is_float and robust_peak < _MIN_PEAK_FOR_8_BIT_RANGE
    if is_ambiguous or robust_peak > _STANDARD_RANGES[-1]:
        raise InputError(
            f"the sources reach {peak:.4g}, which fits no standard data range: {_DATA_RANGE_HINT}"
        )
    return next(candidate for candidate in _STANDARD_RANGES if robust_peak <= candidate)


def _infer_fused_range(
    fused: NDArray, name: str, sources: list[NDArray], source_ranges: list[float]
) -> float:
    """Return source A's range or else that of the dtype, whichever gives a similar intensity."""
    if fused.dtype == np.uint8:
        return 255
    source_intensities = [
        source.mean() / source_range
        for source, source_range in zip(sources, source_ranges, strict=True)
    ]
    source_intensity = np.mean(source_intensities)
    min_intensity = source_intensity / _MAX_INTENSITY_RATIO
    max_intensity = source_intensity * _MAX_INTENSITY_RATIO
    for candidate in (source_ranges[0], pixels.get_max_value(fused)):
        if min_intensity <= fused.mean() / candidate <= max_intensity:
            return candidate
    raise InputError(f"{name} is on another intensity scale than the sources: {_DATA_RANGE_HINT}")
