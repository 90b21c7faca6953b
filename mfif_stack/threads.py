"""Spread work over the cores. Decoders, OpenCV and ONNX Runtime all release the GIL.

A task that starts tasks of its own gives them only its share of the threads, so nested maps do not
oversubscribe the machine.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import cv2

#: The items that one stage of a stream processes at the same time may together need this much
#: memory. It admits a 12-megapixel frame on each of 14 cores.
STAGE_BUDGET_BYTES = 512 * 2**20
#: Whatever their size, this many items are processed at once, so that two cores are both used.
MIN_WORKER_COUNT = 2


@dataclass
class _Limit:
    """The process's thread count, and what a top-level task holds while it runs."""

    thread_count: int
    slot: AbstractContextManager[object]


class _Task(threading.local):
    """The thread count of the task that the current thread runs, or 0 outside a task."""

    thread_count = 0


# OpenCV's count respects both the CPU affinity and a container's quota.
_limit = _Limit(cv2.getNumberOfCPUs(), nullcontext())
_task = _Task()


def get_thread_count() -> int:
    """Find how many threads the caller may keep busy.

    Returns:
        The number of usable cores, or the value of `limit_threads`; inside a task, its share.
    """
    return _task.thread_count or _limit.thread_count


@contextmanager
def limit_threads(thread_count: int | None) -> Iterator[None]:
    """Limit the whole process, OpenCV included, until the block ends.

    Args:
        thread_count: The most tasks that run at the same time, over all stages; None for no limit.

    Yields:
        Nothing.
    """
    if thread_count is None:
        yield
        return
    previous_limit = vars(_limit).copy()
    previous_opencv_count = cv2.getNumThreads()
    _limit.thread_count = min(thread_count, _limit.thread_count)
    _limit.slot = threading.Semaphore(_limit.thread_count)
    cv2.setNumThreads(1)  # its pool would run beside our tasks
    try:
        yield
    finally:
        vars(_limit).update(previous_limit)
        cv2.setNumThreads(previous_opencv_count)


def compute_worker_count(item_bytes: int, item_count: int) -> int:
    """Choose how many items of a stream to process at the same time.

    Args:
        item_bytes: The memory that one item needs while it is processed.
        item_count: The length of the stream.

    Returns:
        As many as there are threads and items, within `STAGE_BUDGET_BYTES`.
    """
    affordable_count = max(STAGE_BUDGET_BYTES // max(item_bytes, 1), MIN_WORKER_COUNT)
    return max(min(affordable_count, item_count, get_thread_count()), 1)


def parallel_imap[In, Out](
    function: Callable[[In], Out], items: Iterable[In], worker_count: int
) -> Iterator[Out]:
    """Map lazily in a thread pool, in memory that does not grow with the number of items.

    Args:
        function: Called once for each item. Its exception is raised in place of its result.
        items: Consumed in the caller's thread, as results are requested.
        worker_count: The most items that are being processed or waiting to be yielded. With 1,
            `function` runs in the caller's thread.

    Yields:
        The results, in the order of `items`.
    """
    if worker_count == 1:
        yield from map(function, items)
        return

    # `Executor.map` keeps references to its last two arguments. So each item travels in a list that
    # the worker empties, which frees a full-size frame as soon as `function` is done with it.
    def box_item(item: In) -> list[In]:
        return [item]

    def process_box(box: list[In]) -> Out:
        return function(box.pop())

    task = _wrap_task(process_box, worker_count)
    with ThreadPoolExecutor(worker_count) as pool:
        # The item whose result is awaited does not count toward `buffersize`.
        yield from pool.map(task, map(box_item, items), buffersize=worker_count - 1)


def parallel_map[In, Out](
    function: Callable[[In], Out], items: Iterable[In], item_bytes: int = 0
) -> list[Out]:
    """Map eagerly, on all the threads that the caller may use.

    Args:
        function: Called once for each item. Its first exception is raised.
        items: The arguments, which are all collected at once.
        item_bytes: The memory that one call needs, if that is large.

    Returns:
        The results, in the order of `items`.
    """
    arguments = list(items)
    worker_count = compute_worker_count(item_bytes, len(arguments))
    if worker_count == 1:
        return list(map(function, arguments))
    with ThreadPoolExecutor(worker_count) as pool:
        return list(pool.map(_wrap_task(function, worker_count), arguments))


def submit_in_background[Out](function: Callable[[], Out]) -> Future[Out]:
    """Start a function in a thread of its own.

    Args:
        function: Called once, without arguments.

    Returns:
        The future of its result.
    """
    pool = ThreadPoolExecutor(1)
    pending = pool.submit(_wrap_task(lambda _: function(), 1), None)
    pool.shutdown(wait=False)
    return pending


def _wrap_task[In, Out](function: Callable[[In], Out], worker_count: int) -> Callable[[In], Out]:
    """Return `function` for a pool of `worker_count` threads, which divide the caller's share."""
    thread_count = max(get_thread_count() // worker_count, 1)
    # A nested task runs within its parent's slot. Waiting for a second one could deadlock.
    slot = nullcontext() if _task.thread_count else _limit.slot

    def run_task(item: In) -> Out:
        _task.thread_count = thread_count
        with slot:
            return function(item)

    return run_task
