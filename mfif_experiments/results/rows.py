"""A row of a results table: a method, its weights and its options."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mfif_experiments.data.checksums import compute_digest
from mfif_experiments.results import pool, weights
from mfif_experiments.results.run import Run
from mfif_experiments.training.loop import get_best_weights_path
from mfif_experiments.training.recipe import Recipe
from mfif_experiments.training.recipes import catalogue


@dataclass(frozen=True)
class Row:
    """A method, its weights and its options.

    Attributes:
        method: The name of a method, of a network architecture or of a control.
        recipe: The training that produces the weights, or None if we do not train them.
        use_crf: Whether DTMNet refines its decision map with the CRF.
        both_orders: Whether DTMNet averages its scores over both orders of the sources.
        use_best_weights: Whether to use the weights with the best validation score, instead of
            those of the last step.
        weights_path: A weights file that is not in the result store, such as the authors'.
        repaint: Whether DTMStack repaints. In the papers' tables it only copies pixels.
    """

    method: str
    recipe: Recipe | None = None
    use_crf: bool = True
    both_orders: bool = True
    use_best_weights: bool = False
    weights_path: Path | None = None
    repaint: bool = False

    @classmethod
    def named(cls, run: Run, name: str, **changes: Any) -> Row:
        """Build the row of a recipe in the catalogue, or of a method that needs no training.

        Args:
            run: Selects the scale and seed of the recipe.
            name: The name of the recipe or method.
            **changes: Recipe fields to override. They are ignored if there is no recipe.

        Returns:
            A row with default options.
        """
        if name not in catalogue.CPU_RECIPES:
            return cls(name)
        recipe = run.build_recipe(name, **changes)
        return cls(recipe.method, recipe)

    @property
    def is_narrow(self) -> bool:
        """Whether this is a reduced-width model: a published network with fewer channels."""
        if self.recipe is None or self.method in ("dtmnet", "dtmstack"):
            return False
        if self.recipe.library_method == "bandnet":
            return False
        return any(self.recipe.get_network_settings().values())

    def ensure_weights(self, run: Run) -> Path | None:
        """Return the row's weights, training them first if they are missing.

        Args:
            run: Selects the scale, seed, device and result store.

        Returns:
            The path of the weights, or None if the row has neither a recipe nor a `weights_path`.

        Raises:
            MissingResultError: The weights are missing and the run may only read shipped results.
            JobsFailedError: The training failed.
        """
        if self.recipe is None:
            return self.weights_path
        path = weights.ensure_trained(run, self.recipe)
        return get_best_weights_path(path) if self.use_best_weights else path

    def build_options(self, run: Run) -> dict[str, Any]:
        """Build the options that run the row as in the papers' tables, without alignment.

        Args:
            run: Selects the scale, seed, device and result store.

        Returns:
            Keyword arguments for `fuse` or `depth_from_focus`.

        Raises:
            MissingResultError: As for `ensure_weights`.
            JobsFailedError: As for `ensure_weights`.
        """
        weights_path = self.ensure_weights(run)
        options: dict[str, Any] = {
            "method": self.recipe.library_method if self.recipe else self.method,
            "align": False,
            "weights": weights_path,
            "device": run.device if weights_path else "cpu",
        }
        if self.method == "dtmstack":
            options["exact"] = not self.repaint
        return options

    def build_key(self, run: Run) -> dict[str, Any]:
        """Build the row's part of a cache key. This trains nothing.

        Args:
            run: Selects the training data.

        Returns:
            Every property of the row that determines its results, as from `build_row_key`.
        """
        weights_id = None
        if self.weights_path is not None:
            weights_id = compute_digest(self.weights_path.read_bytes())
        elif self.recipe is not None:
            weights_id = weights.get_weights_name(run, self.recipe)
        method = f"{self.method} repainted" if self.repaint else self.method
        return build_row_key(
            method,
            weights_id,
            use_crf=self.use_crf,
            both_orders=self.both_orders,
            use_best_weights=self.use_best_weights,
        )


def build_row_key(
    method: str,
    weights_id: str | None,
    *,
    use_crf: bool,
    both_orders: bool,
    use_best_weights: bool = False,
) -> dict[str, Any]:
    """Build a row's part of a cache key. Changing its layout renames every stored table.

    Args:
        method: The method's name.
        weights_id: The stored name of trained weights, the digest of an external file, or None.
        use_crf: As in `Row`.
        both_orders: As in `Row`.
        use_best_weights: As in `Row`.

    Returns:
        A JSON-serializable key.
    """
    switches = [use_crf, both_orders, use_best_weights]
    return {"method": method, "weights": weights_id, "switches": switches}


def train_rows(run: Run, rows: Mapping[Any, Row]) -> None:
    """Train the missing weights of several rows in parallel.

    Args:
        run: Selects the scale, seed, device and result store.
        rows: The methods, by any key.

    Raises:
        MissingResultError: Weights are missing and the run may only read shipped results.
        JobsFailedError: A training failed.
    """
    recipes = [row.recipe for row in rows.values() if row.recipe]
    failures = weights.train_missing(run, recipes)
    pool.raise_on_failures(failures)


def expand_seeds(run: Run, rows: Mapping[str, Row]) -> dict[tuple[str, int], Row]:
    """Repeat each trained row once per seed.

    Args:
        run: Provides the seeds.
        rows: The methods, by table label. Those without a recipe are omitted.

    Returns:
        The rows by (label, seed).
    """
    seeded_rows = {}
    for label, row in rows.items():
        if row.recipe is None:
            continue
        for seed in run.seeds:
            recipe = row.recipe.replace_in_all_stages(seed=seed)
            seeded_rows[label, seed] = replace(row, recipe=recipe)
    return seeded_rows
