"""Synthetic stacks and measurements that the tests of analysis, alignment and fusion share."""

import cv2
import numpy as np

from mfif_core import fuse
from mfif_experiments.render import builtin, lens, scenes
from mfif_experiments.render.motions import motion_error
from mfif_stack.alignment.pipeline import iter_aligned_frames
from mfif_stack.source import FrameSource

#: The (height, width) of `crop_photograph` and `draw_highlights`.
SHAPE = 160, 208


def add_sensor_noise(views, sigma=1.0):
    """Add Gaussian noise to float views, and round them to uint8."""
    rng = np.random.default_rng(0)
    noisy_views = (view + rng.normal(0, sigma, view.shape) for view in views)
    return [np.rint(view).clip(0, 255).astype("u1") for view in noisy_views]


def add_noise_and_truncate(views):
    """Add Gaussian noise with a mean of 0.5 to float views, and truncate them to uint8."""
    rng = np.random.default_rng(0)
    noisy_views = (view + rng.normal(0.5, 1, view.shape) for view in views)
    return [view.clip(0, 255).astype(np.uint8) for view in noisy_views]


def crop_photograph(name):
    """Return a crop of a built-in photograph, with the size `SHAPE`."""
    return builtin.load_photograph(name)[60 : 60 + SHAPE[0], 100 : 100 + SHAPE[1]]


def draw_highlights(seed=0):
    """Return small bright spots on a dark background, as grayscale float32."""
    light = np.full(SHAPE, 5, "f4")
    for center in np.random.default_rng(seed).integers(SHAPE[::-1], size=(24, 2)).tolist():
        cv2.circle(light, center, 1, 240, -1)
    return cv2.GaussianBlur(light, (0, 0), 0.7)


def warp_image(image, transform, interpolation=cv2.INTER_CUBIC):
    """Move the pixel at (x, y) to `transform` (x, y, 1)."""
    size = image.shape[1::-1]
    return cv2.warpAffine(image, transform, size, None, interpolation, cv2.BORDER_REFLECT)


def warp_views(views, transforms):
    """Apply one transform to each view, with Lanczos interpolation."""
    pairs = zip(views, transforms, strict=True)
    return [warp_image(view, transform, cv2.INTER_LANCZOS4) for view, transform in pairs]


def build_shifts(frame_count, step):
    """Return the transforms of a steady drift by `step` pixels a frame in x, and half that in y."""
    offsets = step * (np.arange(frame_count) - frame_count // 2)
    return [np.array([[1, 0, offset], [0, 1, offset / 2]]) for offset in offsets]


def render_slope(sharp, frame_count, radius_step, depth_range=None):
    """Return the float views of a tilted plane. Its depth is in frames."""
    near, far = depth_range or (0, frame_count - 1)
    depth = np.tile(np.linspace(near, far, sharp.shape[1], dtype="f4"), (len(sharp), 1))
    light = np.atleast_3d(sharp).astype("f4")
    radii = (radius_step * abs(depth - index) for index in range(frame_count))
    return [scenes.apply_defocus(light, radius).reshape(sharp.shape) for radius in radii]


def render_blurred_middle():
    """Return 15 float views, of which only the first three have anything in focus."""
    return render_slope(crop_photograph("coffee"), 15, 3, (0, 2))


def render_drifting_specimen(frame_count, step, shape=(160, 200), contrast=0.4):
    """Return the float views of a tilted specimen that drifts under a lens, and the transforms."""
    height, width = shape
    texture = builtin.load_photograph("gravel")[:height, :width] / np.float32(255)
    light = 0.3 + contrast * (texture - 0.5)
    depth = np.tile(np.linspace(0, 1, width, dtype=np.float32), (height, 1))
    surface = lens.Surface(np.dstack([light, np.ones(shape, np.float32)]), depth)
    offsets = step * (np.arange(frame_count) - frame_count // 2)
    transforms = [np.array([[1, 0, offset], [0, 1, offset / 3]]) for offset in offsets]
    views = lens.render_focal_stack([surface], np.linspace(0, 1, frame_count), 10)[..., 0]
    pairs = zip(views, transforms, strict=True)
    return [255 * warp_image(view, transform) ** 0.45 for view, transform in pairs], transforms


def compute_max_error(result, transforms):
    """Return the largest error of `result.motions`, in pixels."""
    return motion_error(result.motions, transforms, result.reference, result.image.shape)


def list_non_reference_frames(frames):
    """Return every `Frame` but the reference, with the corrections that `fuse` estimated."""
    result = fuse(frames, exact=True)
    _, *others = iter_aligned_frames(FrameSource(frames), result.plan, result.alignment)
    return others
