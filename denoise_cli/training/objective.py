"""One step's loss: the diffusion paper's Algorithm 1, which at alpha 1 is ordinary supervised training."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from denoise_cli.models.network import Network
from denoise_cli.samplers import diffuse, turn
from denoise_cli.training.examples import Examples
from denoise_cli.training.losses import LOSSES
from denoise_cli.training.recipe import Recipe

Batch = tuple[Tensor, Tensor, Tensor]
"""Noisy and clean examples, and an alpha for each."""


class Batches(Dataset[Batch]):
    """One worker's share of each step's batch. It is the same batch for any number of workers that divides it."""

    def __init__(self, examples: Examples, stream: int, rank: int, workers: int) -> None:
        self.examples, self.stream = examples, stream
        count = -(-examples.recipe.batch // (examples.recipe.views * workers))
        self.places = range(rank * count, (rank + 1) * count)

    def __getitem__(self, step: int) -> Batch:
        recipe, rows = self.examples.recipe, []
        for place in self.places:
            rng = np.random.default_rng([recipe.seed, self.stream, step, place])
            alpha = rng.random() if rng.random() < recipe.interpolated else 1.0
            rows.append((*self.examples.draw(rng), torch.tensor(alpha)))
        noisy, clean, alphas = map(torch.stack, zip(*rows, strict=True))
        return noisy, clean, alphas


class Objective(nn.Module):
    def __init__(self, network: Network, recipe: Recipe, dtype: torch.dtype, teacher: Network | None = None) -> None:
        super().__init__()
        self.network, self.recipe, self.dtype, self.teacher = network, recipe, dtype, teacher

    def forward(self, mosaic: Tensor, clean: Tensor, alpha: Tensor) -> Tensor:
        survey, recipe = self.network.survey(mosaic), self.recipe
        crops = recipe.views + recipe.surveyed
        noisy, clean = (x.unflatten(2, (crops, -1)).transpose(1, 2)[:, : recipe.views] for x in (mosaic, clean))
        if self.teacher:
            # Its result lacks the detail that no network could recover, which would only add noise to the gradient.
            with torch.no_grad():
                clean = self._estimate(noisy, torch.ones_like(alpha), self.teacher.survey(mosaic), self.teacher)
        start, inner = clean, alpha < 1
        if self.recipe.own_states and inner.any():
            # A sampler never has the clean picture, only its own earlier estimate, made from another side.
            with torch.no_grad():
                first = turn(
                    self._estimate(turn(noisy[inner], 7), torch.ones_like(alpha[inner]), survey[inner]), 7, back=True
                )
            start = clean.index_put((inner,), first)
        estimate = self._estimate(diffuse(start, noisy, alpha.view(-1, 1, 1, 1, 1)), alpha, survey)
        return LOSSES[self.recipe.loss](*(x.flatten(0, 1) for x in (estimate, clean, noisy)))

    def _estimate(self, views: Tensor, alpha: Tensor, survey: Tensor, network: Network | None = None) -> Tensor:
        x = views.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        clip = self.recipe.picture_clip / len(survey)  # The loss is a mean over the pictures.
        estimate: Tensor = x - (network or self.network)(x, alpha, survey, self.dtype, clip)
        return estimate.view(views.shape)
