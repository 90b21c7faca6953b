"""Code that only the book needs. This package is installed in a clone, and is not in the wheel."""

import importlib
import os
from pathlib import Path

# Importing mfif_core disables the telemetry of ONNX Runtime, which the ONNX export also loads.
importlib.import_module("mfif_core")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

#: The root directory of the clone that contains this package.
REPOSITORY_ROOT = Path(__file__).parents[1]
