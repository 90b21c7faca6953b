"""The library has no side effects on its caller's process or on the user's machine."""

import os
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch

from mfif_core import fuse
from mfif_core.fusion import dtmnet
from mfif_experiments.render import builtin
from mfif_experiments.training.loop import train_network
from mfif_experiments.training.recipes.catalogue import SMOKE_RECIPES

#: The environment without the variable that importing `mfif_core` has set in this process.
BASE_ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"
}


@pytest.mark.parametrize("subcommand", ["fuse", "depth"])
def test_command_writes_only_its_output(stack_directory, tmp_path, subcommand):
    home = tmp_path / "home"
    home.mkdir()
    # With telemetry enabled, ONNX Runtime would store a device id under HOME.
    environment = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_DATA_HOME"), str(home))
    environment["PATH"] = os.environ["PATH"]
    command = [sys.executable, "-m", "mfif_core", subcommand, stack_directory, "-o", "o.tif"]
    subprocess.run(command, cwd=home, env=environment, check=True)
    assert list(home.rglob("*")) == [home / "o.tif"]


@pytest.mark.parametrize("package", ["mfif_core", "mfif_experiments"])
@pytest.mark.parametrize(
    ("user_setting", "expected"), [({}, b"1"), ({"ORT_DISABLE_TELEMETRY": "0"}, b"0")]
)
def test_import_disables_telemetry_by_default_before_onnxruntime_loads(
    package, user_setting, expected
):
    program = f"import {package}, os, sys;"
    program += "print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    environment = BASE_ENVIRONMENT | user_setting
    stdout = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert stdout.split() == [expected, b"False"]


def test_mutating_a_loaded_network_does_not_affect_later_fusions(scene):
    expected = fuse(scene.frames, "dtmnet").index
    dtmnet.load_network().head[4].weight.neg_()
    np.testing.assert_array_equal(fuse(scene.frames, "dtmnet").index, expected)


def test_training_and_loading_preserve_the_global_rng_state(tmp_path):
    initial_state = torch.get_rng_state()
    weights_path = tmp_path / "net.safetensors"
    train_network(SMOKE_RECIPES["dtmnet"], builtin.load_training_photos(), weights_path)
    dtmnet.load_network(weights_path)
    assert torch.equal(torch.get_rng_state(), initial_state)


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_plot_uses_the_book_style_without_changing_rcparams():
    from mfif_experiments.display import plots

    plots.plot_curves(pd.DataFrame({"a": [1, 2]}), "y")
    assert plt.gcf().dpi == 130 != plt.rcParams["figure.dpi"]


@pytest.mark.filterwarnings("error")
def test_fuse_does_not_warn_when_registration_is_ill_conditioned():
    ramp = (np.arange(4096).reshape(64, 64) * 16).astype("u2")
    np.testing.assert_array_equal(fuse([ramp, ramp]).image, ramp)
