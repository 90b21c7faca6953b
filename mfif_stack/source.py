"""Read a stack in two passes: once for thumbnails and statistics, and once for the method."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from mfif_stack import pixels
from mfif_stack.array_store import ArrayStore
from mfif_stack.frames import PAIR_FRAME_COUNT, Frames, convert_for_opencv, get_frame_names
from mfif_stack.hidden_colors import extend_visible_colors, fill_hidden_colors
from mfif_stack.threads import compute_worker_count, parallel_imap, parallel_map

#: A frame is halved until its long side is at most the maximum, or its short side would fall below
#: the minimum, which is what optical flow needs.
MAX_THUMBNAIL_SIDE_PIXELS = 800
MIN_THUMBNAIL_SIDE_PIXELS = 48
#: The frames nearest the middle stay decoded between the passes, up to both limits.
MAX_CACHED_FRAMES = 10
MAX_CACHED_BYTES = 200_000_000
#: The limit for camera RAW, which takes about 25 times as long as JPEG to decode again.
MAX_CACHED_RAW_BYTES = 800_000_000
#: The size that is assumed for the frames of a sequence that does not state it: 24 megapixels of
#: 16-bit RGB.
DEFAULT_FRAME_BYTES = 144_000_000


def compute_cache_capacity(frame_bytes: int, *, is_raw: bool = False) -> int:
    """Find how many full-size frames may be kept in memory.

    Args:
        frame_bytes: The size of one decoded frame.
        is_raw: Whether the frames are camera RAW files.

    Returns:
        The count within `MAX_CACHED_FRAMES` and the limit in bytes; 0 for a huge frame.
    """
    max_bytes = MAX_CACHED_RAW_BYTES if is_raw else MAX_CACHED_BYTES
    return min(MAX_CACHED_FRAMES, max_bytes // frame_bytes)


def compute_thumbnail_scale(height: int, width: int) -> int:
    """Choose the downsampling factor from a frame to its thumbnail.

    Args:
        height: The frame's height in pixels.
        width: Its width in pixels.

    Returns:
        The number of frame pixels that one thumbnail pixel spans: a power of 2.
    """
    scale = 1
    while max(height, width) > MAX_THUMBNAIL_SIDE_PIXELS * scale:
        if min(height, width) < 2 * MIN_THUMBNAIL_SIDE_PIXELS * scale:
            break
        scale *= 2
    return scale


class FrameSource:
    """The validated frames of a stack.

    Attributes:
        stack: The stack as it was given.
        names: Each frame's name in messages.
        shape, dtype: The frames' height and width, and their type, after `scan_frames`.
        thumbnails: Each frame's thumbnail, after `scan_frames`.
    """

    def __init__(self, stack: Frames) -> None:
        """Wrap a stack without reading its frames.

        Args:
            stack: A `Stack`, or any other sequence of frames.

        Raises:
            InputError: `stack` is not a sequence of at least two frames.
        """
        self.stack = stack
        self.names = get_frame_names(stack)
        self.shape = (0, 0)
        self.dtype = np.dtype(np.uint8)
        self.thumbnails = ArrayStore()
        self._cache: dict[int, NDArray] = {}
        self._is_in_memory = isinstance(stack, list | tuple | np.ndarray)

    def __len__(self) -> int:
        """Return the frame count."""
        return len(self.names)

    @property
    def thumbnail_scale(self) -> int:
        """See `compute_thumbnail_scale`."""
        return compute_thumbnail_scale(*self.shape)

    @property
    def worker_count(self) -> int:
        """The number of full-size frames that one stage of a stream may process at once."""
        return compute_worker_count(_estimate_frame_bytes(self.stack), len(self))

    def scan_frames[Result](
        self, measure: Callable[[NDArray, NDArray], Result], *, keep_thumbnails: bool
    ) -> list[Result]:
        """Make the first pass: read, validate and measure every frame.

        Args:
            measure: Called as `measure(frame, thumbnail)`, from several threads.
            keep_thumbnails: Whether to fill `thumbnails`, which alignment needs.

        Returns:
            The results of `measure`, by frame index.

        Raises:
            InputError: A frame is not a valid image, or differs from the others in size or type.
        """
        middle_index = len(self) // 2
        is_raw = getattr(self.stack, "is_raw", False)
        results: dict[int, Result] = {}

        def scan_frame(index: int) -> pixels.Layout:
            original = pixels.validate_frame(self.stack[index], self.names[index])
            image = convert_for_opencv(original)
            capacity = compute_cache_capacity(image.nbytes, is_raw=is_raw)
            cache_slot = index - middle_index + capacity // 2
            if not self._is_in_memory and 0 <= cache_slot < capacity:
                self._cache[index] = image
            thumbnail = pixels.downsample(image, compute_thumbnail_scale(*image.shape[:2]))
            if keep_thumbnails or pixels.has_alpha(image):
                needs_copy = thumbnail is image and not self._is_in_memory
                self.thumbnails[index] = thumbnail.copy() if needs_copy else thumbnail
            if pixels.is_opaque(thumbnail):  # otherwise its hidden colors are replaced first
                results[index] = measure(image, thumbnail)
            return pixels.Layout.from_image(original)

        def measure_transparent_frame(index: int) -> None:
            image = self._cache[index] if index in self._cache else self._read_image(index)
            results[index] = measure(image, filled_thumbnails[index])

        indices = range(len(self))
        frame_bytes = _estimate_frame_bytes(self.stack)
        if self._is_in_memory and len(self) == PAIR_FRAME_COUNT:  # too little work for a thread
            layouts = list(map(scan_frame, indices))
        else:
            layouts = parallel_map(scan_frame, indices, frame_bytes)
        expected_layout = layouts[middle_index]
        for layout, name in zip(layouts, self.names, strict=True):
            layout.validate_match(name, expected_layout, self.names[middle_index])
        self.shape = expected_layout.height, expected_layout.width
        self.dtype = np.dtype(expected_layout.dtype)
        transparent_indices = [index for index in indices if index not in results]
        if transparent_indices:
            filled_thumbnails = fill_hidden_colors(self.thumbnails, len(self))
            parallel_map(measure_transparent_frame, transparent_indices, frame_bytes)
            # Another frame's pixels would not move with this one, so alignment does not get them.
            extended_thumbnails = ArrayStore()
            for index in indices:
                extended_thumbnails[index] = extend_visible_colors(self.thumbnails[index])
            self.thumbnails = extended_thumbnails
        return [results[index] for index in indices]

    def _read_image(self, index: int) -> NDArray:
        """Decode and validate a frame, without the cache."""
        return convert_for_opencv(pixels.validate_frame(self.stack[index], self.names[index]))

    def iter_images(self, indices: Iterable[int]) -> Iterator[NDArray]:
        """Make the second pass, decoding a few frames ahead. A cached frame is released on use.

        Args:
            indices: The frames to read, in the order in which they are needed.

        Returns:
            An iterator over their pixels, as `convert_for_opencv` gives them.
        """

        def read_image(index: int) -> NDArray:
            return self._cache.pop(index) if index in self._cache else self._read_image(index)

        if self._is_in_memory:
            return map(read_image, indices)
        return parallel_imap(read_image, indices, self.worker_count)


def _estimate_frame_bytes(stack: Frames) -> int:
    """Return the size of a decoded frame, without decoding one."""
    if isinstance(stack, list | tuple | np.ndarray):
        return np.asarray(stack[0]).nbytes
    return getattr(stack, "frame_bytes", DEFAULT_FRAME_BYTES)
