"""Describes a whole picture's noise from small samples of it.

Within one tile, fine texture and noise can look alike; across the picture they do not. Each sample is reduced to its
energy in bands of frequency and colour, and learned attention picks the samples that show the noise best.
"""

import math

import torch
from torch import Tensor, nn

BLOCK = 16
"""Side of the square samples."""
WIDTH = 64
HEADS = 4
RINGS = (1, 2, 4, 6, 9, 12)
FLOOR = 0.25 / 255
"""Energy below this amplitude counts as none."""


def _transforms() -> tuple[Tensor, Tensor, Tensor]:
    """Opponent colours, the cosine transform, and the average over each ring's axial and diagonal frequencies."""
    colours = nn.functional.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]), dim=1)
    index = torch.arange(BLOCK)
    cosines = nn.functional.normalize(torch.cos(math.pi * index[:, None] * (index + 0.5) / BLOCK), dim=1)
    far, near = torch.maximum(index[:, None], index), torch.minimum(index[:, None], index)
    band = 2 * torch.bucketize(far, torch.tensor(RINGS), right=True) + (2 * near >= far) - 2
    bands = (band.reshape(-1, 1) == torch.arange(2 * len(RINGS))).float()
    return colours, cosines, bands / bands.sum(0)


def _sparsity(blocks: Tensor, opponent: Tensor) -> Tensor:
    """Text can have the spectrum of noise, but its energy is in a few pixels, and many neighbours are equal."""

    def at(gap: int) -> Tensor:
        across = opponent[..., gap:] - opponent[..., :-gap]
        finest = (across[..., gap:, :] - across[..., :-gap, :]).abs().flatten(3) + FLOOR
        unevenness = 0.5 * finest.square().mean(3).log() - 2 * finest.sqrt().mean(3).log()
        ties = (blocks[..., gap:] == blocks[..., :-gap]).float().mean((2, 3, 4))
        return torch.cat([2 * unevenness - 0.7, 3 * ties[..., None]], -1)

    near, far = at(1), at(4)
    # Noise that was enlarged by repeating pixels has equal neighbours too, but few a little further on.
    return far.where((near[..., 3:] > 3 * 0.45) & (far[..., 3:] < 3 * 0.15), near)


class Survey(nn.Module):
    """Gives `WIDTH` numbers per picture; the first is the logarithm of its noise level."""

    colours: Tensor
    cosines: Tensor
    bands: Tensor

    def __init__(self, sparsity: bool) -> None:
        super().__init__()
        self.sparsity = sparsity
        for name, value in zip(("colours", "cosines", "bands"), _transforms(), strict=True):
            self.register_buffer(name, value, persistent=False)
        features = 3 * 2 * len(RINGS) + 3 + 2 + 4 * sparsity
        self.sample = nn.Sequential(nn.Linear(features, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH + HEADS))
        self.picture = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH))

    def forward(self, mosaic: Tensor) -> Tensor:
        blocks = mosaic.unfold(2, BLOCK, BLOCK).unfold(3, BLOCK, BLOCK).flatten(2, 3).transpose(1, 2)
        opponent = (self.colours @ blocks.flatten(3)).view(blocks.shape)
        energy = (self.cosines @ opponent @ self.cosines.T).square().flatten(3) @ self.bands
        level = 0.5 * (energy[..., 4:].mean((2, 3)) + (4 * FLOOR) ** 2).log()
        spectrum = 0.5 * (energy.flatten(2) + FLOOR**2).log() - level[..., None]
        clipped = ((blocks == 0) | (blocks == 1)).float().mean((2, 3, 4))
        overall = torch.stack([level + 3.5, 3 * clipped], -1)
        features = [0.7 * spectrum, 3 * blocks.mean((3, 4)) - 1, overall]
        hidden = self.sample(torch.cat([*features, _sparsity(blocks, opponent)] if self.sparsity else features, -1))
        attention = (2 * hidden[..., :HEADS]).softmax(1)
        pooled = (attention[..., None] * hidden[..., HEADS:].unflatten(-1, (HEADS, -1))).sum(1).flatten(1)
        rows = self.picture(pooled)
        noise_level = (attention[..., 0] * level).sum(1) + rows[:, 0]
        return torch.cat([noise_level.clamp(-7, 0)[:, None], rows[:, 1:]], 1)
