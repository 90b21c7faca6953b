"""Fuse differently focused photographs into one sharp image, or estimate their depth."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mfif_core.comparison.pipeline import compare as compare
    from mfif_core.comparison.scores import fusion_scores as fusion_scores
    from mfif_core.comparison.table import Comparison as Comparison
    from mfif_core.depth.pipeline import Depth as Depth
    from mfif_core.depth.pipeline import depth_from_focus as depth_from_focus
    from mfif_core.depth.preview import depth_preview as depth_preview
    from mfif_core.fusion.pipeline import Fusion as Fusion
    from mfif_core.fusion.pipeline import aligned_frames as aligned_frames
    from mfif_core.fusion.pipeline import fuse as fuse
    from mfif_core.fusion.pipeline import fuse_channels as fuse_channels
    from mfif_core.metrics.depth import depth_scores as depth_scores
    from mfif_stack.errors import InputError as InputError
    from mfif_stack.io.stack import Stack as Stack
    from mfif_stack.io.stack import read_hyperstack as read_hyperstack
    from mfif_stack.io.stack import read_stack as read_stack
    from mfif_stack.io.writing import write_image as write_image

__version__ = "0.7.0"

# ONNX Runtime's builds report usage to Microsoft unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

#: The module that defines each public name.
_MODULE_BY_NAME = {
    "Comparison": "mfif_core.comparison.table",
    "Depth": "mfif_core.depth.pipeline",
    "Fusion": "mfif_core.fusion.pipeline",
    "InputError": "mfif_stack.errors",
    "Stack": "mfif_stack.io.stack",
    "aligned_frames": "mfif_core.fusion.pipeline",
    "compare": "mfif_core.comparison.pipeline",
    "depth_from_focus": "mfif_core.depth.pipeline",
    "depth_preview": "mfif_core.depth.preview",
    "depth_scores": "mfif_core.metrics.depth",
    "fuse": "mfif_core.fusion.pipeline",
    "fuse_channels": "mfif_core.fusion.pipeline",
    "fusion_scores": "mfif_core.comparison.scores",
    "read_hyperstack": "mfif_stack.io.stack",
    "read_stack": "mfif_stack.io.stack",
    "write_image": "mfif_stack.io.writing",
}
__all__ = sorted(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `mfif --help` does not import NumPy."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(_MODULE_BY_NAME[name])
    return getattr(module, name)


def __dir__() -> list[str]:
    """List the public names, including those that are not imported yet."""
    return __all__
