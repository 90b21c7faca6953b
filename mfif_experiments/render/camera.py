"""Degrade clean frames as a camera does: motion, noise, sharpening and JPEG compression."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments.render.sampling import sample_bernoulli, sample_log_uniform
from mfif_stack import pixels


def shift_image(image: NDArray, shift: NDArray) -> NDArray:
    """Translate an image with bicubic interpolation, as alignment does.

    Args:
        image: (height, width) or (height, width, channels).
        shift: (x, y), in pixels.

    Returns:
        An image of the same size and dtype, mirrored at the borders.
    """
    transform = np.c_[np.eye(2), shift]
    size = image.shape[1::-1]
    return cv2.warpAffine(image, transform, size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)


def simulate_camera(
    rng: Generator,
    frames: Sequence[NDArray],
    flicker_sigma: float = 0,
    *,
    sharpening_probability: float = 0.25,
) -> NDArray:
    """Apply one random camera's noise, sharpening and JPEG compression to all frames.

    Args:
        rng: The random generator.
        frames: Float frames of one shape, from 0 to 1.
        flicker_sigma: The standard deviation of the logarithm of each frame's gain.
        sharpening_probability: The probability that the camera applies an unsharp mask.

    Returns:
        The stacked uint8 frames.
    """
    max_noise_sigma = 4 if sample_bernoulli(rng, 0.25) else 1.5
    noise_sigma = sample_log_uniform(rng, 0.3, max_noise_sigma)
    grain_sigma = rng.choice([0, rng.uniform(0.5, 1.0)])
    sharpening = rng.uniform(0.2, 1.2) if sample_bernoulli(rng, sharpening_probability) else 0
    jpeg_quality = int(rng.integers(65, 99)) if sample_bernoulli(rng, 0.5) else 0
    outputs = []
    for frame in frames:
        noise: NDArray = rng.standard_normal(frame.shape, np.float32)
        if grain_sigma:
            noise = cv2.GaussianBlur(noise, (0, 0), grain_sigma) * np.float32(2.5 * grain_sigma)
        gain = np.exp(rng.normal(0, flicker_sigma))
        output = frame * np.float32(255 * gain) + noise * noise_sigma
        if sharpening:
            output += sharpening * (output - cv2.GaussianBlur(output, (0, 0), 1.2))
        output = np.clip(output + 0.5, 0, 255).astype(np.uint8)
        if jpeg_quality:
            _, encoded = cv2.imencode(".jpg", output, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])
            output = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
        outputs.append(output)
    return np.stack(outputs)


def simulate_photon_counts(rng: Generator, frames: NDArray) -> NDArray:
    """Apply a microscope camera's shot noise, read noise, background light and offset.

    Args:
        rng: The random generator.
        frames: Linear light, (frame_count, height, width, 3), from 0 to 255. If the first two
            channels are equal, the frames count as grayscale and all channels get the same noise.

    Returns:
        float32 (frame_count + 1, height, width, 3), with the signal at its original scale. The last
        frame is the constant level that remains without specimen or noise.
    """
    photons_per_level = sample_log_uniform(rng, 15, 4000) / 255
    background = sample_log_uniform(rng, 0.3, 20)
    read_noise_sigma = rng.choice([0, sample_log_uniform(rng, 0.5, 4)])
    offset = rng.choice([0, sample_log_uniform(rng, 10, 400)])
    photons = frames.astype(np.float32) * np.float32(photons_per_level) + np.float32(background)
    is_grayscale = np.array_equal(frames[..., 0], frames[..., 1])
    if is_grayscale:
        photons = photons[..., :1]
    noise = np.sqrt(photons + np.float32(read_noise_sigma**2))
    noise = noise * rng.standard_normal(photons.shape, np.float32)
    counts = np.rint(photons + noise + np.float32(offset))
    counts = np.maximum(counts, 0)
    empty_frame = np.full_like(counts[:1], background + offset)
    counts = np.concatenate([counts, empty_frame])
    repeat_count = pixels.RGB_CHANNEL_COUNT if is_grayscale else 1
    return np.repeat(counts, repeat_count, -1) / np.float32(photons_per_level)
