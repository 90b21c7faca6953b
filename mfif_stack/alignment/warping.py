"""Apply a frame's transform, flow and gains, to all of it or only to a window."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.alignment import geometry
from mfif_stack.alignment.exposure import build_gain_function
from mfif_stack.alignment.geometry import Window
from mfif_stack.frames import Frame

#: This many rows are processed at a time, so that they stay in the CPU's cache.
STRIP_ROWS = 64
#: The radius of Lanczos interpolation, with a pixel to spare.
FILTER_RADIUS_PIXELS = 5
#: Frames up to this size get Lanczos interpolation, and larger ones cubic, which is six times as
#: fast. Small frames have usually been downsampled, and have the finest detail that cubic softens.
MAX_LANCZOS_PIXELS = 500_000

#: A mask is resampled as uint8, with this value for True.
_MASK_MAX = 255


class FrameWarper:
    """Returns windows of a frame in the geometry and exposure of the reference."""

    def __init__(self, frame: Frame, stride: int = 1, interpolation: int | None = None) -> None:
        """Prepare a frame's corrections.

        Args:
            frame: The frame. Its transform and flow are in the pixels of the windows.
            stride: How many of the frame's pixels lie between two of a window's.
            interpolation: One of OpenCV's flags; by default, the one for the frame's size.
        """
        self._frame = frame
        self._stride = stride
        if interpolation is None:
            is_small = frame.image.shape[0] * frame.image.shape[1] <= MAX_LANCZOS_PIXELS
            interpolation = cv2.INTER_LANCZOS4 if is_small else cv2.INTER_CUBIC
        self._interpolation = interpolation
        self._apply_gains = None
        if frame.gains is not None:
            self._apply_gains = build_gain_function(frame.image, frame.gains)
        if frame.transform is not None:
            self._value_range = frame.value_range

    def read_window(self, window: Window) -> NDArray:
        """Apply the corrections to one window. This may run in several threads at once.

        Args:
            window: Rows and columns of the reference frame, with explicit starts and stops.

        Returns:
            The aligned pixels in the frame's dtype; a view if there is nothing to apply.
        """
        transform = self._frame.transform
        if transform is None:
            image = self._frame.image[window]
        else:
            image = self._resample_window(window, transform)
        return self._apply_gains(image) if self._apply_gains else image

    def _resample_window(self, window: Window, transform: NDArray) -> NDArray:
        """Return a window under the frame's transform and flow, without its gains."""
        rows, columns = window
        coordinates = _compute_flow_coordinates(self._frame, window)
        if coordinates is None:
            local_transform = self._stride * transform
            corners = geometry.build_corners(columns.start, rows.start, columns.stop, rows.stop)
            source_corners = local_transform @ corners
            source, origin = self._crop_source(source_corners)
            local_transform[:, 2] = source_corners[:, 0] - origin
            size = columns.stop - columns.start, rows.stop - rows.start
            result = geometry.warp_affine(source, local_transform, self._interpolation, size)
        else:
            extremes = np.array([cv2.minMaxLoc(plane)[:2] for plane in coordinates])
            source, origin = self._crop_source(self._stride * extremes)
            x = self._stride * coordinates[0] - origin[0]
            y = self._stride * coordinates[1] - origin[1]
            result = cv2.remap(source, x, y, self._interpolation, borderMode=cv2.BORDER_REPLICATE)
        image = self._frame.image
        if pixels.has_alpha(result):
            result[..., -1] = result[..., -1].clip(0, pixels.get_max_value(image))
            result = pixels.unpremultiply_alpha(result, like=image)
        elif image.dtype.kind == "u":  # the fastest rounding conversion
            result = cv2.addWeighted(
                result, 1, result, 0, 0, dtype=pixels.OPENCV_DEPTHS[image.dtype]
            )
        # Interpolation keeps detail but overshoots at edges, which must not clip highlights.
        colors = pixels.get_color_channels(result)
        colors.clip(*self._value_range, out=colors)
        return result

    def _crop_source(self, points: NDArray) -> tuple[NDArray, tuple[int, int]]:
        """Return the float crop that covers `points` (a row of x, a row of y), and its origin."""
        image = self._frame.image
        limits = []
        for values, side in zip(points.tolist(), image.shape[1::-1], strict=True):
            ends = min(values) - FILTER_RADIUS_PIXELS, max(values) + FILTER_RADIUS_PIXELS
            limits.append([min(max(int(end), 0), side - 1) for end in ends])
        (left, right), (top, bottom) = limits
        crop = image[top : bottom + 1, left : right + 1]
        if pixels.has_alpha(crop):
            return pixels.premultiply_alpha(crop), (left, top)
        # OpenCV interpolates floats almost twice as fast as integers.
        return crop.astype(np.result_type(crop, "f4")), (left, top)


