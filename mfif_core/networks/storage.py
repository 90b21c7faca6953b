"""Stored weights: safetensors files with a format version and the record of their training.

A record is a JSON object. Its key "method" holds the architecture's name, and "network" the
settings from which `build_network` constructs the network.
"""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save
from torch import Tensor, nn

from mfif_core.networks import WEIGHTS_DIRECTORY
from mfif_core.networks.bandnet import BandNet
from mfif_core.networks.dfv import DFV, FV
from mfif_core.networks.dfv_checkpoint import read_checkpoint
from mfif_stack.errors import InputError
from mfif_stack.io.files import atomic_write

#: Users keep these files, so an incompatible change needs a new version and a migration.
FORMAT_VERSION = 2
#: A file with one of these suffixes is read as a checkpoint of the DFV authors.
TORCH_SUFFIXES = (".tar", ".pth", ".pt", ".ckpt")
#: The architectures that those checkpoints have. BandNet is stored under these names too.
_FOCUS_VOLUME_CLASSES: dict[str, type[nn.Module]] = {"dfv": DFV, "fv": FV}


def save_tensors(path: Path, tensors: dict[str, Tensor], record: dict[str, Any]) -> None:
    """Write a safetensors file atomically.

    Args:
        path: The file to create or replace.
        tensors: A state dict, on any device.
        record: JSON-serializable metadata. The key "format" defaults to `FORMAT_VERSION`.
    """
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"mfif": json.dumps({"format": FORMAT_VERSION, **record})}
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, metadata))


def load_record(path: Path) -> dict[str, Any]:
    """Read a file's record without reading its tensors.

    Args:
        path: A file that `save_tensors` wrote, in this release or an earlier one.

    Returns:
        The record, migrated to `FORMAT_VERSION`.

    Raises:
        InputError: The file is missing, has no record, or has a newer format.
    """
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            record = json.loads(metadata["mfif"])
    except FileNotFoundError:
        raise InputError(f"{path}: no such weights file") from None
    except SafetensorError, OSError, KeyError:
        raise InputError(f"{path}: not a .safetensors file made by mfif_core") from None
    if record["format"] > FORMAT_VERSION:
        raise InputError(f"{path} has format {record['format']}: upgrade mfif_core to read it")
    return _migrate_record(record)


