"""One step's loss: the diffusion paper's Algorithm 1, which at alpha 1 is ordinary supervised training."""

import torch
from torch import Tensor, nn

from denoise_cli.models.network import Network
from denoise_cli.samplers import diffuse, turn
from denoise_cli.training.losses import LOSSES
from denoise_cli.training.recipe import Recipe


class Objective(nn.Module):
    def __init__(self, network: Network, recipe: Recipe, dtype: torch.dtype, teacher: Network | None = None) -> None:
        super().__init__()
        self.network, self.recipe, self.dtype, self.teacher = network, recipe, dtype, teacher

    def forward(self, mosaic: Tensor, clean: Tensor, alpha: Tensor, inner: Tensor | None = None) -> Tensor:
        """`inner` lists the pictures whose alpha may be under 1. Finding them here would make a GPU wait."""
        survey, recipe = self.network.survey(mosaic), self.recipe
        crops = recipe.views + recipe.surveyed
        noisy, clean = (x.unflatten(2, (crops, -1)).transpose(1, 2)[:, : recipe.views] for x in (mosaic, clean))
        if self.teacher:
            # Its result lacks the detail that no network could recover, which would only add noise to the gradient.
            with torch.no_grad():
                clean = self._estimate(noisy, torch.ones_like(alpha), self.teacher.survey(mosaic), self.teacher)
        start, inner = clean, (alpha < 1).nonzero()[:, 0] if inner is None else inner
        if self.recipe.own_states and len(inner):
            # A sampler never has the clean picture, only its own earlier estimate, made from another side.
            with torch.no_grad():
                first = turn(
                    self._estimate(turn(noisy[inner], 7), torch.ones_like(alpha[inner]), survey[inner]), 7, back=True
                )
            start = clean.index_copy(0, inner, first)
        estimate = self._estimate(diffuse(start, noisy, alpha.view(-1, 1, 1, 1, 1)), alpha, survey)
        return LOSSES[self.recipe.loss](*(x.flatten(0, 1) for x in (estimate, clean, noisy)))

    def _estimate(self, views: Tensor, alpha: Tensor, survey: Tensor, network: Network | None = None) -> Tensor:
        x = views.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        clip = self.recipe.picture_clip / len(survey)  # The loss is a mean over the pictures.
        estimate: Tensor = x - (network or self.network)(x, alpha, survey, self.dtype, clip)
        return estimate.view(views.shape)
