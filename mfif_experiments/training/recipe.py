"""The interface between the training loop and each method's recipe.

The names and values of a recipe's fields are stored with its weights and hashed into their cache
key. Renaming a field therefore invalidates stored results.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray
from torch import Tensor, nn
from torch.optim import Optimizer

from mfif_core.depth.baselines import ddff, defocusnet
from mfif_core.fusion.baselines import cnn, drpl, geunet, mmfnet, pcnn
from mfif_core.networks import dfv, dtmnet, dtmstack, storage
from mfif_experiments.render.photos import Photo

#: The network class of each learned method, by the value of `Recipe.method`.
NETWORK_CLASSES: dict[str, type[nn.Module]] = {
    storage.get_architecture_name(network_class): network_class
    for network_class in (
        dtmnet.DTMNet,
        dtmstack.DTMStack,
        cnn.CNN,
        pcnn.PCNN,
        drpl.DRPL,
        mmfnet.MMFNet,
        geunet.GEUNet,
        dfv.DFV,
        dfv.FV,
        ddff.DDFF,
        defocusnet.DefocusNet,
    )
}
#: The default schedule's number of warm-up steps, and the final fraction of the steps over which
#: it decays to zero. Both are heuristic choices.
WARMUP_STEP_COUNT = 50
DECAY_FRACTION = 0.6
#: The difference between the scene seeds of consecutive stages. Any value above the number of
#: seeds in an experiment would do.
STAGE_SEED_STRIDE = 1000

#: Maps a random generator and a step index to that step's batch. It must be thread-safe.
BatchSampler = Callable[[Generator, int], Sequence[NDArray]]


@dataclass(frozen=True)
class TrainingSetup:
    """The objects and callbacks that the training loop needs.

    Attributes:
        network: The module whose state dict is stored, on the training device.
        sample_batch: Returns a step's batch: arrays whose first axis indexes the examples.
        compute_loss: Maps those arrays, as tensors on the network's device, to a scalar.
        optimizers: Each has one parameter group. Checkpoints depend on their order.
        compute_learning_rate: Maps a step index to the learning rate of all optimizers.
        micro_batch_count: A batch is split into this many parts, whose gradients are averaged.
        max_gradient_norm: The L2 norm to which the gradient is clipped.
        compute_validation_error: If set, the weights that minimize it are stored too.
        after_load: If set, called after the initial weights are loaded.
        before_save: If set, converts the trained network to the form in which it is stored.
        renders_in_processes: For a GPU, call `sample_batch` in forked processes, not in threads.
            That suits a sampler that holds the GIL, has no cache and returns small batches.
    """

    network: nn.Module
    sample_batch: BatchSampler
    compute_loss: Callable[..., Tensor]
    optimizers: list[Optimizer]
    compute_learning_rate: Callable[[int], float]
    micro_batch_count: int = 1
    max_gradient_norm: float = 1.0
    compute_validation_error: Callable[[], float] | None = None
    after_load: Callable[[], None] | None = None
    before_save: Callable[[], None] | None = None
    renders_in_processes: bool = False


def collate_examples(
    examples: Iterable[Sequence[Any]], dtype: DTypeLike | None = None
) -> list[NDArray]:
    """Stack examples into a batch.

    Args:
        examples: Each is a sequence of arrays, whose shapes are the same in every example.
        dtype: The dtype of all results; by default each keeps that of its inputs.

    Returns:
        One array for each position in an example, with a new first axis over the examples.
    """
    return [np.stack(arrays, dtype=dtype) for arrays in zip(*examples, strict=True)]


def declare_added_field(default: Any) -> Any:
    """Declare a recipe field that earlier trainings lack.

    Args:
        default: The value that reproduces those trainings. At this value `get_settings` omits the
            field, so their cache keys do not change.

    Returns:
        A keyword-only dataclass field.
    """
    return field(default=default, metadata={"added": True}, kw_only=True)


@dataclass(frozen=True)
class Recipe(ABC):
    """The settings of one training stage. A subclass adds its own, and `prepare_training`.

    Attributes:
        method: The key of the network in `NETWORK_CLASSES`.
        steps: The number of optimizer steps.
        rate: The peak learning rate.
        seed: Seeds the initial weights, the rendered scenes and the batches.
        start: The previous stage, whose final weights are this stage's initial weights.
    """

    method: str
    steps: int
    rate: float
    seed: int = 0
    start: Recipe | None = declare_added_field(None)

    @abstractmethod
    def prepare_training(self, photos: Sequence[Photo], device: torch.device) -> TrainingSetup:
        """Build the network, the batch sampler, the loss and the optimizers.

        Args:
            photos: The 8-bit RGB images and object masks from which the examples are rendered.
            device: The device to train on.

        Returns:
            The state before the first step. The weights of `start` are not loaded.
        """

    @property
    def dataset_names(self) -> tuple[str, ...]:
        """The names of the datasets that the training reads."""
        return ("train",)

    @property
    def library_method(self) -> str:
        """The method name under which the library runs the trained weights."""
        return storage.get_method_name(self.method, self.get_network_settings())

    @property
    def scene_seed(self) -> int:
        """The seed of the rendered scenes, which differs between stages."""
        stage_index = len(self.list_stages()) - 1
        return self.seed + STAGE_SEED_STRIDE * stage_index

    def get_network_settings(self) -> dict[str, Any]:
        """Describe the network's architecture.

        Returns:
            The keyword arguments of the network class. They are part of the cache key.
        """
        return {}

    def get_settings(self) -> dict[str, Any]:
        """Describe the recipe for its cache key and its stored record.

        Returns:
            The fields by name, except `method` and added fields that have their default value.
            `start` is a nested dict of the same form.
        """
        settings = {}
        for recipe_field in fields(self):
            value = getattr(self, recipe_field.name)
            is_omitted = "added" in recipe_field.metadata and value == recipe_field.default
            if recipe_field.name != "method" and not is_omitted:
                settings[recipe_field.name] = value
        if self.start:
            settings["start"] = self.start.get_settings()
        return settings

    def list_stages(self) -> list[Recipe]:
        """Follow the chain of `start` recipes.

        Returns:
            The stages in training order, with this one last.
        """
        earlier_stages = self.start.list_stages() if self.start else []
        return [*earlier_stages, self]

    def replace_in_all_stages(self, **changes: Any) -> Recipe:
        """Apply `dataclasses.replace` to this stage and to every earlier one.

        Args:
            **changes: New values of fields that all stages have.

        Returns:
            The modified copy.
        """
        start = self.start.replace_in_all_stages(**changes) if self.start else None
        return replace(self, start=start, **changes)

    def build_network(self) -> Any:
        """Initialize the network from `seed`, and leave torch's global random state unchanged.

        Returns:
            An instance of `NETWORK_CLASSES[method]`, on the CPU.
        """
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.seed)
            return storage.build_network(NETWORK_CLASSES[self.method], self.get_network_settings())

    def compute_learning_rate(self, step: int) -> float:
        """Evaluate the default schedule: linear warm-up, a constant rate, linear decay to zero.

        Args:
            step: The step index, from 0 to `steps` - 1.

        Returns:
            The learning rate, at most `rate`.
        """
        warmup_factor = (step + 1) / WARMUP_STEP_COUNT
        decay_factor = (1 - step / self.steps) / DECAY_FRACTION
        return self.rate * min(1, warmup_factor, decay_factor)
