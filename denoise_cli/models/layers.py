"""A convolution with what surrounds it, fused into one pass where the backend can."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def per_channel(rows: Tensor) -> Tensor:
    return rows[:, :, None, None]


class Conv(nn.Conv2d):
    """`relu(conv(x) * gain + shift)`, or `conv(x) + add`. Keeps the size unless it has a stride."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, (kernel // 2) * dilation * (stride == 1), dilation)

    def forward(
        self, x: Tensor, relu: bool = False, add: Tensor | None = None, gain_shift: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        assert self.bias is not None
        weight, bias = self.weight, self.bias
        if gain_shift and len(gain_shift[0]) == 1:  # One picture's modulation folds into the weights.
            gain, shift = gain_shift[0][0], gain_shift[1][0]
            weight, bias, gain_shift = weight * gain[:, None, None, None], bias * gain + shift, None
        weight, bias = weight.to(x.dtype), bias.to(x.dtype)
        if not gain_shift and _fusable(x):
            shape = (self.padding, self.stride, self.dilation, 1)
            fused = torch.ops.mkldnn._convolution_pointwise
            y: Tensor = (
                fused(x, weight, bias, *shape, "relu" if relu else "none", [], "")
                if add is None
                else fused.binary(x, add, weight, bias, *shape, "add", None, None, [], None)
            )
            return y
        y = F.conv2d(x, weight, bias, self.stride, self.padding, self.dilation)
        if gain_shift:
            y = torch.addcmul(per_channel(gain_shift[1]).to(y.dtype), y, per_channel(gain_shift[0]).to(y.dtype))
        if add is not None:
            y = y.add_(add)
        return y.relu_() if relu else y


def _fusable(x: Tensor) -> bool:
    if not (torch.is_inference_mode_enabled() and x.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    return x.dtype == torch.float32 or (x.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


class Residual(nn.Module):
    """Convolution, ReLU, convolution, added to the input."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.first, self.second = Conv(width, width, kernel), Conv(width, width, kernel)

    def forward(self, x: Tensor, gain_shift: tuple[Tensor, Tensor] | None = None) -> Tensor:
        y: Tensor = self.second(self.first(x, relu=True, gain_shift=gain_shift), add=x)
        return y
