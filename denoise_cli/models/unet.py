"""The U-Net of "Real-World Denoising via Diffusion Model", conditioned on the step and on the picture's noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_cli.models.clipping import clipped
from denoise_cli.models.integers import in_integers
from denoise_cli.models.layers import Conv, Kernel, Layer, Residual, is_inner, shuffled, unshuffled
from denoise_cli.models.network import Network, Pass
from denoise_cli.models.survey import WIDTH, Survey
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
    sparsity: bool = True
    """Whether the survey also measures what tells drawn edges from noise."""
    experts: int = 4
    """Further sets of convolution weights, of which the survey mixes each picture's own."""
    stepwise: bool = True

    def __post_init__(self) -> None:
        if not 1 <= len(self.widths) == len(self.down) == len(self.up) <= 6:
            raise ValueError("widths, down and up need one entry for each level, of 1 to 6")
        if not (all(TONES < w <= 1024 for w in self.widths) and all(0 <= n <= 8 for n in self.down + self.up)):
            raise ValueError(f"a level has {TONES + 1} to 1024 channels, and 0 to 8 blocks each way")
        if not 0 <= self.experts <= 16:
            raise ValueError("there are 0 to 16 experts")


class UNet(Network):
    """Nothing runs at full size, and nothing looks beyond `reach`: no normalisation, attention or pooling.

    Differences enter, and the noise leaves, in units of the surveyed noise level, so that faint and heavy noise look
    alike inside. The survey mixes the experts, and with the step it sets a gain and a shift in every block. All of
    that goes into the weights once for each picture, so none of it costs anything per pixel.
    """

    architecture = "unet"
    Config = UNetConfig
    takes_int8 = True
    format_1 = {"sparsity": False, "experts": 0}  # noqa: RUF012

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

        self.surveyor = Survey(config.sparsity) if config.survey else None
        self.embed = nn.Sequential(nn.Linear(WIDTH + 2, EMBEDDING), nn.SiLU())
        self.modulate = nn.Linear(EMBEDDING, 2 * sum(w * (down + up) for w, down, up in levels) + widths[0])
        self.head = nn.Conv2d(3, widths[0], 4, 2, bias=False)
        self.encoder = nn.ModuleList(nn.ModuleList(Residual(w) for _ in range(down)) for w, down, _ in levels)
        self.decoder = nn.ModuleList(nn.ModuleList(Residual(w) for _ in range(up)) for w, _, up in levels)
        self.shrink = nn.ModuleList(Conv(a, b, 2, 2) for a, b in pairwise(widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2, bias=False) for a, b in pairwise(widths))
        self.tail = Conv(widths[0], 3 * 2 * 2, 3)
        for parameter in (*self.modulate.parameters(), *self.tail.parameters()):
            nn.init.zeros_(parameter)

        self._down: list[list[Residual]] = [list(blocks) for blocks in self.encoder]  # type: ignore[call-overload]
        self._up: list[list[Residual]] = [list(blocks) for blocks in self.decoder]  # type: ignore[call-overload]
        self.blocks = [block for blocks in self._down + self._up[::-1] for block in blocks]
        self.convs = [module for module in self.modules() if isinstance(module, nn.Conv2d | nn.ConvTranspose2d)]
        self.router = nn.Linear(WIDTH, config.experts) if config.survey and config.experts else None
        self.experts = nn.ParameterList(
            torch.zeros(config.experts, *conv.weight.flatten(1).shape) for conv in self.convs if self.router
        )

    def inner_weights(self) -> list[nn.Parameter]:
        pairs = zip(self.convs, self.experts, strict=False)
        return super().inner_weights() + [experts for conv, experts in pairs if is_inner(conv.weight)]

    def survey(self, samples: Tensor) -> Tensor:
        if self.surveyor is None:
            return F.pad(samples.new_full((len(samples), 1), -2.0), (0, WIDTH - 1))
        return super().survey(samples)

    def forward(
        self, x: Tensor, alpha: Tensor, survey: Tensor, dtype: torch.dtype = torch.float32, clip: float = 0
    ) -> Tensor:
        kernels, pictures = self._kernels(alpha, survey), len(survey)
        # Each picture has its own weights, so the pictures lie side by side in the channels of grouped convolutions.
        views = x.unflatten(0, (pictures, -1)).permute(1, 3, 4, 0, 2).flatten(3).permute(0, 3, 1, 2)
        noise = self._run(dtype, clipped(kernels, clip) if clip else kernels, views)
        return torch.unflatten(noise, 1, (pictures, 3)).transpose(0, 1).flatten(0, 1)

    def fitted(self, alpha: Tensor, survey: Tensor, dtype: torch.dtype) -> Pass:
        kernels = self._kernels(alpha, survey)
        if dtype != torch.int8:
            return partial(self._run, dtype, kernels)
        # The first level stays in fp32: it carries the noise itself to the tail, which needs more than 8 bits.
        chains = [(block.first, block.second) for blocks in self._down[1:] + self._up[1:] for block in blocks]
        run = partial(self._run, torch.float32)
        return partial(run, in_integers(kernels, chains, run))

    def _mixed(self, survey: Tensor) -> dict[nn.Module, Tensor]:
        """Each convolution's weights for each picture, with the channels that it reads last."""
        weights: dict[nn.Module, Tensor] = {
            conv: conv.weight.permute(0, 2, 3, 1).expand(len(survey), -1, -1, -1, -1) for conv in self.convs
        }
        if self.router:
            shares = 0.5 * self.router(survey).tanh()
            for (conv, weight), experts in zip(weights.items(), self.experts, strict=True):
                weights[conv] = torch.addmm(weight[0].flatten(), shares, experts.flatten(1)).view(weight.shape)
        return weights

    def _kernels(self, alpha: Tensor, survey: Tensor) -> dict[nn.Module, Kernel]:
        """Every convolution, with a group for each picture, and all that depends on the picture folded into it."""
        level, blocks = survey[:, :1], self.blocks
        step = 2 * (1 - alpha[:, None]) * self.stepwise
        rows = self.modulate(self.embed(torch.cat([level + 3.5, survey[:, 1:], step, step.sign()], 1)))
        head_gain, *modulation = rows.split([self.head.out_channels, *[b.first.out_channels for b in blocks] * 2], 1)
        weights, kernels = self._mixed(survey), dict[nn.Module, Kernel]()

        def add(
            conv: nn.Module, weight: Tensor, bias: Tensor, stride: int = 1, padding: int = 0, relu: bool = False
        ) -> None:
            weight, bias = weight.flatten(0, 1).permute(0, 3, 1, 2), bias.expand(len(survey), -1).flatten()
            kernels[conv] = Kernel(weight, bias, stride, padding, relu=relu, groups=len(survey))

        tones, differences = weights[self.head][:, :TONES], weights[self.head][:, TONES:]
        differences = _scaled(differences - differences.mean((2, 3), keepdim=True), (-level).exp())
        head = _scaled(torch.cat([4 * tones, differences], 1), 1 + head_gain)
        add(self.head, head, -0.5 * head.sum((2, 3, 4)), stride=2)
        for block, gain, shift in zip(blocks, modulation, modulation[len(blocks) :], strict=False):
            add(block.first, _scaled(weights[block.first], 1 + gain), block.first.bias * (1 + gain) + shift, 1, 1, True)
            add(block.second, weights[block.second], block.second.bias, padding=1)
        for shrink, grow in zip(self.shrink, self.grow, strict=True):
            add(shrink, weights[shrink], shrink.get_parameter("bias"), stride=2)
            cells = weights[grow].flatten(2).mT.contiguous()  # Transposed, it is a 1×1 convolution and a shuffle.
            add(grow, cells[:, :, None, None], cells.new_zeros(cells.shape[1]))
        tail, shift = (x.unflatten(1, (3, 4)).transpose(1, 2) for x in (weights[self.tail], self.tail.bias[None]))
        add(self.tail, _scaled(tail.flatten(1, 2), level.exp()), shift.flatten(1) * level.exp(), 1, 1)
        return kernels

    def _run(self, dtype: torch.dtype, layers: Mapping[nn.Module, Layer], x: Tensor, kept: Box | None = None) -> Tensor:
        def through(blocks: list[Residual], features: Tensor) -> Tensor:
            for block in blocks:
                features = layers[block.second](layers[block.first](features), features)
            return features

        # The head is always in fp32: half precision cannot hold the faint differences that it amplifies.
        features = through(self._down[0], layers[self.head](F.pad(x, (1, 1, 1, 1), "reflect")).to(dtype))
        skips, pictures = [], x.shape[1] // 3
        for shrink, blocks in zip(self.shrink, self._down[1:], strict=True):
            skips.append(features)
            features = through(blocks, layers[shrink](features))

        held = (slice(0, x.shape[2]), slice(0, x.shape[3]))
        kept = kept or held
        for depth in range(len(skips), 0, -1):
            # On the way up, less and less of a tile's margin can still reach what is kept.
            needed = _cells(kept, 2 ** (depth + 1), self._margins[depth])
            features = through(self._up[depth], features)[..., *within(needed, held)]
            held = _doubled(needed)
            skip = unshuffled(skips.pop()[..., *held], pictures)
            features = shuffled(layers[self.grow[depth - 1]](features, skip), pictures)
        noise = shuffled(layers[self.tail](through(self._up[0], features)), pictures)
        return noise[..., *within(kept, _doubled(held))].to(x.dtype)


def _scaled(weights: Tensor, gains: Tensor) -> Tensor:
    """By a gain for each picture and output channel."""
    return weights * gains[:, :, None, None, None]


def _cells(box: Box, size: int, margin: int) -> Box:
    """The cells of `size` pixels that cover a box, with `margin` more on every side."""
    rows, columns = (slice(max(0, span.start // size - margin), -(-span.stop // size) + margin) for span in box)
    return rows, columns


def _doubled(box: Box) -> Box:
    rows, columns = (slice(2 * span.start, 2 * span.stop) for span in box)
    return rows, columns
