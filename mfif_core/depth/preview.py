"""Render a depth map as a colour image with a colour bar."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

#: The map is resized so that its longer side is within these limits, in pixels.
MIN_SIDE_PIXELS = 480
MAX_SIDE_PIXELS = 1600
#: The quantiles of the depth at which the colour scale ends, so that outliers do not compress it.
SCALE_QUANTILES = (0.005, 0.995)
#: The number of entries in OpenCV's colour maps.
COLOR_COUNT = 256
#: Ticks are further apart than this fraction of the colour bar, so that their labels fit.
MIN_TICK_SPACING = 1 / 7
#: Irregularly spaced ticks are added until there are this many.
MIN_TICK_COUNT = 3
#: The 8-bit value of a pixel whose depth is unknown.
UNKNOWN_GRAY_LEVEL = 128


def depth_preview(depth: NDArray, *, inverse: bool = False, unit: str = "") -> NDArray:
    """Render a depth map in colour, from dark violet at the least depth to yellow at the greatest.

    The lowest and the highest 0.5 % of the depths get the colours at the ends of the scale. The
    result is for display only: to measure, use the depth map itself.

    Args:
        depth: A height x width map, such as `Depth.known_depth`. NaN is shown in grey.
        inverse: Space the colours evenly in inverse distance, which is how a lens resolves depth.
            The depths must then be positive. Pass `Depth.lens`.
        unit: The unit to print under the colour bar, in ASCII, such as "m" or "microns".

    Returns:
        An 8-bit RGB image, which `write_image` can save. It shows the map, resized so that its
        longer side is 480 to 1600 pixels, above a labelled colour bar.
    """
    resized = _resize_for_display(depth)
    height, width = resized.shape
    known_mask = np.isfinite(resized)
    scale = _build_scale(resized[known_mask], is_inverse=inverse)

    image_width = max(width, MIN_SIDE_PIXELS)
    line_height = image_width // 30
    image = np.full((height + 4 * line_height, image_width, 3), 255, np.uint8)
    map_region = image[:height, :width]
    map_region[:] = apply_colormap(np.searchsorted(scale[:-1], resized))
    map_region[~known_mask] = UNKNOWN_GRAY_LEVEL

    title = f"depth in {unit}" if unit else "depth"
    if not known_mask.all():
        title += "; grey is not known"
    ticks = _choose_ticks(scale) if known_mask.any() else []
    _draw_color_bar(image, scale, ticks, title, height + line_height // 2, line_height)
    return image


def apply_colormap(color_indices: NDArray) -> NDArray:
    """Look up colours in the viridis colour map.

    Args:
        color_indices: A 2-D array of values from 0 to 255. Fractions are truncated.

    Returns:
        8-bit RGB, as (height, width, 3).
    """
    bgr = cv2.applyColorMap(color_indices.astype(np.uint8), cv2.COLORMAP_VIRIDIS)
    return bgr[..., ::-1]


def _resize_for_display(depth: NDArray) -> NDArray:
    """Resize a map to within the side limits, by nearest neighbour so that NaN does not spread."""
    height, width = depth.shape
    longer_side = max(height, width)
    zoom = float(np.clip(longer_side, MIN_SIDE_PIXELS, MAX_SIDE_PIXELS)) / longer_side
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    return cv2.resize(depth.astype(np.float32), size, interpolation=cv2.INTER_NEAREST)


def _build_scale(known_depths: NDArray, *, is_inverse: bool) -> NDArray:
    """Return the depth of each colour, in ascending order."""
    limits = (
        np.quantile(known_depths.astype(float), SCALE_QUANTILES) if known_depths.size else (1, 1)
    )
    min_depth, max_depth = limits
    if is_inverse:
        return 1 / np.linspace(1 / min_depth, 1 / max_depth, COLOR_COUNT)
    return np.linspace(min_depth, max_depth, COLOR_COUNT)


def _draw_color_bar(
    image: NDArray, scale: NDArray, ticks: list[float], title: str, top: int, line_height: int
) -> None:
    """Draw the bar at row `top` of `image`, with its tick labels and `title` below it."""
    image_width = image.shape[1]
    left = 2 * line_height
    right = image_width - 2 * line_height
    gradient = np.linspace(0, COLOR_COUNT - 1, right - left)
    image[top : top + line_height, left:right] = apply_colormap(gradient[None])
    scale_columns = np.linspace(left, right - 1, len(scale))
    for tick in ticks:
        column = round(np.interp(tick, scale, scale_columns))
        image[top : top + line_height * 5 // 4, column] = 0
        _draw_label(image, f"{tick:.10g}", column, top + line_height * 9 // 4, line_height)
    _draw_label(image, title, image_width // 2, top + line_height * 13 // 4, line_height)


def _draw_label(image: NDArray, text: str, center: int, baseline: int, line_height: int) -> None:
    """Draw black `text`, centred on column `center`, with its baseline at row `baseline`."""
    font = cv2.FONT_HERSHEY_SIMPLEX
    font_scale = line_height / 36
    (text_width, _), _ = cv2.getTextSize(text, font, font_scale, 1)
    left = max(center - text_width // 2, 0)
    cv2.putText(image, text, (left, baseline), font, font_scale, (0, 0, 0), 1, cv2.LINE_AA)


def _choose_ticks(scale: NDArray) -> list[float]:
    """Return the roundest values that are `MIN_TICK_SPACING` apart on a linear or inverse scale.

    Values are preferred whose neighbouring multiples of their step would fit on the scale too.
    """
    if not (np.diff(scale) > 0).all():
        return [float(f"{scale[0]:.4g}")]
    scale_positions = np.linspace(0, 1, len(scale))
    tick_positions: dict[float, float] = {}  # each tick's position on the scale, from 0 to 1
    for needs_regular_step in (True, False):
        for value, step in _iter_round_values(scale):
            if not needs_regular_step and len(tick_positions) >= MIN_TICK_COUNT:
                break
            position = float(np.interp(value, scale, scale_positions))
            occupied = list(tick_positions.values())
            if needs_regular_step:
                neighbors = [value - step, value + step]
                occupied += np.interp(neighbors, scale, scale_positions, left=-1, right=2).tolist()
            if all(abs(position - other) > MIN_TICK_SPACING for other in occupied):
                tick_positions[value] = position
    return sorted(tick_positions)


def _iter_round_values(scale: NDArray) -> Iterator[tuple[float, float]]:
    """Yield values on a scale, the roundest first, each with the step that it is a multiple of."""
    largest_exponent = int(np.floor(np.log10(scale[-1] - scale[0])))
    smallest_exponent = int(np.floor(np.log10(np.diff(scale).min())))
    for exponent in range(largest_exponent, smallest_exponent, -1):
        for step in np.array([10, 5, 2]) * 10.0**exponent:
            multiples = step * np.unique(np.rint(scale / step)) + 0.0  # adding 0 removes -0.0
            for value in multiples:
                if scale[0] <= value <= scale[-1]:
                    yield float(value), float(step)
