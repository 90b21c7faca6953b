"""PSNR against the ground truth, for every stacker on the same files."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks import stackers
from mfif_core import fuse, read_stack
from mfif_core.metrics.truth import psnr
from mfif_experiments.data import datasets
from mfif_experiments.render import builtin
from mfif_experiments.render.builtin import Scene
from mfif_experiments.render.motions import motion_error
from mfif_experiments.render.synthesis import MASK_THRESHOLD
from mfif_stack.io.reading import read_image

#: No training or validation scene has the seeds from here on, or the built-in textures.
FIRST_SEED = 2000
#: The groups of built-in scenes: (frame_count, scene_count, (width, height)).
BUILTIN_GROUPS = ((2, 4, (520, 520)), (10, 2, (1024, 768)), (30, 1, (1024, 768)))
#: The row title for each kind of scene in `$MFIF_DATA/rendered`, from a second renderer.
EXTERNAL_TITLES = {"two": "2 frames", "ten": "10 frames", "macro": "ray-traced hair"}
#: Those kinds that are also scored with camera motion.
EXTERNAL_MOVING_KINDS = ("two", "ten")
#: StackMFF V3 takes minutes on a CPU for more pixels than this, summed over all frames.
MAX_STACKMFF_PIXELS = 3_000_000
#: The border that is not scored in a scene with parallax.
PARALLAX_BORDER_PIXELS = 20


def _warp_image(image: NDArray, transform: NDArray) -> NDArray:
    """Apply a 2x3 transform with Lanczos interpolation and mirrored borders."""
    size = image.shape[1::-1]
    return cv2.warpAffine(image, transform, size, None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT)


def _read_scene(directory: Path) -> Scene:
    """Read a scene of the second renderer. Without `wires.png`, its wire mask is empty."""
    frames = list(read_stack(directory / "frames"))
    sharp = read_image(directory / "sharp.png")
    wire_mask = np.zeros(sharp.shape[:2], bool)
    if (directory / "wires.png").exists():
        mask_image = np.atleast_3d(read_image(directory / "wires.png"))
        wire_mask = mask_image[..., 0] > MASK_THRESHOLD
    identities = np.tile(np.eye(2, 3), (len(frames), 1, 1))
    return Scene(frames, sharp, wire_mask, identities)


def _read_external_scenes(kind: str) -> list[Scene]:
    """Read the second renderer's scenes of one kind. The list is empty if they are absent."""
    directories = sorted(datasets.get_data_root().glob(f"rendered/{kind}-*"))
    return [_read_scene(directory) for directory in directories]


def _add_camera_motion(scenes: list[Scene]) -> list[Scene]:
    """Return copies of static scenes with focus breathing and camera shake."""
    moving_scenes = []
    for seed, scene in enumerate(scenes, FIRST_SEED + 1):
        size = scene.sharp.shape[1::-1]
        transforms = builtin.sample_handheld_transforms(seed, len(scene.frames), size)
        frames = list(map(_warp_image, scene.frames, transforms, strict=True))
        moving_scenes.append(replace(scene, frames=frames, transforms=transforms))
    return moving_scenes


def _render_builtin_scenes(
    frame_count: int, scene_count: int, size: tuple[int, int], **options: Any
) -> list[Scene]:
    """Render scenes with consecutive seeds; `options` are those of `builtin.scene`."""
    seeds = range(FIRST_SEED, FIRST_SEED + scene_count)
    return [builtin.scene(seed, frame_count, size, **options) for seed in seeds]


def _score_static_image(image: NDArray, scene: Scene) -> tuple[float, float]:
    """Return the PSNR of the whole image, and inside the wires (NaN if there are none)."""
    wire_psnr = psnr(image, scene.sharp, scene.wire_mask) if scene.wire_mask.any() else np.nan
    return psnr(image, scene.sharp), wire_psnr


def _register_truth(image: NDArray, scene: Scene) -> NDArray:
    """Estimate the affine transform from the truth to `image`, starting from the best frame's."""

    def score_transform(transform: NDArray) -> float:
        return psnr(_warp_image(scene.sharp, transform), image)

    initial_transform = max(scene.transforms, key=score_transform).astype(np.float32)
    truth_gray = cv2.cvtColor(scene.sharp, cv2.COLOR_RGB2GRAY)
    image_gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-5)
    _, transform = cv2.findTransformECC(
        truth_gray, image_gray, initial_transform, cv2.MOTION_AFFINE, criteria
    )
    return transform


