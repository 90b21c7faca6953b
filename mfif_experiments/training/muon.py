"""The Muon optimizer (Jordan et al. 2024), for convolution weights and in float32.

`torch.optim.Muon` (torch 2.16) with `weight_decay=0.02` and `adjust_lr_fn="match_rms_adamw"` has
the same update rule, but cannot replace this class:

- It rejects parameters that are not 2-D. This class flattens a convolution's weight to
  (output channels, all other axes).
- It always orthogonalizes in bfloat16, so its updates differ from those that trained the shipped
  weights. On a CPU that also costs 50 ms a step for these networks.
- It divides by max(norm, eps), where this class divides by norm + `NORM_EPSILON`.
- It stores the momentum as "momentum_buffer". Existing checkpoints store it as "velocity".
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

#: The coefficient of the Nesterov momentum; also torch's default.
MOMENTUM = 0.95
#: The decoupled weight decay, per unit of learning rate. A heuristic choice.
WEIGHT_DECAY = 0.02
#: The coefficients (a, b, c) and the iteration count of Jordan et al.; also torch's defaults.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_ITERATION_COUNT = 5
#: Added to the Frobenius norm, so that a zero gradient gives a zero update.
NORM_EPSILON = 1e-12
#: The target RMS of an update per unit of learning rate, as in torch's "match_rms_adamw". It lets
#: Muon and Adam share one learning rate.
UPDATE_RMS = 0.2
#: Muon optimizes a weight only if its matrix has at least this many rows and columns. A heuristic.
MIN_MATRIX_SIDE = 5


class Muon(Optimizer):
    """SGD with Nesterov momentum, whose update of each weight matrix is orthogonalized."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        """Optimize `parameters`, which have two or more axes each, as one parameter group."""
        super().__init__(parameters, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update every parameter in place. Each must have a gradient.

        Args:
            closure: Ignored; it is part of the signature of `Optimizer.step`.

        Returns:
            None.
        """
        (group,) = self.param_groups
        for weight in group["params"]:
            velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
            velocity.lerp_(weight.grad, 1 - MOMENTUM)
            nesterov_gradient = weight.grad.lerp(velocity, MOMENTUM).flatten(1)
            update_scale = UPDATE_RMS * max(nesterov_gradient.shape) ** 0.5
            update = _orthogonalize_matrix(nesterov_gradient).view(weight.shape)
            weight.mul_(1 - group["lr"] * WEIGHT_DECAY)
            weight.sub_(update, alpha=group["lr"] * update_scale)


def build_optimizers(network: nn.Module, learning_rate: float) -> list[Optimizer]:
    """Divide a network's parameters between Muon and Adam.

    Args:
        network: The module whose parameters are all optimized.
        learning_rate: The initial learning rate of both optimizers.

    Returns:
        Muon for the matrices with at least `MIN_MATRIX_SIDE` rows and columns, then Adam for the
        other parameters. Checkpoints depend on this order.
    """
    muon_parameters = []
    adam_parameters = []
    for parameter in network.parameters():
        if parameter.ndim > 1 and min(parameter.flatten(1).shape) >= MIN_MATRIX_SIDE:
            muon_parameters.append(parameter)
        else:
            adam_parameters.append(parameter)
    return [Muon(muon_parameters, learning_rate), Adam(adam_parameters, learning_rate, fused=True)]


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move the singular values towards 1 by iterating X <- aX + (bG + cGG)X, with G = XX^T."""
    row_count, column_count = matrix.shape
    if row_count > column_count:  # the transpose has the smaller Gram matrix
        return _orthogonalize_matrix(matrix.T).T
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    x = matrix / (matrix.norm() + NORM_EPSILON)
    for _ in range(NEWTON_SCHULZ_ITERATION_COUNT):
        gram = x @ x.T
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.addmm(x, polynomial, x, beta=a)
    return x
