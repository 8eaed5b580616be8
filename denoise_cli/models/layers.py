"""A convolution with what surrounds it, fused into one pass where the backend can."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def per_channel(rows: Tensor) -> Tensor:
    return rows[:, :, None, None]


class Conv(nn.Conv2d):
    """`relu(conv(x) * gain + shift)`, each part optional. Keeps the size unless it has a stride."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, (kernel // 2) * dilation * (stride == 1), dilation)

    def forward(self, x: Tensor, relu: bool = False, gain_shift: tuple[Tensor, Tensor] | None = None) -> Tensor:
        assert self.bias is not None
        weight, bias = self.weight, self.bias
        if gain_shift and len(gain_shift[0]) == 1:  # One picture's modulation folds into the weights.
            gain, shift = gain_shift[0][0], gain_shift[1][0]
            weight, bias, gain_shift = weight * gain[:, None, None, None], bias * gain + shift, None
        arguments = (x, weight.to(x.dtype), bias.to(x.dtype))
        if not gain_shift and _fusable(x):
            y: Tensor = torch.ops.mkldnn._convolution_pointwise(
                *arguments, *self._geometry(), "relu" if relu else "none", [], ""
            )
            return y
        y = F.conv2d(*arguments, self.stride, self.padding, self.dilation)
        if gain_shift:
            y = torch.addcmul(per_channel(gain_shift[1]).to(y.dtype), y, per_channel(gain_shift[0]).to(y.dtype))
        return y.relu_() if relu else y

    def add_to(self, total: Tensor, x: Tensor) -> Tensor:
        """`total + conv(x)`. It may be written over `total`, which saves a buffer and a pass over memory."""
        if not _fusable(x):
            return self.forward(x).add_(total)
        assert self.bias is not None
        arguments = (total, x, self.weight.to(x.dtype), self.bias.to(x.dtype), *self._geometry())
        y: Tensor = torch.ops.mkldnn._convolution_pointwise_.binary(*arguments, "add", None, None, [], None)
        return y

    def _geometry(self) -> tuple[object, ...]:
        return self.padding, self.stride, self.dilation, self.groups


def _fusable(x: Tensor) -> bool:
    if not (torch.is_inference_mode_enabled() and x.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    return x.dtype == torch.float32 or (x.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


class Residual(nn.Module):
    """Convolution, ReLU, convolution, added to the input."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.first, self.second = Conv(width, width, kernel), Conv(width, width, kernel)

    def forward(self, x: Tensor, gain_shift: tuple[Tensor, Tensor] | None = None, reuse: bool = False) -> Tensor:
        """With `reuse`, the caller has no more need of `x`."""
        hidden = self.first(x, relu=True, gain_shift=gain_shift)
        return self.second.add_to(x, hidden) if reuse else self.second.forward(hidden).add_(x)
