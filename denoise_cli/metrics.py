"""PSNR and SSIM, on tensors of (..., channels, height, width) whose peak is 1."""

import torch
from torch import Tensor
from torch.nn import functional as F

WINDOW = 11


def decibels(mean_squared_error: Tensor) -> Tensor:
    return -10 * torch.log10(mean_squared_error)


def psnr(result: Tensor, clean: Tensor) -> Tensor:
    """In dB, per picture, over all channels. Infinite for equal pictures."""
    return decibels((result - clean).square().mean((-3, -2, -1)))


def ssim(result: Tensor, clean: Tensor) -> Tensor:
    """Wang's, per picture: a Gaussian window of σ 1.5 on each channel, where it fits wholly inside the picture."""
    planes = torch.stack([result, clean, result * result + clean * clean, result * clean], -3)
    local = planes.flatten(0, -4).contiguous(memory_format=torch.channels_last)
    for axis in (2, 3):
        size = min(WINDOW, local.shape[axis])
        taps = (
            -((torch.arange(size, dtype=local.dtype, device=local.device) - (size - 1) / 2) ** 2) / (2 * 1.5**2)
        ).softmax(0)
        local = F.conv2d(local, taps.view(1, 1, -1, 1).transpose(2, axis).repeat(4, 1, 1, 1), groups=4)
    mean_a, mean_b, squares, product = local.unflatten(0, planes.shape[:-3]).unbind(-3)
    c1, c2 = 0.01**2, 0.03**2
    cross, own = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    similarity: Tensor = (2 * cross + c1) * (2 * (product - cross) + c2) / ((own + c1) * (squares - own + c2))
    return similarity.mean((-3, -2, -1))
