"""Lent arrays are distinct while in use, and their memory is reused afterwards."""

import numpy as np

from mfif_stack import scratch


def test_arrays_in_use_do_not_overlap_and_are_reused_afterwards():
    with scratch.lend_arrays() as allocate, scratch.lend_arrays() as allocate_other:
        arrays = [allocate((30, 40), "f4"), allocate((5, 3), "u2"), allocate_other((9,), "f8")]
    assert [array.shape for array in arrays] == [(30, 40), (5, 3), (9,)]
    assert len({array.ctypes.data for array in arrays}) == 3
    with scratch.lend_arrays() as allocate:
        reused = allocate((2, 2), "u1")
    assert any(np.shares_memory(reused, array) for array in arrays)


def test_retained_memory_is_bounded():
    with scratch.lend_arrays() as allocate:
        for _ in range(3 * scratch.MAX_BLOCK_COUNT):
            allocate((1,), "u1")
        allocate((scratch.MAX_BLOCK_BYTES + 1,), "u1")
    retained_bytes = sum(block.nbytes for block in scratch._free_blocks)
    assert retained_bytes == scratch.MAX_BLOCK_COUNT * scratch.MAX_BLOCK_BYTES
