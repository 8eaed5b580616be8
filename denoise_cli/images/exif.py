"""EXIF blocks, and moving their tags to and from the first directory of a TIFF."""

import io
from contextlib import suppress
from fractions import Fraction

from denoise_cli.images import ifd
from denoise_cli.images.metadata import Metadata

PREFIX = b"Exif\0\0"
RESOLUTION = (ifd.X_RESOLUTION, ifd.Y_RESOLUTION, ifd.RESOLUTION_UNIT)
# The first-directory tags that describe the picture and not its storage: names, dates, rights, ratings, resolution.
DESCRIPTIVE = {269, 270, 271, 272, 274, 285, 305, 306, 315, 316, 318, 319, 18246, 18249, 33432, 50341, 50735}
DESCRIPTIVE |= {*RESOLUTION, *range(40091, 40096)}
_THUMBNAIL, _THUMBNAIL_SIZE = 513, 514
# Maker notes that count their offsets from their own start, so can lie anywhere.
_MOVABLE = (b"Nikon\0\2", b"Apple iOS", b"FUJIFILM", b"OLYMPUS\0", b"OM SYSTEM", b"PENTAX \0")


def parse(block: bytes, notes: list[str]) -> ifd.Directory:
    """The first directory of an EXIF block, with whatever of it can be read."""
    with suppress(ValueError):
        reader = ifd.Reader(io.BytesIO(block))
        directory = reader.directory(reader.first)
        note_damage(reader, notes)
        return directory
    if block:
        notes.append("the EXIF block is damaged and was left out")
    return ifd.Directory()


def build(directory: ifd.Directory, notes: list[str], limit: int = 2**22, thumbnail: bytes = b"") -> bytes:
    """A directory as an EXIF block. The maker note keeps its offset if it then ends within `limit` bytes."""
    if not directory.tags and not directory.children:
        return b""
    block, note = io.BytesIO(), directory.maker_note
    writer = ifd.Writer(block, directory.order, pinned=note if note and note.origin + len(note.data) < limit else None)
    writer.directory(directory)
    if thumbnail:
        second = ifd.Directory(directory.order)
        second.put(ifd.COMPRESSION, ifd.SHORT, 6)
        second.put(_THUMBNAIL, ifd.LONG, writer.append(thumbnail))
        second.put(_THUMBNAIL_SIZE, ifd.LONG, len(thumbnail))
        writer.directory(second)
    note_moves(writer, notes)
    return block.getvalue()


def note_damage(reader: ifd.Reader, notes: list[str]) -> None:
    if reader.damaged:
        notes.append("damaged tags were left out")


def note_moves(writer: ifd.Writer, notes: list[str]) -> None:
    if not all(start.startswith(_MOVABLE) for start in writer.moved_notes):
        notes.append("the maker note had to move, so some programs may not read it")


def thumbnail(block: bytes) -> bytes:
    """The JPEG thumbnail of an EXIF block, if it has one."""
    with suppress(ValueError):
        reader = ifd.Reader(io.BytesIO(block))
        second = reader.directory(reader.directory(reader.first).next)
        return block[second.number(_THUMBNAIL) :][: second.number(_THUMBNAIL_SIZE)]
    return b""


def attach(metadata: Metadata, block: bytes) -> None:
    """Give `metadata` an EXIF block, with the orientation and resolution that it states."""
    metadata.exif = block.removeprefix(PREFIX)
    directory = parse(metadata.exif, [])
    orientation = directory.number(ifd.ORIENTATION)
    metadata.orientation = orientation if 1 <= orientation <= 8 else 1
    x, y = directory.numbers(ifd.X_RESOLUTION), directory.numbers(ifd.Y_RESOLUTION)
    scale = {2: 1, 3: 2.54}.get(directory.number(ifd.RESOLUTION_UNIT, 2))
    if metadata.dpi is None and scale and len(x) == len(y) == 2 and x[1] and y[1]:
        metadata.set_dpi(scale * x[0] / x[1], scale * y[0] / y[1])


def from_tiff(directory: ifd.Directory) -> Metadata:
    """The metadata in the first directory of a TIFF or a RAW file."""
    metadata = Metadata(icc=directory.data(ifd.ICC), xmp=directory.data(ifd.XMP))
    metadata.set_resources(directory.data(ifd.PHOTOSHOP))
    metadata.iptc = directory.data(ifd.IPTC) or metadata.iptc
    tags = {code: tag for code, tag in directory.tags.items() if code in DESCRIPTIVE}
    children = {code: child for code, child in directory.children.items() if code in (ifd.EXIF, ifd.GPS)}
    moves: list[str] = []
    attach(metadata, build(ifd.Directory(directory.order, tags, children), moves))
    if not children and tags.keys() <= set(RESOLUTION):
        metadata.exif = b""
    if moves:
        metadata.other.append("maker note's position")
    return metadata


def put_resolution(directory: ifd.Directory, dpi: tuple[float, float]) -> None:
    for code, value in zip((ifd.X_RESOLUTION, ifd.Y_RESOLUTION), dpi, strict=True):
        directory.put(code, ifd.RATIONAL, *Fraction(value).limit_denominator(400).as_integer_ratio())
    directory.put(ifd.RESOLUTION_UNIT, ifd.SHORT, 2)


def completed(metadata: Metadata, notes: list[str], resolution: bool = False) -> bytes:
    """The EXIF block, rebuilt only if it must state another orientation or, when asked, a resolution that it lacks."""
    problems: list[str] = []
    directory = parse(metadata.exif, problems)
    before = dict(directory.tags)
    if directory.number(ifd.ORIENTATION, 1) != metadata.orientation:
        directory.put(ifd.ORIENTATION, ifd.SHORT, metadata.orientation)
    if resolution and metadata.dpi and ifd.X_RESOLUTION not in directory.tags:
        put_resolution(directory, metadata.dpi)
    if directory.tags == before:
        return metadata.exif
    notes += problems
    return build(directory, notes, thumbnail=thumbnail(metadata.exif))


def fitted(block: bytes, limit: int, notes: list[str]) -> bytes:
    """An EXIF block within `limit` bytes: first repacked without its thumbnail, then less its largest values."""
    if len(block) <= limit:
        return block
    directory = parse(block, notes)
    if thumbnail(block):
        notes.append("the EXIF thumbnail does not fit and was left out")
    values = [
        (len(tag.data), code, d) for d in (directory, *directory.children.values()) for code, tag in d.tags.items()
    ]
    for _, code, owner in sorted(values, key=lambda value: -value[0])[:16]:
        for pin_limit in (limit, 0):
            moves: list[str] = []
            if len(block := build(directory, moves, pin_limit)) <= limit:
                notes += moves
                return block
        del owner.tags[code]
        name = "the maker note" if code == ifd.MAKER_NOTE else f"EXIF tag {code}"
        notes.append(f"{name} does not fit and was left out")
    notes.append("the EXIF block does not fit and was left out")
    return b""
