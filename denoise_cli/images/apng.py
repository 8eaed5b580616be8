"""Animated PNG: frames that patch a canvas are read as whole pictures."""

import io
import struct
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from denoise_cli.images.frame import Frame
from denoise_cli.images.png_chunks import SIGNATURE, Chunk, decode_pixels, write_chunks

_CONTROL = struct.Struct(">5I2H2B")
_CLEAR, _RESTORE = 1, 2


@dataclass
class _Patch:
    width: int
    height: int
    left: int = 0
    top: int = 0
    seconds: float | None = None
    """None for the picture that stands in for the animation in viewers that cannot play it."""
    disposal: int = _RESTORE
    blends: bool = False
    data: list[bytes | memoryview] = field(default_factory=list)


class Animation:
    def __init__(self, chunks: list[Chunk], frame: Frame) -> None:
        self._frame, self._header = frame, bytes(chunks[0].body)
        self._colours = [chunk for chunk in chunks if chunk.kind in (b"PLTE", b"tRNS")]
        self.patches: list[_Patch] = []
        for kind, body in chunks:
            if kind == b"acTL":
                count, self.plays = struct.unpack(">II", body)
            elif kind == b"fcTL":
                _, width, height, left, top, delay, unit, disposal, blends = _CONTROL.unpack(body)
                if left + width > frame.width or top + height > frame.height:
                    raise ValueError("a frame lies outside the picture")
                self.patches.append(_Patch(width, height, left, top, delay / (unit or 100), disposal, bool(blends)))
            elif kind in (b"IDAT", b"fdAT"):
                if not self.patches:
                    self.patches.append(_Patch(frame.width, frame.height))
                self.patches[-1].data.append(body[4:] if kind == b"fdAT" else body)
        if count != sum(patch.seconds is not None for patch in self.patches):
            raise ValueError("frames are missing")
        self._next = 0

    def decode(self, index: int) -> np.ndarray:
        if index < self._next or not self._next:
            self._canvas, self._next = np.zeros(self._frame.shape, self._frame.dtype), 0
        for patch in self.patches[self._next : index + 1]:
            area = np.s_[patch.top : patch.top + patch.height, patch.left : patch.left + patch.width]
            shown, pixels = self._canvas.copy(), self._pixels(patch)
            shown[area] = self._over(pixels, shown[area]) if patch.blends and self._frame.alpha else pixels
            if patch.disposal != _RESTORE:
                self._canvas[area] = 0 if patch.disposal == _CLEAR else shown[area]
            self._next += 1
        return shown

    def _pixels(self, patch: _Patch) -> np.ndarray:
        still = io.BytesIO()
        still.write(SIGNATURE)
        header = Chunk(b"IHDR", struct.pack(">II", patch.width, patch.height) + self._header[8:])
        write_chunks(still, [header, *self._colours, Chunk(b"IDAT", b"".join(patch.data)), Chunk(b"IEND", b"")])
        return decode_pixels(still.getvalue())

    def _over(self, above: np.ndarray, below: np.ndarray) -> np.ndarray:
        top = np.float32(self._frame.top)
        cover = above[..., -1:] / top
        through = below[..., -1:] / top * (1 - cover)
        colours = (above[..., :-1] * cover + below[..., :-1] * through) / np.maximum(cover + through, 1e-9)
        return np.where(cover == 0, below, np.rint(np.dstack([colours, (cover + through) * top])))


def control_chunk(frame: Frame, seconds: float, sequence: int) -> Chunk:
    """The chunk that makes the next frame replace the whole canvas."""
    delay = Fraction(min(seconds, 65535)).limit_denominator(int(65535 / min(max(seconds, 1), 65535)))
    return Chunk(b"fcTL", _CONTROL.pack(sequence, frame.width, frame.height, 0, 0, *delay.as_integer_ratio(), 0, 0))
