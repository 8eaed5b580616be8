"""What a format's writer is handed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from denoise_cli.images.frame import Frame

PALETTE_NOTE = "the palette was expanded, since denoised colours lie between its entries"


@dataclass(frozen=True)
class Output:
    file: BinaryIO
    target: Path
    """The name that `file` takes once it is whole."""
    frames: Sequence[Frame]
    pixels: Iterator[np.ndarray]
    """Each frame's samples, made on demand."""
    quality: int | None
    notes: list[str]
    """Where the writer says what it could not keep."""

    def quality_or(self, default: int) -> int:
        return default if self.quality is None else self.quality

    def each(self) -> Iterator[tuple[Frame, np.ndarray]]:
        return zip(self.frames, self.pixels, strict=True)
