"""What HEIC and AVIF share. New pixels are coded apart and swapped into the old container, so the rest stays."""

import struct
from abc import abstractmethod
from dataclasses import replace

import numpy as np

from denoise_cli.images import exif
from denoise_cli.images.frame import Frame, upright
from denoise_cli.images.heif_boxes import Container, Item, Property, container_bytes, read_container
from denoise_cli.images.metadata import Metadata
from denoise_cli.images.output import Output
from denoise_cli.images.picture import Picture

Coding = tuple[int, int, int]
"""Colour primaries, transfer function and matrix, by their H.273 codes. Matrix 0 is plain RGB, for lossless files."""

_UNSPECIFIED, _BT601 = 2, 6
_ALPHA_URNS = (b"\0\0\0\0urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"\0\0\0\0urn:mpeg:hevc:2015:auxid:1")
_CODING_PROPERTIES = (b"av1C", b"hvcC", b"ispe", b"pixi", b"a1op", b"a1lx", b"lsel")
_TURNS = (b"irot", b"imir")
_XMP_TYPE = b"application/rdf+xml\0"
# Quarter turns to the left, then the axis to mirror, for each EXIF orientation.
_TRANSFORMS = {2: (0, 1), 3: (2, None), 4: (0, 0), 5: (1, 0), 6: (3, None), 7: (3, 0), 8: (1, None)}


def parts(container: Container, number: int) -> set[int]:
    """The items that hold a picture's pixels: itself, its tiles, its alpha and the alpha's tiles."""
    items = container.items
    found = {number, *items[number].references.get(b"dimg", ())}
    found |= {tile for each in found for tile in items[each].references.get(b"dimg", ())}
    for other, item in items.items():
        if item.find(b"auxC", _ALPHA_URNS) and found.intersection(item.references.get(b"auxl", ())):
            found |= {other, *item.references.get(b"dimg", ())}
    return found


def has_alpha(container: Container) -> bool:
    return any(item.find(b"auxC", _ALPHA_URNS) for item in container.items.values())


def described(container: Container, number: int, kind: bytes, prefix: bytes | tuple[bytes, ...] = b"") -> bytes:
    """A picture's property, which a grid may leave to its tiles."""
    item = container.items[number]
    tiles = [container.items[tile] for tile in item.references.get(b"dimg", [])[:1]]
    return next((body for each in (item, *tiles) if (body := each.find(kind, prefix))), b"")


def _keeping(container: Container, numbers: set[int]) -> dict[int, Item]:
    """Copies of some items, without their references to the others."""
    items = {}
    for number, item in container.items.items():
        if number in numbers:
            kept = {kind: [t for t in targets if t in numbers] for kind, targets in item.references.items()}
            items[number] = replace(item, references={kind: targets for kind, targets in kept.items() if targets})
    return items


def _orientation(item: Item) -> int:
    shown = stored = np.arange(6).reshape(2, 3)
    for kind, body, _ in item.properties:
        if kind in _TURNS:
            shown = np.rot90(shown, body[0] & 3) if kind == b"irot" else np.flip(shown, body[0] & 1)
    return next(each for each in range(1, 9) if np.array_equal(upright(stored, each), shown))


def _decorate(coded: Container, properties: list[Property]) -> None:
    """Add properties to a newly coded picture. Cropping and turning come last, and apply to its alpha too."""
    moves = [each for each in properties if each.kind in (b"clap", *_TURNS)]
    for number, item in coded.items.items():
        if number == coded.primary or item.find(b"auxC", _ALPHA_URNS):
            joined = item.properties + (properties if number == coded.primary else moves)
            item.properties = sorted(joined, key=lambda each: (each.kind in _TURNS, each.kind == b"clap"))


class HeifPicture(Picture):
    decoder_crops: bool
    """Whether the decoder applies the clean aperture, which the encoder then sets anew."""

    @abstractmethod
    def _frame(self, alone: Container) -> Frame:
        """The header of a container's only picture."""

    @abstractmethod
    def _encode(self, alone: Container, frame: Frame, pixels: np.ndarray, quality: int | None) -> bytes:
        """A file with new pixels, coded as the container's only picture was."""

    def _open(self) -> list[Frame]:
        container = self._container = read_container(self.path.read_bytes())
        if b"moov" in dict(container.outer):
            raise NotImplementedError("an image sequence")
        items = container.items
        derived_from = {number for item in items.values() for number in item.references.get(b"dimg", ())}
        self._numbers = [container.primary] + [
            number
            for number, item in items.items()
            if item.kind in (b"hvc1", b"av01", b"grid")
            and not (item.hidden or number in derived_from or number == container.primary)
            and not item.references.keys() & {b"thmb", b"auxl"}
        ]
        for number in self._numbers:
            width, height = struct.unpack(">4xII", items[number].find(b"ispe"))
            self._check_size(height, width)
        self._read_metadata()
        return [self._frame(self._alone(index)) for index in range(len(self._numbers))]

    def _read_metadata(self) -> None:
        container, metadata = self._container, self.metadata
        pixels = {part for number in self._numbers for part in parts(container, number)}
        for number, item in container.items.items():
            about_primary = container.primary in item.references.get(b"cdsc", [container.primary])
            if item.kind == b"Exif" and about_primary:
                exif.attach(metadata, item.data[4 + int.from_bytes(item.data[:4]) :])
            elif item.kind == b"mime" and _XMP_TYPE in item.label + b"\0" and about_primary:
                metadata.xmp = item.data
            elif number not in pixels and item.find(b"ispe") and b"thmb" not in item.references:
                metadata.other.append("gain map or depth map")
        metadata.orientation = _orientation(container.items[container.primary])
        metadata.icc = described(container, container.primary, b"colr", (b"prof", b"rICC"))[4:]
        if not metadata.icc:
            metadata.set_cicp(*coding(container)[:2])

    def _alone(self, index: int) -> Container:
        """A container with one picture, in its stored orientation."""
        number = self._numbers[index]
        items = _keeping(self._container, parts(self._container, number))
        for item in items.values():
            item.properties = [each for each in item.properties if each.kind not in _TURNS]
        handler = [box for box in self._container.inner if box[0] == b"hdlr"]
        brands = self._container.brands
        return Container(brands[:8] + brands[8:].replace(b"tmap", b"mif1"), number, items, handler, [])

    def _rewrite(self, output: Output) -> None:
        container = replace(self._container)
        recoded = _CODING_PROPERTIES + ((b"clap",) if self.decoder_crops else ())
        for index, (frame, pixels) in enumerate(output.each()):
            number = self._numbers[index]
            coded = read_container(self._encode(self._alone(index), frame, pixels, output.quality))
            old = container.items[number]
            kept = [
                p for p in old.properties if p.kind not in recoded and p[:2] != (b"colr", old.find(b"colr", b"nclx"))
            ]
            if not old.find(b"colr", (b"prof", b"rICC")) and (icc := described(container, number, b"colr", b"prof")):
                kept.append(Property(b"colr", icc))
            _decorate(coded, kept)
            container.items = _keeping(container, container.items.keys() - parts(container, number) | {number})
            first_free = max(self._container.items.keys() | container.items.keys()) + 1
            renumbered = {each: first_free + place for place, each in enumerate(coded.items)} | {coded.primary: number}
            others = {kind: targets for kind, targets in container.items[number].references.items() if kind != b"dimg"}
            for each, item in coded.items.items():
                item.references = {kind: [renumbered[t] for t in targets] for kind, targets in item.references.items()}
                container.items[renumbered[each]] = item
            container.items[number].references |= others
            container.items[number].label = old.label
            container.brands = _with_brands(container.brands, coded.brands)
        output.file.write(container_bytes(container))


def _with_brands(old: bytes, new: bytes) -> bytes:
    """The old file's brands, less any AV1 profile that the new coding does not meet."""
    profiles = (b"MA1A", b"MA1B")
    listed, fresh = ([brands[at : at + 4] for at in range(8, len(brands), 4)] for brands in (old, new))
    kept = [brand for brand in listed if brand not in profiles or brand in fresh]
    return old[:8] + b"".join(kept)


def coding(container: Container) -> Coding:
    """The primary picture's colour signalling, with a matrix that every encoder can use."""
    if not (colour := described(container, container.primary, b"colr", b"nclx")):
        return _UNSPECIFIED, _UNSPECIFIED, _BT601
    primaries, transfer, matrix = struct.unpack_from(">3H", colour, 4)
    return primaries, transfer, matrix if matrix in (0, 1, 5, 9) else _BT601


def coding_for(metadata: Metadata) -> Coding:
    primaries, transfer = metadata.cicp or ((_UNSPECIFIED, _UNSPECIFIED) if metadata.icc else (1, 13))
    return primaries, transfer, _BT601


def write_coded(output: Output, metadata: Metadata, coded: bytes) -> None:
    """Write a newly coded picture with the metadata of one from another format."""
    container = read_container(coded)
    turns, mirror = _TRANSFORMS.get(metadata.orientation, (0, None))
    properties = [Property(b"colr", b"prof" + metadata.icc)] if metadata.icc else []
    properties += [Property(b"irot", bytes([turns]), True)] if turns else []
    properties += [Property(b"imir", bytes([mirror]), True)] if mirror is not None else []
    _decorate(container, properties)
    block = exif.completed(metadata, output.notes, resolution=True)
    for item in (Item(b"Exif", data=block and bytes(4) + block), Item(b"mime", b"\0" + _XMP_TYPE, data=metadata.xmp)):
        if item.data:
            item.references = {b"cdsc": [container.primary]}
            container.items[max(container.items) + 1] = item
    output.file.write(container_bytes(container))
