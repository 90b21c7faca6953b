"""`compare` keeps to the process's thread count."""

import threading

from mfif_core import compare
from mfif_stack.threads import get_thread_count, limit_threads


def test_compare_runs_on_calling_thread_when_limited_to_one(scene):
    method_threads = []

    def select_first(a, b):
        method_threads.append(threading.current_thread())
        return a

    pairs = dict.fromkeys(["first", "second"], scene.frames[:2])
    with limit_threads(1):
        compare(pairs, methods=select_first, scores="Q_MI")
    assert method_threads == [threading.current_thread()] * len(pairs)


def test_compare_gives_single_pair_every_thread(scene):
    thread_counts = []

    def select_first(a, b):
        thread_counts.append(get_thread_count())
        return a

    compare({"only": scene.frames[:2]}, methods=select_first, scores="Q_MI")
    assert thread_counts == [get_thread_count()]
