"""The fused image while it is being built."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.alignment.geometry import Window
from mfif_stack.alignment.warping import STRIP_ROWS, FrameWarper, apply_alignment, compute_coverage
from mfif_stack.frames import Frame
from mfif_stack.plan import Plan
from mfif_stack.scratch import lend_arrays
from mfif_stack.threads import parallel_map

#: The uint8 weight at which a frame replaces the buffer's pixel.
MAX_WEIGHT = 255


class FusionBuffer:
    """An image that starts as the reference frame, and into which a method merges the others.

    Attributes:
        image: The result so far, with the shape and dtype of the frames.
        index: The `Frame.position` of the frame that dominates each pixel, as (height, width).
        reference_position: The reference frame's `Frame.position`.
        reference_noise: Its `Frame.excess_noise`.
        exact, repaint, plan: As given to the constructor.
    """

    def __init__(
        self,
        reference: Frame,
        frame_count: int,
        *,
        exact: bool = False,
        repaint: bool = True,
        plan: Plan,
    ) -> None:
        """Copy the reference frame.

        Args:
            reference: The reference frame.
            frame_count: The number of frames in the stack, which sets the dtype of `index`.
            exact: Require the method to do nothing but copy pixels.
            repaint: Allow the method to estimate pixels that no frame shows.
            plan: The stack's plan.
        """
        self.repaint = repaint
        self.exact = exact
        self.plan = plan
        self.reference_position = reference.position
        self.reference_noise = reference.excess_noise
        self.image = reference.image.copy()
        index_dtype = np.min_scalar_type(frame_count - 1)
        self.index = np.full(self.image.shape[:2], reference.position, index_dtype)

    def copy_masked(self, frame: Frame, mask: NDArray) -> NDArray:
        """Copy a frame's pixels where a mask is set and the frame is valid.

        Whatever the mask says, a fully opaque pixel wins over a fully transparent one.

        Args:
            frame: A frame with or without pending corrections.
            mask: A boolean (height, width) mask in the reference's geometry.

        Returns:
            The boolean mask of the pixels that were copied.
        """
        if self._has_transparency(frame):
            # Frames that another program aligned are transparent outside their field of view.
            frame = apply_alignment(frame)
            alpha_gain = frame.image[..., -1].astype(np.float32) - self.image[..., -1]
            max_alpha = pixels.get_max_value(self.image)
            mask = (mask | (alpha_gain == max_alpha)) & (alpha_gain != -max_alpha)
        valid_mask = compute_coverage(frame, *mask.shape)
        if valid_mask is not None:
            mask = mask & valid_mask

        def copy_window(window: Window, aligned: NDArray, window_mask: NDArray) -> None:
            cv2.copyTo(aligned, window_mask, self.image[window])
            self._update_index(frame, window_mask, window)

        self._process_windows(frame, mask.view(np.uint8), copy_window)
        return mask

    def blend_weighted(self, frame: Frame, weight: NDArray) -> None:
        """Interpolate between the buffer and a frame. `index` follows any weight over a half.

        Args:
            frame: A frame with or without pending corrections.
            weight: The frame's (height, width) uint8 weight, from 0 to `MAX_WEIGHT`. It must be 0
                wherever the frame is not valid.
        """
        if self._has_transparency(frame):
            # Blending would expose the colors under transparency, so only opaque pixels blend.
            frame = apply_alignment(frame)
            opacity = np.minimum(frame.image[..., -1], self.image[..., -1])
            is_opaque = opacity >= pixels.get_max_value(self.image)
            self.copy_masked(frame, (weight > MAX_WEIGHT // 2) & ~is_opaque)
            weight = weight * is_opaque
        float_depth = cv2.CV_64F if self.image.dtype == np.float64 else cv2.CV_32F

        def blend_window(window: Window, aligned: NDArray, window_weight: NDArray) -> None:
            current = self.image[window]
            change = cv2.subtract(aligned, current, dtype=float_depth)
            channel_count = current.size // window_weight.size
            channel_weights = cv2.merge([window_weight] * channel_count)
            cv2.multiply(change, channel_weights, change, 1 / MAX_WEIGHT, float_depth)
            cv2.add(current, change, current, dtype=pixels.OPENCV_DEPTHS[current.dtype])
            is_over_half = window_weight >> 7
            self._update_index(frame, is_over_half, window)

        self._process_windows(frame, weight, blend_window)

    def replace_colors(self, frame: Frame, mixed: NDArray) -> None:
        """Overwrite the color channels wherever a frame is valid. Alpha and `index` stay.

        Args:
            frame: An aligned frame, of which only `valid_mask` is read.
            mixed: (height, width, 3) RGB on the buffer's scale; averaged for a grayscale buffer.
        """
        colors = pixels.get_color_channels(self.image)
        if colors.shape[2] == 1:
            mixed = mixed.mean(2, keepdims=True)
        is_valid = True if frame.valid_mask is None else frame.valid_mask[..., None]
        np.copyto(colors, pixels.saturate_cast(mixed, colors.dtype), where=is_valid)

    def add_residual(self, residual: NDArray, bounds: tuple[NDArray, NDArray], factor: int) -> None:
        """Add a correction to the opaque pixels' colors, within bounds.

        No unsigned integer newly reaches 0 or its maximum.

        Args:
            residual: The float32 correction, as (height // factor, width // factor, colors).
            bounds: The lower and upper limits beyond which no value moves, with the shape of
                `residual` and the buffer's dtype.
            factor: The factor by which those three are downsampled.
        """
        colors = pixels.get_color_channels(self.image)
        width = colors.shape[1]
        lower, upper = bounds
        if colors.dtype.kind == "u":
            lower = lower.clip(1, None)
            upper = upper.clip(None, int(pixels.get_max_value(colors)) - 1)

        def update_strip(top: int) -> None:
            rows = slice(top * factor, (top + STRIP_ROWS) * factor)
            current = colors[rows]
            start = min(max(top - 2, 0), len(residual) - 1)  # cubic interpolation reads two rows
            context = slice(start, top + STRIP_ROWS + 2)
            if not residual[context].any():
                return

            def upsample_strip(plane: NDArray, interpolation: int) -> NDArray:
                skipped_rows = (top - start) * factor
                height = skipped_rows + len(current)
                strip = pixels.upsample(plane[context], factor, height, width, interpolation)
                return np.atleast_3d(strip[skipped_rows:])

            change = upsample_strip(residual, cv2.INTER_CUBIC)
            if pixels.has_alpha(self.image):
                is_opaque = self.image[rows, :, -1:] >= pixels.get_max_value(self.image)
                change = change * is_opaque
            depth = pixels.OPENCV_DEPTHS[current.dtype]
            updated = np.atleast_3d(cv2.add(current, change, dtype=depth))
            lower_bound = np.minimum(current, upsample_strip(lower, cv2.INTER_LINEAR))
            upper_bound = np.maximum(current, upsample_strip(upper, cv2.INTER_LINEAR))
            np.maximum(updated, lower_bound, out=updated)
            np.minimum(updated, upper_bound, out=current)

        row_count = math.ceil(len(colors) / factor)
        parallel_map(update_strip, range(0, row_count, STRIP_ROWS))

    def _has_transparency(self, frame: Frame) -> bool:
        """Return True if the buffer or `frame` has a pixel that is not fully opaque."""
        return not (pixels.is_opaque(self.image) and pixels.is_opaque(frame.image))

    def _update_index(self, frame: Frame, mask: NDArray, window: Window) -> None:
        """Record `frame` as the source of the pixels of `window` where the uint8 `mask` is set."""
        index = self.index[window]
        with lend_arrays() as allocate:
            positions = allocate(index.shape, index.dtype)
            positions.fill(frame.position)
            cv2.copyTo(positions, mask, index)

    def _process_windows(
        self, frame: Frame, weight: NDArray, callback: Callable[[Window, NDArray, NDArray], None]
    ) -> None:
        """Call `callback(window, aligned_pixels, weight[window])` wherever a frame has weight.

        Only those windows are aligned, which on real stacks is under half of the frame.
        """
        height = len(weight)
        if frame.is_aligned and self.exact:
            callback(np.s_[:, :], frame.image, weight)
            return
        warper = FrameWarper(frame)

        def process_strip(top: int) -> None:
            rows = slice(top, min(top + STRIP_ROWS, height))
            for columns in _find_weighted_runs(weight[rows]):
                window = rows, columns
                callback(window, warper.read_window(window), weight[window])

        parallel_map(process_strip, range(0, height, STRIP_ROWS))


def _find_weighted_runs(strip: NDArray) -> list[slice]:
    """Split a strip of weights into square tiles, and return the columns of each nonzero run."""
    width = strip.shape[1]
    tile_maxima = np.maximum.reduceat(strip.max(0), range(0, width, STRIP_ROWS))
    is_boundary = np.diff(tile_maxima > 0, prepend=False, append=False)
    boundaries = np.minimum(STRIP_ROWS * np.flatnonzero(is_boundary), width)
    return [slice(left, right) for left, right in boundaries.reshape(-1, 2).tolist()]
