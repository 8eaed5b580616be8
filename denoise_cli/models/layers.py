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
        weight, bias = self._weights()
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
        arguments = (total, x, *(part.to(x.dtype) for part in self._weights()), *self._geometry())
        y: Tensor = torch.ops.mkldnn._convolution_pointwise_.binary(*arguments, "add", None, None, [], None)
        return y

    def _weights(self) -> tuple[Tensor, Tensor]:
        assert self.bias is not None
        return self.weight, self.bias

    def _geometry(self) -> tuple[object, ...]:
        return self.padding, self.stride, self.dilation, self.groups


class Tail(Conv):
    """From features at half size to RGB at full size: a convolution and a pixel shuffle.

    Its outputs are computed with colour last, which makes the shuffle a plain copy, eight times as fast as torch's.
    """

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs, 2 * 2 * 3, 3)

    def _weights(self) -> tuple[Tensor, Tensor]:
        order = [4 * colour + place for place in range(4) for colour in range(3)]
        weight, bias = super()._weights()
        return weight[order].contiguous(memory_format=torch.channels_last), bias[order]

    def scaled(self, x: Tensor, scale: Tensor) -> Tensor:
        """`scale` has one number for each of the batch, or one for all."""
        gain = scale.expand(-1, self.out_channels)
        cells = self.forward(x, gain_shift=(gain, torch.zeros_like(gain))).permute(0, 2, 3, 1)
        count, height, width, _ = cells.shape
        pixels = cells.unflatten(3, (2, 6)).transpose(2, 3).reshape(count, 2 * height, 2 * width, 3)
        picture: Tensor = pixels.permute(0, 3, 1, 2)
        return picture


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
