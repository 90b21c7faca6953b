"""Extend a fusion function without a network to a stack."""

from collections.abc import Callable, Iterable
from pathlib import Path

from mfif_core.fusion import pairwise
from mfif_core.fusion.buffer import FusionBuffer
from mfif_core.method_registry import reject_network_options
from mfif_stack.frames import Frame

#: The `fuse(frames, buffer, weights, device)` of a method's module.
FusionMethod = Callable[[Iterable[Frame], FusionBuffer, Path | None, str], None]


def build_classical_method(blend_pair: pairwise.PairwiseFunction) -> FusionMethod:
    """Build the `fuse` function of a method that blends and has no weights.

    Args:
        blend_pair: Takes the sources A and B, and returns their fusion as (H, W, 3).

    Returns:
        A method that raises `InputError` if it is given weights or a device other than the CPU.
    """

    def fuse_stack(
        frames: Iterable[Frame], buffer: FusionBuffer, weights: Path | None, device: str
    ) -> None:
        reject_network_options(weights, device)
        pairwise.fuse_by_blending(blend_pair, frames, buffer)

    return fuse_stack
