"""Plan the trainings of a reproduction, estimate their cost, and run them."""

import os
import statistics
import sys

import pandas as pd

from mfif_experiments.data import datasets, depth_sets
from mfif_experiments.dfv import evaluation as depth_evaluation
from mfif_experiments.dtmnet import evaluation, studies, sweeps
from mfif_experiments.results import pool, progress, weights
from mfif_experiments.results.rows import expand_seeds
from mfif_experiments.results.run import Run
from mfif_experiments.training.recipe import Recipe

BYTES_PER_GIB = 2**30


def list_required_recipes(run: Run) -> list[Recipe]:
    """List the trainings that the book's tables need, whether or not their weights exist.

    Args:
        run: Selects the scale and the first seed.

    Returns:
        One recipe for each distinct weights file. Earlier stages are reachable through `start`.
    """
    single_seed_rows = (
        depth_evaluation.build_method_rows(run)
        | evaluation.build_method_rows(run)
        | studies.build_recipe_rows(run)
    )
    rows = list(single_seed_rows.values())
    depth_rows = depth_evaluation.build_poster_rows(run) | depth_evaluation.build_bandnet_rows(run)
    rows += expand_seeds(run, depth_rows).values()
    for label in sweeps.RECIPES:
        sweep_rows = sweeps.build_order_rows(run, label) | sweeps.build_ablation_rows(run, label)
        rows += expand_seeds(run, sweep_rows).values()
    recipes = [row.recipe for row in rows if row.recipe]
    unique_recipes = {weights.get_weights_name(run, recipe): recipe for recipe in recipes}
    return list(unique_recipes.values())


def list_pending_stages(run: Run) -> list[Recipe]:
    """List the stages of `list_required_recipes` that must still run.

    Args:
        run: Selects the scale, the first seed and the result store.

    Returns:
        The stages, with those of one training in order.
    """
    stages = []
    for recipe in list_required_recipes(run):
        stages += weights.list_pending_stages(run, recipe)
    return stages


def profile_recipes(run: Run, recipes: list[Recipe], *, resumes: bool = True) -> pd.DataFrame:
    """Measure the time and memory of training stages at their real batch size.

    Args:
        run: Selects the device and the result store.
        recipes: The stages. Their earlier stages are not added.
        resumes: Count only the steps that the result store does not have yet.

    Returns:
        One row for each method, stage and step count, with the columns "jobs", "ms a step" (the
        mean), "GiB" (the maximum) and "minutes in all". If a stage raises, the column "failed"
        holds the first line of the exception; that column is absent if none does.
    """
    stages_by_label: dict[str, list[Recipe]] = {}
    for recipe in recipes:
        stages_by_label.setdefault(_format_stage_label(recipe), []).append(recipe)
    rows: dict[str, dict[str, object]] = {}
    for label, stages in stages_by_label.items():
        print(f"Timing {label}", file=sys.stderr, flush=True)
        rows[label] = {"jobs": len(stages)}
        try:
            costs = [weights.measure_training_cost(run, stage) for stage in stages]
        except Exception as error:
            rows[label]["failed"] = f"{type(error).__name__}: {error}".splitlines()[0]
            continue
        seconds = 0.0
        for stage, cost in zip(stages, costs, strict=True):
            completed_count = progress.count_completed_steps(run, stage) if resumes else 0
            seconds += cost.estimate_seconds(stage.steps - completed_count)
        rows[label] |= {
            "ms a step": 1000 * statistics.mean(cost.step_seconds for cost in costs),
            "GiB": max(cost.memory_bytes for cost in costs) / BYTES_PER_GIB,
            "minutes in all": seconds / 60,
        }
    return pd.DataFrame.from_dict(rows, "index")


def summarize_costs(run: Run, cost_table: pd.DataFrame) -> str:
    """Describe the total duration and the peak memory of profiled trainings.

    Args:
        run: The run that was profiled. Its device selects the wording.
        cost_table: The result of `profile_recipes`.

    Returns:
        One line of text for the user.
    """
    if "GiB" not in cost_table:
        return "No network could take a step."
    duration = progress.format_duration(60 * cost_table["minutes in all"].sum())
    if run.device == "cpu":
        hardware = f"{os.process_cpu_count()} CPU core(s)"
        memory_kind = "activations"
    else:
        hardware = f"{len(weights.list_devices(run))} GPU(s)"
        memory_kind = "GPU memory"
    return (
        f"One after another, the trainings would take about {duration}. They run concurrently on "
        f"{hardware}, and scoring follows. "
        f"The largest needs {cost_table.GiB.max():.1f} GiB of {memory_kind}."
    )


def run_preflight_check(run: Run) -> bool:
    """Print the missing datasets of a run, or else the cost of its pending trainings.

    Args:
        run: The run to check. The "smoke" scale needs no datasets.

    Returns:
        True if the datasets are available and every pending training could be stepped.

    Raises:
        InputError: The run needs a GPU, and none is available.
    """
    print(f"Scale {run.scale} on {', '.join(weights.list_devices(run))}.", flush=True)
    if run.scale != "smoke":
        missing_names = [name for name in datasets.SOURCES if not datasets.is_available(name)]
        if missing_names:
            print(f"Missing data sets: {', '.join(missing_names)}. Run `make data`.")
            return False
        depth_set_names = ", ".join(depth_sets.list_available_manual_datasets())
        print(f"The DFV paper's own sets: {depth_set_names or 'none'}.")
    pending_stages = list_pending_stages(run)
    if not pending_stages:
        print("Nothing is left to train.")
        return True
    resumed_count = sum(progress.count_completed_steps(run, stage) > 0 for stage in pending_stages)
    print(f"Stages to train: {len(pending_stages)}. Resumed from a checkpoint: {resumed_count}.")
    cost_table = profile_recipes(run, pending_stages)
    print(cost_table.to_string(float_format="{:.2f}".format, na_rep=""))
    print(summarize_costs(run, cost_table), flush=True)
    return "failed" not in cost_table


def train_required_recipes(run: Run) -> None:
    """Run or resume every pending training, and print the progress and the time left.

    Args:
        run: Selects the scale, seed, device and result store.

    Raises:
        JobsFailedError: Some trainings failed. All others have finished.
    """
    pending_stages = list_pending_stages(run)
    if not pending_stages:
        return
    with progress.report_progress(run, pending_stages):
        failures = weights.train_missing(run, list_required_recipes(run))
    pool.raise_on_failures(failures)


def _format_stage_label(recipe: Recipe) -> str:
    """Return a stage's method, its position if it has an earlier stage, and its step count."""
    position = f" stage {len(recipe.list_stages())}" if recipe.start else ""
    return f"{recipe.library_method}{position}, {recipe.steps:,} steps"
