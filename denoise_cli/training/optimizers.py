"""Muon on the inner convolutions with AdamW on the rest, or the papers' Adam on everything."""

from collections.abc import Iterable

import torch
from torch import Tensor

from denoise_cli.models.network import Network
from denoise_cli.training.recipe import Recipe

MOMENTUM = 0.95


def orthogonalise(matrix: Tensor) -> Tensor:
    """Brings every singular value near 1, by five Newton-Schulz steps.

    The steps run on the Gram matrix, which for a 3×3 convolution is a ninth of the size, and in fp32.
    `torch.optim.Muon` does neither, and its bf16 is emulated on many processors.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    total = None
    for remaining in range(4, -1, -1):
        factor = torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        factor.diagonal().add_(3.4445)
        total = factor if total is None else factor @ total
        if remaining:
            gram = factor @ gram @ factor
    assert total is not None
    return total @ matrix


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised, and scaled so that it takes AdamW's learning rates."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                gradient = weight.grad.permute(0, 2, 3, 1).flatten(1)
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(gradient)
                momentum = self.state[weight]["momentum"].lerp_(gradient, 1 - MOMENTUM)
                update = orthogonalise(gradient.lerp(momentum, MOMENTUM))
                values = weight.permute(0, 2, 3, 1).mul_(1 - group["lr"] * group["weight_decay"])
                values.sub_(update.reshape(values.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)


def make_optimizers(network: Network, recipe: Recipe) -> list[torch.optim.Optimizer]:
    if recipe.optimizer == "adam":
        return [torch.optim.AdamW(network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay)]
    inner = network.inner_weights()
    rest = [p for p in network.parameters() if not any(p is weight for weight in inner)]
    return [
        Muon(inner, recipe.learning_rate, recipe.weight_decay),
        torch.optim.AdamW(rest, recipe.learning_rate, (0.9, 0.98), weight_decay=recipe.weight_decay),
    ]
