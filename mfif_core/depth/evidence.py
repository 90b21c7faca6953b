"""Find the pixels whose depth is known: those whose focus curve peaks above noise, in the stack.

A focus curve is the local energy of detail in one frequency band, as a function of the frame.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.threads import parallel_map

#: Focus curves are measured on a grid whose cells have this side, in working pixels.
CELL_PIXELS = 4
#: The standard deviation of the window that averages a band's energy, in that band's pixels.
WINDOW_SIGMA = 4
#: The energy that noise of 0.7 8-bit levels has in the fine band, for values from 0 to 1.
MIN_ENERGY = 3e-7
#: A frame's noise is this quantile of its cells' energy, within this log ratio of the others'.
NOISE_QUANTILE = 0.2
MAX_LOG_NOISE_RATIO = 0.8
#: A curve's floor is this quantile of its values.
FLOOR_QUANTILE = 0.2
#: A peak is significant at this log ratio to the floor. In 99 % of cells noise stays under 0.8.
MIN_LOG_PEAK = 1.0
#: Faint texture is pooled over a window with this standard deviation in cells, in which no cell
#: exceeds the log ratio below, so that one strong edge does not make its surroundings significant.
POOLING_SIGMA = 3
MAX_POOLED_LOG_RATIO = 1.5
#: A pooled peak is significant at this log ratio to the floor, if the coarse band has this fraction
#: of the fine one's energy. White noise stays under 0.26, and has a fraction of 0.18.
MIN_POOLED_LOG_PEAK = 0.28
MIN_TEXTURE_BAND_RATIO = 0.28
#: Detail is in focus if the fine band has this fraction of the coarse one's energy. In photographs
#: the median is 0.7 in focus, and 0.1 at a blur radius of 8. The first limit holds for a peak
#: inside the stack, and the second for one within `END_MARGIN_WIDTHS` peak widths of an end.
MIN_INTERIOR_SHARPNESS = 0.1
MIN_END_SHARPNESS = 0.26
END_MARGIN_WIDTHS = 0.35
#: Evidence in one cell counts for the cells up to this far away.
SUPPORT_RADIUS_CELLS = 3
#: The expected error may be this many peak widths. It may be larger where the estimate is confirmed
#: by a significant and sharp curve that is within this log ratio of its maximum there.
MAX_ERROR_WIDTHS = 0.7
MAX_CONFIRMED_ERROR_WIDTHS = 4.0
MAX_LOG_RATIO_TO_PEAK = 0.3

_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)


def measure_focus_curves(frames: NDArray) -> NDArray:
    """Measure the local energy of two frequency bands, and equalize the frames' noise levels.

    Args:
        frames: float32 RGB from 0 to 1, in order of focus, as (frames, height, width, 3).

    Returns:
        The fine and the coarse band as (2, frames, rows, columns), on a grid of `CELL_PIXELS`.
    """
    energies = np.stack(parallel_map(_measure_bands, frames), 1)
    noise_ratios = _estimate_noise_ratios(energies[:2])
    return energies[1:] / noise_ratios.reshape(-1, 1, 1)


def _measure_bands(frame: NDArray) -> list[NDArray]:
    """Return the energy of the highest frequencies, which is mostly noise, then of both bands."""
    gray = pixels.to_grayscale(frame)
    grid_size = [math.ceil(side / CELL_PIXELS) for side in gray.shape[::-1]]

    def average_energy(detail: NDArray, octave: int) -> NDArray:
        cells = cv2.resize(detail * detail, grid_size, interpolation=cv2.INTER_AREA)
        sigma = WINDOW_SIGMA * 2**octave / CELL_PIXELS
        return cv2.GaussianBlur(cells, (0, 0), sigma) + MIN_ENERGY

    highpass = cv2.sepFilter2D(gray, -1, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
    noise_energy = average_energy(highpass, octave=0)
    smoothed = cv2.GaussianBlur(gray, (5, 5), 1)
    fine_energy = average_energy(cv2.Laplacian(smoothed, -1), octave=0)
    gray = pixels.downsample(smoothed, min(2, *smoothed.shape))
    smoothed = cv2.GaussianBlur(gray, (5, 5), 1)
    coarse_energy = average_energy(cv2.Laplacian(smoothed, -1), octave=1)
    return [noise_energy, fine_energy, coarse_energy]


def _estimate_noise_ratios(energies: NDArray) -> NDArray:
    """Return each frame's noise energy over the median frame's, from two bands.

    Texture in focus raises mostly the lower band, and resampling lowers mostly the higher one.
    Noise changes both alike, so a difference counts as far as it shows in both.
    """
    samples = energies[..., ::3, ::3].reshape(*energies.shape[:2], -1)
    log_levels = np.log(_get_quantile(samples, NOISE_QUANTILE, axis=2))
    log_ratios = log_levels - _get_quantile(log_levels, 0.5, axis=1).reshape(-1, 1)
    # The band's ratio that is closer to 0, or 0 if their signs differ.
    common_log_ratios = np.clip(0, log_ratios.min(0), log_ratios.max(0))
    common_log_ratios = common_log_ratios.clip(-MAX_LOG_NOISE_RATIO, MAX_LOG_NOISE_RATIO)
    return np.exp(common_log_ratios, dtype=np.float32)


def _get_quantile(values: NDArray, fraction: float, axis: int) -> NDArray:
    """Return the lower quantile, without interpolation."""
    rank = int(fraction * (values.shape[axis] - 1))
    return np.sort(values, axis).take(rank, axis)


def find_known_pixels(curves: NDArray, indices: NDArray, errors: NDArray) -> NDArray:
    """Test whether the focus curves support a method's estimate.

    Args:
        curves: From `measure_focus_curves`.
        indices: Each pixel's estimated depth, as a fractional frame index, as (height, width).
        errors: Each pixel's expected error, in frames, as (height, width).

    Returns:
        A boolean (height, width) mask that is True where the depth is known.
    """
    fine, coarse = curves
    frame_count, row_count, column_count = fine.shape
    cell_indices = cv2.resize(indices, (column_count, row_count), interpolation=cv2.INTER_AREA)
    neighbors = np.stack([np.floor(cell_indices), np.ceil(cell_indices)])
    neighbors = neighbors.astype(int).clip(0, frame_count - 1)

    def sample_at_depth(planes: NDArray) -> NDArray:
        return np.take_along_axis(planes, neighbors, 0).max(0)

    fine_energy = sample_at_depth(fine)
    coarse_energy = sample_at_depth(coarse)
    log_curves = np.log(fine / _get_quantile(fine, FLOOR_QUANTILE, axis=0))
    log_peak = sample_at_depth(log_curves)
    is_strong = log_peak > MIN_LOG_PEAK
    pooled = log_curves.clip(None, MAX_POOLED_LOG_RATIO)
    pooled = np.stack([_pool_cells(plane) for plane in pooled])
    pooled_log_peak = sample_at_depth(pooled) - _get_quantile(pooled, FLOOR_QUANTILE, axis=0)
    log_band_ratio = _pool_cells(np.log(coarse_energy / fine_energy))
    is_textured = log_band_ratio > np.log(MIN_TEXTURE_BAND_RATIO)
    is_significant = is_strong | (is_textured & (pooled_log_peak > MIN_POOLED_LOG_PEAK))

    peak_width = _measure_peak_width(fine)
    frames_from_end = np.minimum(cell_indices, frame_count - 1 - cell_indices)
    is_at_end = frames_from_end < END_MARGIN_WIDTHS * peak_width
    sharpness = (fine_energy - fine.min(0)) / coarse_energy
    is_in_focus = sharpness > np.where(is_at_end, MIN_END_SHARPNESS, MIN_INTERIOR_SHARPNESS)

    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * SUPPORT_RADIUS_CELLS + 1,) * 2)
    is_supported = cv2.dilate((is_significant & is_in_focus).view(np.uint8), kernel)
    is_at_maximum = log_curves.max(0) - log_peak < MAX_LOG_RATIO_TO_PEAK
    is_confirmed = is_strong & is_at_maximum & (sharpness > MIN_END_SHARPNESS)
    max_widths = np.where(is_confirmed, MAX_CONFIRMED_ERROR_WIDTHS, MAX_ERROR_WIDTHS * is_supported)
    max_errors = (max_widths * peak_width).astype(np.float32)
    max_errors = cv2.resize(max_errors, indices.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return errors < max_errors


def _pool_cells(plane: NDArray) -> NDArray:
    """Average each cell with its neighbours."""
    return cv2.GaussianBlur(plane, (0, 0), POOLING_SIGMA)


def _measure_peak_width(curves: NDArray) -> float:
    """Return the median area over height, in frames, of the highest quarter of the peaks."""
    samples = curves[:, ::3, ::3].reshape(len(curves), -1)
    relative = samples / samples.min(0) - 1
    heights = relative.max(0)
    is_high = heights >= _get_quantile(heights, 0.75, axis=0)
    widths = relative.sum(0)[is_high] / heights[is_high].clip(1e-6)
    return max(float(pixels.compute_median(widths)), 1.0)
