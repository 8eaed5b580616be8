"""TIFF directories, read and written with their values as bytes. EXIF, MPF and most RAW files use them too."""

import os
import struct
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, IFD, LONG8, IFD8 = 1, 2, 3, 4, 5, 7, 13, 16, 18
_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8, 129: 1}
_UNSIGNED = {BYTE: "B", SHORT: "H", LONG: "I", RATIONAL: "I", IFD: "I", LONG8: "Q", IFD8: "Q"}

COMPRESSION, PHOTOMETRIC, DESCRIPTION, ORIENTATION = 259, 262, 270, 274
X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT, SUB_IFDS = 282, 283, 296, 330
XMP, CFA_PATTERN, IPTC, PHOTOSHOP, ICC, DNG_VERSION = 700, 33422, 33723, 34377, 34675, 50706
EXIF, GPS, INTEROPERABILITY, MAKER_NOTE = 34665, 34853, 40965, 37500


@dataclass(frozen=True)
class Tag:
    kind: int
    data: bytes
    origin: int = field(default=0, compare=False)
    """Where the value lay in its file, or 0 if it lay in the directory itself."""
    overrun: bytes = field(default=b"", compare=False)
    """The bytes after a maker note, where some cameras' last value ends."""


@dataclass
class Directory:
    order: str = "<"
    tags: dict[int, Tag] = field(default_factory=dict)
    children: dict[int, Directory] = field(default_factory=dict)
    repeats: list[tuple[int, Tag]] = field(default_factory=list)
    """Second tags of one code. Micro-Manager, for one, writes a description for OME and another for ImageJ."""
    next: int = field(default=0, compare=False)

    def data(self, code: int) -> bytes:
        return self.tags[code].data if code in self.tags else b""

    def numbers(self, code: int) -> tuple[int, ...]:
        """A tag's unsigned values, two to a rational; none if it is absent or of another type."""
        tag = self.tags.get(code)
        if tag is None or tag.kind not in _UNSIGNED:
            return ()
        letter = _UNSIGNED[tag.kind]
        return struct.unpack(f"{self.order}{len(tag.data) // struct.calcsize(letter)}{letter}", tag.data)

    def number(self, code: int, default: int = 0) -> int:
        return next(iter(self.numbers(code)), default)

    def put(self, code: int, kind: int, *values: int) -> None:
        self.tags[code] = Tag(kind, struct.pack(f"{self.order}{len(values)}{_UNSIGNED[kind]}", *values))

    def drop(self, codes: Collection[int]) -> None:
        self.tags = {code: tag for code, tag in self.tags.items() if code not in codes}
        self.repeats = [(code, tag) for code, tag in self.repeats if code not in codes]

    @property
    def maker_note(self) -> Tag | None:
        return self.children[EXIF].tags.get(MAKER_NOTE) if EXIF in self.children else None


class _Structure:
    """The field sizes of classic TIFF or BigTIFF."""

    def __init__(self, file: BinaryIO, order: str, big: bool) -> None:
        self.file, self.order, self.big = file, order, big
        self._offset = struct.Struct(order + ("Q" if big else "I"))
        self._count = struct.Struct(order + ("Q" if big else "H"))
        self._entry = struct.Struct(order + ("HHQ8s" if big else "HHI4s"))


