"""The table of formats, and telling them apart by content."""

import re
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from denoise_cli.errors import UsageError
from denoise_cli.images import ifd
from denoise_cli.images.failures import reading


@dataclass(frozen=True)
class Format:
    """A file format, and what it can take from a picture of another format."""

    name: str
    suffixes: tuple[str, ...]
    output: str
    signature: bytes
    """A regular expression for the start of a file."""
    holds: str = ""
    """Words for what it stores: alpha, grey, cmyk, pages, animation, and fields of `Metadata`."""
    depths: tuple[int, ...] = (8,)
    max_side: int = 2**31 - 1

    @property
    def is_lossy(self) -> bool:
        """Whether saving may change the pixels."""
        return self.name in ("jpeg", "webp", "avif", "heic")

    def can_hold(self, feature: str) -> bool:
        return feature in self.holds.split()

    @property
    def module(self) -> ModuleType:
        """The module with this format's `open_file(path, format, max_pixels)` and `write(output, metadata)`."""
        return import_module(f"denoise_cli.images.{self.name}")


_RAW_SUFFIXES = ".dng .cr2 .cr3 .crw .nef .nrw .arw .sr2 .raf .orf .rw2 .rwl .pef .srw .mrw .3fr .erf .iiq"
_HEIF_HOLDS = "grey alpha exif icc xmp dpi cicp"

# The first signature that matches wins.
FORMATS = {
    format.name: format
    for format in (
        Format(
            "jpeg",
            (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
            "jpeg",
            rb"\xff\xd8\xff",
            "grey cmyk exif icc xmp dpi iptc photoshop comment",
            max_side=65500,
        ),
        Format(
            "png",
            (".png", ".apng"),
            "png",
            rb"\x89PNG\r\n\x1a\n",
            "grey alpha animation exif icc xmp dpi cicp iptc photoshop comment",
            (8, 16),
        ),
        Format(
            "tiff",
            (".tif", ".tiff", ".btf", ".tf8"),
            "tiff",
            rb"(II[*+]\x00|MM\x00[*+])(?!....CR\x02)",
            "grey alpha cmyk pages exif icc xmp dpi iptc photoshop",
            (8, 16),
        ),
        Format("webp", (".webp",), "webp", rb"RIFF....WEBP", "alpha animation exif icc xmp dpi", max_side=16383),
        Format("avif", (".avif",), "avif", rb"....ftyp(....){0,8}avi[fs]", _HEIF_HOLDS, (8, 10, 12), 65535),
        Format("bmp", (".bmp", ".dib"), "bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00{3}", "grey alpha icc dpi"),
        Format(
            "heic",
            (".heic", ".heif", ".hif"),
            "heic",
            rb"....ftyp(....){0,8}he(i[cxms]|v[cx])",
            _HEIF_HOLDS,
            (8, 10, 12),
            65535,
        ),
        Format(
            "raw",
            tuple(_RAW_SUFFIXES.split()),
            "tiff",
            rb"II\*\x00....CR\x02|IIR[OS]|MMOR|IIU\x00|FUJIFILMCCD-RAW|....ftypcrx |II....HEAPCCDR|\x00MRM",
        ),
    )
}


def identify(path: Path) -> Format | None:
    """The format of a file by its content, or None if it is no known picture."""
    with reading(path), path.open("rb") as file:
        head = file.read(64)
        format = next((f for f in FORMATS.values() if re.match(f.signature, head, re.DOTALL)), None)
        return FORMATS["raw"] if format is FORMATS["tiff"] and _holds_sensor_data(file) else format


def _holds_sensor_data(file: BinaryIO) -> bool:
    """Whether a TIFF is really a camera RAW, whose first directory is often only a thumbnail."""
    with suppress(ValueError):
        reader = ifd.Reader(file)
        first = reader.directory(reader.first)
        if ifd.DNG_VERSION in first.tags:
            return True
        for directory in (first, *map(reader.directory, first.numbers(ifd.SUB_IFDS)[:8])):
            mosaic = directory.number(ifd.PHOTOMETRIC) in (32803, 34892) or ifd.CFA_PATTERN in directory.tags
            if mosaic or directory.number(ifd.COMPRESSION) in (32767, 32769, 32770, 32772, 34713, 65535):
                return True
    return False


def format_named(name_or_suffix: str) -> Format:
    """The writable format with this name or suffix, in any case and with or without the dot."""
    name = name_or_suffix.lower().removeprefix(".")
    writable = [format for format in FORMATS.values() if format.output == format.name]
    for format in writable:
        if f".{name}" in format.suffixes:
            return format
    names = ", ".join(format.name for format in writable)
    raise UsageError(f"cannot write the format {name_or_suffix!r}; choose one of {names}")
