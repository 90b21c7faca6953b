"""Set up the `mfif` process.

A run takes under a second, so start-up, shutdown and page faults are a large part of it.
"""

import gc
import io
import os
import signal
import sys
from types import FrameType

# The parameters of mallopt, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
#: One arena that serves blocks of up to 32 MiB, grows in steps of 512 MiB, and is trimmed only
#: when 1 GiB of it is free.
_MALLOC_SETTINGS = {
    _M_TRIM_THRESHOLD: 1 << 30,
    _M_TOP_PAD: 1 << 29,
    _M_MMAP_THRESHOLD: 1 << 25,
    _M_ARENA_MAX: 1,
}
#: The net number of allocated objects that triggers a garbage collection. Arrays are freed by
#: reference counting, so frequent collections would only slow the imports.
_GC_THRESHOLD = 50_000
#: By shell convention, the exit status after a signal is this plus the signal's number.
_SIGNAL_STATUS_OFFSET = 128


def main() -> None:
    """Run the command in `sys.argv`, and terminate the process with its exit status."""
    gc.set_threshold(_GC_THRESHOLD)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads busy-wait
    from mfif_core.cli.arguments import build_parser
    from mfif_core.cli.main import dispatch_command

    args = build_parser().parse_args()
    _install_signal_handlers()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file name may not be encodable
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.platform == "linux":
        _tune_allocator()
    exit_status = dispatch_command(args)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(exit_status)  # every file is closed, so interpreter shutdown can be skipped


def _install_signal_handlers() -> None:
    """Unwind the stack on SIGTERM and SIGHUP, so that temporary files are removed."""
    for name in ("SIGTERM", "SIGHUP"):
        signal_number = getattr(signal, name, None)  # Windows has no SIGHUP
        if signal_number is not None and signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, _exit_on_signal)


def _exit_on_signal(signal_number: int, frame: FrameType | None) -> None:
    """Raise SystemExit with the conventional status for `signal_number`."""
    sys.exit(_SIGNAL_STATUS_OFFSET + signal_number)


def _tune_allocator() -> None:
    """Make glibc keep one heap, in huge pages. Page faults otherwise take a quarter of a run."""
    import ctypes
    import mmap

    libc = ctypes.CDLL(None)
    if not hasattr(libc, "gnu_get_libc_version"):
        return
    for parameter, value in _MALLOC_SETTINGS.items():
        libc.mallopt(parameter, value)
    libc.sbrk.restype = ctypes.c_size_t
    heap_start = libc.sbrk(0) // mmap.PAGESIZE * mmap.PAGESIZE
    bytearray(1 << 20)  # grows the heap by M_TOP_PAD; untouched pages take no memory
    heap_size = ctypes.c_size_t(libc.sbrk(0) - heap_start)
    libc.madvise(ctypes.c_void_p(heap_start), heap_size, mmap.MADV_HUGEPAGE)

    from mfif_core.networks.runtime import disable_memory_arenas

    disable_memory_arenas()


if __name__ == "__main__":
    main()
