"""Limits the gradient that one picture sends to the weights.

A few pictures, mostly smooth ones under heavy noise, would otherwise make up half of a batch's gradient.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.linalg import vector_norm

from denoise_cli.models.layers import Kernel, is_inner


class _Clip(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, limit: float, groups: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        context.limit, context.groups = limit, groups
        return tensors

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        parts = [gradient.unflatten(0, (context.groups, -1)) for gradient in gradients]
        sizes = [vector_norm(part, dim=(1, 2, 3, 4)) for part in parts if is_inner(part[0])]
        size = vector_norm(torch.stack([parts[0].new_zeros(context.groups), *sizes]), dim=0)
        shares = (context.limit / size).clamp(max=1)
        return None, None, *((part * shares.view(-1, *[1] * (part.ndim - 1))).flatten(0, 1) for part in parts)


def clipped[Name: Hashable](kernels: Mapping[Name, Kernel], limit: float) -> dict[Name, Kernel]:
    """The same kernels. Each group's gradients shrink together until the inner ones have a norm within `limit`."""
    (groups,) = {kernel.groups for kernel in kernels.values()}
    parts = iter(_Clip.apply(limit, groups, *(part for k in kernels.values() for part in (k.weight, k.bias))))
    return {name: replace(kernel, weight=next(parts), bias=next(parts)) for name, kernel in kernels.items()}
