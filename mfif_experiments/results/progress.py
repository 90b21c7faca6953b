"""Report the progress of trainings that run in other processes, by reading their checkpoints."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mfif_core.networks import storage
from mfif_experiments.results import weights
from mfif_experiments.results.run import Run
from mfif_experiments.training import loop
from mfif_experiments.training.recipe import Recipe
from mfif_stack.errors import InputError

#: Seconds between reports. Every running training writes a checkpoint at least once in this time.
REPORT_INTERVAL_SECONDS = 2 * loop.CHECKPOINT_INTERVAL_SECONDS


def count_completed_steps(run: Run, stage: Recipe) -> int:
    """Count the steps of a stage that a resumed training would not repeat.

    Args:
        run: Selects the result store.
        stage: One stage of a training.

    Returns:
        All steps if its weights exist, those of its checkpoint if it has one, and otherwise 0.
    """
    directory = run.store.output_directory
    step_count = 0
    if directory is not None:
        weights_path = directory / weights.get_weights_name(run, stage)
        try:
            step_count = storage.load_record(loop.get_checkpoint_path(weights_path))["step"]
        except InputError:  # The stage has not started, or it has finished.
            step_count = 0
    return stage.steps if weights.find_weights(run, stage) else step_count


def format_duration(seconds: float) -> str:
    """Format a duration to the nearest minute.

    Args:
        seconds: The duration.

    Returns:
        Text such as "7 min" or "2 h 05 min".
    """
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02d} min" if hours else f"{minutes} min"


class TrainingProgress:
    """The progress of several stages, each weighted by its profiled time per step."""

    def __init__(self, run: Run, stages: Sequence[Recipe]) -> None:
        """Profile `stages` unless they have been profiled, and read their initial state."""
        self._run = run
        self._stages = stages
        self._step_seconds = [
            weights.measure_training_cost(run, stage).step_seconds for stage in stages
        ]
        self._initial_work = sum(self._measure_remaining_work())

    def format_status(self, elapsed_seconds: float) -> str:
        """Describe the progress, and extrapolate the time left from the rate so far.

        Args:
            elapsed_seconds: The time since the trainings were started or resumed.

        Returns:
            One line of text for the user.
        """
        work_by_stage = self._measure_remaining_work()
        remaining_work = sum(work_by_stage)
        completed_work = self._initial_work - remaining_work
        status = f"Training: {work_by_stage.count(0)} of {len(work_by_stage)} stages finished"
        if completed_work <= 0:
            return f"{status} after {format_duration(elapsed_seconds)}."
        seconds_left = elapsed_seconds * remaining_work / completed_work
        return (
            f"{status}, {completed_work / self._initial_work:.0%} of the work after "
            f"{format_duration(elapsed_seconds)}; about {format_duration(seconds_left)} left."
        )

    def _measure_remaining_work(self) -> list[float]:
        """Return the seconds that each stage's remaining steps would take if it ran alone."""
        return [
            step_seconds * (stage.steps - count_completed_steps(self._run, stage))
            for stage, step_seconds in zip(self._stages, self._step_seconds, strict=True)
        ]


@contextmanager
def report_progress(run: Run, stages: Sequence[Recipe]) -> Iterator[None]:
    """Print the progress every `REPORT_INTERVAL_SECONDS`, and once more when the block ends.

    Args:
        run: Selects the device and the result store.
        stages: The stages that the block trains.

    Yields:
        Nothing.
    """
    progress = TrainingProgress(run, stages)
    start_time = time.monotonic()
    stop_event = threading.Event()

    def print_reports() -> None:
        is_stopped = False
        while not is_stopped:
            is_stopped = stop_event.wait(REPORT_INTERVAL_SECONDS)
            print(progress.format_status(time.monotonic() - start_time), flush=True)

    thread = threading.Thread(target=print_reports, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
