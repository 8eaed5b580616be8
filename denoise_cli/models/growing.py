"""Starts a wider or deeper U-Net from a trained one, with the same results."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from denoise_cli.models.layers import Residual
from denoise_cli.models.unet import UNet

SIZES = ("widths", "down", "up")


def enlarged(config: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """`config` with each size raised to the one wanted. The number of levels cannot change."""
    sizes = (key for key in SIZES if key in config and len(wanted.get(key, ())) == len(config[key]))
    return {**config, **{key: tuple(map(max, config[key], wanted[key], strict=True)) for key in sizes}}


def _corner(large: Tensor, small: Tensor) -> Tensor:
    return large[tuple(map(slice, small.shape))]


def _modulation(network: UNet, values: Tensor) -> dict[tuple[str, int], Tensor]:
    """The rows of `modulate`, by the module that they act on, and 1 for a shift."""
    names = {module: name for name, module in network.named_modules()}
    convs = [network.head, *[block.first for block in network.blocks] * 2]
    parts = values.split([conv.out_channels for conv in convs])
    return {
        (names[conv], i > len(network.blocks)): part for i, (conv, part) in enumerate(zip(convs, parts, strict=True))
    }


@torch.no_grad()
def grow(large: UNet, small: UNet) -> None:
    """Puts `small` into the fresh `large`. New channels and blocks keep their random weights, but nothing old reads
    them yet.
    """
    trained = dict(small.named_modules())
    experts = dict(zip(small.convs, small.experts, strict=False))
    own_experts = dict(zip(large.convs, large.experts, strict=False))
    for name, module in large.named_modules():
        old = trained.get(name)
        if old is None and isinstance(module, Residual):
            module.second.weight.zero_()
            module.second.bias.zero_()
        elif isinstance(old, nn.Conv2d | nn.ConvTranspose2d) and isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            module.weight.narrow(int(old.transposed), 0, old.out_channels).zero_()
            for new, values in zip(module.parameters(), old.parameters(), strict=True):
                _corner(new, values).copy_(values)
            if experts:
                new, values = (
                    table[conv].unflatten(2, (-1, conv.weight.shape[1]))
                    for table, conv in ((own_experts, module), (experts, old))
                )
                _corner(new, values).copy_(values)
        elif module is large.modulate:
            for new, values in zip(module.parameters(), small.modulate.parameters(), strict=True):
                rows = _modulation(large, new)
                for key, part in _modulation(small, values).items():
                    _corner(rows[key], part).copy_(part)
        elif isinstance(old, nn.Linear):
            module.load_state_dict(old.state_dict())
