"""Muon on the inner convolutions with AdamW on the rest, or the papers' Adam on everything."""

from collections.abc import Iterable

import torch
from torch import Tensor

from denoise_cli.models.network import Network
from denoise_cli.training.recipe import Recipe

MOMENTUM = 0.95


def orthogonalise(matrices: Tensor) -> Tensor:
    """Brings every singular value of a batch of matrices near 1, by five Newton-Schulz steps.

    The steps run on the Gram matrix, which for a 3×3 convolution is a ninth of the size, and in fp32.
    `torch.optim.Muon` does neither, and its bf16 is emulated on many processors.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    gram = matrices @ matrices.mT
    total = None
    for remaining in range(4, -1, -1):
        factor = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        factor.diagonal(0, 1, 2).add_(3.4445)
        total = factor if total is None else factor @ total
        if remaining:
            gram = factor @ gram @ factor
    assert total is not None
    return total @ matrices


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised, and scaled so that it takes AdamW's learning rates."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__([{"params": list(parameters)}], {"lr": lr, "weight_decay": weight_decay})  # It may be empty.

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike: dict[torch.Size, list[tuple[Tensor, Tensor]]] = {}
            for weight in group["params"]:
                # A convolution's weights are one matrix, and its experts are several.
                values, gradient = (x.permute(0, 2, 3, 1) if x.ndim == 4 else x for x in (weight, weight.grad))
                gradient = gradient.flatten(1) if weight.ndim == 4 else gradient
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(gradient)
                momentum = self.state[weight]["momentum"].lerp_(gradient, 1 - MOMENTUM)
                ahead = gradient.lerp(momentum, MOMENTUM).reshape(-1, *gradient.shape[-2:])
                alike.setdefault(ahead.shape[1:], []).append((values, ahead))
            for shape, members in alike.items():  # One batch for each shape, as a GPU pays by the call.
                weights, aheads = zip(*members, strict=True)
                updates = orthogonalise(torch.cat(aheads)).split([len(ahead) for ahead in aheads])
                for values, update in zip(weights, updates, strict=True):
                    values.mul_(1 - group["lr"] * group["weight_decay"])
                    values.sub_(update.reshape(values.shape), alpha=group["lr"] * 0.2 * max(shape) ** 0.5)


def make_optimizers(network: Network, recipe: Recipe) -> list[torch.optim.Optimizer]:
    if recipe.optimizer == "adam":
        return [torch.optim.AdamW(network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay)]
    inner = network.inner_weights()
    rest = [p for p in network.parameters() if not any(p is weight for weight in inner)]
    return [
        Muon(inner, recipe.learning_rate, recipe.weight_decay),
        torch.optim.AdamW(rest, recipe.learning_rate, (0.9, 0.98), weight_decay=recipe.weight_decay),
    ]
