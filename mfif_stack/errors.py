"""The library's one exception for invalid input, and how a command reports a failure."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

#: The extra that brings each optional package.
_EXTRAS = dict.fromkeys(("torch", "safetensors", "scipy", "skimage"), "paper")
_EXTRAS |= {"rawpy": "raw", "pillow_heif": "heic"}


class InputError(ValueError):
    """A file, array or option cannot be used. The message is one line and names the cause."""


@contextmanager
def require_extra(feature_name: str) -> Iterator[None]:
    """Turn a missing optional package into an error that says how to install it.

    Args:
        feature_name: The subject of the message, such as a method or a file.

    Yields:
        Control to the block that imports the package.

    Raises:
        InputError: The block imported a package of an extra that is not installed.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package == "pydensecrf":  # no extra can build it: see the group `crf` in pyproject.toml
            advice = "run `uv sync --extra paper` in the checkout, and use its .venv"
            raise InputError(f"{feature_name} needs pydensecrf: {advice}") from None
        if package not in _EXTRAS:
            raise
        extra = _EXTRAS[package]
        advice = f"install the '{extra}' extra (in the checkout, install '.[{extra}]', not '.')"
        raise InputError(f"{feature_name} needs {package}: {advice}") from None


#: The exceptions that a command reports in one line, without a traceback.
REPORTED_ERRORS = InputError, OSError, MemoryError


def report_error(error: Exception) -> int:
    """Print an error as one line on stderr.

    Args:
        error: One of `REPORTED_ERRORS`.

    Returns:
        The command's exit status, which is 1.
    """
    message = "out of memory" if isinstance(error, MemoryError) else str(error)
    print("mfif: error:", *message.splitlines(), file=sys.stderr)
    return 1
