"""Render and fuse the scenes from which DTMStack's repainting network learns.

The constants are heuristic choices, with which the shipped weights were trained.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_core.fusion import dtmstack, repainting
from mfif_core.fusion.buffer import FusionBuffer
from mfif_experiments.render import camera, ordinary, scenes, specimens
from mfif_experiments.render.camera import shift_image, simulate_camera
from mfif_experiments.render.photos import Photo
from mfif_experiments.render.sampling import sample_log_uniform
from mfif_stack import pixels
from mfif_stack.alignment.pipeline import build_alignment, iter_aligned_frames
from mfif_stack.analysis.pipeline import analyze_stack
from mfif_stack.frames import Frame
from mfif_stack.modality import Modality
from mfif_stack.source import FrameSource

#: The height and width of a scene, in pixels.
SCENE_SIDE = 192
#: The frame counts, one of which a specimen scene chooses uniformly.
FRAME_COUNTS = (2, 2, 2, 2, 3, 4, 5, 6, 8, 10, 10, 12, 16)
#: In bounded training: the probability that a scene comes from `render.ordinary`, and that such a
#: scene lies entirely outside the focus range.
ORDINARY_PROBABILITY = 0.2
OUT_OF_RANGE_PROBABILITY = 0.15
#: In bounded training: the probability that any other scene is a printed page, and that a
#: remaining one is a long stack.
PRINT_PROBABILITY = 0.03
LONG_STACK_PROBABILITY = 0.06
#: The probability that the frames are misaligned by whole pixels. The target is then no change.
MISALIGNMENT_PROBABILITY = 0.05
#: The probability that the last frames do not cover the left border, and the exclusive upper bound
#: of that border's width in pixels.
MISSING_BORDER_PROBABILITY = 0.12
MISSING_BORDER_LIMIT_PIXELS = 60
#: The probabilities that a photograph is grayscale, is sharpened, keeps subpixel shifts after
#: alignment, and passes through `simulate_camera`.
GRAYSCALE_PROBABILITY = 0.1
SHARPENING_PROBABILITY = 0.15
SUBPIXEL_SHIFT_PROBABILITY = 0.2
CAMERA_PROBABILITY = 0.4
#: In bounded training: the probability that added noise is equal in all channels, as after a
#: camera's chroma denoising.
LUMA_NOISE_PROBABILITY = 0.4
#: The largest magnitude in `RepaintExample.images`, as a multiple of the image's value range.
MAX_NORMALIZED_VALUE = 30


class RepaintExample(NamedTuple):
    """The repainting network's input and target for a square fused image.

    Attributes:
        images: float16 (6, 3, side, side), in units of the image's value range: the fused image,
            the network's two difference images, and the lower bound, the upper bound and the
            target of the network's output.
        dominance: The network's third input, (side / 2, side / 2).
        maps: float16 (2, side, side): the mask of thin foreground structures, and the gate.
    """

    images: NDArray
    dominance: NDArray
    maps: NDArray


def render_repaint_example(
    rng: Generator, photos: Sequence[Photo], steps: dtmstack.Steps, *, bounded: bool
) -> RepaintExample:
    """Render a scene, and fuse it as `fuse` does up to the repainting.

    Args:
        rng: The source of randomness.
        photos: The images and masks from which the scene is rendered.
        steps: The score and merge steps that select the frames.
        bounded: Use the gate of `fuse`, and the wider distribution of scenes and noise.
            Otherwise the gate is 1 everywhere.

    Returns:
        An example of `SCENE_SIDE` pixels a side.
    """
    scene = _render_scene(rng, photos, bounded=bounded)
    frame_count = len(scene.frames)
    stack, sharp = _simulate_capture(rng, scene, bounded=bounded)
    is_misaligned = rng.random() < MISALIGNMENT_PROBABILITY
    if is_misaligned:
        stack = [np.roll(frame, rng.integers(-5, 6, 2).tolist(), (0, 1)) for frame in stack]

    source = FrameSource(stack)
    modality = None if scene.is_fluorescent else Modality.PHOTOGRAPH
    plan = analyze_stack(source, align=False, modality=modality)
    reference, *other_frames = iter_aligned_frames(source, plan, build_alignment(frame_count))
    if rng.random() < MISSING_BORDER_PROBABILITY:
        _invalidate_left_border(rng, other_frames)
    buffer = FusionBuffer(reference, frame_count, plan=plan)
    gate, collector = dtmstack.blend_frames(other_frames, buffer, steps, 1)
    assert collector is not None
    statistics = collector.compute_statistics(np.s_[0:SCENE_SIDE, 0:SCENE_SIDE], np.s_[:, :])

    black_level, white_level = repainting.estimate_value_range(buffer.image)
    if not scene.is_fluorescent:  # a whole photograph has a wider value range than a crop of it
        black_level *= rng.random()
        white_level = rng.uniform(white_level, 255)
    image, differences, dominance = repainting.build_network_input(
        buffer.image, statistics, (black_level, white_level)
    )

    def compute_change(destination: NDArray) -> NDArray:
        change = destination.astype(np.float32) - buffer.image
        return change.transpose(2, 0, 1) / (white_level - black_level)

    lower, upper = repainting.compute_bounds(statistics.minimum, statistics.maximum)
    target = compute_change(sharp) * (not is_misaligned)
    if other_frames[-1].valid_mask is not None:
        target *= other_frames[-1].valid_mask
    planes = [image[0], differences[0], compute_change(lower), compute_change(upper), target]
    images = np.concatenate(planes).reshape(-1, pixels.RGB_CHANNEL_COUNT, SCENE_SIDE, SCENE_SIDE)
    images = images.clip(-MAX_NORMALIZED_VALUE, MAX_NORMALIZED_VALUE).astype(np.float16)

    thin_mask = scenes.find_thin_structures(scene.depth) & (not scene.is_fluorescent)
    size = (SCENE_SIDE, SCENE_SIDE)
    gate = cv2.resize(gate, size) if bounded else np.ones(size)
    maps = np.stack([thin_mask, gate], dtype=np.float16)
    return RepaintExample(images, dominance[0, 0], maps)


def _render_scene(rng: Generator, photos: Sequence[Photo], *, bounded: bool) -> specimens.Specimen:
    """Render the clean frames of a scene of a random kind, frame count and aperture."""
    if bounded and rng.random() < ORDINARY_PROBABILITY:
        frame_count = int(rng.choice(ordinary.FRAME_COUNTS))
        aperture = ordinary.sample_aperture(rng, frame_count)
        focuses = np.linspace(0, 1, frame_count)
        if rng.random() < OUT_OF_RANGE_PROBABILITY:
            focuses -= 1 + rng.uniform(2, 8) / aperture
        return ordinary.render_specimen(rng, photos, SCENE_SIDE, focuses, aperture)
    if bounded and rng.random() < PRINT_PROBABILITY:
        frame_count = int(rng.integers(3, 10))
        aperture = rng.uniform(1, 3) * (frame_count - 1)
        focuses = np.linspace(0, 1, frame_count)
        return specimens.render_printed_specimen(rng, photos, SCENE_SIDE, focuses, aperture)
    frame_count = int(rng.choice(FRAME_COUNTS))
    render = specimens.choose_renderer(rng, (0.55, 0.41, 0.04))
    if render is not specimens.render_layered_specimen:
        frame_count = max(frame_count, 5)
    max_aperture = int(rng.choice([10, 22])) + frame_count
    aperture = sample_log_uniform(rng, 2.5 + frame_count / 3, max_aperture)
    if bounded and rng.random() < LONG_STACK_PROBABILITY:
        frame_count = int(sample_log_uniform(rng, 17, 60))
    return render(rng, photos, SCENE_SIDE, np.linspace(0, 1, frame_count), aperture)


def _simulate_capture(
    rng: Generator, scene: specimens.Specimen, *, bounded: bool
) -> tuple[list[NDArray], NDArray]:
    """Return the frames with a camera's defects, and the matching noise-free target image."""
    images = [image.astype(np.float32) for image in (*scene.frames, scene.sharp)]
    if scene.is_fluorescent:
        *frames, background = camera.simulate_photon_counts(rng, np.stack(images[:-1]))
        return frames, images[-1] + background
    is_grayscale = rng.random() < GRAYSCALE_PROBABILITY
    if is_grayscale:
        images = [cv2.merge([pixels.to_grayscale(image)] * 3) for image in images]
    if rng.random() < SHARPENING_PROBABILITY:
        amount = rng.uniform(0.2, 1.2)
        images = [_apply_unsharp_mask(image, amount) for image in images]
    sharp = images.pop()
    if rng.random() < SUBPIXEL_SHIFT_PROBABILITY:
        shift_sigma = sample_log_uniform(rng, 0.1, 0.5)
        shifts = rng.normal(0, shift_sigma, (len(images), 2))
        images = list(map(shift_image, images, shifts - shifts.mean(0), strict=True))
    stack = _add_camera_noise(rng, images, bounded=bounded)
    if is_grayscale:
        stack = stack[..., [1, 1, 1]]
    return list(stack), sharp


