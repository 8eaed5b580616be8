"""Limits the gradient that one picture sends to the weights.

A few pictures, mostly smooth ones under heavy noise, would otherwise make up half of a batch's gradient.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from denoise_cli.models.layers import Kernel, is_inner

Name = TypeVar("Name", bound=Hashable)


class _Clip(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, limit: float, *tensors: Tensor) -> tuple[Tensor, ...]:
        context.limit = limit
        return tensors

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        size = torch.nn.utils.get_total_norm([gradient for gradient in gradients if is_inner(gradient)])
        share = (context.limit / size).clamp(max=1)
        return None, *(gradient * share for gradient in gradients)


def clipped(kernels: Mapping[Name, Kernel], limit: float) -> dict[Name, Kernel]:
    """The same kernels. Their gradients shrink together until those of the inner ones have a norm within `limit`."""
    parts = iter(_Clip.apply(limit, *(part for kernel in kernels.values() for part in (kernel.weight, kernel.bias))))
    return {name: replace(kernel, weight=next(parts), bias=next(parts)) for name, kernel in kernels.items()}
