"""The parallel maps keep their order, and their memory and thread count are bounded."""

import threading
import time
import weakref

import numpy as np
import pytest

from mfif_stack import threads
from mfif_stack.threads import (
    compute_worker_count,
    get_thread_count,
    limit_threads,
    parallel_imap,
    parallel_map,
)


@pytest.fixture
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(threads._limit, "thread_count", 16)


@pytest.mark.parametrize("worker_count", [1, 2, 4])
def test_parallel_imap_reads_at_most_worker_count_items_ahead(worker_count):
    items = iter(range(20))
    results = parallel_imap(str, items, worker_count)
    assert [next(results) for _ in range(3)] == ["0", "1", "2"]
    assert next(items) == 2 + worker_count


@pytest.mark.parametrize("worker_count", [1, 2, 4])
def test_parallel_imap_releases_each_item_before_yielding_its_result(worker_count):
    items = map(np.zeros, range(1, 10))
    for item_reference in parallel_imap(weakref.ref, items, worker_count):
        assert item_reference() is None


@pytest.mark.parametrize("worker_count", [1, 2, 4])
def test_parallel_imap_raises_an_exception_in_place_of_its_result(worker_count):
    results = parallel_imap(int, ["1", "not a number", "3"], worker_count)
    assert next(results) == 1
    with pytest.raises(ValueError, match="not a number"):
        next(results)


def test_parallel_map_runs_one_task_on_every_core(sixteen_cores):
    barrier = threading.Barrier(16, timeout=20)
    assert sorted(parallel_map(lambda _: barrier.wait(), range(16))) == list(range(16))


@pytest.mark.parametrize(
    ("item_megabytes", "item_count", "expected"),
    [(1, 1000, 16), (1, 5, 5), (100, 1000, 5), (100, 10**6, 5), (4000, 1000, 2), (4000, 1, 1)],
)
def test_worker_count_respects_the_memory_budget(
    sixteen_cores, item_megabytes, item_count, expected
):
    assert compute_worker_count(item_megabytes * 10**6, item_count) == expected


@pytest.mark.parametrize(("task_count", "expected"), [(1, 16), (2, 8), (5, 3), (40, 1)])
def test_nested_tasks_share_the_threads(sixteen_cores, task_count, expected):
    assert set(parallel_map(lambda _: get_thread_count(), range(task_count))) == {expected}


def test_limit_threads_holds_over_chained_and_nested_stages(sixteen_cores):
    running = []
    concurrency = []

    def record_concurrency(item):
        running.append(item)
        concurrency.append(len(running))
        time.sleep(0.002)
        running.remove(item)
        return item

    def run_nested_map(item):
        return parallel_map(record_concurrency, [item] * 3)[0]

    with limit_threads(3):
        first_stage = parallel_imap(record_concurrency, range(20), get_thread_count())
        assert list(parallel_imap(run_nested_map, first_stage, 3)) == list(range(20))
    assert max(concurrency) <= 3
    assert get_thread_count() == 16
