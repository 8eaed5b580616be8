"""What a file's header says about its pixels, and the few operations on pixels that formats share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Plane:
    """One thing to denoise."""

    shape: tuple[int, ...]
    """(H, W) or (H, W, 3)."""
    dtype: np.dtype[Any]
    white: float | None
    """Full scale where the format fixes it, or None where the range must be measured from the data."""
    series: int
    """Planes with the same number are one channel of one stack, and share an intensity scale."""
    scientific: bool
    """Whether the values are measurements, whose mean must be kept."""


@dataclass(frozen=True)
class Frame:
    """One stored raster. Decoded, it is (height, width, samples): colours first, and brighter is always larger."""

    height: int
    width: int
    samples: int
    colours: int
    """How many samples are denoised: 1 for grey, 3 for RGB, 4 for CMYK, any number if `separate`."""
    dtype: np.dtype[Any]
    bits: int
    """The bits in use of each decoded sample. Fewer than 8 are stretched to 8."""
    alpha: bool = False
    """Whether the sample after the colours is opacity."""
    premultiplied: bool = False
    separate: bool = False
    measured: bool = False
    """Whether the values may fill any part of their type's range."""
    scientific: bool = False
    channel: tuple[int, ...] = ()
    reduced: bool = False
    """Whether this is a thumbnail or a pyramid level of another frame."""
    seconds: float | None = None
    """How long the frame shows in an animation."""

    @classmethod
    def plain(cls, height: int, width: int, samples: int, bits: int = 8, **fields: Any) -> Self:
        """A frame of grey, grey and alpha, RGB or RGBA, by its number of samples."""
        dtype = np.dtype(np.uint8 if bits <= 8 else np.uint16)
        return cls(height, width, samples, 1 if samples < 3 else 3, dtype, max(bits, 8), samples % 2 == 0, **fields)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.samples

    @property
    def top(self) -> int:
        """The largest unsigned value."""
        return (1 << self.bits) - 1

    @property
    def opaque(self) -> int:
        return 1 if self.dtype.kind == "f" else self.top

    @property
    def parts(self) -> list[int | slice]:
        """The samples of each plane."""
        if self.separate or self.colours < 3:
            return list(range(self.colours))
        return [slice(0, 3), *range(3, self.colours)]

    @property
    def is_one_plane(self) -> bool:
        return self.samples == self.colours and len(self.parts) == 1

    def plane(self, part: int | slice, series: int) -> Plane:
        shape = (self.height, self.width) if isinstance(part, int) else (self.height, self.width, 3)
        unknown = self.measured and self.dtype != np.uint8
        scientific = self.scientific or self.separate or (unknown and self.colours == 1)
        return Plane(shape, self.dtype, None if unknown else float(self.top), series, scientific)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of stored pixels as they are displayed under an EXIF orientation."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def bands(pixels: np.ndarray) -> Iterator[slice]:
    """Runs of rows small enough that a float copy of one stays in the cache."""
    rows = max(1, 2**17 // pixels[0].size)
    return (slice(top, top + rows) for top in range(0, len(pixels), rows))


def copy_samples(target: np.ndarray, source: np.ndarray, visible: np.ndarray | None = None) -> None:
    """Copy (H, W, samples) to or from part of a wider pixel. NumPy is five times slower left to loop over samples."""
    for rows in bands(target):
        for sample in range(target.shape[2]):
            where = True if visible is None else visible[rows] != 0
            np.copyto(target[rows, :, sample], source[rows, :, sample], where=where)


def for_codec(pixels: np.ndarray) -> np.ndarray:
    """Contiguous pixels, with no sample axis if they are grey."""
    return pixels.ravel().reshape(pixels.shape[:2] if pixels.shape[2] == 1 else pixels.shape)


def packed_rows(rows: np.ndarray, bits: int) -> np.ndarray:
    """Rows of samples as rows of bytes, `bits` to a sample. Under 8 bits, samples come stretched to 0-255."""
    if bits < 8:
        step = 255 // (2**bits - 1)
        rows = ((rows.astype(np.uint16) + step // 2) // step).astype(np.uint8)
    spread = np.unpackbits(rows.astype(rows.dtype.newbyteorder(">"))[..., None].view(np.uint8), axis=-1)
    return np.packbits(spread[..., -bits:].reshape(len(rows), -1), axis=1)
