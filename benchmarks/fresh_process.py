"""Measure warm calls of `fuse` in a process that has done nothing else, with the default allocator.

Earlier work changes when glibc returns memory to the kernel, and so how many page faults a call
causes. Run as a module, this file is that process; it must import nothing that a user would not.
"""

import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mfif_core import fuse

#: The number of calls, and how many of the first are discarded.
CALL_COUNT = 20
WARMUP_CALL_COUNT = 5
#: The prefixes of the environment variables that tune or replace the allocator.
ALLOCATOR_VARIABLE_PREFIXES = ("MALLOC_", "GLIBC_TUNABLES", "LD_PRELOAD", "PYTHONMALLOC")


class CallCost(NamedTuple):
    """The cost of one warm call.

    Attributes:
        seconds: The median wall-clock time.
        page_fault_count: The mean number of minor page faults, over all threads.
    """

    seconds: float
    page_fault_count: float


def measure_exact_fusion(frames_path: Path) -> CallCost:
    """Start a process that fuses the same frames repeatedly, exactly and without alignment.

    Args:
        frames_path: A .npy file of shape (frame_count, height, width, channels).

    Returns:
        The cost of one call.

    Raises:
        subprocess.CalledProcessError: If the process fails.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(ALLOCATOR_VARIABLE_PREFIXES)
    }
    command = [sys.executable, "-m", __name__, str(frames_path)]
    output = subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[1])
    return CallCost(*map(float, output.split()))


def main() -> None:
    """Print the fields of `CallCost` for the frames in the file that `sys.argv` names."""
    frames = list(np.load(sys.argv[1]))
    durations = []
    fault_counts = []
    for _ in range(CALL_COUNT):
        faults_before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        start = time.perf_counter()
        fuse(frames, align=False, exact=True)
        durations.append(time.perf_counter() - start)
        fault_counts.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults_before)
    seconds = statistics.median(durations[WARMUP_CALL_COUNT:])
    print(seconds, statistics.mean(fault_counts[WARMUP_CALL_COUNT:]))


if __name__ == "__main__":
    main()
