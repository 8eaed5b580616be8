"""Scores the network on fixed examples made from the held-out pictures, through the same path that users run."""

from dataclasses import dataclass

import numpy as np
import torch

from denoise_cli.denoiser import Denoiser
from denoise_cli.levels import Levels
from denoise_cli.metrics import psnr
from denoise_cli.training.data import Shelves
from denoise_cli.training.examples import Examples
from denoise_cli.training.recipe import Recipe

COUNT = 96
CEILING = 55.0
"""An untouched clean picture scores infinity, which would swamp the mean."""


@dataclass(frozen=True)
class Verdict:
    scores: dict[str, float]
    """`psnr` weighs the kinds as training does; `psnr_KIND` is each on its own."""
    samples: np.ndarray
    """Rows of noisy, denoised and target pictures."""


class Validation:
    def __init__(self, recipe: Recipe, held_out: Shelves) -> None:
        source = Examples(recipe, held_out, min(2 * recipe.crop, 256), 1)
        self.shares = source.shares
        count = min(COUNT // len(self.shares), 32, max(2, recipe.steps) if not recipe.minutes else COUNT)
        self.examples = {
            kind: [source.draw(np.random.default_rng([index, *kind.encode()]), kind) for index in range(count)]
            for kind in self.shares
        }

    def __call__(self, denoiser: Denoiser) -> Verdict:
        scores, columns = {}, []
        for kind, examples in self.examples.items():
            noisy, clean = (torch.stack(side) for side in zip(*examples, strict=True))
            results = np.stack([denoiser(x.permute(1, 2, 0).numpy(), levels=Levels()) for x in noisy])
            denoised = torch.from_numpy(results).permute(0, 3, 1, 2)
            scores[f"psnr_{kind}"] = float(psnr(denoised, clean).clamp(max=CEILING).mean())
            columns += list(torch.cat([noisy, denoised, clean], 2)[: max(1, 7 // len(self.examples))])
        overall = sum(share * scores[f"psnr_{kind}"] for kind, share in self.shares.items())
        sheet = (torch.cat(columns, 2).nan_to_num().clamp(0, 1) * 255).round().to(torch.uint8)
        return Verdict({"psnr": overall, **scores}, sheet.permute(1, 2, 0).numpy())