def apply_alignment(frame: Frame, factor: int = 1, interpolation: int | None = None) -> Frame:
    """Apply all of a frame's corrections.

    Args:
        frame: A frame with pending corrections.
        factor: The factor by which the result is downsampled.
        interpolation: As for `FrameWarper`.

    Returns:
        An aligned frame, whose `valid_mask` says which pixels it covers; `frame` itself if there is
        nothing to do.
    """
    if frame.transform is None:
        frame = downsample_frame(frame, factor)
        factor = 1
    if frame.is_aligned:
        return frame
    height, width = (side // factor for side in frame.image.shape[:2])
    if factor > 1:  # averaging first gives the same, and leaves far fewer points to interpolate
        averaged = cv2.blur(frame.image, (factor, factor), None, (0, 0), cv2.BORDER_REPLICATE)
        frame = replace(_rescale_corrections(frame, factor), image=averaged)
    warper = FrameWarper(frame, factor, interpolation)
    image = np.empty_like(frame.image[:height, :width])
    for top in range(0, height, STRIP_ROWS):
        window = np.s_[top : min(top + STRIP_ROWS, height), 0:width]
        image[window] = warper.read_window(window)
    valid_mask = compute_coverage(frame, height, width)
    return Frame(frame.position, image, valid_mask, is_blank=frame.is_blank)


def downsample_frame(frame: Frame, factor: int) -> Frame:
    """Downsample a frame without aligning it.

    Args:
        frame: A frame with or without pending corrections.
        factor: The downsampling factor.

    Returns:
        A smaller frame with the equivalent corrections; `frame` itself for a factor of 1.
    """
    if factor == 1:
        return frame
    valid_mask = frame.valid_mask
    if valid_mask is not None:
        valid_mask = pixels.downsample(_encode_mask(valid_mask), factor) == _MASK_MAX
    image = pixels.downsample(frame.image, factor)
    return replace(_rescale_corrections(frame, factor), image=image, valid_mask=valid_mask)


def warp_map(plane: NDArray, frame: Frame, scale: int) -> NDArray:
    """Align a map that was computed from an unaligned frame. Gains are not applied.

    Args:
        plane: The (height, width) map.
        frame: The frame, with its pending corrections.
        scale: The number of frame pixels that one pixel of the map spans.

    Returns:
        The map in the reference's geometry; `plane` itself if the frame did not move.
    """
    frame = _rescale_corrections(frame, scale)
    coordinates = _compute_flow_coordinates(frame, np.s_[0 : len(plane), 0 : plane.shape[1]])
    if coordinates is not None:
        x, y = coordinates
        return cv2.remap(plane, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return plane if frame.transform is None else geometry.warp_affine(plane, frame.transform)


def compute_coverage(frame: Frame, height: int, width: int) -> NDArray | None:
    """Find where a frame may be used once it is aligned.

    Args:
        frame: A frame with or without pending corrections.
        height: The height of the aligned frame, in pixels.
        width: Its width in pixels.

    Returns:
        A boolean (height, width) mask, or None for everywhere.
    """
    if frame.transform is None:
        return frame.valid_mask
    if frame.usable_mask is None:
        return geometry.compute_valid_mask(frame.transform, height, width)
    grid = _encode_mask(frame.usable_mask)
    grid = cv2.copyMakeBorder(grid, 0, 2, 0, 2, cv2.BORDER_REPLICATE)
    upsampled = cv2.resize(grid, None, fx=frame.cell_size, fy=frame.cell_size)
    usable_mask = upsampled[:height, :width] > _MASK_MAX // 2
    if frame.flow is not None:  # its mask already ends at the frame's edge
        return usable_mask
    return usable_mask & geometry.compute_valid_mask(frame.transform, height, width)


def _encode_mask(mask: NDArray) -> NDArray:
    """Return a boolean mask as uint8, which OpenCV can resample."""
    return mask.view("u1") * np.uint8(_MASK_MAX)


def _rescale_corrections(frame: Frame, factor: int) -> Frame:
    """Express a frame's corrections in pixels that are `factor` times as large."""
    frame = replace(frame, cell_size=frame.cell_size / factor)
    if frame.transform is not None:
        frame = replace(frame, transform=geometry.rescale_transform(frame.transform, factor))
    if frame.flow is not None:
        frame = replace(frame, flow=frame.flow / np.float32(factor))
    return frame


def _compute_flow_coordinates(frame: Frame, window: Window) -> list[NDArray] | None:
    """Return the x and the y in a frame of each pixel of a window, if the frame has a flow."""
    if frame.flow is None or frame.transform is None:
        return None
    rows, columns = window
    y = np.arange(rows.start, rows.stop, dtype=np.float32).reshape(-1, 1)
    x = np.arange(columns.start, columns.stop, dtype=np.float32)
    origin = (np.array([columns.start, rows.start]) + 0.5) / frame.cell_size - 0.5
    window_to_grid = np.c_[np.eye(2) / frame.cell_size, origin]
    coordinates = []
    for grid, matrix_row in zip(frame.flow, frame.transform.tolist(), strict=True):
        x_weight, y_weight, offset = matrix_row
        shift = geometry.warp_affine(grid, window_to_grid, size=(len(x), len(y)))
        coordinates.append(shift + (x_weight * x + offset) + y_weight * y)
    return coordinates
