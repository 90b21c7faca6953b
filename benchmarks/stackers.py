"""Run `mfif` and other focus stackers as commands on a directory of frames."""

import compileall
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from numpy.typing import NDArray

from benchmarks.processes import Command, Cost, find_program, run_commands
from mfif_core import write_image

#: Where `make bench` installs OpenFocus. It is isolated because it has top-level modules with
#: names such as `core` and `utils`.
OPENFOCUS_DIRECTORY = Path(__file__).parents[1] / "runs" / "openfocus"
OPENFOCUS_SCRIPT = OPENFOCUS_DIRECTORY / "bin" / "openfocus"
#: Where `make bench` installs shinestacker. It is isolated because it needs Qt and OpenCV 4.
SHINESTACKER_DIRECTORY = OPENFOCUS_DIRECTORY.with_name("shinestacker")
#: Where `make bench` installs focus-stack, without the second OpenCV that it asks for.
FOCUS_STACK_DIRECTORY = OPENFOCUS_DIRECTORY.with_name("focus-stack")

#: The stackers' names in the tables.
MFIF = "mfif"
MFIF_EXACT = "mfif `--exact`"
ENFUSE = "enfuse"
FOCUSWEAVE = "focusweave"
FOCUS_STACK = "focus-stack"
SHINESTACKER = "shinestacker"
STACKMFF = "StackMFF V3"
#: The stackers of this project. All others are its peers.
OWN_STACKERS = (MFIF, MFIF_EXACT)


@dataclass(frozen=True)
class Stacker:
    """A program that fuses a directory of frames.

    Attributes:
        build_commands: Maps (frame_directory, output_path, align) to the commands to run.
        required_programs: The executables that must be installed.
    """

    build_commands: Callable[[Path, Path, bool], list[Command]]
    required_programs: tuple[str, ...]


def _build_mfif_commands(frame_directory: Path, output_path: Path, align: bool) -> list[Command]:
    """Return the command of `mfif fuse` with its defaults."""
    options = [] if align else ["--no-align"]
    return [["mfif", "fuse", frame_directory, "-o", output_path, "--overwrite", *options]]


def _build_exact_commands(frame_directory: Path, output_path: Path, align: bool) -> list[Command]:
    """Return the command of `mfif fuse --exact`."""
    (command,) = _build_mfif_commands(frame_directory, output_path, align)
    return [[*command, "--exact"]]


def _build_stackmff_commands(
    frame_directory: Path, output_path: Path, align: bool
) -> list[Command]:
    """Return the command of OpenFocus with its StackMFF V3 network, on the CPU."""
    options = ["-m", "stackmffv3", "--cpu", "--no-exposure-match"]
    if align:
        options += ["-a", "openfocus"]
    script: Command = ["env", f"PYTHONPATH={OPENFOCUS_DIRECTORY}", sys.executable, OPENFOCUS_SCRIPT]
    return [[*script, "-i", frame_directory, "-o", output_path, *options]]


def _build_script_commands(
    script_name: str, package_directory: Path, frame_directory: Path, output_path: Path, align: bool
) -> list[Command]:
    """Return the command of a script beside this file, isolated from the user's stored settings."""
    variables = [f"{name}={package_directory}" for name in ("PYTHONPATH", "XDG_CONFIG_HOME")]
    script_path = Path(__file__).with_name(script_name)
    script: Command = ["env", *variables, sys.executable, "-P", script_path]
    options = ["--align"] if align else []
    return [[*script, frame_directory, output_path, *options]]


def _build_focusweave_commands(
    frame_directory: Path, output_path: Path, align: bool
) -> list[Command]:
    """Return the command of focusweave, with an output of the frames' size."""
    option = "--keep-size" if align else "--no-align"
    return [["focusweave", frame_directory, "--output", output_path, option]]


