"""`fuse` rejects invalid stacks and options with a message that names the cause."""

import numpy as np
import pytest

from mfif_core import InputError, fuse
from mfif_core.fusion import METHODS
from mfif_core.networks import WEIGHTS_DIRECTORY


@pytest.mark.parametrize(
    ("corrupt_stack", "message"),
    [
        (lambda stack: stack[:1], "at least 2 frames"),
        (lambda stack: [], "at least 2 frames"),
        (lambda stack: stack[0], "one color image"),
        (lambda stack: "frames/", "read_stack"),
        (lambda stack: [*stack[:2], stack[2][1:]], "frame 2 is 200x159, but frame 1 is 200x160"),
        (lambda stack: [*stack[:2], stack[2][..., 0]], "frame 2 is grey"),
        (lambda stack: [*stack[:2], stack[2].astype("u2")], "frame 2 is 16-bit"),
        (lambda stack: [frame.astype(int) for frame in stack], "int64"),
        (lambda stack: [frame.transpose(2, 0, 1) for frame in stack], "200 channels"),
        (
            lambda stack: [stack[0] / 1, stack[1] / 1, np.where(stack[2] > 99, np.nan, 0)],
            "frame 2 holds NaN",
        ),
        (
            lambda stack: [np.where(stack[0] > 99, np.inf, 0), stack[1] / 1],
            "frame 0 holds NaN or infinity",
        ),
    ],
)
def test_fuse_rejects_an_invalid_stack(scene, corrupt_stack, message):
    with pytest.raises(InputError, match=message):
        fuse(corrupt_stack(scene.frames))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, ", ".join(METHODS)),
        ({"method": "gf", "exact": True}, "cannot be exact"),
        ({"reference": 3}, "from 0 to 2"),
        ({"device": "gpu"}, "cpu or cuda"),
        ({"weights": "missing.safetensors"}, "no such weights file"),
        ({"weights": __file__}, "not a .safetensors file"),
        ({"weights": WEIGHTS_DIRECTORY / "dtmnet.safetensors"}, "for dtmnet, not dtmstack"),
    ],
)
def test_fuse_rejects_an_invalid_option(scene, options, message):
    with pytest.raises(InputError, match=message):
        fuse(scene.frames, **options)
