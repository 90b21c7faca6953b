"""Save and restore the state of an unfinished training.

A checkpoint is a safetensors file. The network's tensors have the keys `network/NAME`, and the
optimizers' have the keys `OPTIMIZER_INDEX/PARAMETER_INDEX/NAME`.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mfif_core.networks import storage
from mfif_experiments.training.recipe import TrainingSetup
from mfif_experiments.training.recipes.catalogue import parse_recipe
from mfif_stack.errors import InputError


def save_checkpoint(path: Path, setup: TrainingSetup, record: dict[str, Any]) -> None:
    """Write the state of the network and of the optimizers.

    Args:
        path: The file to write or overwrite.
        setup: The training whose state is saved.
        record: JSON-serializable metadata: the job description merged with the progress.
    """
    tensors = {f"network/{name}": tensor for name, tensor in setup.network.state_dict().items()}
    for optimizer_index, optimizer in enumerate(setup.optimizers):
        for parameter_index, state in optimizer.state_dict()["state"].items():
            prefix = f"{optimizer_index}/{parameter_index}"
            tensors |= {f"{prefix}/{name}": tensor for name, tensor in state.items()}
    storage.save_tensors(path, tensors, record)


def restore_checkpoint(path: Path, setup: TrainingSetup, job: dict[str, Any]) -> dict[str, Any]:
    """Load a checkpoint into the network and the optimizers.

    Args:
        path: A file written by `save_checkpoint`.
        setup: The training to modify in place.
        job: The expected "method", "network", "settings" and "images" checksum.

    Returns:
        The progress: the entries of the stored record that are not in `job`.

    Raises:
        InputError: If the checkpoint was written for a different job.
    """
    tensors, record = storage.load_tensors(path)
    # Releases up to 0.5.0 stored a CPU-dependent checksum under another key, which is ignored.
    record.setdefault("images", job["images"])
    is_same_recipe = parse_recipe(record).get_settings() == parse_recipe(job).get_settings()
    mismatched_keys = [key for key in ("method", "network", "images") if record[key] != job[key]]
    if not is_same_recipe:
        mismatched_keys.append("settings")
    if mismatched_keys:
        raise InputError(
            f"{path} belongs to other settings or photographs "
            f"(mismatch in: {', '.join(mismatched_keys)}); move or delete it"
        )

    network_state: dict[str, Tensor] = {}
    optimizer_states = [optimizer.state_dict() for optimizer in setup.optimizers]
    for key, tensor in tensors.items():
        if key.startswith("network/"):
            network_state[key.removeprefix("network/")] = tensor
            continue
        optimizer_index, parameter_index, name = key.split("/")
        (group,) = setup.optimizers[int(optimizer_index)].param_groups
        parameter = group["params"][int(parameter_index)]
        if tensor.shape == parameter.shape:  # a fused optimizer needs the parameter's strides
            tensor = torch.empty_like(parameter).copy_(tensor)
        parameter_states = optimizer_states[int(optimizer_index)]["state"]
        parameter_states.setdefault(int(parameter_index), {})[name] = tensor
    setup.network.load_state_dict(network_state)
    for optimizer, state in zip(setup.optimizers, optimizer_states, strict=True):
        optimizer.load_state_dict(state)
    return {key: value for key, value in record.items() if key not in (*job, "format")}
