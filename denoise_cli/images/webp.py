"""WebP: lossy or lossless, still or animated."""

import io
import struct
from collections.abc import Iterator

import imagecodecs
import numpy as np

from denoise_cli.images import exif
from denoise_cli.images.frame import Frame, for_codec
from denoise_cli.images.metadata import Metadata
from denoise_cli.images.output import Output
from denoise_cli.images.picture import Picture

QUALITY = 95
_CODED = (b"ALPH", b"VP8 ", b"VP8L")
_ALPHA = 0x10
_FLAGS = {b"ICCP": 0x20, b"EXIF": 0x08, b"XMP ": 0x04, b"ANIM": 0x02}
_REPLACE_CANVAS = b"\x02"

Chunks = dict[bytes, bytes]


def _read_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = 0
    while position < len(data):
        kind, size = struct.unpack_from("<4sI", data, position)
        if position + 8 + size > len(data):
            raise ValueError("it ends inside a chunk")
        yield kind, data[position + 8 : position + 8 + size]
        position += 8 + size + size % 2


def _joined(chunks: Chunks) -> bytes:
    return b"".join(struct.pack("<4sI", kind, len(body)) + body + bytes(len(body) % 2) for kind, body in chunks.items())


def _size_field(frame: Frame) -> bytes:
    return (frame.width - 1).to_bytes(3, "little") + (frame.height - 1).to_bytes(3, "little")


class WebpPicture(Picture):
    def _open(self) -> list[Frame]:
        self._data = self.path.read_bytes()
        end = 8 + int.from_bytes(self._data[4:8], "little")
        if end > len(self._data):
            raise ValueError("it is shorter than its header says")
        chunks = list(_read_chunks(self._data[12:end]))
        named, patches = dict(chunks), [body for kind, body in chunks if kind == b"ANMF"]
        self._kept = {kind: body for kind, body in chunks if kind not in (*_CODED, b"VP8X", b"ANMF")}
        self._lossless = all(b"VP8L" in coded for coded in [dict(_read_chunks(p[16:])) for p in patches] or [named])
        self.metadata = Metadata(icc=named.get(b"ICCP", b""), xmp=named.get(b"XMP ", b""))
        exif.attach(self.metadata, named.get(b"EXIF", b""))
        self.metadata.other += ["private WebP chunks"] * bool(self._kept.keys() - _FLAGS.keys())
        height, width, alpha = _canvas(named)
        self._check_size(height, width)
        if not patches:
            return [Frame.plain(height, width, 3 + alpha)]
        from PIL import WebPImagePlugin

        self.metadata.plays = int.from_bytes(named[b"ANIM"][4:6], "little")
        self._player = WebPImagePlugin.WebPImageFile(io.BytesIO(self._data))
        samples = len(self._player.getbands())
        return [Frame.plain(height, width, samples, seconds=int.from_bytes(p[12:15], "little") / 1e3) for p in patches]

    def _decode(self, index: int) -> np.ndarray:
        if self._frames[index].seconds is None:
            return np.asarray(imagecodecs.webp_decode(self._data, hasalpha=self._frames[index].alpha))
        self._player.seek(index)
        return np.array(self._player)

    def _rewrite(self, output: Output) -> None:
        _write(output, self._kept, output.quality_or(100 if self._lossless else QUALITY))


def _canvas(chunks: Chunks) -> tuple[int, int, bool]:
    """Height, width and whether there is alpha."""
    if header := chunks.get(b"VP8X"):
        size = int.from_bytes(header[4:10], "little")
        return (size >> 24) + 1, (size & 0xFFFFFF) + 1, bool(header[0] & _ALPHA)
    if header := chunks.get(b"VP8L"):
        fields = int.from_bytes(header[1:5], "little")
        return (fields >> 14 & 0x3FFF) + 1, (fields & 0x3FFF) + 1, bool(fields >> 28 & 1)
    width, height = struct.unpack_from("<HH", chunks.get(b"VP8 ", b""), 6)
    return height & 0x3FFF, width & 0x3FFF, False


def _coded(pixels: np.ndarray, quality: int) -> bytes:
    """The chunks that code one frame. For lossless coding the level is effort, not quality."""
    level, method = (25, 0) if quality == 100 else (quality, 2)
    data = imagecodecs.webp_encode(for_codec(pixels), level, lossless=quality == 100, method=method)
    return _joined({kind: body for kind, body in _read_chunks(bytes(data[12:])) if kind in _CODED})


def _write(output: Output, chunks: Chunks, quality: int) -> None:
    file, first = output.file, output.frames[0]
    file.write(b"RIFF\0\0\0\0WEBP")
    if chunks or first.alpha:
        flags = sum(_FLAGS.get(kind, 0) for kind in chunks) + _ALPHA * first.alpha
        file.write(_joined({b"VP8X": struct.pack("<I", flags) + _size_field(first)}))
    early: Chunks = {kind: chunks[kind] for kind in (b"ICCP", b"ANIM") if kind in chunks}
    file.write(_joined(early))
    for frame, pixels in output.each():
        coded = _coded(pixels, quality)
        if b"ANIM" in chunks:
            duration = round(1e3 * (frame.seconds or 0)).to_bytes(3, "little")
            coded = _joined({b"ANMF": bytes(6) + _size_field(frame) + duration + _REPLACE_CANVAS + coded})
        file.write(coded)
    file.write(_joined({kind: body for kind, body in chunks.items() if kind not in early}))
    size = file.tell() - 8
    file.seek(4)
    file.write(struct.pack("<I", size))


def write(output: Output, metadata: Metadata) -> None:
    chunks = {
        b"ICCP": metadata.icc,
        b"EXIF": exif.completed(metadata, output.notes, resolution=True),
        b"XMP ": metadata.xmp,
    }
    if output.frames[-1].seconds is not None:
        chunks[b"ANIM"] = struct.pack("<IH", 0, min(metadata.plays, 0xFFFF))
    _write(output, {kind: body for kind, body in chunks.items() if body}, output.quality_or(QUALITY))


open_file = WebpPicture
