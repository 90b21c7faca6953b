"""Mixed precision and the channels-last memory format, for the large networks on a GPU.

The parameters, their gradients, the output layers and the losses stay in float32. So the stored
weights have the same format as those of a training on the CPU.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

#: The first major CUDA compute capability with bfloat16 arithmetic, which is that of Ampere.
MIN_BFLOAT16_CAPABILITY = 8
#: A convolution with at most this many output channels is an output layer: it produces a score, a
#: mask or RGB. bfloat16 has 8 significant bits, and would round a sigmoid above 0.998 to 1.
MAX_OUTPUT_CHANNEL_COUNT = 3


def supports_mixed_precision(device: torch.device) -> bool:
    """Check whether bfloat16 is faster than float32 on a device.

    Args:
        device: The training device.

    Returns:
        True for a GPU of `MIN_BFLOAT16_CAPABILITY` or later.
    """
    if device.type != "cuda":
        return False
    major_capability, _ = torch.cuda.get_device_capability(device)
    return major_capability >= MIN_BFLOAT16_CAPABILITY


def enable_mixed_precision(network: nn.Module, method_name: str = "forward") -> None:
    """Train a network's hidden layers in bfloat16, and store its kernels channels-last.

    Args:
        network: The module to modify in place, on its training device. In evaluation mode it still
            computes in float32.
        method_name: The method through which the loss calls the network.
    """
    device_type = next(network.parameters()).device.type
    for layer in network.modules():
        if not isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Conv3d):
            continue
        is_3d = isinstance(layer, nn.Conv3d)
        layer.to(memory_format=torch.channels_last_3d if is_3d else torch.channels_last)
        if layer.out_channels <= MAX_OUTPUT_CHANNEL_COUNT:
            vars(layer)["forward"] = _wrap_in_float32(layer.forward)
    method = getattr(network, method_name)

    def run_with_autocast(*args: Any) -> Any:
        with torch.autocast(device_type, torch.bfloat16, enabled=network.training):
            return method(*args)

    vars(network)[method_name] = run_with_autocast


def _wrap_in_float32(forward: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Return a function that calls `forward` on a float32 input, with autocast disabled."""

    def run_in_float32(features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return forward(features.float())

    return run_in_float32
