"""Turn the `outputs` and `methods` of `compare` into labeled directories and functions."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mfif_core.fusion import METHODS
from mfif_core.fusion.pipeline import fuse
from mfif_stack.errors import InputError

Directory = str | os.PathLike[str]
#: Takes source A and source B, and returns the fused image.
Method = Callable[[NDArray, NDArray], NDArray]

#: The name that selects dtmstack with `exact=True`.
_EXACT_METHOD = "dtmstack-exact"


def to_list(argument: Any) -> list[Any]:
    """Normalize an argument that takes one item or several.

    Args:
        argument: A string, a path or a function, or an iterable of them.

    Returns:
        The items.
    """
    if isinstance(argument, str | os.PathLike) or callable(argument):
        return [argument]
    return list(argument)


def label_outputs(
    outputs: Directory | Iterable[Directory] | Mapping[str, Directory],
) -> list[tuple[str, Directory]]:
    """Label each directory of results.

    Args:
        outputs: One directory, several, or a mapping from label to directory.

    Returns:
        Each label and directory. The default label is the directory's name or, if another has the
        same name, its path as given.
    """
    if isinstance(outputs, Mapping):
        return list(outputs.items())
    directories = to_list(outputs)
    names = [Path(directory).resolve().name for directory in directories]
    labeled_directories = []
    for name, directory in zip(names, directories, strict=True):
        label = name if names.count(name) == 1 else str(directory)
        labeled_directories.append((label, directory))
    return labeled_directories


def label_methods(
    methods: str | Method | Iterable[str | Method] | Mapping[str, str | Method],
) -> list[tuple[str, str | Method]]:
    """Label each method.

    Args:
        methods: One method name or function, several, or a mapping from label to either.

    Returns:
        Each label and method. The default label is the name of the method or function.
    """
    if isinstance(methods, Mapping):
        return list(methods.items())
    return [(_get_method_name(method), method) for method in to_list(methods)]


def build_fusion_function(method: str | Method) -> Method:
    """Build the function that `compare` calls on each pair, from several threads.

    Args:
        method: The name of a built-in method, which runs without alignment, or a user's function.

    Returns:
        A thread-safe function that does not modify its sources.

    Raises:
        InputError: The name is unknown.
    """
    if not isinstance(method, str):
        return _isolate_function(method)
    known_names = [*METHODS, _EXACT_METHOD]
    if method not in known_names:
        raise InputError(f"unknown method {method!r}: choose from {', '.join(known_names)}")
    name = method.removesuffix("-exact")
    is_exact = method == _EXACT_METHOD
    return lambda a, b: fuse([a, b], name, align=False, exact=is_exact).image


def _get_method_name(method: str | Method) -> str:
    """Return a name as it is, or the name of a function or of a callable object's class."""
    if isinstance(method, str):
        return method
    return getattr(method, "__name__", type(method).__name__)


def _isolate_function(function: Method) -> Method:
    """Wrap a function that may be thread-unsafe, modify its arguments, or reuse its result."""
    lock = threading.Lock()

    def call_on_copies(a: NDArray, b: NDArray) -> NDArray:
        with lock:
            fused = function(a.copy(), b.copy())
            return np.array(fused)

    return call_on_copies
