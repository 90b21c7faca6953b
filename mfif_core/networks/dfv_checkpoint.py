"""Read the FV and DFV checkpoints that the paper's authors released (github.com/fuy34/DFV).

Their network computes the same function as `dfv.FV` and `dfv.DFV` at the paper's size. Its layers
have other names, and it concatenates skip connections in the opposite order.
"""

import pickle
import re
from pathlib import Path

import torch
from torch import Tensor

from mfif_stack.errors import InputError

#: Substitutions from the authors' state-dict keys to ours, applied in order. Their levels are
#: numbered from 3, and ours from 0.
_KEY_SUBSTITUTIONS = (
    (r"^module\.", ""),
    (r"\.cbr_unit", ""),
    (r"^feature_extraction\.encoder", "encoder.resnet"),
    (r"^.*path_module_list\.(\d)", lambda match: f"encoder.pyramid.branches.{3 - int(match[1])}"),
    (r"^.*upconv(\d)\.1", lambda match: f"encoder.up.{int(match[1]) - 4}"),
    (r"^.*iconv(\d)", lambda match: f"encoder.join.{int(match[1]) - 3}"),
    (r"^.*proj(\d)", lambda match: f"encoder.project.{int(match[1]) - 3}"),
    (r"^decoder(\d)", lambda match: f"levels.{int(match[1]) - 3}"),
    (
        r"\.convs\.(\d)\.conv(\d)",
        lambda match: f".blocks.{match[1]}.branch.{2 * int(match[2]) - 2}",
    ),
    (r"\.convs\.0\.downsample\.conv1", ".blocks.0.shortcut.0"),
    (r"\.convs\.0\.downsample\.bn", ".blocks.0.shortcut.1"),
    (r"\.pool_convs", ".blocks.2.branches"),
    (r"\.classify\.2\.0", ".head.2"),
    (r"\.classify", ".head"),
    (r"^(levels\.\d)\.up\.1", r"\1.down"),
)
#: Our keys of the layers whose input is a concatenation of two tensors of equal channel count.
_CONCATENATED_INPUT_KEY = re.compile(
    r"(encoder\.join\.\d|levels\.[12]\.blocks\.0\.(branch\.0|shortcut))\.0\.weight"
)


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """Read and convert a checkpoint. Only tensors and primitive values are unpickled.

    Args:
        path: A file that the authors' training script wrote.

    Returns:
        A state dict for `dfv.FV` or `dfv.DFV`, without ResNet's unused classifier.

    Raises:
        InputError: The file is missing, is no such checkpoint, or contains other Python objects.
    """
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        original_tensors = dict(checkpoint["state_dict"])
    except FileNotFoundError:
        raise InputError(f"{path}: no such weights file") from None
    except pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError:
        raise InputError(
            f"{path} is not one of the DFV authors' checkpoints, or holds more than weights"
        ) from None
    del checkpoint  # it may also hold the optimizer's state
    tensors = {}
    for original_key, tensor in original_tensors.items():
        key = _convert_key(original_key)
        if ".fc." not in key:
            tensors[key] = _convert_tensor(key, tensor)
    return tensors


def _convert_key(key: str) -> str:
    """Return our state-dict key for one of the authors'."""
    for pattern, replacement in _KEY_SUBSTITUTIONS:
        key = re.sub(pattern, replacement, key)
    return key


def _convert_tensor(key: str, tensor: Tensor) -> Tensor:
    """Return the authors' tensor for our `key` in our shape and channel order."""
    if key.endswith("shortcut.0.weight"):  # stored as a 2-D convolution
        tensor = tensor[..., None]
    if _CONCATENATED_INPUT_KEY.fullmatch(key):
        return tensor.roll(tensor.shape[1] // 2, 1)
    # The finest level has an identity shortcut from its concatenated input, so the two halves are
    # swapped on every channel axis in that level.
    channel_axes = [axis for axis, size in enumerate(tensor.shape[:2]) if size > 1]
    if key.startswith("levels.0.") and channel_axes:
        shifts = [tensor.shape[axis] // 2 for axis in channel_axes]
        return tensor.roll(shifts, channel_axes)
    return tensor
