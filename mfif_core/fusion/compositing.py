"""Write frames into the buffer in groups, and skip what a later frame of the group overwrites.

A frame that is the sharpest so far is usually superseded by the next one. Resampling is the most
expensive step at full size, so it is deferred until the group's decisions are known. Apart from
rounding in the interpolation, the result is that of writing each frame at once.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_core.fusion.buffer import MAX_WEIGHT, FusionBuffer
from mfif_stack import pixels
from mfif_stack.frames import Frame
from mfif_stack.scratch import lend_arrays
from mfif_stack.source import compute_cache_capacity

#: A frame, and its map at the size of the focus scores.
type Layer = tuple[Frame, NDArray]

#: Before they are upsampled to a large frame, logits are stored in 8 bits with this gain and zero.
_LOGIT_GAIN = 32
_LOGIT_ZERO = 127.4
#: The cells that linear upsampling mixes with a cell.
_INTERPOLATION_WINDOW = np.ones((3, 3), np.uint8)


class Compositor:
    """Collects layers, and writes them once the group is full or `flush_layers` is called."""

    def __init__(self, buffer: FusionBuffer, factor: int) -> None:
        """Start an empty group.

        Args:
            buffer: Receives the frames: copied if `buffer.exact` is set, and otherwise blended.
            factor: The downsampling factor from the frames to the working size.
        """
        self._buffer = buffer
        self._factor = factor
        self._layers: list[Layer] = []
        # With transparency, what a frame overwrites depends on the frames before it.
        has_alpha = pixels.has_alpha(buffer.image)
        self._capacity = 1 if has_alpha else compute_cache_capacity(buffer.image.nbytes)

    def add_layer(self, frame: Frame, decision: NDArray) -> None:
        """Queue a frame, which lies above all earlier ones.

        Args:
            frame: A frame at full size, with its corrections still pending.
            decision: A map at half the working size, which may be modified. For an exact buffer,
                the logit of copying the frame; otherwise its uint8 weight.
        """
        self._layers.append((frame, decision))
        if frame.is_aligned or len(self._layers) >= self._capacity:  # nothing to gain by waiting
            self.flush_layers()

    def flush_layers(self) -> None:
        """Write the queued frames, and release each as it is written."""
        if not self._layers:
            return
        if self._buffer.exact:
            self._copy_layers()
        else:
            self._blend_layers()

    def _copy_layers(self) -> None:
        """Copy the frames from the top down, each only where none above it was copied."""
        is_free = None
        while self._layers:
            frame, logit = self._layers.pop()
            mask = self._upsample_decision(logit)
            if is_free is not None:
                mask &= is_free
            is_copied = self._buffer.copy_masked(frame, mask)
            if self._layers:
                is_free = ~is_copied if is_free is None else is_free & ~is_copied

    def _upsample_decision(self, logit: NDArray) -> NDArray:
        """Return the full-size boolean mask of the positive logits."""
        height, width = self._buffer.index.shape
        with lend_arrays() as allocate:
            logit = pixels.upsample(logit, 2, height, width, cv2.INTER_CUBIC, allocate)
            if self._factor == 1:
                return logit > 0
            # 8 bits are far faster to upsample.
            levels = cv2.addWeighted(logit, _LOGIT_GAIN, logit, 0, _LOGIT_ZERO, dtype=cv2.CV_8U)
        levels = pixels.upsample(levels, self._factor, height, width, cv2.INTER_LINEAR)
        return levels > int(_LOGIT_ZERO)

    def _blend_layers(self) -> None:
        """Blend the frames from the bottom up, except under a full weight of one above."""
        is_hidden = np.zeros(self._layers[0][1].shape, bool)
        for _, weight in reversed(self._layers):
            is_opaque = cv2.erode(weight, _INTERPOLATION_WINDOW) == MAX_WEIGHT
            weight *= ~is_hidden
            is_hidden |= is_opaque
        height, width = self._buffer.index.shape
        while self._layers:
            frame, weight = self._layers.pop(0)
            weight = pixels.upsample(weight, 2 * self._factor, height, width, cv2.INTER_LINEAR)
            self._buffer.blend_weighted(frame, weight)
