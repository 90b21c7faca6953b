"""Score a user's own fusion methods."""

import inspect
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from mfif_core import InputError, compare
from mfif_experiments.dtmnet import stacks
from mfif_experiments.dtmnet.published_results import SCORES
from mfif_experiments.results.run import Run

#: A user's methods: functions of two sources by name, "FILE.py:FUNCTION", a directory of fused
#: images, or "" for none.
CustomMethods = Mapping[str, Callable[[NDArray, NDArray], NDArray]] | str


def score_custom_methods(
    run: Run, dataset: str, custom_methods: CustomMethods
) -> dict[str, pd.DataFrame]:
    """Score a user's methods on each pair. Nothing is cached, because their code may change.

    Args:
        run: Selects the scale.
        dataset: A dataset's name, or a directory of pairs.
        custom_methods: The methods to score.

    Returns:
        For each method, its `SCORES` by pair, under the label "NAME (yours)".

    Raises:
        InputError: `custom_methods` names no directory, file or function, or the dataset is
            missing.
    """
    if not custom_methods:
        return {}
    options = _build_compare_options(custom_methods)
    pairs = {}
    for name in stacks.list_stacks(run, dataset):
        pairs[name], _ = stacks.load_stack(run, dataset, name)
    comparison = compare(pairs, **options)
    scores = pd.DataFrame(comparison.rows).set_index("pair")
    groups = scores.groupby("method", sort=False)
    return {f"{method} (yours)": table[SCORES] for method, table in groups}


def _build_compare_options(custom_methods: CustomMethods) -> dict[str, Any]:
    """Convert `custom_methods` to the keyword argument `methods` or `outputs` of `compare`."""
    if isinstance(custom_methods, Mapping):
        return {"methods": custom_methods}
    if Path(custom_methods).is_dir():
        return {"outputs": custom_methods}
    file_name, _, function_name = custom_methods.rpartition(":")
    script_path = Path(file_name)
    if not script_path.is_file():
        raise InputError(
            f"yours={custom_methods!r} is neither a directory of fused images nor FILE.py:FUNCTION"
        )
    namespace = runpy.run_path(str(script_path))
    function = namespace.get(function_name)
    if not callable(function):
        defined_names = _list_defined_functions(namespace)
        raise InputError(
            f"yours={custom_methods!r}: {script_path} has no function {function_name!r}; "
            f"it defines {', '.join(defined_names) or 'none'}"
        )
    return {"methods": function}


def _list_defined_functions(namespace: Mapping[str, Any]) -> list[str]:
    """List the functions that a script defines, excluding those that it imports."""
    return [
        name
        for name, value in namespace.items()
        if inspect.isfunction(value) and value.__module__ == namespace["__name__"]
    ]
