"""A file or an array as the planes that are denoised one at a time, each with the scale of its values."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from denoise_cli.errors import UsageError
from denoise_cli.images import Plane
from denoise_cli.levels import Levels, choose_levels, sample_values

SAMPLED_PLANES = 8
MOST_CHANNELS = 16


class ScaledPlanes:
    """The planes of one series (one channel, over depth and time) share one scale, so that a stack cannot flicker."""

    def __init__(self, planes: Sequence[Plane], read: Callable[[int], np.ndarray]) -> None:
        self.planes, self._read = planes, read
        self._levels: dict[int, Levels] = {}
        self._lock = threading.Lock()
        self._members: dict[int, list[int]] = defaultdict(list)
        for index, plane in enumerate(planes):
            self._members[plane.series].append(index)

    def read(self, index: int) -> tuple[np.ndarray, Levels]:
        plane, pixels = self.planes[index], self._read(index)
        with self._lock:
            if plane.series not in self._levels:
                members = self._members[plane.series]
                chosen = members[:: -(-len(members) // SAMPLED_PLANES)]
                samples = (sample_values(pixels if i == index else self._read(i)) for i in chosen)
                self._levels[plane.series] = choose_levels(samples, plane)
        return pixels, self._levels[plane.series]


def guess_axes(array: np.ndarray) -> str:
    """Y and X are the picture's, S is colour and alpha, C is separate channels, and any other letter is a stack's."""
    last = array.shape[-1]
    if array.ndim == 2 or last > MOST_CHANNELS or (last > 4 and last >= min(array.shape[-3:-1])):
        return "Z" * (array.ndim - 2) + "YX"
    is_photo = last in (3, 4) or (last == 2 and array.dtype == np.uint8)
    return "Z" * (array.ndim - 3) + ("YXS" if is_photo else "YXC")


def array_planes(array: np.ndarray, axes: str | None) -> tuple[list[Plane], list[np.ndarray]]:
    """What the planes of an array are, and views of them. Alpha is in none of them."""
    if array.ndim < 2 or array.dtype.kind not in "uif" or array.itemsize > 8:
        raise UsageError(
            f"expected a picture of integers or floats, got an array of {array.dtype} with shape {array.shape}"
        )
    axes = (axes or guess_axes(array)).upper()
    if len(axes) != array.ndim or axes.count("Y") != 1 or axes.count("X") != 1 or axes.count("S") > 1:
        raise UsageError(
            f"axes {axes!r} do not fit shape {array.shape}; give one letter for each, as in 'ZCYX' or 'YXS'"
        )
    inner = [axes.index(letter) for letter in "YXS" if letter in axes]
    outer = [letter for letter in axes if letter not in "YXS"]
    moved = np.moveaxis(array, inner, range(len(outer), array.ndim))
    if "S" in axes:
        moved = moved[..., :3] if moved.shape[-1] > 2 else moved[..., 0]
    planes, views = [], []
    series: dict[Any, int] = {}
    for place in np.ndindex(moved.shape[: len(outer)]) if array.size else ():
        view = moved[place]
        channel = tuple(index for index, letter in zip(place, outer, strict=True) if letter == "C")
        scientific = view.ndim == 2 and (array.dtype != np.uint8 or math.prod(moved.shape[: len(outer)]) > 1)
        planes.append(Plane(view.shape, view.dtype, None, series.setdefault(channel, len(series)), scientific))
        views.append(view)
    return planes, views
