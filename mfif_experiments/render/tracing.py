"""Ray-trace focal stacks with FoD500's camera, in Mitsuba 3, as a substitute for that data set.

No optics code is shared with the renderer of the training stacks, so a network cannot score well
by learning that renderer's artifacts.
"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mfif_experiments import REPOSITORY_ROOT
from mfif_experiments.render import builtin, patterns, scenes
from mfif_experiments.render.depth_synthesis import FOD500_FOCUS_DISTANCES
from mfif_experiments.render.sampling import sample_log_uniform
from mfif_stack.io.files import atomic_write

#: The width and height of a frame, as in FoD500.
SIDE_PIXELS = 256
#: The horizontal and vertical angle of view.
FIELD_OF_VIEW_DEGREES = 56
#: The aperture of FoD500's lens, which has a focal length of 2.9 mm at f/1.
APERTURE_RADIUS_METERS = 0.0029 / 2
#: The number of rays that are averaged in each pixel of a frame.
SAMPLES_PER_PIXEL = 64
#: The scale of the 16-bit values in a scene's `depth.png`.
DEPTH_UNITS_PER_METER = 10_000

#: The scenes on which results are reported, and those on which settings are chosen.
TEST_SEEDS = range(30)
VALIDATION_SEEDS = range(100, 110)
#: The scenes in the repository, and those that were traced on demand.
COMMITTED_DIRECTORY = REPOSITORY_ROOT / "book" / "traced"
CACHE_DIRECTORY = REPOSITORY_ROOT / "runs" / "traced"


def load_mitsuba() -> Any:
    """Import Mitsuba, and select its scalar RGB variant.

    Returns:
        The `mitsuba` module. It is untyped, because its classes depend on the variant.
    """
    import mitsuba

    module: Any = mitsuba
    module.set_variant("scalar_rgb")
    return module


def build_textured_shape(mitsuba: Any, kind: str, to_world: Any, colors: NDArray) -> dict[str, Any]:
    """Describe a shape with a two-sided diffuse texture.

    Args:
        mitsuba: The result of `load_mitsuba`.
        kind: A Mitsuba shape type, such as "rectangle".
        to_world: The shape's `ScalarTransform4f`.
        colors: The gamma-encoded texture, (height, width, 3), from 0 to 1.

    Returns:
        An entry of a scene dictionary for `mitsuba.load_dict`.
    """
    reflectance = (colors**scenes.GAMMA).astype(np.float32)
    texture = {"type": "bitmap", "bitmap": mitsuba.Bitmap(reflectance)}
    material = {"type": "diffuse", "reflectance": texture}
    return {"type": kind, "to_world": to_world, "bsdf": {"type": "twosided", "bsdf": material}}


def encode_light(light: NDArray) -> NDArray:
    """Convert a rendered image to 8 bits.

    Args:
        light: Linear light of any shape. Values outside 0 to 1 are clipped.

    Returns:
        The gamma-encoded uint8 image.
    """
    encoded = light.clip(0, 1) ** (1 / scenes.GAMMA)
    return np.rint(255 * encoded).astype(np.uint8)


def _sample_texture(rng: Generator, side: int) -> NDArray:
    """Return a tinted (side, side, 3) crop of a sample photograph, from 0 to 1."""
    photo = builtin.load_photograph(rng.choice(builtin.PHOTOGRAPH_NAMES))
    crop = patterns.sample_tiled_crop(rng, photo, (side, side), zoom=1)
    return crop * rng.uniform(0.6, 1, 3)


def _sample_shapes(mitsuba: Any, rng: Generator) -> dict[str, Any]:
    """Return a slanted wall and 15 to 30 spheres, boxes and rods, for a camera looking along z."""
    half_width_per_meter = float(np.tan(np.radians(FIELD_OF_VIEW_DEGREES / 2)))
    wall_distance = rng.uniform(0.8, 1.45)
    pose = mitsuba.ScalarTransform4f().translate([0, 0, wall_distance])
    pose = pose.rotate([0, 1, 0], rng.uniform(-15, 15))
    pose = pose.rotate([1, 0, 0], rng.uniform(-10, 10))
    pose = pose.scale(1.5 * half_width_per_meter * wall_distance)
    shapes = {"wall": build_textured_shape(mitsuba, "rectangle", pose, _sample_texture(rng, 512))}
    for index in range(rng.integers(15, 31)):
        z = sample_log_uniform(rng, 0.125, 0.85 * wall_distance)
        half_width = z * half_width_per_meter
        x, y = (half_width * rng.uniform(-1, 1, 2)).tolist()
        size = half_width * rng.uniform(0.08, 0.24)
        axis = rng.standard_normal(3)
        axis /= np.linalg.norm(axis)
        pose = mitsuba.ScalarTransform4f().translate([x, y, z])
        pose = pose.rotate(axis.tolist(), rng.uniform(0, 360))
        kind = str(rng.choice(["sphere", "cube", "cylinder"], p=[0.45, 0.4, 0.15]))
        extents = {"sphere": (1, 1, 1), "cube": rng.uniform(0.5, 1, 3), "cylinder": (0.3, 0.3, 3)}
        scale = size * np.array(extents[kind])
        pose = pose.scale(scale.tolist())
        texture = _sample_texture(rng, side=int(rng.integers(64, 300)))
        shapes[f"solid{index}"] = build_textured_shape(mitsuba, kind, pose, texture)
    return shapes


def trace_scene(seed: int, side: int = SIDE_PIXELS) -> tuple[list[NDArray], NDArray]:
    """Ray-trace unlit, textured solids in front of a wall.

    Args:
        seed: Determines the scene and the sampling noise.
        side: The width and height, in pixels.

    Returns:
        One uint8 RGB frame for each of `FOD500_FOCUS_DISTANCES`, and the float32 (side, side)
        distance along the optical axis, in metres.
    """
    mitsuba = load_mitsuba()
    rng = np.random.default_rng([seed, 5])
    scene = mitsuba.load_dict({"type": "scene", **_sample_shapes(mitsuba, rng)})

    def render_output(
        output: str, lens: dict[str, Any], sample_count: int, pixel_filter: str, sampler_seed: int
    ) -> NDArray:
        """Render one of Mitsuba's arbitrary output variables, which fills the last channels."""
        film = {"type": "hdrfilm", "width": side, "height": side, "rfilter": {"type": pixel_filter}}
        sampler = {"type": "multijitter", "sample_count": sample_count, "jitter": sample_count > 1}
        camera = {"fov": FIELD_OF_VIEW_DEGREES, "near_clip": 1e-3, "film": film, "sampler": sampler}
        integrator = mitsuba.load_dict({"type": "aov", "aovs": f"out:{output}"})
        sensor = mitsuba.load_dict(lens | camera)
        image = mitsuba.render(scene, sensor=sensor, integrator=integrator, seed=sampler_seed)
        return np.array(image)

    frames = []
    for frame_index, focus_distance in enumerate(FOD500_FOCUS_DISTANCES.tolist()):
        lens = {
            "type": "thinlens",
            "aperture_radius": APERTURE_RADIUS_METERS,
            "focus_distance": focus_distance,
        }
        sampler_seed = len(FOD500_FOCUS_DISTANCES) * seed + frame_index
        albedo = render_output("albedo", lens, SAMPLES_PER_PIXEL, "gaussian", sampler_seed)
        frames.append(encode_light(albedo[..., -3:]))
    pinhole = {"type": "perspective"}
    points = render_output("position", pinhole, sample_count=1, pixel_filter="box", sampler_seed=0)
    return frames, points[..., -1]


def _write_png(path: Path, image: NDArray) -> None:
    """Write a BGR or single-channel image atomically, with maximum compression."""
    _, encoded = cv2.imencode(".png", image, [cv2.IMWRITE_PNG_COMPRESSION, 9])
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(encoded.data)


def ensure_scene_directory(seed: int) -> Path:
    """Locate a scene's files, and trace the scene first if it is neither committed nor cached.

    Args:
        seed: The scene's seed.

    Returns:
        A directory with `frames/f1.png` to `frames/f5.png`, and `depth.png`.
    """
    name = f"{seed:03d}"
    for parent in (COMMITTED_DIRECTORY, CACHE_DIRECTORY):
        if (parent / name / "depth.png").exists():
            return parent / name
    frames, depth = trace_scene(seed)
    directory = CACHE_DIRECTORY / name
    (directory / "frames").mkdir(parents=True, exist_ok=True)
    for frame_number, frame in enumerate(frames, 1):
        _write_png(directory / "frames" / f"f{frame_number}.png", frame[..., ::-1])
    # The depth is written last, because its presence marks the scene as complete.
    _write_png(directory / "depth.png", np.rint(depth * DEPTH_UNITS_PER_METER).astype(np.uint16))
    return directory
