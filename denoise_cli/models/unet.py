"""The U-Net of "Real-World Denoising via Diffusion Model", conditioned on the step and on the picture's noise."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_cli.models.layers import Conv, Residual, Tail, per_channel
from denoise_cli.models.network import Network
from denoise_cli.models.survey import Survey
from denoise_cli.tiling import Box, within

EMBEDDING = 64
TONES = 4
"""How many of the head's channels see the level of the picture. The rest see only differences between neighbours."""


@dataclass(frozen=True)
class UNetConfig:
    widths: tuple[int, ...] = (32, 64, 80)
    """Channels at a half, a quarter, ... of the picture's size."""
    down: tuple[int, ...] = (1, 1, 0)
    """Residual blocks at each level on the way down."""
    up: tuple[int, ...] = (1, 1, 2)
    """Residual blocks at each level on the way up."""
    survey: bool = True
    stepwise: bool = True

    def __post_init__(self) -> None:
        if not 1 <= len(self.widths) == len(self.down) == len(self.up) <= 6:
            raise ValueError("widths, down and up need one entry for each level, of 1 to 6")
        if not (all(TONES < w <= 1024 for w in self.widths) and all(0 <= n <= 8 for n in self.down + self.up)):
            raise ValueError(f"a level has {TONES + 1} to 1024 channels, and 0 to 8 blocks each way")


class UNet(Network):
    """Nothing runs at full size, and nothing looks beyond `reach`: no normalisation, attention or pooling.

    Differences enter, and the noise leaves, in units of the surveyed noise level, so that faint and heavy noise look
    alike inside. The survey and the step also set a gain and a shift in every block.
    """

    architecture = "unet"
    Config = UNetConfig

    def __init__(self, config: UNetConfig) -> None:
        super().__init__(config)
        widths = config.widths
        levels = list(zip(widths, config.down, config.up, strict=True))
        self.stepwise = config.stepwise
        self.multiple = 2 ** len(widths)
        cells = 1  # Followed back from the tail: each block needs two more cells of its level on every side.
        self._margins = []
        for depth, up in enumerate(config.up):
            self._margins.append(-(-cells // 2) if depth else cells)
            cells = self._margins[-1] + 2 * up
        for down in reversed(config.down):
            cells = 2 * (cells + 2 * down)
        self.reach = cells + 1
        self.floats_per_pixel = widths[0] // 2 + 16

        self.surveyor = Survey(EMBEDDING) if config.survey else None
        self.embed = nn.Sequential(nn.Linear(EMBEDDING + 2, EMBEDDING), nn.SiLU())
        self.modulated = [w for w, down, _ in levels for _ in range(down)]
        self.modulated += [w for w, _, up in reversed(levels) for _ in range(up)]
        self.modulate = nn.Linear(EMBEDDING, 2 * sum(self.modulated) + widths[0])
        self.head = nn.Conv2d(3, widths[0], 4, 2, bias=False)
        self.encoder = nn.ModuleList(nn.ModuleList(Residual(w) for _ in range(down)) for w, down, _ in levels)
        self.decoder = nn.ModuleList(nn.ModuleList(Residual(w) for _ in range(up)) for w, _, up in levels)
        self.shrink = nn.ModuleList(Conv(a, b, 2, 2) for a, b in pairwise(widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2, bias=False) for a, b in pairwise(widths))
        self.tail = Tail(widths[0])
        for parameter in (*self.modulate.parameters(), *self.tail.parameters()):
            nn.init.zeros_(parameter)

    def survey(self, samples: Tensor) -> Tensor:
        if self.surveyor is None:
            return F.pad(samples.new_full((len(samples), 1), -2.0), (0, EMBEDDING - 1))
        rows: Tensor = self.surveyor(samples)
        return rows

    def forward(
        self, x: Tensor, alpha: Tensor, survey: Tensor, dtype: torch.dtype = torch.float32, kept: Box | None = None
    ) -> Tensor:
        level = survey[:, :1]
        step = 2 * (1 - alpha[:, None]) * self.stepwise
        rows = self.modulate(self.embed(torch.cat([level + 3.5, survey[:, 1:], step, step.sign()], 1)))
        head_gain, gains, shifts = rows.split([self.head.out_channels, *[sum(self.modulated)] * 2], 1)
        modulation = zip((1 + gains).split(self.modulated, 1), shifts.split(self.modulated, 1), strict=True)
        units = F.pad((-level).exp().expand_as(head_gain[:, TONES:]), (TONES, 0), value=4)

        features = self._enter(x, (1 + head_gain) * units).to(dtype)
        skips = []
        for depth, blocks in enumerate(self.encoder):
            if depth:
                skips.append(features)
                features = self.shrink[depth - 1](features)
            for block in blocks:  # type: ignore[attr-defined]
                features = block(features, next(modulation), reuse=True)

        kept = kept or (slice(0, x.shape[2]), slice(0, x.shape[3]))
        held = (slice(0, x.shape[2]), slice(0, x.shape[3]))
        for depth, blocks in reversed(list(enumerate(self.decoder))):
            for block in blocks:  # type: ignore[attr-defined]
                features = block(features, next(modulation), reuse=True)
            if depth:  # On the way up, less and less of a tile's margin can still reach what is kept.
                needed = _cells(kept, 2 ** (depth + 1), self._margins[depth])
                weight = self.grow[depth - 1].get_parameter("weight").to(dtype)
                features = F.conv_transpose2d(features[..., *within(needed, held)], weight, stride=2)
                held = _doubled(needed)
                features = features.add_(skips.pop()[..., *held])
        noise = self.tail.scaled(features, level.exp())
        return noise[..., *within(kept, _doubled(held))].to(x.dtype)

    def _enter(self, x: Tensor, gain: Tensor) -> Tensor:
        """The head, always in fp32: half precision cannot hold the faint differences that it amplifies."""
        tones, differences = self.head.weight[:TONES], self.head.weight[TONES:]
        weight = torch.cat([tones, differences - differences.mean((2, 3), keepdim=True)])
        bias = -0.5 * weight.sum((1, 2, 3))
        x = F.pad(x, (1, 1, 1, 1), "reflect")
        if len(gain) == 1:
            return F.conv2d(x, weight * gain[0, :, None, None, None], bias * gain[0], 2)
        return F.conv2d(x, weight, bias, 2) * per_channel(gain)


def _cells(box: Box, size: int, margin: int) -> Box:
    """The cells of `size` pixels that cover a box, with `margin` more on every side."""
    rows, columns = (slice(max(0, span.start // size - margin), -(-span.stop // size) + margin) for span in box)
    return rows, columns


def _doubled(box: Box) -> Box:
    rows, columns = (slice(2 * span.start, 2 * span.stop) for span in box)
    return rows, columns
