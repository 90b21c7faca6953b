"""Extend a fusion function with a network to a stack, and convert its sources to tensors."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mfif_core.fusion import pairwise
from mfif_core.fusion.baselines.classical import FusionMethod
from mfif_core.fusion.buffer import FusionBuffer
from mfif_core.networks import storage
from mfif_stack import pixels
from mfif_stack.frames import Frame


def build_learned_method(
    network_class: type[nn.Module],
    fuse_pair: Callable[[Any, NDArray, NDArray], NDArray],
    reduce_frames: Callable[[pairwise.PairwiseFunction, Iterable[Frame], FusionBuffer], None],
) -> FusionMethod:
    """Build the `fuse` function of a method that has a network.

    Args:
        network_class: The class of the network.
        fuse_pair: Takes the network and the sources A and B, and returns what `reduce_frames`
            expects: a mask that is True for A, or the blended image.
        reduce_frames: `pairwise.fuse_by_selection` or `pairwise.fuse_by_blending`.

    Returns:
        A method that loads the network, and raises `InputError` if it cannot.
    """

    def fuse_stack(
        frames: Iterable[Frame], buffer: FusionBuffer, weights: Path | None, device: str
    ) -> None:
        network = storage.load_shared_network(network_class, weights, device)
        reduce_frames(partial(fuse_pair, network), frames, buffer)

    return fuse_stack


def build_input_tensor(network: nn.Module, source_a: NDArray, source_b: NDArray) -> Tensor:
    """Convert two sources to a batch of one example.

    Args:
        network: The result is put on the device of its parameters.
        source_a: RGB from 0 to 255, as (H, W, 3).
        source_b: The same for B.

    Returns:
        The channels of A and then of B, from 0 to 1, as (1, 6, H, W).
    """
    channels = np.dstack([source_a, source_b]) / np.float32(255)
    tensor = torch.from_numpy(channels)[None].permute(0, 3, 1, 2)
    return tensor.to(next(network.parameters()).device)


def convert_to_luma(sources: Tensor) -> Tensor:
    """Convert RGB sources to unrounded BT.601 luma.

    Args:
        sources: S sources, as (batch, 3 * S, H, W).

    Returns:
        (batch, S, H, W).
    """
    weights = torch.from_numpy(pixels.LUMA_WEIGHTS).to(sources)
    channels = sources.unflatten(1, (-1, pixels.RGB_CHANNEL_COUNT))
    return (channels * weights[:, None, None]).sum(2)
