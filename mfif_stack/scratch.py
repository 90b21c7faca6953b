"""Reuse large temporary arrays between calls.

The C library returns freed memory to the system, so a new array costs a page fault for every 4 KB.
For a small stack that is a tenth of the time, and more in a sandbox or a virtual machine.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import DTypeLike, NDArray

#: Takes a shape and a dtype, and returns an uninitialized array.
type Allocator = Callable[[tuple[int, ...], DTypeLike], NDArray]

#: At most this many blocks of at most this size are retained, which is 64 MB in all. The limit
#: admits the float32 plane of a one-megapixel frame; a larger frame's time hides its page faults.
MAX_BLOCK_COUNT = 16
MAX_BLOCK_BYTES = 4 * 2**20

# `extend` and `pop` are atomic, so threads share this without a lock.
_free_blocks: deque[NDArray] = deque(maxlen=MAX_BLOCK_COUNT)


@contextmanager
def lend_arrays() -> Iterator[Allocator]:
    """Lend uninitialized arrays until the block ends. No view of one may be kept after that.

    Yields:
        A function like `numpy.empty`.
    """
    blocks = []

    def allocate_array(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
        byte_count = math.prod(shape) * np.dtype(dtype).itemsize
        if byte_count > MAX_BLOCK_BYTES:
            return np.empty(shape, dtype)
        block = _take_block()
        blocks.append(block)
        return block[:byte_count].view(dtype).reshape(shape)

    try:
        yield allocate_array
    finally:
        _free_blocks.extend(blocks)


def _take_block() -> NDArray:
    """Return a free block, or a new one, whose pages take no memory until they are written."""
    with suppress(IndexError):
        return _free_blocks.pop()
    return np.empty(MAX_BLOCK_BYTES, np.uint8)
