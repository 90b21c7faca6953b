"""Keep one array for each frame, in memory that does not grow with the number of frames."""

import os
import tempfile
import threading
import weakref
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

#: The most array data that one store keeps in memory.
MEMORY_BUDGET_BYTES = 16 * 2**20


class ArrayStore:
    """Arrays by frame index. Those beyond the memory budget go to an unnamed temporary file."""

    def __init__(self, arrays: Mapping[int, NDArray] | None = None) -> None:
        """Create a store.

        Args:
            arrays: The initial contents, by frame index; by default none.
        """
        self._arrays: dict[int, NDArray] = {}
        self._memory_bytes = 0
        self._file: IO[bytes] | None = None
        self._locations: dict[int, tuple[int, tuple[int, ...], np.dtype]] = {}
        self._lock = threading.Lock()
        for index, array in (arrays or {}).items():
            self[index] = array

    def __contains__(self, index: int) -> bool:
        """Return True if an array is stored for the frame `index`."""
        return index in self._arrays or index in self._locations

    def __setitem__(self, index: int, array: NDArray) -> None:
        """Store `array`: by reference while the budget lasts, and in the file after that."""
        with self._lock:
            if self._memory_bytes + array.nbytes <= MEMORY_BUDGET_BYTES:
                self._memory_bytes += array.nbytes
                self._arrays[index] = array
                return
            if self._file is None:
                self._file = _open_temporary_file()
                weakref.finalize(self, self._file.close)
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(np.ascontiguousarray(array).data)
            self._locations[index] = offset, array.shape, array.dtype

    def __getitem__(self, index: int) -> NDArray:
        """Return the array of the frame `index`, or raise `KeyError`."""
        if index in self._arrays:
            return self._arrays[index]
        offset, shape, dtype = self._locations[index]
        array = np.empty(shape, dtype)
        file: Any = self._file
        with self._lock:
            file.seek(offset)
            file.readinto(array.data)
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy the arrays, since a lock and an open file cannot be."""
        indices = [*self._arrays, *self._locations]
        arrays = {index: self[index] for index in indices}
        return ArrayStore, (arrays,)


def _open_temporary_file() -> IO[bytes]:
    """Return an unnamed file, which the caller must close."""
    return tempfile.TemporaryFile()
