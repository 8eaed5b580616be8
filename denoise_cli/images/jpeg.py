"""JPEG, with the further pictures (MPF) and the trailers that cameras and phones append."""

import io
import struct
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import imagecodecs
import numpy as np

from denoise_cli.images import ifd, jpeg_segments
from denoise_cli.images.frame import Frame, for_codec
from denoise_cli.images.jpeg_segments import APP2, START, Segment
from denoise_cli.images.metadata import Metadata
from denoise_cli.images.output import Output
from denoise_cli.images.picture import Picture

QUALITY = 95
_FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MPF, _MPF_ENTRIES = b"MPF\0", 0xB002


@dataclass(frozen=True)
class _Stream:
    """One JPEG stream within the file."""

    start: int
    end: int
    segments: list[Segment]


@dataclass(frozen=True)
class _Entry:
    """One picture in the MPF index."""

    field: int
    """Where its size and offset lie, from the start of the index."""
    is_view: bool
    """A stereo or panorama frame, as against a gain map, a depth map or a preview."""
    start: int


class JpegPicture(Picture):
    def _open(self) -> list[Frame]:
        with self.path.open("rb") as file:
            self._frame(jpeg_segments.read_header(file))
        self._data = self.path.read_bytes()
        self._streams = [self._stream(0)]
        self._read_index()
        for start in sorted({entry.start for entry in self._entries if entry.is_view and entry.start}):
            if start < self._streams[-1].end:
                raise ValueError("its frames overlap")
            self._streams.append(self._stream(start))
        self.metadata = jpeg_segments.read_metadata(self._streams[0].segments)
        if self._data[self._streams[-1].end :].strip(b"\0\xff"):
            self.metadata.other.append("appended gain map, preview or video")
        return [self._frame(stream.segments) for stream in self._streams]

    def _stream(self, start: int) -> _Stream:
        file = io.BytesIO(self._data)
        file.seek(start)
        header = jpeg_segments.read_header(file)
        later, end = jpeg_segments.read_scans(self._data, file.tell())
        return _Stream(start, end, header + later)

    def _frame(self, segments: list[Segment]) -> Frame:
        header = next((segment.body for segment in segments if segment.marker in _FRAME_HEADERS), b"")
        bits, height, width, samples = struct.unpack_from(">BHHB", header)
        self._check_size(height, width)
        if bits not in (8, 12) or samples not in (1, 3, 4):
            raise NotImplementedError(f"a JPEG of {samples} channels of {bits} bits")
        return replace(Frame.plain(height, width, samples, bits), colours=samples, alpha=False)

    def _read_index(self) -> None:
        self._index = next((s for s in self._streams[0].segments if s.starts(APP2, _MPF) and s.offset), None)
        self._entries: list[_Entry] = []
        if self._index is None:
            return
        with suppress(ValueError, KeyError, struct.error):
            reader = ifd.Reader(io.BytesIO(self._index.body[len(_MPF) :]))
            table, self._order = reader.directory(reader.first).tags[_MPF_ENTRIES], reader.order
            for number, (kind, _, offset) in enumerate(struct.iter_unpack(f"{reader.order}3I4x", table.data)):
                start = offset and self._index.offset + len(_MPF) + offset
                self._entries.append(_Entry(table.origin + 16 * number + 4, kind >> 16 & 0xFF == 2, start))
        # Editors often leave the index of a file whose further pictures they dropped. A cut file has part of them.
        if len(self._data) == self._streams[0].end:
            self._entries = self._entries[:1]
        last = max((entry.start for entry in self._entries), default=0)
        if last and self._data.startswith(START, last):
            self._stream(last)

    def _decode(self, index: int) -> np.ndarray:
        stream = self._streams[index]
        data: Any = memoryview(self._data)[stream.start : stream.end]
        pixels: np.ndarray = imagecodecs.jpeg8_decode(data)
        # libjpeg paints mid-grey once a scan runs out of data. Only such a scan would go on to read added bytes.
        if np.all(pixels[-1, -1].flat[:3] >> self._frames[index].bits - 8 == 128):
            padded = b"".join([data[:-2], bytes(range(1, 255)), data[-2:]])
            if not np.array_equal(pixels, imagecodecs.jpeg8_decode(padded)):
                raise ValueError("part of its pixel data is missing")
        return pixels

    def _rewrite(self, output: Output) -> None:
        file, data = output.file, memoryview(self._data)
        spans, position = {}, 0
        shifts = []
        for stream, (frame, pixels) in zip(self._streams, output.each(), strict=True):
            file.write(data[position : stream.start])
            start = file.tell()
            _write_stream(output, frame, pixels, [segment for segment in stream.segments if segment.is_metadata])
            spans[stream.start], position = file.tell() - start, stream.end
            shifts.append((stream.end, file.tell() - stream.end))
        # Motion photos and other trailers are found from the end of the file, so they need no mending.
        file.write(data[position:])
        if self._index is None:
            return
        segments = self._streams[0].segments
        before = segments[: segments.index(self._index)]
        base = len(START) + sum(len(bytes(segment)) for segment in before if segment.is_metadata) + 4 + len(_MPF)
        for entry in self._entries:
            if entry.start in spans:
                file.seek(base + entry.field)
                file.write(struct.pack(f"{self._order}I", spans[entry.start]))
            if moves := [shift for end, shift in shifts if end <= entry.start <= len(data)]:
                file.seek(base + entry.field + 4)
                file.write(struct.pack(f"{self._order}I", entry.start + moves[-1] - base))


def _write_stream(output: Output, frame: Frame, pixels: np.ndarray, segments: list[Segment]) -> None:
    inks = "CMYK" if frame.colours == 4 else None
    data = imagecodecs.jpeg8_encode(
        for_codec(pixels),
        output.quality_or(QUALITY),
        colorspace=inks,
        outcolorspace=inks,
        subsampling="444",
        bitspersample=frame.bits,
    )
    if inks:  # JFIF implies grey or YCbCr.
        segments = [segment for segment in segments if segment.offset or segment.marker != jpeg_segments.APP0]
    own_jfif = 2 + int.from_bytes(data[4:6]) if data[3] == jpeg_segments.APP0 else 0
    output.file.writelines([START, *map(bytes, segments), memoryview(data)[len(START) + own_jfif :]])


def write(output: Output, metadata: Metadata) -> None:
    segments = list(jpeg_segments.metadata_segments(metadata, output.notes))
    _write_stream(output, output.frames[0], next(output.pixels), segments)


open_file = JpegPicture
