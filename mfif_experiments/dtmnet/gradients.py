"""Compare the gradient of DTMNet's loss on sampled pixels with that on whole pairs."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from mfif_core.fusion import dtmnet
from mfif_core.networks.dtmnet import DTMNet
from mfif_experiments.dtmnet import sweeps
from mfif_experiments.render.photos import convert_photos_to_grayscale
from mfif_experiments.results import weights
from mfif_experiments.results.rows import Row
from mfif_experiments.results.run import Run
from mfif_experiments.results.tables import load_or_compute_table
from mfif_experiments.training.recipes import pixel_sampling
from mfif_experiments.training.recipes.dtmnet import (
    DTMNetRecipe,
    build_paper_recipe,
    compute_pair_loss,
)

#: The number of batches on which the gradients are compared. It is part of the cache key.
BATCH_COUNT = 16
#: That number in a smoke run.
_SMOKE_BATCH_COUNT = 2


def build_agreement_table(run: Run) -> pd.DataFrame:
    """Tabulate the cosine similarity of the two gradients of Eq. 12, before and after training.

    Args:
        run: Selects the scale, seed, device and result store.

    Returns:
        One row per kernel type and training state. The columns are the similarity of all batches
        concatenated, and the median and the minimum over the batches.

    Raises:
        MissingResultError: The table is missing and the run may only read shipped results.
        JobsFailedError: A training failed.
    """
    ablation_rows = sweeps.build_ablation_rows(run, sweeps.PAPER_RECIPE)
    rows = {label: ablation_rows[label] for label in ("Tchebichef kernels", "learned kernels")}
    key = {"rows": [row.build_key(run) for row in rows.values()], "batches": BATCH_COUNT}
    return load_or_compute_table(run, "gradients", key, partial(_compute_table, run, rows))


def _compute_table(run: Run, rows: Mapping[str, Row]) -> pd.DataFrame:
    """Compute the table of `build_agreement_table`."""
    similarities = {}
    for label, row in rows.items():
        assert isinstance(row.recipe, DTMNetRecipe)
        untrained = row.recipe.build_network()
        # A loaded network is frozen, so its weights are copied into a trainable one.
        trained = row.recipe.build_network()
        trained.load_state_dict(dtmnet.load_network(row.ensure_weights(run)).state_dict())
        for state, network in (("untrained", untrained), ("trained", trained)):
            assert isinstance(network, DTMNet)
            similarities[f"{label}, {state}"] = _measure_similarity(run, row.recipe, network)
    return pd.DataFrame(similarities).T


def _measure_similarity(run: Run, recipe: DTMNetRecipe, network: DTMNet) -> dict[str, float]:
    """Summarize the cosine similarity of the two gradients for one network."""
    gradient_pairs = list(_iter_gradient_pairs(run, recipe, network))
    whole, sampled = torch.stack(gradient_pairs, 1)  # Each is (batch count, parameter count).
    overall_similarity = cosine_similarity(whole.ravel(), sampled.ravel(), 0)
    batch_similarities = cosine_similarity(whole, sampled)
    return {
        "all batches together": overall_similarity.item(),
        "median batch": batch_similarities.quantile(0.5).item(),
        "worst batch": batch_similarities.min().item(),
    }


def _iter_gradient_pairs(run: Run, recipe: DTMNetRecipe, network: DTMNet) -> Iterator[Tensor]:
    """Yield each random batch's whole and sampled gradients, with shape (2, parameter count)."""
    photos = convert_photos_to_grayscale(weights.load_training_photos(run, recipe))
    rng = np.random.default_rng([run.seed, 2])
    unit_scales = torch.ones(2 * len(network.kernels))
    pixel_count = build_paper_recipe(whole_images=False).per_pair
    batch_count = _SMOKE_BATCH_COUNT if run.scale == "smoke" else BATCH_COUNT
    for _ in range(batch_count):
        photo_indices = rng.integers(len(photos), size=recipe.batch)
        pairs = [recipe.render_pair(rng, photos[index], network) for index in photo_indices]

        pair_gradients = []
        for sources, labels in pairs:
            pair_loss = compute_pair_loss(network, unit_scales, sources[None], labels[None])
            pair_gradients.append(_compute_flat_gradient(network, pair_loss))
        whole_gradient = torch.stack(pair_gradients).mean(0)

        samples = [pixel_sampling.sample_pixels(rng, network, *pair, pixel_count) for pair in pairs]
        batch = [torch.from_numpy(np.stack(arrays)) for arrays in zip(*samples, strict=True)]
        sampled_loss = pixel_sampling.compute_sampled_loss(network, *batch)
        sampled_gradient = _compute_flat_gradient(network, sampled_loss)
        yield torch.stack([whole_gradient, sampled_gradient])


def _compute_flat_gradient(network: DTMNet, loss: Tensor) -> Tensor:
    """Return the gradient of `loss` for all trainable parameters, as one vector."""
    parameters = [tensor for tensor in network.parameters() if tensor.requires_grad]
    gradients = torch.autograd.grad(loss, parameters)
    return torch.cat([gradient.flatten() for gradient in gradients])
