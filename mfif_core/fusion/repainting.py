"""Run the repainting network within two bounds.

At an occlusion edge no frame holds the true value, and the network estimates it. Anywhere else it
can only do harm. So a gate restricts it to the surroundings of large jumps in the decision map, and
its result is clamped to the range that the frames span nearby.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.fusion.buffer import FusionBuffer
from mfif_core.fusion.running_statistics import RunningStatistics
from mfif_core.fusion.statistics_collector import StatisticsCollector
from mfif_core.networks.runtime import InferenceFunction
from mfif_stack import pixels
from mfif_stack.alignment.geometry import Window
from mfif_stack.threads import parallel_map

#: A jump in the decision map is an occlusion edge if it spans this fraction of the frames.
MIN_JUMP_FRACTION = 0.2
#: There the regret must exceed that of noise by this much. The regret of a window is the mean of
#: its cells' best scores minus the best mean score of any one frame.
MIN_REGRET = 1.5
#: The radii in which the jump and the regret are measured, and in which the gate is then open.
#: A cell is 2x2 pixels of working size.
JUMP_RADIUS_CELLS = 2
REGRET_RADIUS_CELLS = 5
GATE_RADIUS_CELLS = 8
#: Up to this many frames, a pixel's true value often lies outside their range, so the bounds are
#: those of its neighborhood. With more frames the bounds close in on the pixel's own range.
MAX_SPARSE_FRAME_COUNT = 5
#: The network takes bands of about this many pixels, with this much context on every side.
#: On rendered scenes the PSNR is then within 0.01 dB of that of one pass over the whole image.
BAND_PIXELS = 140_000
CONTEXT_PIXELS = 16
#: The sides of the network's input are multiples of this.
BLOCK_PIXELS = 8

_REGRET_WINDOW = (2 * REGRET_RADIUS_CELLS + 1,) * 2
_JUMP_WINDOW = np.ones((2 * JUMP_RADIUS_CELLS + 1,) * 2, np.uint8)
_GATE_WINDOW = np.ones((2 * GATE_RADIUS_CELLS + 1,) * 2, np.uint8)


class EdgeDetector:
    """Finds a stack's occlusion edges from its focus scores, which have half the working size."""

    def __init__(self, position: int, focus: NDArray) -> None:
        """Start with the reference frame.

        Args:
            position: Its `Frame.position`.
            focus: Its (rows, columns) focus score.
        """
        self._decision_map = np.full(focus.shape, position, np.float32)
        self._best_window_score = cv2.blur(focus, _REGRET_WINDOW)
        self._frame_count = 1

    def add_frame(self, position: int, focus: NDArray, is_sharpest: NDArray) -> None:
        """Include another frame.

        Args:
            position: Its `Frame.position`.
            focus: Its aligned (rows, columns) focus score.
            is_sharpest: Where it beats all earlier frames, as a boolean map of that shape.
        """
        np.copyto(self._decision_map, position, where=is_sharpest)
        window_score = cv2.blur(focus, _REGRET_WINDOW)
        np.maximum(self._best_window_score, window_score, out=self._best_window_score)
        self._frame_count += 1

    def compute_gate(self, best_focus: NDArray) -> NDArray:
        """Mark the surroundings of the occlusion edges.

        At such an edge the decision map jumps, and no one frame is nearly the sharpest on both
        sides. The second condition rules out the jumps that noise makes in a textureless area.

        Args:
            best_focus: Each cell's highest score in any frame, as (rows, columns).

        Returns:
            A float32 map of that shape, which is 1 near the edges and falls to 0 beyond.
        """
        jumps = cv2.morphologyEx(self._decision_map, cv2.MORPH_GRADIENT, _JUMP_WINDOW)
        is_jump = jumps >= max(1, int(MIN_JUMP_FRACTION * self._frame_count))
        regret = cv2.blur(best_focus, _REGRET_WINDOW) - self._best_window_score
        # Noise alone gives a regret, which grows with the frame count.
        median_regret = pixels.compute_median(regret[::4, ::4])
        noise_regret = min(median_regret, MIN_REGRET)
        is_edge = is_jump & (regret > noise_regret + MIN_REGRET)
        is_near_edge = cv2.dilate(is_edge.view(np.uint8), _GATE_WINDOW)
        return cv2.blur(is_near_edge.astype(np.float32), (3, 3))


def compute_bounds(
    minimum: NDArray, maximum: NDArray, fraction: float = 1
) -> tuple[NDArray, NDArray]:
    """Compute the range to which repainted values are clamped.

    Args:
        minimum: The frames' per-pixel minimum, as (height, width, colors).
        maximum: Their per-pixel maximum.
        fraction: How far to extend these toward their 3x3 extremes, from 0 to 1.

    Returns:
        The lower and the upper bound, with the same shape and dtype.
    """
    lower = cv2.erode(minimum, np.ones((3, 3), np.uint8))
    upper = cv2.dilate(maximum, np.ones((3, 3), np.uint8))
    lower = cv2.addWeighted(lower, fraction, minimum, 1 - fraction, 0)
    upper = cv2.addWeighted(upper, fraction, maximum, 1 - fraction, 0)
    return lower.reshape(minimum.shape), upper.reshape(maximum.shape)