def _migrate_record(record: dict[str, Any]) -> dict[str, Any]:
    """Convert a record of any released format to the current format."""
    if record["format"] == 1:  # DTMStack had the setting `slim`, which was True in every release
        record.get("network", {}).pop("slim", None)
    return record | {"format": FORMAT_VERSION}


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read a file's tensors and its record.

    Args:
        path: A file that `save_tensors` wrote.

    Returns:
        The tensors on the CPU, and the result of `load_record`.

    Raises:
        InputError: As in `load_record`.
    """
    record = load_record(path)
    return load(path.read_bytes()), record


def get_torch_device(name: str) -> torch.device:
    """Convert a device's name.

    Args:
        name: "cpu", "cuda" or "cuda:N".

    Returns:
        The torch device.

    Raises:
        InputError: `name` is a CUDA device, and CUDA is not available.
    """
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise InputError(f"device {name!r} was requested, but torch finds no CUDA GPU")
    return torch.device(name)


def get_architecture_name(network_class: type[nn.Module]) -> str:
    """Name a network class as records and methods do.

    Args:
        network_class: A class such as `DTMNet`.

    Returns:
        Its name in lower case.
    """
    return network_class.__name__.lower()


def get_method_name(architecture: str, network_settings: dict[str, Any]) -> str:
    """Name the method that runs a record's weights.

    Args:
        architecture: The record's "method".
        network_settings: The record's "network".

    Returns:
        "bandnet" for "dfv" or "fv" with the setting `widths`, and else `architecture`.
    """
    is_bandnet = architecture in _FOCUS_VOLUME_CLASSES and network_settings.get("widths")
    return "bandnet" if is_bandnet else architecture


def build_network(network_class: type[nn.Module], network_settings: dict[str, Any]) -> nn.Module:
    """Construct the network that a record or a recipe describes, with random weights.

    Args:
        network_class: The class of the architecture that it names.
        network_settings: The constructor's arguments. With `widths`, `DFV` and `FV` stand for a
            `BandNet` with and without the differential volume, as in every released format.

    Returns:
        The network, in training mode.
    """
    if not issubclass(network_class, FV):
        return network_class(**network_settings)
    if not network_settings.get("widths"):
        return network_class(network_settings.get("divisor", 1))
    return BandNet(
        network_settings["widths"],
        refined=network_settings.get("refined", False),
        is_differential=network_class.is_differential,
    )


def find_default_weights(method: str) -> Path:
    """Locate a method's shipped weights.

    Args:
        method: The name of a learned method.

    Returns:
        The path of an existing file.

    Raises:
        InputError: There is no such file. The baselines' weights are not in the wheel.
    """
    for directory in (WEIGHTS_DIRECTORY, WEIGHTS_DIRECTORY / "baselines"):
        path = directory / f"{method}.safetensors"
        if path.is_file():
            return path
    raise InputError(
        f"{method} needs weights= (--weights): its file is not in the wheel, "
        f"but in the repository, as mfif_core/weights/baselines/{method}.safetensors"
    )


def _resolve_weights_path(method: str, path: Path | None) -> Path:
    """Return `path` or the shipped weights, and reject a DFV checkpoint for BandNet."""
    path = path or find_default_weights(method)
    if method == "bandnet" and path.suffix in TORCH_SUFFIXES:
        raise InputError(f"{path}: for a checkpoint of the DFV authors, use method dfv or fv")
    return path


def _check_record(path: Path, record: dict[str, Any], method: str) -> None:
    """Raise `InputError` unless `record` describes finished weights for `method`."""
    if "step" in record:
        raise InputError(f"{path} is the checkpoint of an unfinished training, not weights")
    stored_method = get_method_name(record["method"], record.get("network", {}))
    if stored_method != method:
        raise InputError(
            f"{path} holds weights for {stored_method}, not {method}: "
            f"use them with method {stored_method}"
        )


def load_network[Network: nn.Module](
    network_class: type[Network], path: Path | None = None, device: str = "cpu"
) -> Network:
    """Construct a network and load its weights.

    Args:
        network_class: The class of the expected network.
        path: A .safetensors file or, for `DFV` and `FV`, a checkpoint of the paper's authors.
            The default is the shipped weights.
        device: "cpu", "cuda" or "cuda:N".

    Returns:
        A new network in evaluation mode, which requires no gradients.

    Raises:
        InputError: The file cannot be read, is a training checkpoint, or holds the weights of
            another method, which the message names; or `device` is not available.
    """
    method = get_architecture_name(network_class)
    path = _resolve_weights_path(method, path)
    if method in _FOCUS_VOLUME_CLASSES and path.suffix in TORCH_SUFFIXES:
        record: dict[str, Any] = {"method": method, "network": {}}
        tensors = read_checkpoint(path)
    else:
        tensors, record = load_tensors(path)
    _check_record(path, record, method)
    stored_class = _FOCUS_VOLUME_CLASSES.get(record["method"], network_class)
    with torch.random.fork_rng([]):  # initialization must not advance the caller's generator
        network = build_network(stored_class, record["network"])
    assert isinstance(network, network_class)
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        raise InputError(f"{path}: its layers are not those of {method}") from None
    return network.to(get_torch_device(device)).eval().requires_grad_(False)


def load_shared_network[Network: nn.Module](
    network_class: type[Network], path: Path | None, device: str
) -> Network:
    """Call `load_network` through a cache, since loading can take longer than inference.

    Args:
        network_class: As in `load_network`.
        path: As in `load_network`. A file that has changed is loaded again.
        device: As in `load_network`.

    Returns:
        A network that other callers share. It must not be modified, nor returned to a user.

    Raises:
        InputError: As in `load_network`.
    """
    path = _resolve_weights_path(get_architecture_name(network_class), path)
    if not path.is_file():
        raise InputError(f"{path}: no such weights file")
    status = path.stat()
    file_version = (status.st_ino, status.st_mtime_ns, status.st_size)
    hashable_class: Any = network_class  # mypy does not know that a class is hashable
    return _load_cached_network(hashable_class, path, device, file_version)


@lru_cache(4)
def _load_cached_network(
    network_class: Any, path: Path, device: str, file_version: tuple[int, ...]
) -> Any:
    """Call `load_network`. `file_version` is only a part of the cache key."""
    return load_network(network_class, path, device)
