"""The training pictures, decoded once into a scratch file, from which crops are read as they are needed.

The system keeps as much of that file in memory as there is room for, so the data may be larger than memory.
"""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from denoise_cli.errors import DenoiseError
from denoise_cli.images import open_picture
from denoise_cli.planes import ScaledPlanes


@dataclass(frozen=True)
class Entry:
    """One plane in the scratch file: (height, width, channels), in 8 bits or as floats from about 0 to 1.

    A pair has its noisy channels first, and its clean (or denoised) ones after.
    """

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    source: int


class Library:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.shelves: dict[str, list[Entry]] = {}
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._sources = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def add(self, shelf: str, planes: Iterable[np.ndarray]) -> None:
        """Adds the planes of one source."""
        self._sources += 1
        for pixels in planes:
            entry = Entry(self._file.tell(), pixels.shape, pixels.dtype, self._sources)
            try:
                self._file.write(np.ascontiguousarray(pixels).data)
                self._file.write(bytes(-pixels.nbytes % 16))
                self._file.flush()
            except OSError as error:
                raise DenoiseError(f"{self.folder}: no room for the decoded pictures; use another disk") from error
            self.shelves.setdefault(shelf, []).append(entry)

    def split(self, shelf: str) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Pictures to train on, and a tenth (16 at most) held out: whole files, else planes, else a strip."""
        entries = self.shelves.get(shelf, [])
        if not entries:
            return [], []
        memory = np.asarray(np.memmap(self._file, np.uint8, "r"))
        planes = [np.ndarray(entry.shape, entry.dtype, memory, entry.offset) for entry in entries]
        if len(planes) == 1:
            cut = len(planes[0]) * 3 // 4
            return [planes[0][:cut]], [planes[0][cut:]]
        owners = [entry.source for entry in entries]
        if len(set(owners)) == 1:
            owners = list(range(len(entries)))
        units = list(dict.fromkeys(owners))
        held = set(units[:: -(-len(units) // min(16, max(1, len(units) // 10)))])
        return tuple(
            [p for p, owner in zip(planes, owners, strict=True) if (owner in held) == out] for out in (False, True)
        )  # type: ignore[return-value]


def read_planes(path: Path, partner: Path | None = None) -> Iterator[np.ndarray]:
    """The file's planes as the library keeps them, each scaled as `Denoiser` would scale it."""
    with open_picture(path) as picture, open_picture(partner or path) as other:
        source = ScaledPlanes(picture.planes, picture.read)
        for index, plane in enumerate(picture.planes):
            if min(plane.shape[:2]) < 8:
                raise DenoiseError(f"{path}: too small to train on; remove it")
            noisy, levels = source.read(index)
            pixels = np.dstack([noisy, other.read(index)] if partner else [noisy])
            yield (
                pixels
                if pixels.dtype == np.uint8 and levels.span == 255
                else levels.normalise(torch.from_numpy(pixels)).numpy()
            )
