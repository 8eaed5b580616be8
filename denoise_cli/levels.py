"""Maps a picture's own values to the networks' range of about 0 to 1, and results back to the picture's type."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from denoise_cli.images import Plane

SAMPLES = 1 << 15
OUTLIERS = 0.2
"""Per cent of the values, at each end, that do not count towards the range."""
SHOWN = (-1.5, 3.0)
"""The network sees values beyond these as these."""


@dataclass(frozen=True)
class Levels:
    black: float = 0.0
    span: float = 1.0
    keep_mean: bool = False
    """A measurement keeps its mean. A photo need not: noise that was clipped at black has shifted it."""
    ceiling: float | None = None
    """Where the format allows less than the type does, results stay between 0 and this."""

    def normalise(self, values: Tensor) -> Tensor:
        """As the network is shown them, in fp32. Values that are not finite become black or the limits."""
        if not values.is_floating_point() and self.black == 0 and torch.iinfo(values.dtype).max <= self.span:
            return values.float().div_(self.span)
        return ((widen(values) - self.black).div_(self.span).nan_to_num_(0).clamp_(*SHOWN)).float()

    def display(self, pixels: np.ndarray) -> np.ndarray:
        """In 8 bits, to be looked at."""
        return (self.normalise(torch.from_numpy(pixels.copy())).clamp_(0, 1) * 255).round_().to(torch.uint8).numpy()

    def store(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        """Rounds and clips for `dtype`. May change `values`."""
        if self.ceiling is not None:
            values = values.clamp_(0, self.ceiling)
        if not dtype.is_floating_point:
            limits = torch.iinfo(dtype)
            values = values.round_().clamp_(float(limits.min), float(limits.max - (limits.max >> 53)))
        return values.to(dtype)


def widen(values: Tensor) -> Tensor:
    """As floats that hold them exactly."""
    return values.to(torch.float32 if values.dtype.itemsize <= 2 or values.dtype == torch.float32 else torch.float64)


def sample_values(pixels: np.ndarray) -> np.ndarray:
    """Finite values from all over a plane. The stride is odd, so that it does not lock on to a sensor's pattern."""
    stride = int((pixels.shape[0] * pixels.shape[1] / SAMPLES) ** 0.5) | 1
    values = pixels[::stride, ::stride].astype(np.float64).ravel()
    return values[np.isfinite(values)]


def choose_levels(samples: Iterable[np.ndarray], plane: Plane) -> Levels:
    """The range that the format fixes; else the type's usual one if the values fill it; else their own."""
    if plane.white is not None or plane.dtype == np.uint8:
        return Levels(0.0, plane.white or 255.0, plane.scientific, plane.white)
    values = np.concatenate(list(samples))
    if not values.size:
        return Levels()
    low, middle, high = np.percentile(values, [OUTLIERS, 50, 100 - OUTLIERS], method="nearest").tolist()
    if low == high:
        low, high = float(values.min()), float(values.max())
    usual = 1.0 if plane.dtype.kind == "f" else float(np.iinfo(plane.dtype).max)
    # Noise that was never clipped can reach well outside the usual range, but the picture itself stays inside.
    inside = plane.dtype.kind != "i" and low >= -0.75 * usual and high <= 1.75 * usual and 0 <= middle <= usual
    if inside and high - low >= usual / (3 if plane.scientific else 8):
        return Levels(0.0, usual, plane.scientific or plane.dtype.kind == "f")
    return Levels(low, high - low or 1.0, keep_mean=True)


class MeanKeeper:
    """Holds a plane's tiles unrounded until all are in, then shifts them so that each channel has its old mean."""

    def __init__(self, levels: Levels) -> None:
        self.levels = levels
        self._tiles: list[tuple[Tensor, Tensor]] = []
        self._removed = torch.zeros((), dtype=torch.float64)
        self._count = torch.zeros((), dtype=torch.int64)

    def add(self, values: Tensor, noise: Tensor) -> None:
        """Both are (height, width, channels). Outliers, and values that are not finite, are left as they are."""
        low, high = (self.levels.black + limit * self.levels.span for limit in SHOWN)
        shown = (values > low) & (values < high)
        removed = (noise * shown).to(values.dtype).mul_(self.levels.span)
        self._tiles.append((values - removed, shown))
        self._removed = self._removed + removed.sum((0, 1), dtype=torch.float64)
        self._count = self._count + shown.sum((0, 1))

    def stored(self, dtype: torch.dtype) -> Iterator[Tensor]:
        if not self._tiles:
            return
        offset = (self._removed / self._count.clamp(min=1)).to(self._tiles[0][0].dtype)
        if not dtype.is_floating_point:
            stride = int(self._count[0]) // SAMPLES | 1
            sample = torch.cat([tile.flatten(0, 1)[::stride] for tile, _ in self._tiles])
            offset = offset + self._rounding_shift(sample + offset, dtype)
        while self._tiles:
            tile, shown = self._tiles.pop(0)
            yield self.levels.store(tile.add_(offset * shown), dtype)

    def _rounding_shift(self, sample: Tensor, dtype: torch.dtype) -> Tensor:
        """Rounding and clipping move the mean of a picture of a few counts a pixel. Bisection finds the way back."""
        shift = torch.zeros_like(sample[0])
        for halving in range(1, 11):
            excess = (widen(self.levels.store(sample + shift, dtype)) - sample).mean(0)
            if excess.abs().max() < 0.005:
                break
            shift -= excess.sign() * 0.5**halving
        return shift
