"""PNG's chunks, and the metadata in them."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import imagecodecs
import numpy as np

from denoise_cli.images import exif
from denoise_cli.images.metadata import INCH, Metadata

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_XMP = b"XML:com.adobe.xmp"
_RAW_PROFILE = b"Raw profile type "
_INFLATED_LIMIT = 2**26
# Chunks that another format has no use for: they describe the coding, or say that the colours are sRGB.
_UNREMARKABLE = b"IHDR PLTE IDAT IEND tRNS acTL fcTL fdAT sBIT hIST sPLT bKGD iDOT sRGB".split()
_SRGB_CHROMATICITIES = (31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)


class Chunk(NamedTuple):
    kind: bytes
    body: bytes | memoryview


def read_chunks(data: bytes) -> tuple[list[Chunk], bytes]:
    """Every chunk up to IEND, and the bytes after it. The decoder checks the sums of IDAT, and this all others."""
    chunks: list[Chunk] = []
    view, position = memoryview(data), len(SIGNATURE)
    while not chunks or chunks[-1].kind != b"IEND":
        end = position + 8 + int.from_bytes(view[position : position + 4])
        if end + 4 > len(data):
            raise ValueError("it ends before its last chunk")
        kind = data[position + 4 : position + 8]
        if kind != b"IDAT" and zlib.crc32(view[position + 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise ValueError("a chunk has the wrong checksum")
        chunks.append(Chunk(kind, view[position + 8 : end]))
        position = end + 4
    return chunks, data[position:]


def decode_pixels(data: bytes) -> np.ndarray:
    try:
        return np.atleast_3d(imagecodecs.png_decode(data))
    except imagecodecs.PngError, UnicodeError:
        # The codec's message can be copied from stack memory that is in use again, and reading it crashes Python.
        raise ValueError("its pixels cannot be decoded") from None


def write_chunks(file: BinaryIO, chunks: Iterable[Chunk]) -> None:
    for kind, body in chunks:
        file.writelines([len(body).to_bytes(4), kind, body, zlib.crc32(body, zlib.crc32(kind)).to_bytes(4)])


class _Inflater:
    """Inflates a file's metadata under one cap for all of it."""

    def __init__(self) -> None:
        self._left = _INFLATED_LIMIT

    def __call__(self, data: bytes) -> bytes:
        stream = zlib.decompressobj()
        result = stream.decompress(data, max(self._left, 1))
        self._left -= len(result)
        if not stream.eof:
            raise ValueError("too long or cut")
        return result


def read_metadata(chunks: list[Chunk]) -> Metadata:
    metadata, inflate = Metadata(), _Inflater()
    for kind, body in chunks:
        if kind not in _UNREMARKABLE:
            try:
                _read_chunk(metadata, kind, bytes(body), inflate)
            except ValueError, IndexError, struct.error, zlib.error:
                metadata.other.append(f"damaged {_printable(kind)} chunk")
    if metadata.icc or metadata.cicp:
        metadata.other = [name for name in metadata.other if name not in ("gamma", "chromaticities")]
    exif.attach(metadata, metadata.exif)
    return metadata


def _printable(name: bytes) -> str:
    return ascii(name[:80].decode("latin-1"))[1:-1]


def _read_chunk(metadata: Metadata, kind: bytes, body: bytes, inflate: _Inflater) -> None:
    keyword, _, rest = body.partition(b"\0")
    match kind:
        case b"eXIf":
            metadata.exif = body
        case b"iCCP":
            metadata.icc = inflate(rest[1:])
        case b"cICP":
            metadata.set_cicp(body[0], body[1])
        case b"pHYs":
            x, y, metric = struct.unpack(">IIB", body)
            metadata.set_dpi(*(round(value * INCH * metric, 1) for value in (x, y)))
        case b"gAMA":
            metadata.other += ["gamma"] * (abs(int.from_bytes(body) - 45455) > 100)
        case b"cHRM":
            metadata.other += ["chromaticities"] * (struct.unpack(">8I", body) != _SRGB_CHROMATICITIES)
        case b"tEXt":
            _read_text(metadata, keyword, rest)
        case b"zTXt":
            _read_text(metadata, keyword, inflate(rest[1:]))
        case b"iTXt":
            text = rest[2:].split(b"\0", 2)[2]
            _read_text(metadata, keyword, inflate(text) if rest[0] else text)
        case _:
            metadata.other.append(f"{_printable(kind)} chunk")


def _read_text(metadata: Metadata, keyword: bytes, text: bytes) -> None:
    if keyword.startswith(_RAW_PROFILE):  # ImageMagick's form: a name, a length and hexadecimal digits, on lines.
        _, _, length, digits = text.split(b"\n", 3)
        text = bytes.fromhex(digits.translate(None, b" \n")[: 2 * int(length)].decode())
    name = keyword.removeprefix(_RAW_PROFILE).lower()
    if keyword == _XMP or name == b"xmp":
        metadata.xmp = text
    elif name in (b"exif", b"app1") and text.startswith((exif.PREFIX, b"II", b"MM")):
        metadata.exif = metadata.exif or text
    elif name in (b"iptc", b"8bim") and text.startswith(b"8BIM"):
        metadata.set_resources(text)
    elif name == b"iptc":
        metadata.iptc = text
    elif name == b"comment":
        metadata.comment = text
    else:
        metadata.other.append(f"{_printable(keyword)} text")


def metadata_chunks(metadata: Metadata, notes: list[str]) -> Iterator[Chunk]:
    if metadata.cicp:
        yield Chunk(b"cICP", bytes([*metadata.cicp, 0, 1]))
    if metadata.icc:
        yield Chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc))
    if metadata.dpi:
        yield Chunk(b"pHYs", struct.pack(">IIB", *(round(value / INCH) for value in metadata.dpi), 1))
    if block := exif.completed(metadata, notes):
        yield Chunk(b"eXIf", block)
    if metadata.xmp:
        yield Chunk(b"iTXt", _XMP + bytes(5) + metadata.xmp)
    if resources := metadata.resources():
        text = f"\niptc\n{len(resources):8}\n{resources.hex(chr(10), -36)}\n"
        yield Chunk(b"zTXt", _RAW_PROFILE + b"iptc\0\0" + zlib.compress(text.encode()))
    if metadata.comment:
        yield Chunk(b"tEXt", b"Comment\0" + metadata.comment.replace(b"\0", b""))