def _score_aligned_image(image: NDArray, scene: Scene) -> tuple[float, float]:
    """Return the two PSNRs in the stacker's own geometry, without a border of 5 %."""
    transform = _register_truth(image, scene)
    truth = _warp_image(scene.sharp, transform)
    wire_mask = _warp_image(scene.wire_mask * np.uint8(255), transform) > MASK_THRESHOLD
    interior = tuple(slice(length // 20, -length // 20) for length in scene.wire_mask.shape)
    whole_psnr = psnr(image[interior], truth[interior])
    wire_psnr = psnr(image[interior], truth[interior], wire_mask[interior])
    return whole_psnr, wire_psnr


def _select_stackers(scene: Scene, *, align: bool) -> list[str]:
    """Return the installed stackers that are scored on `scene`."""
    pixel_count = len(scene.frames) * scene.wire_mask.size
    excluded_names = set()
    if align:
        excluded_names = {stackers.STACKMFF, stackers.MFIF_EXACT}
    elif pixel_count > MAX_STACKMFF_PIXELS:
        excluded_names = {stackers.STACKMFF}
    return [name for name in stackers.list_installed_stackers() if name not in excluded_names]


def _format_scores(values: NDArray, format_spec: str) -> str:
    """Join the values that are not NaN with slashes."""
    return " / ".join(f"{value:{format_spec}}" for value in values if not np.isnan(value))


def _score_stackers(work_directory: Path, scenes: list[Scene], *, align: bool) -> dict[str, str]:
    """Return a row: each stacker's mean PSNRs, and the lead of `mfif` over the best peer."""
    score_image = _score_aligned_image if align else _score_static_image
    scores = defaultdict(list)
    for scene in scenes:
        frame_directory = stackers.write_frames(work_directory / "frames", scene.frames)
        for name in _select_stackers(scene, align=align):
            # shinestacker writes only the format of its frames.
            output_name = "out.png" if name == stackers.SHINESTACKER else "out.tif"
            output_path = work_directory / output_name
            stackers.run_stacker(name, frame_directory, output_path, align=align)
            image = read_image(output_path)[..., :3].copy()
            scores[name].append(score_image(image, scene))
    means = {name: np.mean(values, 0) for name, values in scores.items()}
    row = {name: _format_scores(mean, ".2f") for name, mean in means.items()}
    peer_means = [mean for name, mean in means.items() if name not in stackers.OWN_STACKERS]
    if peer_means:
        lead = means[stackers.MFIF] - np.max(peer_means, 0)
        row["lead over the best peer"] = _format_scores(lead, "+.2f")
    return row


def _compute_registration_error(scene: Scene) -> float:
    """Return the largest error of `fuse`'s transforms, in pixels at any corner of any frame."""
    result = fuse(scene.frames, exact=True)
    return motion_error(result.motions, scene.transforms, result.reference, result.image.shape)


def _score_parallax_scenes(scenes: list[Scene]) -> dict[str, str]:
    """Return a row of mean PSNRs. No affine map fits parallax, so all keep the middle viewpoint."""
    methods: dict[str, Callable[[list[NDArray]], NDArray]] = {
        "the middle frame alone": lambda frames: frames[len(frames) // 2],
        "mfif `--no-align`": lambda frames: fuse(frames, align=False).image,
        "mfif": lambda frames: fuse(frames).image,
    }
    inner_range = slice(PARALLAX_BORDER_PIXELS, -PARALLAX_BORDER_PIXELS)
    interior = (inner_range, inner_range)
    row = {}
    for name, method in methods.items():
        scores = [psnr(method(scene.frames)[interior], scene.sharp[interior]) for scene in scenes]
        row[name] = f"{np.mean(scores):.2f}"
    return row


def _build_scene_groups() -> tuple[dict[str, list[Scene]], dict[str, list[Scene]]]:
    """Return the static and the moving scenes, by row title. No group is empty."""
    static_groups = {}
    moving_groups = {}
    for kind, description in EXTERNAL_TITLES.items():
        scenes = _read_external_scenes(kind)
        if not scenes:
            continue
        title = f"second renderer, {description}"
        static_groups[title] = scenes
        if kind in EXTERNAL_MOVING_KINDS:
            moving_groups[title] = _add_camera_motion(scenes)
    for frame_count, scene_count, size in BUILTIN_GROUPS:
        title = f"built-in, {frame_count} frames"
        static_groups[title] = _render_builtin_scenes(frame_count, scene_count, size)
        moving_groups[title] = _render_builtin_scenes(frame_count, scene_count, size, moving=True)
    static_groups["built-in, 8 frames of 12 MP"] = _render_builtin_scenes(
        frame_count=8, scene_count=1, size=(4000, 3000), blur=40
    )
    return static_groups, moving_groups


def iter_tables(work_directory: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Score the stackers on static scenes, on moving scenes, and on scenes with parallax.

    Args:
        work_directory: An existing directory for temporary files.

    Yields:
        The tables "still", "moving" and "handheld", each after its name.
    """
    static_groups, moving_groups = _build_scene_groups()
    rows = {
        title: _score_stackers(work_directory, scenes, align=False)
        for title, scenes in static_groups.items()
    }
    yield "still", pd.DataFrame(rows).T

    rows = {}
    for title, scenes in moving_groups.items():
        rows[title] = _score_stackers(work_directory, scenes, align=True)
        max_error = max(map(_compute_registration_error, scenes))
        rows[title]["worst corner (px)"] = f"{max_error:.2f}"
    yield "moving", pd.DataFrame(rows).T

    parallax_groups = {
        "second renderer": _read_external_scenes("handheld"),
        "built-in": _render_builtin_scenes(9, scene_count=3, size=(480, 360), blur=6, sway=2),
    }
    rows = {
        title: _score_parallax_scenes(scenes) for title, scenes in parallax_groups.items() if scenes
    }
    yield "handheld", pd.DataFrame(rows).T
