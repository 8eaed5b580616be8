"""PNG of every colour type and depth, still or animated."""

import itertools
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from denoise_cli.images import apng, png_chunks
from denoise_cli.images.atomic import atomic_write
from denoise_cli.images.frame import Frame, packed_rows
from denoise_cli.images.metadata import Metadata
from denoise_cli.images.output import PALETTE_NOTE, Output
from denoise_cli.images.picture import Picture
from denoise_cli.images.png_chunks import SIGNATURE, Chunk

_SAMPLES = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_PALETTE, _UP_FILTER, _CHUNK_SIZE = 3, 2, 2**20
_REWRITTEN = b"IHDR IDAT IEND acTL fcTL fdAT iDOT dSIG".split()


class PngPicture(Picture):
    def _open(self) -> list[Frame]:
        with self.path.open("rb") as file:
            kind, width, height, self._bits, colour_type = struct.unpack(">12x4sIIBB", file.read(26))
        if kind != b"IHDR" or colour_type not in _SAMPLES or self._bits not in (1, 2, 4, 8, 16):
            raise ValueError("its header is not valid")
        self._check_size(height, width)
        self._data = self.path.read_bytes()
        self._chunks, self._trailer = png_chunks.read_chunks(self._data)
        self.metadata = png_chunks.read_metadata(self._chunks)
        self._first_pixels = [chunk.kind for chunk in self._chunks].index(b"IDAT")
        early = dict(self._chunks[: self._first_pixels])
        samples = _SAMPLES[colour_type]
        transparency = bytes(early.get(b"tRNS", b"")) if samples % 2 else b""
        self._palette = bytes(early[b"PLTE"]) if colour_type == _PALETTE else b""
        self._key = b"" if self._palette else transparency
        frame = Frame.plain(height, width, samples + bool(transparency), self._bits, measured=not self.metadata.cicp)
        self._animation = apng.Animation(self._chunks, frame) if b"acTL" in early else None
        if self._palette and self._palette[::3] == self._palette[1::3] == self._palette[2::3] and not self.icc:
            frame = replace(frame, samples=frame.samples - 2, colours=1)
        if self._animation is None:
            return [frame]
        self.metadata.plays = self._animation.plays
        return [replace(frame, seconds=patch.seconds) for patch in self._animation.patches]

    def _decode(self, index: int) -> np.ndarray:
        pixels = self._animation.decode(index) if self._animation else png_chunks.decode_pixels(self._data)
        return pixels[..., 2:] if self._palette and self._frames[0].colours == 1 else pixels

    def _rewrite(self, output: Output) -> None:
        before, after = (
            [kept for chunk in chunks if (kept := self._carried(chunk))]
            for chunks in (self._chunks[: self._first_pixels], self._chunks[self._first_pixels :])
        )
        bits = output.frames[0].bits
        if self._palette:
            output.notes.append(PALETTE_NOTE)
        elif not self._key:
            bits = self._bits
        elif not self._animation:
            bits, frame = self._bits, output.frames[0]
            keyed = replace(frame, samples=frame.colours, alpha=False)
            output = replace(output, frames=[keyed], pixels=map(self._keyed, output.pixels))
        _write(output, before, after, bits, self.metadata.plays)
        output.file.write(self._trailer)

    def _carried(self, chunk: Chunk) -> Chunk | None:
        """A chunk as the new file needs it, where a palette, or an animation's colour key, has become samples."""
        if chunk.kind in _REWRITTEN:
            return None
        if self._palette and chunk.kind == b"bKGD":
            colour = self._palette[3 * int.from_bytes(chunk.body) :][: self._frames[0].colours]
            return Chunk(chunk.kind, np.array(list(colour), ">u2").tobytes()) if colour else None
        expanded = self._palette or (self._key and self._animation)
        return None if expanded and chunk.kind in (b"PLTE", b"tRNS", b"hIST", b"sBIT") else chunk

    def _keyed(self, pixels: np.ndarray) -> np.ndarray:
        """The colours alone, with any opaque pixel that has landed on the colour key moved one level off it."""
        colours, step = pixels[..., :-1], self._frames[0].top // (2**self._bits - 1)
        key = np.frombuffer(self._key, ">u2") & 2**self._bits - 1
        levels = colours if step == 1 else (colours.astype(np.uint16) + step // 2) // step
        colours[(levels == key).all(axis=2) & (pixels[..., -1] != 0), -1] = (key[-1] ^ 1) * step
        return colours


def _compressed(pixels: np.ndarray, bits: int) -> Iterator[memoryview]:
    """Pixel data in chunk-sized pieces. One fixed filter and libdeflate are far faster than libpng at any setting."""
    rows = pixels.reshape(len(pixels), -1)
    rows = packed_rows(rows, bits) if bits < 8 else np.ascontiguousarray(rows, f">u{bits // 8}").view(np.uint8)
    filtered: Any = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _UP_FILTER, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    del rows
    # Handed a buffer, the codec returns a view of it and so makes no copy.
    room: Any = np.empty(filtered.size * 65 // 64 + 256, np.uint8)
    data = memoryview(imagecodecs.deflate_encode(filtered, 1, out=room))
    return (data[start : start + _CHUNK_SIZE] for start in range(0, len(data), _CHUNK_SIZE))


def _pixel_chunks(output: Output, bits: int, plays: int) -> Iterator[Chunk]:
    if timed := sum(frame.seconds is not None for frame in output.frames):
        yield Chunk(b"acTL", struct.pack(">II", timed, plays))
    sequence = itertools.count()
    for index, (frame, pixels) in enumerate(output.each()):
        if frame.seconds is not None:
            yield apng.control_chunk(frame, frame.seconds, next(sequence))
        for piece in _compressed(pixels, bits):
            yield Chunk(b"fdAT", next(sequence).to_bytes(4) + piece) if index else Chunk(b"IDAT", piece)


def _write(output: Output, before: list[Chunk], after: list[Chunk], bits: int, plays: int) -> None:
    frame = output.frames[0]
    header = Chunk(b"IHDR", struct.pack(">IIBB3x", frame.width, frame.height, bits, _COLOUR_TYPES[frame.samples]))
    output.file.write(SIGNATURE)
    chunks = itertools.chain([header], before, _pixel_chunks(output, bits, plays), after, [Chunk(b"IEND", b"")])
    png_chunks.write_chunks(output.file, chunks)


def write(output: Output, metadata: Metadata) -> None:
    _write(output, list(png_chunks.metadata_chunks(metadata, output.notes)), [], output.frames[0].bits, metadata.plays)


def write_array(target: Path, pixels: np.ndarray, icc: bytes | None = None) -> None:
    """Write uint8 or uint16 pixels as a plain PNG. A profile made for other channels, such as CMYK, is left out."""
    if pixels.dtype not in (np.uint8, np.uint16):
        raise TypeError(f"a PNG holds uint8 or uint16, not {pixels.dtype}")
    pixels = np.atleast_3d(pixels)
    frame = Frame.plain(pixels.shape[0], pixels.shape[1], pixels.shape[2], 8 * pixels.itemsize)
    profile = icc if icc and icc[16:20] == (b"RGB " if frame.colours == 3 else b"GRAY") else b""
    with atomic_write(target) as temporary, temporary.open("xb") as file:
        write(Output(file, target, [frame], iter([pixels]), None, []), Metadata(icc=profile))


open_file = PngPicture