def estimate_value_range(image: NDArray) -> tuple[float, float]:
    """Estimate the range by which the network's input is normalized.

    Args:
        image: The blended image, in any dtype.

    Returns:
        The black level, which is a sampled minimum, and a greater white level, which ignores the
        brightest 0.05 % of the values as hot pixels.
    """
    sample = pixels.get_color_channels(image)[::3, ::3]
    values = np.sort(sample.astype(np.result_type(sample, np.float32)), axis=None)
    black_level = float(values[0])
    white_level = float(values[-1 - values.size // 2000])
    if white_level <= black_level:
        white_level = max(float(values[-1]), black_level + max(abs(black_level), 1))
    return black_level, white_level


def build_network_input(
    image: NDArray, statistics: RunningStatistics, value_range: tuple[float, float]
) -> list[NDArray]:
    """Build the three arguments of `Repaint`, in float32 and padded to whole blocks.

    Args:
        image: A window of the blended image, at working size.
        statistics: Those of the same window.
        value_range: The values that become 0 and 1.

    Returns:
        The image as (1, 3, height, width), each mean's difference from it as
        (1, 3 * mean_count, height, width), and the dominance as (1, 1, height / 2, width / 2).
    """
    black_level, white_level = value_range
    colors = pixels.get_color_channels(image).astype(statistics.origin.dtype)
    height, width = colors.shape[:2]
    padded_shape = _round_up_to_block(height), _round_up_to_block(width)
    offset = statistics.origin - colors
    views = [colors - black_level]
    views.extend(mean + offset for mean in statistics.means)
    planes = np.empty((len(views), 3, *padded_shape), np.float32)
    for view, target in zip(views, planes, strict=True):
        unpadded = target[:, :height, :width]
        np.divide(view.transpose(2, 0, 1), white_level - black_level, out=unpadded)
    planes[..., height:, :] = planes[..., height - 1 : height, :]
    planes[..., width:] = planes[..., width - 1 : width]
    dominance = statistics.compute_dominance()
    differences = planes[1:].reshape(1, -1, *padded_shape)
    return [planes[:1], differences, dominance.reshape(1, 1, *dominance.shape)]


def repaint_edges(
    buffer: FusionBuffer,
    collector: StatisticsCollector,
    gate: NDArray,
    repaint: InferenceFunction,
    factor: int,
) -> None:
    """Repaint a blended image where the gate is open.

    Args:
        buffer: The blended image, which is modified in place.
        collector: The statistics of all its frames.
        gate: The result of `EdgeDetector.compute_gate`.
        repaint: The repainting network.
        factor: The downsampling factor from the buffer to the working size.
    """
    image = pixels.downsample(buffer.image, factor)
    value_range = estimate_value_range(image)
    lower = pixels.get_color_channels(image).copy()
    upper = lower.copy()
    residual: NDArray = np.zeros(lower.shape, np.float32)
    height, width, channel_count = residual.shape
    gate = pixels.upsample(gate, 2, height, width, cv2.INTER_LINEAR)

    # A downsampled value already stands for a neighborhood.
    extension = min(MAX_SPARSE_FRAME_COUNT / len(buffer.plan.used), 1) / factor**2

    def repaint_window(window: Window) -> None:
        context, cells, interior = _add_context(window, height, width)
        statistics = collector.compute_statistics(context, cells)
        (output,) = repaint(*build_network_input(image[context], statistics, value_range))
        scale = gate[window] * (value_range[1] - value_range[0])
        planes = output[0, :, *interior] * scale
        if channel_count == 1:
            planes = planes.mean(0, keepdims=True)
        residual[window] = np.atleast_3d(cv2.merge(list(planes)))
        bounds = compute_bounds(statistics.minimum, statistics.maximum, extension)
        lower[window] = bounds[0][interior]
        upper[window] = bounds[1][interior]

    parallel_map(repaint_window, _find_gated_windows(gate))
    buffer.add_residual(residual, (lower, upper), factor)


def _round_up_to_block(length: int) -> int:
    """Return the least multiple of `BLOCK_PIXELS` that is at least `length`."""
    return length + -length % BLOCK_PIXELS


def _add_context(window: Window, height: int, width: int) -> tuple[Window, Window, Window]:
    """Return the window with its context, that at half size, and the window inside the first."""
    context = []
    cells = []
    interior = []
    for span, side in zip(window, (height, width), strict=True):
        start = max(span.start - CONTEXT_PIXELS, 0)
        stop = min(span.stop + CONTEXT_PIXELS, side)
        context.append(slice(start, stop))
        cells.append(slice(start // 2, _round_up_to_block(stop) // 2))
        interior.append(slice(span.start - start, span.stop - start))
    return (context[0], context[1]), (cells[0], cells[1]), (interior[0], interior[1])


def _find_gated_windows(gate: NDArray) -> list[Window]:
    """Split the image into bands, and return boxes around the open gate in each, largest first."""
    height, width = gate.shape
    band_count = math.ceil(height * width / BAND_PIXELS)
    band_height = _round_up_to_block(math.ceil(height / band_count))
    windows = []
    for band_top in range(0, height, band_height):
        is_open = gate[band_top : band_top + band_height] > 0
        columns = np.flatnonzero(is_open.any(0))
        if not columns.size:
            continue
        # A gap is worth skipping if it is wider than the context on both its sides.
        gap_ends = np.flatnonzero(np.diff(columns) > 3 * CONTEXT_PIXELS) + 1
        for run in np.split(columns, gap_ends):
            left = int(run[0]) // BLOCK_PIXELS * BLOCK_PIXELS
            right = int(run[-1]) + 1
            rows = band_top + np.flatnonzero(is_open[:, left:right].any(1))
            top = int(rows[0]) // BLOCK_PIXELS * BLOCK_PIXELS
            windows.append(np.s_[top : int(rows[-1]) + 1, left:right])
    return sorted(windows, key=lambda window: -gate[window].size)