def _apply_unsharp_mask(image: NDArray, amount: float) -> NDArray:
    """Sharpen a float image in 8-bit levels, with a Gaussian of sigma 1.2 pixels."""
    detail = image - cv2.GaussianBlur(image, (0, 0), 1.2)
    return (image + amount * detail).clip(0, 255)


def _add_camera_noise(rng: Generator, frames: list[NDArray], *, bounded: bool) -> NDArray:
    """Return a uint8 stack of float frames, through `simulate_camera` or with Gaussian noise."""
    if rng.random() < CAMERA_PROBABILITY:
        flicker_sigma = rng.choice([0, 0, 0.004, 0.012])
        normalized_frames = [frame / 255 for frame in frames]
        return simulate_camera(rng, normalized_frames, flicker_sigma, sharpening_probability=0)
    noise_sigma = sample_log_uniform(rng, 0.5, 6) if bounded else rng.uniform(0, 2.5)
    noise = noise_sigma * rng.standard_normal(np.shape(frames), np.float32)
    if bounded and rng.random() < LUMA_NOISE_PROBABILITY:
        noise = noise[..., :1]
    return pixels.saturate_cast(np.stack(frames) + noise, np.dtype(np.uint8))


def _invalidate_left_border(rng: Generator, frames: list[Frame]) -> None:
    """Replace the last half of `frames` by copies whose valid masks omit a growing left strip."""
    widths = np.sort(rng.integers(MISSING_BORDER_LIMIT_PIXELS, size=len(frames) // 2 + 1))
    for frame_index, width in enumerate(widths, len(frames) - len(widths)):
        valid_mask = np.ones((SCENE_SIDE, SCENE_SIDE), bool)
        valid_mask[:, :width] = False
        frames[frame_index] = replace(frames[frame_index], valid_mask=valid_mask)
