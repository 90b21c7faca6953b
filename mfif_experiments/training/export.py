"""Export the shipped networks, and the demo's graphs, to ONNX.

The names of inputs and outputs are part of the files' interface: the library and the demo's
JavaScript use them.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.export import Dim

from mfif_core.networks import WEIGHTS_DIRECTORY, storage
from mfif_core.networks.bandnet import SPACING_FEATURE_COUNT, BandNet
from mfif_core.networks.dtmstack import DTMStack
from mfif_experiments import REPOSITORY_ROOT
from mfif_experiments.training import browser
from mfif_stack.io.files import atomic_write

#: The directory of the graphs that only the browser demo runs.
DEMO_GRAPHS_DIRECTORY = REPOSITORY_ROOT / "book" / "demo-graphs"
#: The version of the ONNX operator set of every exported file.
OPSET_VERSION = 18


class InputSpec(NamedTuple):
    """One input of a graph.

    Attributes:
        example: A tensor to trace with. Only its shape and dtype matter.
        dynamic_axes: The symbolic size of each axis that is not fixed, by axis index.
    """

    example: Tensor
    dynamic_axes: dict[int, Any]


def export_shipped_networks() -> None:
    """Overwrite the committed ONNX files with exports of the shipped weights."""
    dtmstack_weights = WEIGHTS_DIRECTORY / "dtmstack.safetensors"
    _export_dtmstack(dtmstack_weights, WEIGHTS_DIRECTORY)
    _export_demo(dtmstack_weights, DEMO_GRAPHS_DIRECTORY)
    _export_bandnet(WEIGHTS_DIRECTORY / "bandnet.safetensors", WEIGHTS_DIRECTORY)


def _export_module(
    module: nn.Module,
    inputs: dict[str, InputSpec],
    output_names: list[str],
    weights_path: Path,
    output_path: Path,
) -> None:
    """Write one ONNX file, with the format, method and settings recorded in `weights_path`."""
    examples, dynamic_shapes = zip(*inputs.values(), strict=True)
    program = torch.onnx.export(
        module,
        examples,
        input_names=list(inputs),
        output_names=output_names,
        dynamic_shapes=dynamic_shapes,
        opset_version=OPSET_VERSION,
        verbose=False,
    )
    assert program is not None
    graph = program.model.graph
    for element in (graph, *graph, *graph.inputs, *graph.outputs, *graph.initializers.values()):
        element.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    record = storage.load_record(weights_path)
    metadata = {key: record[key] for key in ("format", "method", "settings")}
    program.model.metadata_props["mfif"] = json.dumps(metadata)
    with atomic_write(output_path) as temporary_path:
        program.save(temporary_path)


def _export_dtmstack(weights_path: Path, output_directory: Path) -> None:
    """Write the score, merge and repaint steps, for any number of blocks of 16x16 pixels."""
    network = storage.load_network(DTMStack, weights_path)
    rows = Dim("rows", min=1)
    columns = Dim("columns", min=1)
    half_size_axes = {2: 8 * rows, 3: 8 * columns}
    quarter_size_axes = {2: 4 * rows, 3: 4 * columns}

    gray = torch.rand(1, 1, 68, 100)
    rgb = torch.rand(1, 3, 34, 50)
    inputs = {
        "grey": InputSpec(gray, {2: 16 * rows + 4, 3: 16 * columns + 4}),
        "rgb": InputSpec(rgb, {2: 8 * rows + 2, 3: 8 * columns + 2}),
    }
    best_score, best_context = network.score(gray, rgb)
    new_score, new_context = network.score(gray + 1, rgb)
    path = output_directory / "dtmstack-score.onnx"
    _export_module(network.score, inputs, ["new", "new_context"], weights_path, path)

    inputs = {
        "best": InputSpec(best_score, half_size_axes),
        "best_context": InputSpec(best_context, quarter_size_axes),
        "new": InputSpec(new_score, half_size_axes),
        "new_context": InputSpec(new_context, quarter_size_axes),
        "seen": InputSpec(torch.ones_like(new_score), half_size_axes),
    }
    output_names = ["logit", "next_best", "next_context"]
    path = output_directory / "dtmstack-merge.onnx"
    _export_module(network.merge, inputs, output_names, weights_path, path)

    assert network.repaint
    inputs = {
        "picture": InputSpec(torch.rand(1, 3, 64, 96), half_size_axes),
        "differences": InputSpec(torch.rand(1, 6, 64, 96), half_size_axes),
        "lead": InputSpec(torch.rand(1, 1, 32, 48), quarter_size_axes),
    }
    path = output_directory / "dtmstack-repaint.onnx"
    _export_module(network.repaint, inputs, ["change"], weights_path, path)


def _export_demo(weights_path: Path, output_directory: Path) -> None:
    """Write the graphs that the demo runs in addition to the score and merge steps."""
    repaint = storage.load_network(DTMStack, weights_path).repaint
    assert repaint
    rows = Dim("rows", min=1)
    columns = Dim("columns", min=1)

    def specify_blocks(batch_size: int, channel_count: int, block_size: int) -> InputSpec:
        """Specify maps whose height and width are multiples of `block_size`."""
        example = torch.rand(batch_size, channel_count, 4 * block_size, 6 * block_size)
        return InputSpec(example, {2: block_size * rows, 3: block_size * columns})

    def specify_image(channel_count: int) -> InputSpec:
        """Specify a channels-first image of any height and width."""
        return InputSpec(torch.rand(1, channel_count, 70, 90), {2: Dim.DYNAMIC, 3: Dim.DYNAMIC})

    def export_graph(
        name: str, module: nn.Module, inputs: dict[str, InputSpec], output_names: list[str]
    ) -> None:
        path = output_directory / f"{name}.onnx"
        _export_module(module.eval(), inputs, output_names, weights_path, path)

    rgba = torch.zeros(70, 90, 4, dtype=torch.uint8)
    inputs = {"frame": InputSpec(rgba, {0: Dim.DYNAMIC, 1: Dim.DYNAMIC})}
    export_graph("unpack", browser.Unpack(), inputs, ["planes", "grey", "detail"])

    export_graph("halve", browser.Halve(), {"grey": specify_image(1)}, ["half"])

    transform = InputSpec(torch.eye(2, 3), {})
    inputs = {"fixed": specify_image(1), "moving": specify_image(1), "motion": transform}
    export_graph("register", browser.Register(), inputs, ["better", "match", "gain"])
    inputs = {"fixed": specify_image(1), "moving": specify_image(1), "transform": transform}
    export_graph("parallax", browser.Parallax(), inputs, ["fraction"])

    scalar = InputSpec(torch.ones(1), {})
    inputs = {"planes": specify_image(3), "motion": transform, "gain": scalar}
    export_graph("place", browser.Place(), inputs, ["grey", "rgb", "frame", "seen"])

    state = {"pictures": specify_blocks(5, 3, 16), "masses": specify_blocks(1, 5, 8)}
    inputs = state | {
        "frame": specify_blocks(1, 3, 16),
        "new": specify_blocks(1, 1, 8),
        "logit": specify_blocks(1, 1, 8),
        "seen": specify_blocks(1, 1, 8),
    }
    export_graph("gather", browser.Gather(), inputs, ["next_pictures", "next_masses"])

    inputs = state | {"decisions": specify_blocks(1, 1, 8), "count": scalar}
    export_graph("finish", browser.Finish(repaint), inputs, ["rgba"])


def _export_bandnet(weights_path: Path, output_directory: Path) -> None:
    """Write `bandnet.onnx`, for any frame count. `focus` has one value a frame or one a pixel."""
    frame_count = Dim("count", min=2)
    height = 32 * Dim("rows")
    width = 32 * Dim("columns")
    inputs = {
        "frames": InputSpec(torch.rand(1, 3, 5, 96, 128), {2: frame_count, 3: height, 4: width}),
        "hints": InputSpec(torch.rand(1, 5, SPACING_FEATURE_COUNT), {1: frame_count}),
        "focus": InputSpec(
            torch.rand(1, 5, 96, 128), {1: frame_count, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
        ),
    }
    network = storage.load_network(BandNet, weights_path)
    path = output_directory / "bandnet.onnx"
    _export_module(network, inputs, ["depth", "spread", "error"], weights_path, path)
