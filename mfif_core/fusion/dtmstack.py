"""DTMStack, the default: score each frame alone, keep the best so far, and repaint the seams.

The networks are in `networks.dtmstack`. This module moves pixels to and from their three steps,
which run in ONNX Runtime, or in torch for other weights or a GPU. The *working size* is that of a
frame downsampled by `factor`; the score maps have half that size.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mfif_core.fusion import repainting
from mfif_core.fusion.buffer import MAX_WEIGHT, FusionBuffer
from mfif_core.fusion.compositing import Compositor
from mfif_core.fusion.frame_scoring import count_workers, iter_scored_frames
from mfif_core.fusion.statistics_collector import StatisticsCollector
from mfif_core.networks.runtime import InferenceFunction, load_onnx_model, wrap_torch_module
from mfif_stack import pixels
from mfif_stack.frames import Frame
from mfif_stack.threads import get_thread_count

if TYPE_CHECKING:
    from mfif_core.networks.dtmstack import DTMStack

#: A larger frame is scored at 1/2, 1/3, ... of its size: its blur is larger in proportion.
MAX_WORKING_PIXELS = 2_100_000
#: A frame with a smaller softmax weight than this is skipped, and one as near to 1 is copied.
MIN_BLEND_WEIGHT = 0.1


class Steps(NamedTuple):
    """The networks, as functions of arrays.

    Attributes:
        score: Maps a frame to its focus score and context.
        merge: Maps the best score so far and a new one to a logit and the new best.
        repaint: Estimates the pixels at occlusion edges; None for weights from before version 0.4.
    """

    score: InferenceFunction
    merge: InferenceFunction
    repaint: InferenceFunction | None

    @classmethod
    def from_network(cls, network: DTMStack) -> Steps:
        """Wrap a torch network.

        Args:
            network: The network, on any device.

        Returns:
            Steps that run it in torch.
        """
        repaint = network.repaint and wrap_torch_module(network.repaint)
        return cls(wrap_torch_module(network.score), wrap_torch_module(network.merge), repaint)


def load_steps(
    weights: Path | None = None,
    device: str = "cpu",
    worker_count: int = 1,
    *,
    is_streaming: bool = False,
) -> Steps:
    """Load the networks: in ONNX Runtime for the shipped weights on the CPU, and else in torch.

    Args:
        weights: A .safetensors file; by default the shipped weights.
        device: "cpu" or "cuda".
        worker_count: The number of frames that will be scored at the same time.
        is_streaming: Whether the stack has more frames than that.

    Returns:
        The three steps.

    Raises:
        InputError: The weights or the device cannot be used.
    """
    if weights is None and device == "cpu":
        # A session's threads are shared by its callers, each of which also works itself.
        spare_thread_count = get_thread_count() - worker_count
        # Merging overlaps with the scoring of later frames, if there are any.
        merge_thread_count = max(get_thread_count() // (2 if is_streaming else 1), 1)
        return Steps(
            load_onnx_model("dtmstack-score.onnx", 1 + spare_thread_count),
            load_onnx_model("dtmstack-merge.onnx", merge_thread_count),
            load_onnx_model("dtmstack-repaint.onnx", 1),
        )
    from mfif_core.networks import storage
    from mfif_core.networks.dtmstack import DTMStack

    return Steps.from_network(storage.load_shared_network(DTMStack, weights, device))


def fuse(frames: Iterable[Frame], buffer: FusionBuffer, weights: Path | None, device: str) -> None:
    """Fuse a stack with DTMStack.

    Args:
        frames: Every frame but the reference.
        buffer: Starts as the reference frame, and receives the result.
        weights: A .safetensors file, or None for the shipped weights.
        device: "cpu" or "cuda".

    Raises:
        InputError: The weights or the device cannot be used.
    """
    height, width = buffer.index.shape
    factor = pixels.compute_downsample_factor(height, width, MAX_WORKING_PIXELS)
    worker_count = count_workers(buffer, factor)
    is_streaming = len(buffer.plan.used) > worker_count
    steps = load_steps(weights, device, worker_count, is_streaming=is_streaming)
    if buffer.exact:
        copy_frames(frames, buffer, steps, factor)
        return
    gate, collector = blend_frames(frames, buffer, steps, factor)
    if collector and steps.repaint and gate.any():
        repainting.repaint_edges(buffer, collector, gate, steps.repaint, factor)


def copy_frames(frames: Iterable[Frame], buffer: FusionBuffer, steps: Steps, factor: int) -> None:
    """Copy each frame to the buffer where it is sharper than those before it.

    Args:
        frames: Every frame but the reference.
        buffer: Starts as the reference frame, and receives the result.
        steps: The networks.
        factor: The downsampling factor from the frames to the working size.
    """
    compositor = Compositor(buffer, factor)
    scored_frames = iter_scored_frames(frames, buffer, steps.score, factor)
    reference = next(scored_frames)
    best = [reference.focus, reference.context]
    del reference
    for scored in scored_frames:
        logit, *best = steps.merge(*best, scored.focus, scored.context, scored.valid)
        compositor.add_layer(scored.frame, logit[0, 0])
        del scored  # before waiting for the next frame
    compositor.flush_layers()


def blend_frames(
    frames: Iterable[Frame], buffer: FusionBuffer, steps: Steps, factor: int
) -> tuple[NDArray, StatisticsCollector | None]:
    """Blend the frames into the buffer by a softmax of their scores.

    Args:
        frames: Every frame but the reference.
        buffer: Starts as the reference frame, and receives the result.
        steps: The networks.
        factor: The downsampling factor from the frames to the working size.

    Returns:
        The repainting's gate, at the size of the score maps; and the frames' statistics, or None
        if `buffer.repaint` is off.
    """
    compositor = Compositor(buffer, factor)
    collector = None
    if buffer.repaint:
        frame_bytes = buffer.image.nbytes // factor**2
        collector = StatisticsCollector(
            len(buffer.plan.used), frame_bytes, is_downsampled=factor > 1
        )
    scored_frames = iter_scored_frames(frames, buffer, steps.score, factor, collector)
    reference = next(scored_frames)
    best = [reference.focus, reference.context]
    total_weight = np.ones_like(reference.focus)
    edges = repainting.EdgeDetector(reference.frame.position, reference.focus[0, 0])
    if collector and reference.sample:
        collector.add_sample(reference.sample)
    del reference
    for scored in scored_frames:
        logit, *best = steps.merge(*best, scored.focus, scored.context, scored.valid)
        weight, total_weight = _update_softmax(logit, scored.valid, total_weight)
        compositor.add_layer(scored.frame, weight[0, 0])
        edges.add_frame(scored.frame.position, scored.focus[0, 0], logit[0, 0] > 0)
        if collector and scored.sample:
            collector.add_sample(scored.sample)
        del scored  # before waiting for the next frame
    compositor.flush_layers()
    best_focus, _ = best
    return edges.compute_gate(best_focus[0, 0]), collector


def _update_softmax(
    logit: NDArray, valid: NDArray, total_weight: NDArray
) -> tuple[NDArray, NDArray]:
    """Return a new frame's uint8 weight in a running softmax, and the new `total_weight`.

    `total_weight` is the weight of all earlier frames, in units of the largest among them.
    """
    odds = np.exp(np.clip(logit, -20, 20)) * valid
    new_total = total_weight + odds
    slope = MAX_WEIGHT / (1 - 2 * MIN_BLEND_WEIGHT)
    weight = (odds / new_total - MIN_BLEND_WEIGHT) * slope
    weight = np.clip(weight, 0, MAX_WEIGHT)
    return weight.astype(np.uint8), new_total / np.maximum(odds, 1)
