"""Kovesi's phase congruency, from a bank of log-Gabor filters. The constants are the toolbox's."""

import numpy as np
from numpy.typing import NDArray

#: Added to denominators, so that none is 0.
EPSILON = 1e-4
_SCALE_COUNT = 4
#: The six orientations of the filters, in radians.
_ORIENTATIONS = np.arange(6) * np.pi / 6
#: The wavelength of the finest filter, in pixels, and the factor from one scale to the next.
_MIN_WAVELENGTH_PIXELS = 3
_SCALE_FACTOR = 2.1
#: The standard deviation of a radial filter, as a ratio to its center frequency.
_BANDWIDTH_RATIO = 0.55
#: The standard deviation of an angular filter, in radians.
_ANGULAR_SIGMA = np.pi / 7.2
#: The cutoff of the Butterworth low-pass filter, in cycles per pixel, and its exponent.
_LOW_PASS_CUTOFF = 0.45
_LOW_PASS_EXPONENT = 30
#: The noise threshold in units of the Rayleigh parameter: the mean plus two standard deviations,
#: divided by 1.7.
_NOISE_THRESHOLD_FACTOR = (np.sqrt(np.pi / 2) + 2 * np.sqrt(2 - np.pi / 2)) / 1.7


class LogGaborBank:
    """The filters for one image size. Each is a radial filter times an angular one, on the DFT.

    Args:
        shape: The images' height and width.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        """Build the filters, each of `shape`, and their noise gains."""
        y_frequencies, x_frequencies = (
            np.fft.fftfreq(side) * side / (side - side % 2) for side in shape
        )
        radius = np.hypot(x_frequencies, y_frequencies[:, None])
        radius[0, 0] = 1  # avoids log(0); the low-pass filter removes this bin
        angle = np.arctan2(-y_frequencies[:, None], x_frequencies)
        low_pass = _build_low_pass_filter(shape)
        self._radial_filters = [
            low_pass * _build_radial_filter(radius, scale) for scale in range(_SCALE_COUNT)
        ]
        self._angular_filters = [
            _build_angular_filter(angle, orientation) for orientation in _ORIENTATIONS
        ]
        self._noise_gains = [self._compute_noise_gain(angular) for angular in self._angular_filters]

    def compute_features(self, image: NDArray) -> list[NDArray]:
        """Compute the phase congruency of an image, and its principal moments.

        Args:
            image: Gray levels, of the shape for which the bank was built.

        Returns:
            Three float64 maps of that shape: the phase congruency, from 0 to 1; its maximum
            moment, which marks edges; and its minimum moment, which marks corners.
        """
        spectrum = np.fft.fft2(image)
        sums = np.zeros((5, *image.shape))
        total_energy, total_amplitude, moment_xx, moment_yy, moment_xy = sums
        for index, orientation in enumerate(_ORIENTATIONS):
            energy, amplitude = self._compute_oriented_energy(spectrum, index)
            total_energy += energy
            total_amplitude += amplitude
            congruency_squared = (energy / amplitude) ** 2
            cosine = np.cos(orientation)
            sine = np.sin(orientation)
            moment_xx += congruency_squared * (cosine**2 / 3)
            moment_yy += congruency_squared * (sine**2 / 3)
            # The toolbox's cross term is a quarter of what true moments have.
            moment_xy += congruency_squared * (cosine * sine / 6)
        eigenvalue_gap = np.sqrt(moment_xy**2 + (moment_xx - moment_yy) ** 2) + EPSILON
        congruency = total_energy / (total_amplitude + EPSILON)
        max_moment = (moment_xx + moment_yy + eigenvalue_gap) / 2
        min_moment = (moment_xx + moment_yy - eigenvalue_gap) / 2
        return [congruency, max_moment, min_moment]

    def _compute_oriented_energy(
        self, spectrum: NDArray, orientation_index: int
    ) -> tuple[NDArray, NDArray]:
        """Return one orientation's denoised local energy, and its amplitude summed over scales."""
        oriented_spectrum = spectrum * self._angular_filters[orientation_index]
        responses = [np.fft.ifft2(oriented_spectrum * radial) for radial in self._radial_filters]
        amplitudes = [np.abs(response) for response in responses]
        response_sum = sum(responses[1:], responses[0])
        amplitude_sum = sum(amplitudes[1:], amplitudes[0])
        magnitude = np.abs(response_sum)
        # Each term is a response's component perpendicular to the mean phase, times `magnitude`.
        phase_deviation = sum(
            np.abs(response.imag * response_sum.real - response.real * response_sum.imag)
            for response in responses
        )
        noise_power = np.median(amplitudes[0] ** 2) * self._noise_gains[orientation_index]
        noise_threshold = _NOISE_THRESHOLD_FACTOR * np.sqrt(noise_power)
        energy = (magnitude**2 - phase_deviation) / (magnitude + EPSILON)
        energy = np.maximum(energy - noise_threshold, 0)
        # A sigmoid with slope 10, centered on 0.5, suppresses responses of a single scale.
        frequency_spread = amplitude_sum / (
            _SCALE_COUNT * (np.maximum.reduce(amplitudes) + EPSILON)
        )
        energy /= 1 + np.exp(5 - 10 * frequency_spread)
        return energy, amplitude_sum

    def _compute_noise_gain(self, angular_filter: NDArray) -> float:
        """Return the factor from the finest scale's median power to the noise power of all."""
        filter_sum = angular_filter * sum(self._radial_filters)
        mirrored_sum = np.roll(filter_sum[::-1, ::-1], 1, (0, 1))
        even_part = (filter_sum + mirrored_sum) / 2  # the spectrum of the kernel's real part
        finest_filter = angular_filter * self._radial_filters[0]
        return float(np.sum(even_part**2) / np.sum(finest_filter**2) / np.log(2))


def _build_low_pass_filter(shape: tuple[int, ...]) -> NDArray:
    """Return the Butterworth filter, with 0 at DC. The toolbox shifts it a bin on an odd side."""
    y_frequencies, x_frequencies = (np.roll(np.fft.fftfreq(side), -(side % 2)) for side in shape)
    radius = np.hypot(x_frequencies, y_frequencies[:, None])
    low_pass = 1 / (1 + (radius / _LOW_PASS_CUTOFF) ** _LOW_PASS_EXPONENT)
    low_pass[0, 0] = 0
    return low_pass


def _build_radial_filter(radius: NDArray, scale: int) -> NDArray:
    """Return a Gaussian of log frequency; `radius` is in cycles per pixel."""
    wavelength = _MIN_WAVELENGTH_PIXELS * _SCALE_FACTOR**scale
    log_ratio = np.log(wavelength * radius)
    return np.exp(-(log_ratio**2) / (2 * np.log(_BANDWIDTH_RATIO) ** 2))


def _build_angular_filter(angle: NDArray, orientation: float) -> NDArray:
    """Return a Gaussian of the angle to `orientation`, wrapped to the range -pi to pi."""
    difference = (angle - orientation + np.pi) % (2 * np.pi) - np.pi
    return np.exp(-(difference**2) / (2 * _ANGULAR_SIGMA**2))
