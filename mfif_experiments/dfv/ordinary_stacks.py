"""Random stacks of flat or tilted subjects with true depth, for testing BandNet's calibration."""

import numpy as np

from mfif_experiments.data.depth_sets import DepthStack
from mfif_experiments.render import builtin, depth_synthesis
from mfif_experiments.render.sampling import sample_log_uniform
from mfif_stack import pixels

#: Identifies these stacks in cache keys. Raise its version number whenever they change.
CHECKSUM = "ordinary 1"
#: The width and height of a frame, in pixels.
SIDE_PIXELS = 256
#: The range of the noise's standard deviation in 8-bit levels, as in `ordinary.render_stack`.
NOISE_SIGMA_RANGE = (0.5, 5)
#: Extends the seed sequence to four numbers. That of a training scene has three, so none is equal.
_SEED_SUFFIX = (0, 1)


def render_stack(frame_count: int, seed: int) -> DepthStack:
    """Render a noisy stack without motion, from photographs that no training used.

    Args:
        frame_count: The number of evenly spaced frames, at least 2.
        seed: Determines the scene and the noise, together with `frame_count`.

    Returns:
        Frames without distances, and the ground truth in frame numbers from 1. The latter exceeds
        `frame_count` on a background that is never in focus.
    """
    rng = np.random.default_rng([frame_count, seed, *_SEED_SUFFIX])
    photos = builtin.load_training_photos()
    scene = depth_synthesis.render_ordinary_scene(rng, photos, SIDE_PIXELS, frame_count)
    noise_sigma = sample_log_uniform(rng, *NOISE_SIGMA_RANGE)
    frames = []
    for frame in scene.frames:
        noise = rng.normal(0, noise_sigma, frame.shape)
        frames.append(pixels.saturate_cast(frame + noise, np.dtype(np.uint8)))
    truth = 1 + scene.depth * (frame_count - 1)
    return DepthStack(frames, None, truth, f"A {builtin.CREDIT}")
