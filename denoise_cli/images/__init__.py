"""Picture files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from denoise_cli.errors import DenoiseError, UsageError
from denoise_cli.images.atomic import atomic_write

__all__ = [
    "FORMATS",
    "MAX_PIXELS",
    "Format",
    "Picture",
    "Plane",
    "atomic_write",
    "format_named",
    "identify",
    "open_picture",
    "write_array",
]
MAX_PIXELS = 1_000_000_000


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    output: str
    magic: tuple[bytes, ...]


FORMATS = {
    "jpeg": Format("jpeg", (".jpg", ".jpeg"), "jpeg", (b"\xff\xd8\xff",)),
    "png": Format("png", (".png",), "png", (b"\x89PNG",)),
    "tiff": Format("tiff", (".tif", ".tiff"), "tiff", (b"II*\0", b"MM\0*")),
    "webp": Format("webp", (".webp",), "webp", (b"RIFF",)),
    "bmp": Format("bmp", (".bmp",), "bmp", (b"BM",)),
}


def identify(path: Path) -> Format | None:
    with path.open("rb") as file:
        head = file.read(16)
    return next((f for f in FORMATS.values() if head.startswith(f.magic)), None)


def format_named(name_or_suffix: str) -> Format:
    name = name_or_suffix.lower().lstrip(".")
    for format in FORMATS.values():
        if name == format.name or f".{name}" in format.suffixes:
            return format
    raise UsageError(f"unknown format {name_or_suffix!r}; use one of {', '.join(FORMATS)}")


@dataclass(frozen=True)
class Plane:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    white: float | None
    series: int
    scientific: bool


class Picture:
    orientation = 1
    icc: bytes | None = None

    def __init__(self, path: Path, format: Format) -> None:
        import imagecodecs

        self.path, self.format = path, format
        pixels = getattr(imagecodecs, f"{format.name}_decode")(path.read_bytes())
        if pixels.ndim == 3:
            pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
        self._pixels: np.ndarray = pixels
        self.planes = [Plane(pixels.shape, pixels.dtype, 255 if pixels.dtype == np.uint8 else None, 0, False)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        del self._pixels

    def read(self, index: int) -> np.ndarray:
        return self._pixels

    def save(
        self, target: Path, planes: Iterable[np.ndarray], format: Format | None = None, quality: int | None = None
    ) -> list[str]:
        import imagecodecs

        with atomic_write(target) as temporary:
            temporary.write_bytes(getattr(imagecodecs, f"{(format or self.format).name}_encode")(next(iter(planes))))
        return ["metadata is not kept"]


def open_picture(path: Path, max_pixels: int = MAX_PIXELS) -> Picture:
    format = identify(path)
    if format is None:
        raise DenoiseError(f"{path}: not a picture; give a JPEG, PNG, TIFF, WebP or BMP file")
    return Picture(path, format)


def write_array(target: Path, pixels: np.ndarray, icc: bytes | None = None) -> None:
    import imagecodecs

    with atomic_write(target) as temporary:
        temporary.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
