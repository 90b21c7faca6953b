"""Run jobs in parallel worker processes, so that one failure does not stop the other jobs."""

import sys
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed

#: A picklable function without arguments. Its result is ignored.
Job = Callable[[], object]
#: The `worker_count` that starts one worker per CPU core.
ALL_CORES = -1

_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
#: An idle worker process exits after this many seconds.
_IDLE_TIMEOUT_SECONDS = 60
_KILLED_MESSAGE = "its process was killed"


class JobsFailedError(RuntimeError):
    """Some jobs failed. The others have finished, and their results are stored."""


def run_jobs(jobs: Mapping[str, Job], worker_count: int) -> dict[str, str]:
    """Run every job, even if some raise an exception or are killed.

    Args:
        jobs: The jobs, by name. A single job runs in the calling process.
        worker_count: The maximum number of concurrent jobs, or `ALL_CORES`.

    Returns:
        The error message of each failed job, by name.
    """
    if len(jobs) <= 1:
        outcomes = dict(_run_job(name, job) for name, job in jobs.items())
    else:
        outcomes = _in_processes(jobs, worker_count)
    # A killed worker, as by the out-of-memory killer, breaks the whole pool. Rerunning each
    # unfinished job alone isolates the cause.
    unfinished_names = [name for name in jobs if name not in outcomes]
    for name in unfinished_names:
        retry_outcomes = _in_processes({name: jobs[name]}, 1)
        outcomes[name] = retry_outcomes.get(name, _KILLED_MESSAGE)
    return {name: message for name, message in outcomes.items() if message}


def start_job(name: str, job: Job) -> tuple[Executor, Future]:
    """Start a job in a new process, whose numerical libraries use one thread each.

    Args:
        name: The job's name.
        job: The job.

    Returns:
        The executor, which the caller must shut down, and the future for `get_error_message`.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(1, env=dict.fromkeys(_THREAD_COUNT_VARIABLES, "1"))
    return executor, executor.submit(_run_job, name, job)


def get_error_message(future: Future) -> str:
    """Wait for a job of `start_job`.

    Args:
        future: The job's future.

    Returns:
        Its error message, which is empty on success.
    """
    if isinstance(future.exception(), BrokenExecutor):
        return _KILLED_MESSAGE
    _, message = future.result()
    return message


def raise_on_failures(failures: Mapping[str, str]) -> None:
    """Raise one error that lists every failed job.

    Args:
        failures: Error messages by job name, as from `run_jobs`.

    Raises:
        JobsFailedError: `failures` is not empty.
    """
    if failures:
        lines = [f"{name} failed: {message}" for name, message in failures.items()]
        raise JobsFailedError("\n".join(lines))


def _run_job(name: str, job: Job) -> tuple[str, str]:
    """Run a job, and return its name and its error message, which is empty on success."""
    try:
        job()
    except Exception as error:
        traceback.print_exc()
        return name, f"{type(error).__name__}: {error}"
    return name, ""


def _in_processes(jobs: Mapping[str, Job], worker_count: int) -> dict[str, str]:
    """Return the `_run_job` outcomes of the jobs that finished before any worker died."""
    from joblib import cpu_count
    from joblib.externals.loky import get_reusable_executor

    process_count = cpu_count() if worker_count < 0 else worker_count
    concurrent_job_count = min(process_count, len(jobs))
    threads_per_job = max(cpu_count() // concurrent_job_count, 1)
    environment = dict.fromkeys(_THREAD_COUNT_VARIABLES, str(threads_per_job))
    executor = get_reusable_executor(process_count, timeout=_IDLE_TIMEOUT_SECONDS, env=environment)
    outcomes: dict[str, str] = {}
    try:
        futures = [executor.submit(_run_job, name, job) for name, job in jobs.items()]
        for future in as_completed(futures):
            if isinstance(future.exception(), BrokenExecutor):
                continue
            name, message = future.result()
            outcomes[name] = message
            print(f"  {len(outcomes)} of {len(jobs)} jobs done", file=sys.stderr)
    finally:
        # Release the GPU memory of a pool of fixed size, and stop the workers on Ctrl-C.
        if worker_count > 0 or len(outcomes) < len(jobs):
            executor.shutdown(kill_workers=True)
    return outcomes
