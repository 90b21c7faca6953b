"""Look up a fusion or depth method by name, and validate the options that go with it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from mfif_stack.errors import InputError, require_extra


def check_method(method: str, methods: Mapping[str, str], device: str) -> None:
    """Validate a method's name and a device's, without importing the method.

    Args:
        method: The requested method.
        methods: The module name of each known method.
        device: The requested device.

    Raises:
        InputError: `method` is not in `methods`, or `device` is not "cpu", "cuda" or "cuda:N".
    """
    if method not in methods:
        raise InputError(f"unknown method {method!r}: choose from {', '.join(methods)}")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise InputError(f"unknown device {device!r}: choose cpu or cuda")


def reject_network_options(weights: Path | None, device: str) -> None:
    """Validate the options of a method that has no network.

    Args:
        weights: The requested weights file, if any.
        device: The requested device.

    Raises:
        InputError: `weights` is given, or `device` is not "cpu".
    """
    if weights or device != "cpu":
        option = f"weights={str(weights)!r}" if weights else f"device={device!r}"
        raise InputError(f"this method has no weights, and runs on the CPU only, but got {option}")


@contextmanager
def load_method(method: str, methods: Mapping[str, str]) -> Iterator[ModuleType]:
    """Import a method, and report a missing optional dependency as an `InputError`.

    Args:
        method: A key of `methods`.
        methods: The module name of each known method. The first is the default, which needs an
            extra only for other weights or another device.

    Yields:
        The method's module.

    Raises:
        InputError: The import or the body of the `with` statement needs an extra that is not
            installed. The message names the extra.
    """
    is_default = method == next(iter(methods))
    with require_extra("--weights or --device" if is_default else f"method {method}"):
        yield import_module(methods[method])
