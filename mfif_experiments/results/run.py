"""The papermill parameters that every notebook has."""

from dataclasses import dataclass
from typing import Any

from mfif_experiments.data import depth_sets
from mfif_experiments.results.store import Store
from mfif_experiments.training.recipe import Recipe
from mfif_experiments.training.recipes import catalogue, depth
from mfif_stack.errors import InputError

#: The number of repetitions of a training on which a verdict depends. This project's choice.
SEED_COUNT = 3


@dataclass(frozen=True)
class Run:
    """The scale, seed, device and location of a set of results.

    Attributes:
        scale: "smoke" (seconds, on built-in scenes), "cpu" (the shipped results) or "paper".
        seed: The seed of every training. Repeated trainings use consecutive seeds from this one.
        device: "cpu", "cuda" (trainings use every visible GPU) or "cuda:N".
        results: The results directory. If it is empty, the shipped results are used and missing
            ones are computed in runs/local. If it is "shipped", a missing result is an error.

    Raises:
        InputError: `scale` is unknown.
    """

    scale: str = "cpu"
    seed: int = 0
    device: str = "cpu"
    results: str = ""

    def __post_init__(self) -> None:
        """Validate `scale`."""
        scales = tuple(catalogue.RECIPES_BY_SCALE)
        if self.scale not in scales:
            raise InputError(f"scale must be one of {scales}, not {self.scale!r}")

    @property
    def store(self) -> Store:
        """The result store that `results` selects."""
        return Store.from_parameter(self.results)

    @property
    def seeds(self) -> range:
        """The seeds of a repeated training."""
        return range(self.seed, self.seed + SEED_COUNT)

    @property
    def real_datasets(self) -> tuple[str, ...]:
        """The DFV paper's datasets that this run trains on. The shipped results use none."""
        if self.store.includes_shipped or self.scale == "smoke":
            return ()
        return depth_sets.list_available_manual_datasets()

    def build_recipe(self, name: str, **changes: Any) -> Recipe:
        """Build a recipe of the catalogue at this run's scale and seed.

        Args:
            name: The recipe's name in the catalogue.
            **changes: Fields to override in every stage. They take precedence over the run's.

        Returns:
            The recipe. That of a depth network includes `real_datasets`.
        """
        fields: dict[str, Any] = {"seed": self.seed}
        if name in depth.NARROW_RECIPES:
            fields["real"] = self.real_datasets
        fields |= changes
        recipe = catalogue.get_recipe(name, self.scale)
        return recipe.replace_in_all_stages(**fields)
