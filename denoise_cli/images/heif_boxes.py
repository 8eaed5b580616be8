"""The container of HEIC and AVIF: items with properties and references, read into plain data and written back."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class Property(NamedTuple):
    kind: bytes
    body: bytes
    essential: bool = False


@dataclass
class Item:
    kind: bytes
    label: bytes = b"\0"
    """Its name and, for MIME items, its content type, each ending in a zero."""
    hidden: bool = False
    data: bytes = b""
    inline: bool = False
    """Whether the data lies in the meta box."""
    properties: list[Property] = field(default_factory=list)
    references: dict[bytes, list[int]] = field(default_factory=dict)

    def find(self, kind: bytes, prefix: bytes | tuple[bytes, ...] = b"") -> bytes:
        """The body of the first such property, or nothing."""
        return next((p.body for p in self.properties if p.kind == kind and p.body.startswith(prefix)), b"")


@dataclass
class Container:
    brands: bytes
    primary: int
    items: dict[int, Item]
    inner: list[tuple[bytes, bytes]]
    """The other boxes of the meta box, the handler first."""
    outer: list[tuple[bytes, bytes]]
    """The other boxes of the file, such as a motion photo's video."""


class _Fields(io.BytesIO):
    def number(self, size: int) -> int:
        data = self.read(size)
        if len(data) < size:
            raise ValueError("a box ends too soon")
        return int.from_bytes(data)

    def version(self) -> tuple[int, int]:
        """A full box's version and flags."""
        return self.number(1), self.number(3)


def read_boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = 0
    while position + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, position)
        body = position + (16 if size == 1 else 8)
        end = position + (int.from_bytes(data[body - 8 : body]) if size == 1 else size or len(data) - position)
        if not body <= end <= len(data):
            raise ValueError("it ends inside a box")
        yield kind, data[body:end]
        position = end


def read_container(data: bytes) -> Container:
    top = list(read_boxes(data))
    meta = list(read_boxes(dict(top).get(b"meta", b"")[4:]))
    named = dict(meta)
    if not {b"hdlr", b"pitm", b"iinf", b"iloc", b"iprp"} <= named.keys():
        raise ValueError("its index is incomplete")
    items = {}
    for _, body in read_boxes(named[b"iinf"][8 if named[b"iinf"][0] else 6 :]):
        fields = _Fields(body)
        version, flags = fields.version()
        number = fields.number(4 if version > 2 else 2)
        items[number] = Item(fields.read(6)[2:], fields.read(), bool(flags & 1))
    _read_locations(_Fields(named[b"iloc"]), items, data, named.get(b"idat", b""))
    _read_properties(named[b"iprp"], items)
    references = named.get(b"iref", bytes(4))
    for kind, body in read_boxes(references[4:]):
        fields, size = _Fields(body), 4 if references[0] else 2
        targets = items[fields.number(size)].references.setdefault(kind, [])
        targets += [fields.number(size) for _ in range(fields.number(2))]
    inner = [box for box in meta if box[0] not in (b"pitm", b"iinf", b"iloc", b"iprp", b"iref", b"idat")]
    outer = [box for box in top if box[0] not in (b"ftyp", b"meta", b"mdat", b"free")]
    return Container(top[0][1], int.from_bytes(named[b"pitm"][4:]), items, inner, outer)


def _read_locations(fields: _Fields, items: dict[int, Item], data: bytes, inline: bytes) -> None:
    version, _ = fields.version()
    offset_size, length_size = divmod(fields.number(1), 16)
    base_size, index_size = divmod(fields.number(1), 16)
    id_size, budget = 4 if version == 2 else 2, 4 * len(data)
    for _ in range(fields.number(id_size)):
        item = items[fields.number(id_size)]
        item.inline = bool(version and fields.number(2) & 15)
        source, pieces = inline if item.inline else data, []
        fields.number(2)
        base = fields.number(base_size)
        for _ in range(fields.number(2)):
            fields.number(index_size if version else 0)
            start = base + fields.number(offset_size)
            end = start + fields.number(length_size)
            pieces.append(source[start : end if end > start else None])
            budget -= len(pieces[-1]) + 1  # Extents may overlap, so their sum is capped.
            if end > len(source) or budget < 0:
                raise ValueError("an item lies past the end")
        item.data = b"".join(pieces)


def _read_properties(data: bytes, items: dict[int, Item]) -> None:
    boxes = list(read_boxes(data))
    properties = list(read_boxes(dict(boxes)[b"ipco"]))
    for fields in (_Fields(body) for kind, body in boxes if kind == b"ipma"):
        version, flags = fields.version()
        size = 1 + flags % 2
        for _ in range(fields.number(4)):
            item = items[fields.number(4 if version else 2)]
            for _ in range(fields.number(1)):
                essential, index = divmod(fields.number(size), 1 << 8 * size - 1)
                if index:
                    item.properties.append(Property(*properties[index - 1], bool(essential)))


def _box(kind: bytes, *parts: bytes) -> bytes:
    return b"".join([struct.pack(">I4s", 8 + sum(map(len, parts)), kind), *parts])


def _properties_box(items: dict[int, Item]) -> bytes:
    indices: dict[tuple[bytes, bytes], int] = {}
    rows = []
    for number, item in sorted(items.items()):
        if links := [indices.setdefault(p[:2], len(indices) + 1) | p.essential << 15 for p in item.properties]:
            rows.append((number, links))
    wide = len(indices) > 127
    table = [
        struct.pack(">HB", number, len(links))
        + b"".join(link.to_bytes(2) if wide else bytes([link >> 8 | link & 127]) for link in links)
        for number, links in rows
    ]
    associations = _box(b"ipma", struct.pack(">II", wide, len(table)), *table)
    return _box(b"iprp", _box(b"ipco", *(_box(*each) for each in indices)), associations)


def _meta_box(container: Container, data_start: int) -> bytes:
    items, count = container.items, struct.pack(">H", len(container.items))
    entries, references, locations, ends = [], [], [], [data_start, 0]
    for number, item in items.items():
        entries.append(_box(b"infe", struct.pack(">BxxBHxx4s", 2, item.hidden, number, item.kind), item.label))
        for kind, targets in item.references.items():
            references.append(_box(kind, struct.pack(f">{2 + len(targets)}H", number, len(targets), *targets)))
        extent = struct.pack(">II", ends[item.inline], len(item.data)) if item.data else b""
        locations.append(struct.pack(">HHxxH", number, item.inline, bool(extent)) + extent)
        ends[item.inline] += len(item.data)
    inline = b"".join(item.data for item in items.values() if item.inline)
    return _box(
        b"meta",
        bytes(4),
        *(_box(*box) for box in container.inner if box[0] != b"grpl"),
        _box(b"pitm", struct.pack(">4xH", container.primary)),
        _box(b"iinf", bytes(4), count, *entries),
        _box(b"iref", bytes(4), *references) if references else b"",
        _properties_box(items),
        *(_box(*box) for box in container.inner if box[0] == b"grpl"),
        _box(b"idat", inline) if inline else b"",
        _box(b"iloc", b"\1\0\0\0\x44\0", count, *locations),
    )


def container_bytes(container: Container) -> bytes:
    brands = _box(b"ftyp", container.brands)
    meta = _meta_box(container, len(brands) + len(_meta_box(container, 0)) + 8)
    data = _box(b"mdat", *(item.data for item in container.items.values() if not item.inline))
    return b"".join([brands, meta, data, *(_box(*box) for box in container.outer)])
