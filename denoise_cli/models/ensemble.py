"""The network of "Denoising Single Images by Feature Ensemble Revisited", section 3.

The paper gives no widths and not every kernel size; these land near its 846 k parameters.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from denoise_cli.models.layers import Conv, Residual
from denoise_cli.models.network import Network
from denoise_cli.models.survey import WIDTH, Survey

GAIN = 4
"""The centred input is multiplied by this, and the output, which is fainter, is divided by its square."""
USUAL_LEVEL = -3.0
"""The logarithm of the noise level at which the survey leaves those two scales as they are."""


class ResidualAggregation(nn.Module):
    """RFA: residual blocks of three kernel sizes side by side, summed, then a convolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.outputs = width
        self.blocks = nn.ModuleList(Residual(width, kernel) for kernel in (1, 3, 5))
        self.join = Conv(width, width, 3)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.join(sum(block(x) for block in self.blocks))
        return y


class MultiActivation(nn.Module):
    """MFE: ReLU, Swish and Mish of the same features, each followed by a convolution, concatenated."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.outputs = 3 * width
        self.convs = nn.ModuleList(Conv(width, width, kernel) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([conv(y) for conv, y in zip(self.convs, (F.relu(x), F.silu(x), F.mish(x)), strict=True)], 1)


class CascadedAggregation(nn.Module):
    """MCA: a path of one convolution and a path of five, each ending in a multi-activation, then a convolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.outputs = width
        self.shallow = nn.Sequential(Conv(width, width, 3), MultiActivation(width, 1))
        self.cascade = nn.ModuleList(Conv(width, width, kernel) for kernel in (7, 5, 3, 3))
        self.deep = nn.Sequential(Conv(width, width, 1), MultiActivation(width, 1))
        self.join = Conv(6 * width, width, 3)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for conv in self.cascade:
            y = conv(y, relu=True)
        joined: Tensor = self.join(torch.cat([self.shallow(x), self.deep(y)], 1))
        return joined


class DenseResidual(nn.Module):
    """DRFE: three residual blocks, each fed by all before it, concatenated, then a convolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.outputs = width
        self.blocks = nn.ModuleList(Residual(width) for _ in range(3))
        self.join = Conv(3 * width, width, 3)

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for block in self.blocks:
            features.append(block(sum(features) / len(features)))
        y: Tensor = self.join(torch.cat(features[1:], 1))
        return y


MODULES = {"rfa": ResidualAggregation, "mfe": MultiActivation, "mca": CascadedAggregation, "drfe": DenseResidual}


@dataclass(frozen=True)
class EnsembleConfig:
    width: int = 48
    modules: tuple[str, ...] = tuple(MODULES)
    survey: bool = False

    def __post_init__(self) -> None:
        if not (1 <= self.width <= 512 and self.modules and set(self.modules) <= set(MODULES)):
            raise ValueError(f"width is 1 to 512, and modules are some of {', '.join(MODULES)}")


class Ensemble(Network):
    architecture = "ensemble"
    Config = EnsembleConfig
    reach = 3 + 8 + 2  # the initial block, the cascade, the merge

    def __init__(self, config: EnsembleConfig) -> None:
        super().__init__(config)
        width = config.width
        self.floats_per_pixel = 22 * width
        self.initial = nn.ModuleList([Conv(3, width, 5), Conv(width, width, 3), Conv(width, width, 1)])
        branches = {name: MODULES[name](width) for name in config.modules}
        self.branches = nn.ModuleDict(branches)
        self.merge = Conv(sum(branch.outputs for branch in branches.values()), 3, 3, dilation=2)
        for layer in self.modules():
            if isinstance(layer, Conv):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
                nn.init.zeros_(layer.bias)
        nn.init.zeros_(self.merge.weight)
        if config.survey:
            self.surveyor = Survey(sparsity=True)
            last = nn.Linear(WIDTH, 2 * width + self.merge.in_channels)
            self.modulate = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.SiLU(), last)
            for parameter in last.parameters():
                nn.init.zeros_(parameter)

    def forward(
        self, x: Tensor, alpha: Tensor, survey: Tensor, dtype: torch.dtype = torch.float32, clip: float = 0
    ) -> Tensor:
        centred = (x - 0.5) * GAIN
        if self.surveyor is None:
            noise: Tensor = self.merge(self._branches(self._widened(self.initial[0](centred).to(dtype))))
            return noise.to(x.dtype) / GAIN**2

        # Differences enter, and the noise leaves, in units of the noise level. The rest sets gains and shifts.
        survey = survey.repeat_interleave(len(x) // len(survey), 0)
        level: Tensor = survey[:, :1] - USUAL_LEVEL
        rows = self.modulate(torch.cat([level, survey[:, 1:]], 1)).to(dtype)[..., None, None]
        gain, shift, last_gain = rows.split([self.config.width] * 2 + [self.merge.in_channels], 1)
        scale, first = level.exp()[..., None, None], self.initial[0]
        weight, padded = first.get_parameter("weight"), F.pad(centred, (2, 2, 2, 2), "replicate")
        differences = F.conv2d(padded, weight - weight.mean((2, 3), keepdim=True))
        tones = F.conv2d(F.avg_pool2d(padded, 5, 1), weight.sum((2, 3), keepdim=True), first.get_parameter("bias"))
        features = self._widened(tones.addcdiv(differences, scale).to(dtype))
        noise = self.merge.forward(self._branches(shift.addcmul(features, 1 + gain)).mul_(1 + last_gain))
        return noise.to(x.dtype) * (scale / GAIN**2)

    def _widened(self, features: Tensor) -> Tensor:
        widened: Tensor = self.initial[2](self.initial[1](features))
        return widened

    def _branches(self, features: Tensor) -> Tensor:
        return torch.cat([branch(features) for branch in self.branches.values()], 1)
