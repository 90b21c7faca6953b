"""FV: the DFV paper's network without the difference along the frames."""

from pathlib import Path

from mfif_core.depth.focus_volume import build_estimator
from mfif_core.depth.volume import Estimator
from mfif_core.networks.dfv import FV
from mfif_core.networks.runtime import wrap_torch_module
from mfif_core.networks.storage import load_shared_network


def load_estimator(weights: Path | None, device: str, frame_count: int) -> Estimator:
    """Load FV.

    Args:
        weights: A .safetensors file, a checkpoint of the authors, or None for the shipped weights.
        device: "cpu" or a CUDA device.
        frame_count: Ignored; the network takes any number of frames.

    Returns:
        An estimator of the depth and its spread.

    Raises:
        InputError: `weights` or `device` cannot be used.
    """
    network = load_shared_network(FV, weights, device)
    return build_estimator(wrap_torch_module(network), stretches_contrast=False)
