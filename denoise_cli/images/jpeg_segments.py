"""JPEG's marker segments, and the metadata in them."""

import hashlib
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from denoise_cli.images import exif
from denoise_cli.images.metadata import Metadata

APP0, APP1, APP2, APP13, APP14, COMMENT, SCAN, END = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xFE, 0xDA, 0xD9
START = b"\xff\xd8"
_ROOM = 65533
_JFIF, _ICC, _PHOTOSHOP = b"JFIF\0", b"ICC_PROFILE\0", b"Photoshop 3.0\0"
_XMP, _XMP_EXTENSION = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
_XMP_STUB = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about="" xmlns:xmpNote="http://ns.adobe.com/xmp/note/" xmpNote:HasExtendedXMP="%s"/>'
    b"</rdf:RDF></x:xmpmeta>"
)
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")


class Segment(NamedTuple):
    marker: int
    body: bytes
    offset: int = 0
    """Where the body lay in its file."""

    @property
    def is_metadata(self) -> bool:
        """APP14 is not: it says how the colours are coded."""
        return self.marker == COMMENT or (APP0 <= self.marker <= 0xEF and not self.starts(APP14, b"Adobe"))

    def starts(self, marker: int, prefix: bytes) -> bool:
        return self.marker == marker and self.body.startswith(prefix)

    def __bytes__(self) -> bytes:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.body) + 2) + self.body


def read_header(file: BinaryIO) -> list[Segment]:
    """The segments from a start marker up to and including the first scan's header."""
    if file.read(2) != START:
        raise ValueError("no start marker")
    segments: list[Segment] = []
    while not segments or segments[-1].marker != SCAN:
        pair, limit = file.read(2), file.tell() + _ROOM
        while not _MARKER.match(pair):  # Decoders pass over padding between segments.
            if not (byte := file.read(1)) or file.tell() > limit:
                raise ValueError("it ends before its pixels")
            pair = pair[1:] + byte
        size = int.from_bytes(file.read(2)) - 2
        if size < 0:
            raise ValueError("a segment has no length")
        segments.append(Segment(pair[1], offset=file.tell(), body=file.read(size)))
    return segments


def read_scans(data: bytes, position: int) -> tuple[list[Segment], int]:
    """The metadata segments between the scans from `position` on, and the position after the end marker."""
    segments: list[Segment] = []
    while (match := _MARKER.search(data, position)) and (marker := match[0][1]) != START[1]:
        if marker == END:
            return segments, match.end()
        position = match.end() + int.from_bytes(data[match.end() : match.end() + 2])
        if (segment := Segment(marker, data[match.end() + 2 : position])).is_metadata:
            segments.append(segment)
    raise ValueError("it has no end marker")


def read_metadata(segments: list[Segment]) -> Metadata:
    unclaimed = {segment for segment in segments if segment.is_metadata}

    def bodies(marker: int, prefix: bytes) -> list[bytes]:
        found = [segment for segment in segments if segment.starts(marker, prefix)]
        unclaimed.difference_update(found)
        return [segment.body[len(prefix) :] for segment in found]

    metadata = Metadata(icc=b"".join(body[2:] for body in sorted(bodies(APP2, _ICC))))
    exif.attach(metadata, b"".join(bodies(APP1, exif.PREFIX)))
    for body in bodies(APP0, _JFIF):
        if len(body) >= 7 and (scale := {1: 1, 2: 2.54}.get(body[2])):
            metadata.set_dpi(scale * int.from_bytes(body[3:5]), scale * int.from_bytes(body[5:7]))
    extension = b"".join(body[40:] for body in sorted(bodies(APP1, _XMP_EXTENSION)))
    metadata.xmp = _joined_xmp(next(iter(bodies(APP1, _XMP)), b""), extension)
    metadata.set_resources(b"".join(bodies(APP13, _PHOTOSHOP)))
    metadata.comment = b"\n".join(bodies(COMMENT, b""))
    bodies(APP2, b"MPF\0")
    metadata.other += sorted({f"APP{segment.marker - APP0} segment" for segment in unclaimed})
    return metadata


def _joined_xmp(main: bytes, extension: bytes) -> bytes:
    """One packet with the descriptions of both, as formats without JPEG's size limit store it."""
    if not extension or main == _XMP_STUB % _digest(extension):
        return extension or main
    descriptions = extension.partition(b"<rdf:RDF")[2].partition(b">")[2].rpartition(b"</rdf:RDF>")[0]
    return main.replace(b"</rdf:RDF>", descriptions + b"</rdf:RDF>", 1)


def _digest(extension: bytes) -> bytes:
    return hashlib.md5(extension, usedforsecurity=False).hexdigest().upper().encode()


def _pieces(data: bytes, header_size: int) -> list[tuple[int, bytes]]:
    room = _ROOM - header_size
    return [(start, data[start : start + room]) for start in range(0, len(data), room)]


def metadata_segments(metadata: Metadata, notes: list[str]) -> Iterator[Segment]:
    x, y = (round(value) for value in metadata.dpi or (0, 0))
    fits = 0 < x < 2**16 and 0 < y < 2**16
    yield Segment(APP0, _JFIF + struct.pack(">3B3H", 1, 1, *((1, x, y) if fits else (0, 1, 1)), 0))
    if block := exif.fitted(exif.completed(metadata, notes, resolution=not fits), _ROOM - len(exif.PREFIX), notes):
        yield Segment(APP1, exif.PREFIX + block)
    if len(metadata.xmp) > _ROOM - len(_XMP):
        digest = _digest(metadata.xmp)
        yield Segment(APP1, _XMP + _XMP_STUB % digest)
        for start, piece in _pieces(metadata.xmp, len(_XMP_EXTENSION) + 40):
            yield Segment(APP1, _XMP_EXTENSION + digest + struct.pack(">II", len(metadata.xmp), start) + piece)
    elif metadata.xmp:
        yield Segment(APP1, _XMP + metadata.xmp)
    profile = _pieces(metadata.icc, len(_ICC) + 2)
    for number, (_, piece) in enumerate(profile, 1):
        yield Segment(APP2, _ICC + bytes([number, len(profile)]) + piece)
    for marker, prefix, data in ((APP13, _PHOTOSHOP, metadata.resources()), (COMMENT, b"", metadata.comment)):
        yield from (Segment(marker, prefix + piece) for _, piece in _pieces(data, len(prefix)))
