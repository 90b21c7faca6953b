"""Failure isolation among parallel jobs."""

import os
from functools import partial

from mfif_experiments.results import pool


def test_run_jobs_continues_after_failed_and_killed_jobs(tmp_path):
    jobs = {"killed": partial(os._exit, 9), "failed": partial(int, "x")}
    jobs |= {name: (tmp_path / name).touch for name in "abc"}
    failures = pool.run_jobs(jobs, 2)
    assert set(failures) == {"killed", "failed"}
    assert "ValueError" in failures["failed"]
    assert len(list(tmp_path.iterdir())) == 3
