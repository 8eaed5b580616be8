"""A convolution with what surrounds it, fused into one pass where the backend can."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Layer = Callable[..., Tensor]
"""Called as a `Kernel` is."""


@dataclass(frozen=True)
class Kernel:
    """A convolution's weights, ready to be applied."""

    weight: Tensor
    bias: Tensor
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    relu: bool = False
    groups: int = 1

    def __call__(self, x: Tensor, total: Tensor | None = None) -> Tensor:
        """With `total`, the sum of the two. It may be written over `total`, which saves a pass over memory."""
        arguments = (x, self.weight.to(x.dtype), self.bias.to(x.dtype))
        geometry = ([self.padding] * 2, [self.stride] * 2, [self.dilation] * 2, self.groups)
        if not _fusable(x):
            y = F.conv2d(*arguments, self.stride, self.padding, self.dilation, self.groups)
            y = y.relu_() if self.relu else y
            return y if total is None else y.add_(total)
        ops = torch.ops.mkldnn
        fused: Tensor = (
            ops._convolution_pointwise(*arguments, *geometry, "relu" if self.relu else "none", [], "")
            if total is None
            else ops._convolution_pointwise_.binary(total, *arguments, *geometry, "add", None, None, [], None)
        )
        return fused


def is_inner(weight: Tensor) -> bool:
    """Whether it has the shape of a convolution from features to features."""
    return weight.ndim == 4 and min(weight.shape[:2]) > 12


def _fusable(x: Tensor) -> bool:
    if not (torch.is_inference_mode_enabled() and x.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    return x.dtype == torch.float32 or (x.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


class Conv(nn.Conv2d):
    """Keeps the size unless it has a stride."""

    bias: Tensor
    padding: tuple[int, ...]

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, (kernel // 2) * dilation * (stride == 1), dilation)

    def forward(self, x: Tensor, relu: bool = False) -> Tensor:
        return Kernel(self.weight, self.bias, self.stride[0], self.padding[0], self.dilation[0], relu)(x)


class Residual(nn.Module):
    """Convolution, ReLU, convolution, added to the input."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.first, self.second = Conv(width, width, kernel), Conv(width, width, kernel)

    def forward(self, x: Tensor) -> Tensor:
        return self.second.forward(self.first(x, relu=True)).add_(x)


def shuffled(x: Tensor, groups: int) -> Tensor:
    """A pixel shuffle of channels in the order (group, row, column, feature): a plain copy, far faster than torch's."""
    count, _, height, width = x.shape
    cells = x.unflatten(1, (groups, 2, 2, -1)).permute(0, 5, 2, 6, 3, 1, 4)
    pixels: Tensor = cells.reshape(count, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)
    return pixels


def unshuffled(x: Tensor, groups: int) -> Tensor:
    count, _, height, width = x.shape
    cells = x.reshape(count, groups, -1, height // 2, 2, width // 2, 2).permute(0, 3, 5, 1, 4, 6, 2)
    return cells.flatten(3).contiguous().permute(0, 3, 1, 2)
