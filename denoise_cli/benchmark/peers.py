"""Other denoisers, for timing only: the networks have their published shapes and random weights."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from denoise_cli.device import DTYPES, reuse_buffers
from denoise_cli.models.integers import in_integers
from denoise_cli.models.layers import Kernel, Layer

BASELINE = "ffdnet"
TUNED = "ffdnet-tuned"
"""The baseline's shape with this project's precision, memory layout and allocator."""
OPENCV = "opencv-nl-means"


def peer_names() -> list[str]:
    return [BASELINE, TUNED, "dncnn", *[OPENCV] * bool(find_spec("cv2"))]


def _plain(inputs: int, width: int, outputs: int, depth: int) -> list[nn.Module]:
    sizes = [inputs, *[width] * (depth - 1), outputs]
    layers: list[nn.Module] = []
    for a, b in pairwise(sizes):
        layers += [nn.Conv2d(a, b, 3, padding=1), nn.ReLU(inplace=True)]
    return layers[:-1]


def peer_network(name: str) -> nn.Module:
    if name == "dncnn":
        return nn.Sequential(*_plain(3, 64, 3, 20))
    return nn.Sequential(nn.PixelUnshuffle(2), *_plain(12, 96, 12, 12), nn.PixelShuffle(2))


@torch.inference_mode()
def _ffdnet_in_integers(network: nn.Sequential) -> Layer:
    convs = [layer for layer in network if isinstance(layer, nn.Conv2d)]
    kernels = {c: Kernel(c.weight, c.get_parameter("bias"), padding=1, relu=c is not convs[-1]) for c in convs}

    def run(layers: Mapping[nn.Conv2d, Layer], x: torch.Tensor) -> torch.Tensor:
        x = network[0](x)
        for conv in convs:
            x = layers[conv](x)
        return network[-1:].forward(x)  # type: ignore[no-any-return]

    return partial(run, in_integers(kernels, [convs], run))


def peer_call(name: str, pixels: np.ndarray, device: torch.device, precision: str) -> Callable[[], object]:
    """A network is timed on a tensor that is already in place: no conversion, and no file work."""
    if name == OPENCV:
        import cv2

        return lambda: cv2.fastNlMeansDenoisingColored(pixels, None, 10, 10)
    layout = torch.contiguous_format
    if name == TUNED:
        reuse_buffers()
        layout = torch.channels_last
    dtype = DTYPES["fp32" if precision == "int8" else precision]
    network = peer_network(name).to(device, dtype, memory_format=layout)  # type: ignore[call-overload]
    if precision == "int8":
        network = _ffdnet_in_integers(network)
    even = torch.from_numpy(pixels[len(pixels) % 2 :, pixels.shape[1] % 2 :])
    x = (even.permute(2, 0, 1)[None] / 255).to(device, dtype).contiguous(memory_format=layout)
    return torch.inference_mode()(lambda: float(network(x)[0, 0, 0, 0]))  # Reading a value waits for the device.
