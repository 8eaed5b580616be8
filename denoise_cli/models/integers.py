"""Convolutions in 8-bit integers, which run nearly twice as fast as fp32 with AVX2.

Their ranges come from a chart of the harshest contrasts, never from a tile, so that tiling stays exact.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional as F

from denoise_cli.models.layers import Kernel, Layer

LARGEST_WEIGHT = 63
"""Without VNNI, two products are summed in 16 bits, which leaves 7 for a weight."""
HEADROOM = 0.6
"""Of the chart's range. Pictures come near it so rarely that finer steps gain more than clipping loses."""


@cache
def _chart() -> Tensor:
    """Random black and white cells, and random pure colours, of four sizes."""
    generator = torch.Generator().manual_seed(0)
    cells = [
        torch.rand(1, colours, n, n, generator=generator).round() for colours, n in ((1, 16), (3, 8), (1, 4), (3, 2))
    ]
    a, b, c, d = (F.interpolate(part, 32).expand(1, 3, 32, 32) for part in cells)
    return torch.cat([torch.cat([a, b], 3), torch.cat([c, d], 3)], 2).contiguous(memory_format=torch.channels_last)


class IntegerKernel:
    """Reads floats within ±`reads`, or bytes that span 0 to `reads`. Writes bytes up to `writes`, or else floats."""

    def __init__(self, kernel: Kernel, reads: float, writes: float | None, from_floats: bool) -> None:
        self.zero = 128 * from_floats
        self.step = reads / (255 - self.zero)
        steps = kernel.weight.abs().amax((1, 2, 3)).clamp(min=1e-20) / LARGEST_WEIGHT
        weight = (kernel.weight / steps[:, None, None, None]).round_().to(torch.int8).contiguous()
        geometry = ([kernel.stride] * 2, [kernel.padding] * 2, [kernel.dilation] * 2, 1)
        packed = torch.ops.onednn.qconv_prepack(weight, steps, self.step, self.zero, *geometry, None)
        self._before = (self.step, self.zero, packed, steps, torch.zeros_like(steps, dtype=torch.long))
        self._after = (kernel.bias, *geometry, *((writes / 255, 0, None) if writes else (1.0, 0, torch.float32)))
        self._activation: tuple[object, ...] = ("relu" if kernel.relu else "none", [], "")

    def __call__(self, x: Tensor, total: Tensor | None = None) -> Tensor:
        if self.zero:
            x = torch.add(self.zero + 0.5, x, alpha=1 / self.step).clamp_(0, 255).to(torch.int16).to(torch.uint8)
        convolve = torch.ops.onednn.qconv2d_pointwise
        y: Tensor = (
            convolve(x, *self._before, *self._after, *self._activation)
            if total is None
            else convolve.binary(x, *self._before, total, *self._after, 1.0, 0, "sum", 1.0, *self._activation)
        )
        return y


def in_integers[Name: Hashable](
    kernels: Mapping[Name, Kernel],
    chains: Sequence[Sequence[Name]],
    run: Callable[[Mapping[Name, Layer], Tensor], Tensor],
) -> dict[Name, Layer]:
    """`kernels`, with those in `chains` replaced. Within a chain each feeds the next through a ReLU, in bytes."""
    ranges: dict[Name, float] = {}

    def measure(name: Name, x: Tensor, total: Tensor | None = None) -> Tensor:
        ranges[name] = max(HEADROOM * float(x.abs().max()), 1e-6)
        return kernels[name](x, total)

    layers: dict[Name, Layer] = dict(kernels)
    measuring = {name: partial(measure, name) for chain in chains for name in chain}
    if not run(layers | measuring, _chart()).isfinite().all():
        return layers  # Rounding would hide that the weights are damaged.
    for chain in chains:
        for name, writes in zip(chain, [*map(ranges.get, chain[1:]), None], strict=True):
            layers[name] = IntegerKernel(kernels[name], ranges[name], writes, from_floats=name == chain[0])
    return layers


@cache
def integers_work() -> bool:
    """torch promises nothing about these operators, and some builds lack them. This tries the largest sum."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    kernel, x = Kernel(torch.ones(16, 16, 1, 1), torch.zeros(16)), torch.ones(1, 2, 2, 16).permute(0, 3, 1, 2)
    try:
        hidden = IntegerKernel(kernel, 1, 16, from_floats=True)(x)
        return torch.allclose(IntegerKernel(kernel, 16, None, from_floats=False)(hidden, x.clone()), 257 * x)
    except AttributeError, RuntimeError, TypeError:
        return False
