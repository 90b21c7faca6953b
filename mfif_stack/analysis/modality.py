"""Infer a stack's modality: from its metadata first, and from its content second."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from mfif_stack import pixels
from mfif_stack.analysis.frame_statistics import GRID_SIZE, FrameStatistics, average_tiles
from mfif_stack.frames import PAIR_FRAME_COUNT
from mfif_stack.modality import Modality

#: Intensity is compared in this many tiles a side: so few that defocus moves little light out.
INTENSITY_GRID_SIZE = 4
#: In optical sections a tile is at least this many times as bright in focus as out of focus.
MIN_SECTION_CONTRAST = 2.0
#: A change of the background's brightness up to this factor is taken for a change of exposure.
MAX_EXPOSURE_RATIO = 1.5
#: A background is dark if the median lies under this fraction of the way to the brightest value.
MAX_BACKGROUND_FRACTION = 0.1
#: Small bright objects give a maximum projection with this many times the light of a frame.
MIN_PROJECTION_RATIO = 1.5


def infer_modality(
    statistics: Sequence[FrameStatistics], *, has_microscope_metadata: bool
) -> Modality:
    """Classify a stack.

    Args:
        statistics: Those of every frame, in order of focus. Those of a pair are ignored.
        has_microscope_metadata: Whether the files identify the frames as a microscope's.

    Returns:
        SECTIONS or FLUORESCENCE if the content shows it; otherwise what the metadata implies.
    """
    if len(statistics) > PAIR_FRAME_COUNT:
        if compute_section_contrast(statistics) > MIN_SECTION_CONTRAST:
            return Modality.SECTIONS
        # Without metadata, color frames are taken for a photograph of highlights on black.
        is_gray = statistics[0].lighting.shape[2] == 1
        is_fluorescent = has_microscope_metadata or (is_gray and _has_point_sources(statistics))
        if is_fluorescent and _has_dark_background(statistics):
            return Modality.FLUORESCENCE
    return Modality.MICROSCOPY if has_microscope_metadata else Modality.PHOTOGRAPH


def _has_dark_background(statistics: Sequence[FrameStatistics]) -> bool:
    """Return True if the middle frame's median is close to the stack's black level."""
    intensities = (frame.lighting.mean(2) for frame in statistics)
    max_projection = reduce(np.maximum, intensities)
    background = pixels.compute_median(statistics[len(statistics) // 2].lighting)
    black_level = min(frame.black_level for frame in statistics)
    signal_range = max_projection.max() - black_level
    return bool(background - black_level < MAX_BACKGROUND_FRACTION * signal_range)


def _has_point_sources(statistics: Sequence[FrameStatistics]) -> bool:
    """Return True if focus concentrates the light, as for small objects but not for surfaces."""
    black_level = min(frame.black_level for frame in statistics)
    max_projection = reduce(np.maximum, (frame.lighting for frame in statistics))
    mean_signal = np.mean([frame.mean_intensity for frame in statistics]) - black_level
    return bool(max_projection.mean() - black_level > MIN_PROJECTION_RATIO * mean_signal)


def compute_section_contrast(statistics: Sequence[FrameStatistics]) -> float:
    """Measure how much brighter the tiles are in focus than out of focus.

    A single bright frame, as from a stray flash, does not count.

    Args:
        statistics: Those of at least three frames, in order of focus.

    Returns:
        The ratio of the two intensities above the black level. Defocus in a camera or a wide-field
        microscope spreads light but keeps its amount, which gives about 1.
    """
    grayscale_images = [frame.lighting.mean(2) for frame in statistics]
    intensities = np.array([average_tiles(gray, INTENSITY_GRID_SIZE) for gray in grayscale_images])
    backgrounds = intensities.min(1)
    exposures = np.ones(len(statistics))
    if backgrounds.min() > 0:
        exposures = backgrounds / pixels.compute_median(backgrounds)
        exposures = exposures.clip(1 / MAX_EXPOSURE_RATIO, MAX_EXPOSURE_RATIO)
    black_levels = np.array([frame.black_level for frame in statistics])
    black_level = (black_levels / exposures).min()
    signal = intensities / exposures.reshape(-1, 1) - black_level

    grids = [frame.tile_sharpness.reshape(GRID_SIZE, GRID_SIZE) for frame in statistics]
    sharpness = np.array([average_tiles(grid, INTENSITY_GRID_SIZE) for grid in grids])
    sharpest = sharpness.argmax(0)
    tiles = np.arange(signal.shape[1])
    padded = np.pad(signal, ((1, 1), (0, 0)))
    before, peak, after = (padded[sharpest + offset, tiles] for offset in range(3))
    brighter_neighbor = np.maximum(before, after)
    in_focus = np.minimum(peak, brighter_neighbor)
    out_of_focus = np.sort(signal, axis=0)[max(len(signal) // 5, 1)]
    return float(in_focus.sum() / (out_of_focus.sum() + 1e-30))


def estimate_emission_levels(statistics: Sequence[FrameStatistics]) -> tuple[float, float]:
    """Measure the signal range of a fluorescent stack.

    Args:
        statistics: Those of every frame.

    Returns:
        `Plan.emission_levels`: a value just under the black level, and the brightest frame's mean.
    """
    black_level = min(frame.black_level for frame in statistics)
    brightest_mean = max(frame.mean_intensity for frame in statistics)
    return black_level - 0.05 * (brightest_mean - black_level), brightest_mean