class Reader(_Structure):
    """Raises ValueError for an unreadable directory.

    An unreadable tag is left out and sets `damaged`; a page's own tag that lies past the end also sets `cut`.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._size = self._budget = file.seek(0, os.SEEK_END)
        file.seek(0)
        head = file.read(4)
        if head[:2] not in (b"II", b"MM"):
            raise ValueError("no TIFF header")
        super().__init__(file, "<" if head[:2] == b"II" else ">", head[2:] in (b"+\0", b"\0+"))
        self.first: int = self._offset.unpack(self._read(self._offset.size, self._offset.size))[0]
        self.damaged = self.cut = False

    def directory(self, offset: int) -> Directory:
        # Tags may overlap or point in circles, so reading is capped by the size of the file.
        self._budget = 2 * self._size
        return self._directory(offset, depth=0)

    def chain(self) -> list[int]:
        """The offset of every page."""
        offsets: dict[int, None] = {}
        offset = self.first
        while offset:
            if offset in offsets:
                raise ValueError("its pages form a loop")
            offsets[offset] = None
            offset = self.directory(offset).next
        return list(offsets)

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > self._size or size > self._budget:
            raise ValueError("a TIFF directory points past the end")
        self._budget -= size
        self.file.seek(offset)
        return self.file.read(size)

    def _directory(self, offset: int, depth: int) -> Directory:
        (count,) = self._count.unpack(self._read(offset, self._count.size))
        if offset < 8 or depth > 3 or count > 4096:
            raise ValueError("not a TIFF directory")
        entries = self._read(offset + self._count.size, count * self._entry.size)
        (link,) = self._offset.unpack(self.file.read(self._offset.size).ljust(self._offset.size, b"\0"))
        directory = Directory(self.order, next=link)
        for code, kind, length, value in self._entry.iter_unpack(entries):
            try:
                size = _SIZES[kind] * length
                origin = self._offset.unpack(value)[0] if size > len(value) else 0
                self.cut |= depth == 0 and origin + size > self._size
                data = self._read(origin, size) if size > len(value) else value[:size]
                if code in directory.tags:
                    directory.repeats.append((code, Tag(kind, data)))
                    continue
                overrun = self.file.read(8) if code == MAKER_NOTE and origin else b""
                directory.tags[code] = Tag(kind, data, origin, overrun)
                if code in (EXIF, GPS, INTEROPERABILITY) or (kind in (IFD, IFD8) and code != SUB_IFDS):
                    child = directory.number(code)
                    del directory.tags[code]
                    if child:
                        directory.children[code] = self._directory(child, depth + 1)
            except KeyError, ValueError:
                self.damaged = True
        return directory


class Writer(_Structure):
    """Appends directories and data to a new file.

    Many maker notes hold offsets from the start of the file, so `pinned` is written where it lay before, and
    everything else goes around it.
    """

    def __init__(self, file: BinaryIO, order: str, big: bool = False, pinned: Tag | None = None) -> None:
        super().__init__(file, order, big)
        self.offset_kind = LONG8 if big else LONG
        version = struct.pack(order + "3HQ", 43, 8, 0, 0) if big else struct.pack(order + "HI", 42, 0)
        self._end = file.write((b"II" if order == "<" else b"MM") + version)
        self._link = self._offset.size
        self._pinned = pinned if pinned and pinned.origin >= self._end else None
        self.moved_notes: set[bytes] = set()
        """The first bytes of each maker note that is not where it was."""
        self._reserved = range(0)
        if self._pinned:
            start = file.seek(self._pinned.origin)
            self._reserved = range(start, start + file.write(self._pinned.data + self._pinned.overrun))

    def append(self, data: bytes | memoryview, aligned: bool = True) -> int:
        start = self._end + (aligned and self._end % 2)
        if self._reserved.start - len(data) < start < self._reserved.stop:
            start = self._reserved.stop + self._reserved.stop % 2
        self.file.seek(start)
        self._end = start + self.file.write(data)
        return start

    def patch(self, position: int, offsets: Sequence[int]) -> None:
        """Overwrite values of `offset_kind`."""
        self.file.seek(position)
        self.file.write(b"".join(map(self._offset.pack, offsets)))

    def directory(self, directory: Directory, chained: bool = True) -> tuple[int, dict[int, int]]:
        """Write a directory with all that it points to. Returns its offset, and the position of each tag's value."""
        tags = dict(directory.tags)
        for code, child in directory.children.items():
            tags[code] = Tag(self.offset_kind, self._offset.pack(self.directory(child, chained=False)[0]))
        entries = sorted([*tags.items(), *directory.repeats], key=lambda entry: entry[0])
        start = self.append(bytes(self._count.size + len(entries) * self._entry.size + self._offset.size))
        table, positions = bytearray(self._count.pack(len(entries))), {}
        for code, tag in entries:
            value = tag.data
            positions[code] = start + len(table) + self._entry.size - self._offset.size
            if len(value) > self._offset.size:
                positions[code] = tag.origin if tag is self._pinned else self.append(value)
                if code == MAKER_NOTE and positions[code] != tag.origin:
                    self.moved_notes.add(value[:16])
                value = self._offset.pack(positions[code])
            table += self._entry.pack(code, tag.kind, len(tag.data) // _SIZES[tag.kind], value)
        self.file.seek(start)
        self.file.write(table)
        if chained:
            self.patch(self._link, [start])
            self._link = start + len(table)
        return start, positions
