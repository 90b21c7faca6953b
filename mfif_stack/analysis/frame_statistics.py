"""The measurements that the analysis keeps of each frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.frames import compute_gradient_energy

#: Sharpness and noise are measured in a grid of this many tiles a side.
GRID_SIZE = 16
#: Noise is measured at full resolution, in a patch of at most this side from each tile.
NOISE_PATCH_PIXELS = 20
#: The short side of the image on which lighting is compared.
LIGHTING_SIDE_PIXELS = 48
#: A patch is textureless if its ratio of mid to fine amplitude is within the first factor of that
#: of the stack's noise, and its fine amplitude within the second factor of its least in any frame.
MAX_TEXTURELESS_SLOPE_RATIO = 1.5
MAX_NOISE_RATIO = 2.0
#: A frame's noise is estimated only if more than this fraction of its patches is textureless.
MIN_TEXTURELESS_FRACTION = 0.1

_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32) / np.sqrt(np.float32(6))


@dataclass(frozen=True)
class FrameStatistics:
    """Measurements of one frame, on the scale of its own values.

    Attributes:
        lighting: Its color channels as float32, from `compute_lighting_image`.
        tile_sharpness: The amplitude of detail in each tile of the thumbnail, as (GRID_SIZE**2,).
        fine_energy, mid_energy: For each tile, the energy of the highest spatial frequencies,
            which is mostly noise, and of lower ones.
        black_level: The 2nd percentile of its luma.
        gradient_energy: See `compute_gradient_energy`.
    """

    lighting: NDArray
    tile_sharpness: NDArray
    fine_energy: NDArray
    mid_energy: NDArray
    black_level: float
    gradient_energy: float

    @property
    def mean_intensity(self) -> float:
        """The mean of all color channels."""
        return float(self.lighting.mean())


def measure_frame(image: NDArray, thumbnail: NDArray) -> FrameStatistics:
    """Measure one frame during the first pass.

    Args:
        image: The frame at full resolution, from which noise is sampled.
        thumbnail: Its downsampled copy.

    Returns:
        Its statistics.
    """
    gray = pixels.to_grayscale(thumbnail)
    values = np.sort(gray[::3, ::3], axis=None)
    patches = pixels.to_grayscale(_sample_patches(image))
    fine_band = cv2.sepFilter2D(patches, -1, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
    return FrameStatistics(
        lighting=compute_lighting_image(thumbnail),
        tile_sharpness=average_tiles(abs(_filter_mid_band(gray)), GRID_SIZE),
        fine_energy=_average_patch_interiors(fine_band**2),
        mid_energy=_average_patch_interiors(_filter_mid_band(patches) ** 2),
        black_level=float(values[values.size // 50]),
        gradient_energy=compute_gradient_energy(image),
    )


def average_tiles(plane: NDArray, grid_size: int) -> NDArray:
    """Average a plane over a square grid.

    Args:
        plane: (height, width) floats.
        grid_size: The number of tiles a side.

    Returns:
        Each tile's mean in row-major order, as (grid_size**2,).
    """
    return cv2.resize(plane, (grid_size, grid_size), interpolation=cv2.INTER_AREA).ravel()


def compute_lighting_image(thumbnail: NDArray) -> NDArray:
    """Downsample a thumbnail until it shows little but its lighting.

    Args:
        thumbnail: A frame's thumbnail.

    Returns:
        (height, width, 1 or 3) float32, with a short side of about `LIGHTING_SIDE_PIXELS`.
    """
    factor = max(min(thumbnail.shape[:2]) // LIGHTING_SIDE_PIXELS, 1)
    if factor // 2 > 1:  # the first halving is several times as fast in the thumbnail's own type
        thumbnail = pixels.downsample(thumbnail, 2)
        factor //= 2
    colors = pixels.get_color_channels(thumbnail).astype(np.float32)
    return np.atleast_3d(pixels.downsample(colors, factor))


def estimate_excess_noise(statistics: Sequence[FrameStatistics]) -> NDArray:
    """Compare each frame's noise with that of the other frames.

    Noise is measured as a fraction of the mean intensity, as the focus score sees it, and only in
    textureless patches. Detail raises the mid band far more than the fine one and noise raises both
    alike, which tells them apart.

    Args:
        statistics: Those of every frame.

    Returns:
        The logarithm of each frame's noise ratio, as (frame_count,). It is 0 for a frame with too
        few textureless patches.
    """
    exposures = np.array([[abs(frame.mean_intensity) or 1] for frame in statistics])

    def compute_log_amplitudes(energies: list[NDArray]) -> NDArray:
        relative_energies = np.array(energies, float) / exposures**2
        return np.log(relative_energies + 1e-30) / 2

    # Each is (frame_count, patch_count).
    fine = compute_log_amplitudes([frame.fine_energy for frame in statistics])
    mid = compute_log_amplitudes([frame.mid_energy for frame in statistics])
    spectral_slopes = mid - fine
    noise_slope = np.sort(spectral_slopes, axis=None)[spectral_slopes.size // 10]
    is_textureless = spectral_slopes < noise_slope + np.log(MAX_TEXTURELESS_SLOPE_RATIO)
    is_textureless &= fine < fine.min(0) + np.log(MAX_NOISE_RATIO)
    # Noise depends on brightness, so each patch is compared with itself in the other frames.
    textureless_counts = is_textureless.sum(0)
    deviations = fine - (fine * is_textureless).sum(0) / textureless_counts.clip(1)
    is_textureless &= textureless_counts > 1
    excess_noise = np.zeros(len(statistics))
    for index in np.flatnonzero(is_textureless.mean(1) > MIN_TEXTURELESS_FRACTION):
        excess_noise[index] = pixels.compute_median(deviations[index, is_textureless[index]])
    return excess_noise


def _filter_mid_band(gray: NDArray) -> NDArray:
    """Return the Laplacian of Gaussian, at a sigma of 1 pixel."""
    return cv2.Laplacian(cv2.GaussianBlur(gray, (5, 5), 1), -1)


def _sample_patches(image: NDArray) -> NDArray:
    """Return a mosaic of one patch from each tile."""
    for axis in (0, 1):
        size = image.shape[axis]
        side = min(max(size // GRID_SIZE, 1), NOISE_PATCH_PIXELS)
        starts = np.linspace(0, size - side, GRID_SIZE).astype(int)
        indices = np.add.outer(starts, np.arange(side))
        image = image.take(indices.ravel(), axis)
    return image


def _average_patch_interiors(mosaic: NDArray) -> NDArray:
    """Average each patch of a filtered mosaic, without the border that other patches affect."""
    patches = mosaic.reshape(GRID_SIZE, len(mosaic) // GRID_SIZE, GRID_SIZE, -1)
    top = min(3, (patches.shape[1] - 1) // 2)
    left = min(3, (patches.shape[3] - 1) // 2)
    interiors = patches[:, top : patches.shape[1] - top, :, left : patches.shape[3] - left]
    return interiors.mean((1, 3)).ravel()
