"""Other denoisers, for timing only: the networks have their published shapes and random weights."""

from collections.abc import Callable
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from denoise_cli.device import DTYPES, reuse_buffers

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


def peer_call(name: str, pixels: np.ndarray, device: torch.device, precision: str) -> Callable[[], object]:
    """A network is timed on a tensor that is already in place: no conversion, and no file work."""
    if name == OPENCV:
        import cv2

        return lambda: cv2.fastNlMeansDenoisingColored(pixels, None, 10, 10)
    layout = torch.contiguous_format
    if name == TUNED:
        reuse_buffers()
        layout = torch.channels_last
    network = peer_network(name).to(device, DTYPES[precision], memory_format=layout)  # type: ignore[call-overload]
    even = torch.from_numpy(pixels[len(pixels) % 2 :, pixels.shape[1] % 2 :])
    x = (even.permute(2, 0, 1)[None] / 255).to(device, DTYPES[precision]).contiguous(memory_format=layout)
    return torch.inference_mode()(lambda: float(network(x)[0, 0, 0, 0]))  # Reading a value waits for the device.