def _build_enfuse_commands(frame_directory: Path, output_path: Path, align: bool) -> list[Command]:
    """Return the commands of align_image_stack, if `align` is set, and of enfuse."""
    frame_paths = sorted(path for path in frame_directory.iterdir() if path.is_file())
    commands: list[Command] = []
    if align:
        prefix = output_path.with_name("aligned-")
        commands.append(["align_image_stack", "-m", "-a", prefix, *frame_paths])
        frame_paths = [Path(f"{prefix}{index:04}.tif") for index in range(len(frame_paths))]
    # The usual options for focus stacking, with the window size that scores best.
    weights = ["--exposure-weight=0", "--saturation-weight=0", "--contrast-weight=1"]
    options = [*weights, "--hard-mask", "--contrast-window-size=9"]
    commands.append(["enfuse", *options, "-o", output_path, *frame_paths])
    return commands


#: All stackers, in the order of the tables' columns.
STACKERS = {
    MFIF: Stacker(_build_mfif_commands, ("mfif",)),
    MFIF_EXACT: Stacker(_build_exact_commands, ("mfif",)),
    ENFUSE: Stacker(_build_enfuse_commands, ("enfuse", "align_image_stack")),
    FOCUSWEAVE: Stacker(_build_focusweave_commands, ("focusweave",)),
    FOCUS_STACK: Stacker(
        partial(_build_script_commands, "run_focus_stack.py", FOCUS_STACK_DIRECTORY),
        (str(FOCUS_STACK_DIRECTORY / "bin" / "focusstack"),),
    ),
    SHINESTACKER: Stacker(
        partial(_build_script_commands, "run_shinestacker.py", SHINESTACKER_DIRECTORY),
        (str(SHINESTACKER_DIRECTORY / "bin" / "shinestacker"),),
    ),
    STACKMFF: Stacker(_build_stackmff_commands, (str(OPENFOCUS_SCRIPT),)),
}


def compile_bytecode() -> None:
    """Compile every stacker's Python sources, so that no timed run includes that work."""
    directories = [OPENFOCUS_DIRECTORY, FOCUS_STACK_DIRECTORY, SHINESTACKER_DIRECTORY]
    for package in ("mfif_core", "mfif_stack", "focusweave"):
        specification = find_spec(package)
        if specification and specification.origin:
            directories.append(Path(specification.origin).parent)
    for directory in filter(Path.is_dir, directories):
        compileall.compile_dir(directory, quiet=2)  # Qt ships templates that are not valid Python


def run_stacker(
    name: str, frame_directory: Path, output_path: Path, *, align: bool, core_count: int = 0
) -> Cost:
    """Fuse a directory of frames in a separate process.

    Args:
        name: A key of `STACKERS`.
        frame_directory: The directory of the frames.
        output_path: The image to write. Intermediate files may be written beside it.
        align: Whether the stacker aligns the frames.
        core_count: As in `run_commands`.

    Returns:
        The time and the peak memory.

    Raises:
        subprocess.CalledProcessError: If the stacker fails.
    """
    commands = STACKERS[name].build_commands(frame_directory, output_path, align)
    return run_commands(*commands, core_count=core_count)


def list_installed_stackers() -> list[str]:
    """List the stackers that can run on this machine.

    Returns:
        The keys of `STACKERS` whose programs are all installed.
    """
    return [
        name
        for name, stacker in STACKERS.items()
        if all(map(find_program, stacker.required_programs))
    ]


def list_missing_stackers() -> list[str]:
    """List the stackers that cannot run on this machine.

    Returns:
        The keys of `STACKERS` of which a program is not installed.
    """
    installed_names = list_installed_stackers()
    return [name for name in STACKERS if name not in installed_names]


def write_frames(directory: Path, frames: Iterable[NDArray], extension: str = "png") -> Path:
    """Write frames as a stacker's input.

    Args:
        directory: The output directory. It is deleted first if it exists.
        frames: The frames, in order.
        extension: The file format, without a dot.

    Returns:
        `directory`, which holds `000.<extension>`, `001.<extension>` and so on.
    """
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    for frame_index, frame in enumerate(frames):
        write_image(directory / f"{frame_index:03}.{extension}", frame)
    return directory
