"""The default depth method: BandNet, this project's own compact network."""

from collections.abc import Sequence
from pathlib import Path

from numpy.typing import NDArray

from mfif_core.depth.focus_volume import build_estimator
from mfif_core.depth.volume import Estimator
from mfif_core.networks.runtime import load_onnx_model, wrap_torch_module
from mfif_stack.threads import get_thread_count, submit_in_background


def load_estimator(weights: Path | None, device: str, frame_count: int) -> Estimator:
    """Load BandNet: in ONNX Runtime for the shipped weights on the CPU, and else in torch.

    Args:
        weights: A .safetensors file, or None for the shipped weights.
        device: "cpu" or a CUDA device.
        frame_count: Ignored; the network takes any number of frames.

    Returns:
        An estimator of the depth, its spread and, if the network is refined, its expected error.

    Raises:
        InputError: `weights` or `device` cannot be used.
    """
    if weights or device != "cpu":
        from mfif_core.networks.bandnet import BandNet
        from mfif_core.networks.storage import load_shared_network

        network = load_shared_network(BandNet, weights, device)
        return build_estimator(wrap_torch_module(network), stretches_contrast=True)

    # The model loads while the frames are read.
    model_future = submit_in_background(lambda: load_onnx_model("bandnet.onnx", get_thread_count()))

    def run_network(*inputs: NDArray) -> Sequence[NDArray]:
        run_model = model_future.result()
        return run_model(*inputs)

    return build_estimator(run_network, stretches_contrast=True)
