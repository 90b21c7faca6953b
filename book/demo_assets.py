"""Bundle the demo's ONNX graphs, example stack and color palette into one script."""

import base64
import json
from pathlib import Path

import cv2
import numpy as np

from mfif_core.depth.preview import apply_colormap
from mfif_core.networks import WEIGHTS_DIRECTORY
from mfif_experiments.render import tabletop
from mfif_experiments.training.export import DEMO_GRAPHS_DIRECTORY


def write_demo_assets(output_path: Path) -> None:
    """Write a script that assigns the assets, encoded as base64, to `window.mfifAssets`.

    The object has the keys `graphs` (ONNX files by name), `example` (JPEG files in stack order)
    and `palette` (256 RGBA colors).

    Args:
        output_path: The JavaScript file to write.
    """
    graph_paths = {name: WEIGHTS_DIRECTORY / f"dtmstack-{name}.onnx" for name in ("score", "merge")}
    graph_paths |= {path.stem: path for path in sorted(DEMO_GRAPHS_DIRECTORY.glob("*.onnx"))}
    frame_paths = sorted(tabletop.DIRECTORY.glob("*.jpg"))
    rgb_palette = apply_colormap(np.arange(256)[None])
    rgba_palette = cv2.cvtColor(rgb_palette, cv2.COLOR_RGB2RGBA)
    assets = {
        "graphs": {name: _encode_base64(path.read_bytes()) for name, path in graph_paths.items()},
        "example": [_encode_base64(path.read_bytes()) for path in frame_paths],
        "palette": _encode_base64(rgba_palette.tobytes()),
    }
    output_path.write_text(f"window.mfifAssets = {json.dumps(assets)};\n", encoding="utf-8")


def _encode_base64(content: bytes) -> str:
    """Return `content` as base64 text."""
    return base64.b64encode(content).decode()
