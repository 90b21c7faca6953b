"""Run commands, and measure the time and the peak memory of each whole process."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

#: A program, followed by its arguments.
Command = list[str | Path]

#: Starts Python and imports the libraries that `mfif` needs, and does nothing else.
IMPORT_ONLY_COMMAND: Command = [
    sys.executable,
    "-c",
    "import numpy, cv2, PIL.JpegImagePlugin, simplejpeg, onnxruntime, os; os._exit(0)",
]

#: Starts Python as `mfif` does, imports the modules of `mfif fuse`, and does nothing else.
FUSE_IMPORT_COMMAND: Command = [
    sys.executable,
    "-c",
    "import gc, os; gc.disable(); os.environ.setdefault('OPENBLAS_NUM_THREADS', '1');"
    "import mfif_core.cli.main, mfif_core.cli.fuse, mfif_core.fusion.dtmstack;"
    "import PIL.JpegImagePlugin, simplejpeg, onnxruntime; os._exit(0)",
]

#: Takes a core count and a command, runs the command, and prints its seconds and its peak bytes.
#: A child's peak memory starts at its parent's, so this small process must be the parent.
MONITOR_SCRIPT = """import os, sys, time
core_count = int(sys.argv.pop(1))
if core_count:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:core_count])
start = time.perf_counter()
discard_stdout = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=discard_stdout)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))"""


@dataclass(frozen=True)
class Cost:
    """The resources that a command used.

    Attributes:
        seconds: The wall-clock time.
        megabytes: The peak resident memory, in units of 10^6 bytes.
    """

    seconds: float
    megabytes: float


def find_program(name: str) -> str:
    """Locate an executable beside this Python interpreter, or else on the PATH.

    Args:
        name: The executable's name or path.

    Returns:
        Its path, or an empty string if it is not installed.
    """
    return shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name) or ""


def run_commands(*commands: Command, core_count: int = 0) -> Cost:
    """Run commands one after another.

    Args:
        *commands: At least one command.
        core_count: The number of cores to which they are restricted (Linux only), or 0 for all.

    Returns:
        The sum of their times, and the maximum of their peak memory.

    Raises:
        subprocess.CalledProcessError: If a command fails.
    """
    durations = []
    peak_bytes = []
    monitor: Command = [sys.executable, "-S", "-c", MONITOR_SCRIPT, str(core_count)]
    for program, *arguments in commands:
        monitored_command = [*monitor, find_program(str(program)), *arguments]
        process = subprocess.run(monitored_command, capture_output=True, check=True)
        duration, peak = process.stdout.split()
        durations.append(float(duration))
        peak_bytes.append(int(peak))
    return Cost(sum(durations), max(peak_bytes) / 1e6)
