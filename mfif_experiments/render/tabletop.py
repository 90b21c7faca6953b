"""A lit, ray-traced still life: the stack that the README, the demo and the examples share.

`python -m mfif_experiments.render.tabletop` traces it again, which takes several minutes.
"""

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core import read_stack
from mfif_experiments import REPOSITORY_ROOT
from mfif_experiments.render import builtin
from mfif_experiments.render.tracing import build_textured_shape, encode_light, load_mitsuba

#: The committed frames, `f1.jpg` to `f5.jpg`.
DIRECTORY = REPOSITORY_ROOT / "book" / "tabletop"
#: The caption of an image of this scene.
CREDIT = "A ray-traced scene, with scikit-image's CC0 and public-domain photographs on its cards"
#: The focus distance of each frame, in metres.
FOCUS_DISTANCES = (0.2, 0.24, 0.29, 0.37, 0.5)
WIDTH_PIXELS = 720
HEIGHT_PIXELS = 450
SAMPLES_PER_PIXEL = 144
APERTURE_RADIUS_METERS = 0.0019
#: Each card's photograph; its x, z and height, in metres; and its yaw, in degrees.
CARDS = (
    ("chelsea", 0.047, 0.2, 0.036, 14),
    ("coffee", -0.05, 0.285, 0.055, -12),
    ("astronaut", 0.03, 0.37, 0.095, 8),
    ("rocket", -0.12, 0.5, 0.125, -10),
    ("immunohistochemistry", 0.16, 0.49, 0.12, 15),
)
#: Each marble's x, z and radius, in metres; and its linear RGB reflectance.
MARBLES = (
    (-0.045, 0.195, 0.009, (0.7, 0.03, 0.02)),
    (-0.015, 0.215, 0.007, (0.02, 0.15, 0.6)),
    (0.003, 0.25, 0.009, (0.85, 0.55, 0.02)),
    (-0.085, 0.24, 0.008, (0.03, 0.4, 0.1)),
    (0.1, 0.34, 0.013, (0.7, 0.03, 0.02)),
)


def read_frames() -> list[NDArray]:
    """Read the committed frames.

    Returns:
        One uint8 RGB frame for each of `FOCUS_DISTANCES`.
    """
    return list(read_stack(DIRECTORY))


def work_in_a_scratch_folder() -> None:
    """Change to a temporary directory that holds a copy of `book/tabletop`, deleted at exit."""
    temporary_directory = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, temporary_directory, ignore_errors=True)
    shutil.copytree(DIRECTORY, temporary_directory / DIRECTORY.relative_to(REPOSITORY_ROOT))
    os.chdir(temporary_directory)


def _build_wood_texture() -> NDArray:
    """Return RGB planks from 0 to 1: noise that is stretched along the grain, and dark joints."""
    side = 2048
    plank_width = 128
    joint_width = 2
    rng = np.random.default_rng(0)
    grain: NDArray = np.zeros((side, side))
    for octave_shape in ((6, 40), (30, 400), (300, 1500)):
        noise = rng.standard_normal(octave_shape)
        grain += cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)
    plank_offsets = rng.normal(0, 0.06, side // plank_width).repeat(plank_width)
    is_joint = np.arange(side) % plank_width < joint_width
    row_offsets = plank_offsets - 0.55 * is_joint
    brightness = 1 + 0.06 * grain.T + row_offsets[:, None]
    return np.clip(brightness[..., None] * (0.72, 0.53, 0.35), 0, 1)


def _build_scene(mitsuba: Any) -> dict[str, Any]:
    """Return the scene dictionary: a table, a wall, two lights, `CARDS` and `MARBLES`."""
    table_pose = mitsuba.ScalarTransform4f().translate([0, 0, 0.35])
    table_pose = table_pose.rotate([0, 1, 0], 62).rotate([1, 0, 0], -90).scale(0.42)
    wall_pose = mitsuba.ScalarTransform4f().translate([0, 0, 0.56])
    wall_texture = np.full((2, 2, 3), (0.8, 0.8, 0.76))
    objects = {
        "table": build_textured_shape(mitsuba, "rectangle", table_pose, _build_wood_texture()),
        "wall": build_textured_shape(mitsuba, "rectangle", wall_pose, wall_texture),
        "sky": {"type": "constant", "radiance": 0.4},
        "sun": {"type": "directional", "direction": [0.6, -0.8, 0.55], "irradiance": 2.9},
    }
    for name, x, z, height, yaw_degrees in CARDS:
        photo = builtin.load_photograph(name) / 255
        texture = np.pad(photo, ((16,), (16,), (0,)), constant_values=0.95)
        half_height = height / 2
        half_width = half_height * texture.shape[1] / texture.shape[0]
        pose = mitsuba.ScalarTransform4f().translate([-x, half_height, z])
        pose = pose.rotate([0, 1, 0], -yaw_degrees).rotate([1, 0, 0], 8)
        pose = pose.scale([-half_width, -half_height, 1])
        objects[name] = build_textured_shape(mitsuba, "rectangle", pose, texture)
    for index, (x, z, radius, color) in enumerate(MARBLES):
        material = {
            "type": "roughplastic",
            "alpha": 0.06,
            "diffuse_reflectance": {"type": "rgb", "value": color},
        }
        objects[f"marble{index}"] = {
            "type": "sphere",
            "center": [-x, radius, z],
            "radius": radius,
            "bsdf": material,
        }
    return {"type": "scene", "integrator": {"type": "direct"}, **objects}


def main() -> None:
    """Trace the frames, and overwrite those in `DIRECTORY`."""
    mitsuba = load_mitsuba()
    scene = mitsuba.load_dict(_build_scene(mitsuba))
    camera = {
        "type": "thinlens",
        "fov": 44,
        "aperture_radius": APERTURE_RADIUS_METERS,
        "to_world": mitsuba.ScalarTransform4f().look_at([0, 0.06, 0], [0, 0.035, 0.3], [0, 1, 0]),
        "film": {
            "type": "hdrfilm",
            "width": WIDTH_PIXELS,
            "height": HEIGHT_PIXELS,
            "rfilter": {"type": "tent"},
        },
        "sampler": {"type": "multijitter", "sample_count": SAMPLES_PER_PIXEL},
    }
    DIRECTORY.mkdir(exist_ok=True)
    for frame_number, focus_distance in enumerate(FOCUS_DISTANCES, 1):
        sensor = mitsuba.load_dict(camera | {"focus_distance": focus_distance})
        light = mitsuba.render(scene, sensor=sensor, seed=frame_number)
        frame = encode_light(np.array(light))
        # `write_image` would tag the file as a result, and these are source frames.
        _, encoded = cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 93])
        (DIRECTORY / f"f{frame_number}.jpg").write_bytes(encoded.data)


if __name__ == "__main__":
    main()
