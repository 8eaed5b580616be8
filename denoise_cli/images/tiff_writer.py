"""Writing TIFF page by page. All directories come first, so that the pixels of a stack are one unbroken run."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import imagecodecs
import numpy as np

from denoise_cli.images import exif, ifd
from denoise_cli.images.frame import Frame, packed_rows
from denoise_cli.images.output import Output

MIN_IS_WHITE, MIN_IS_BLACK, RGB, PALETTE, MASK, INKS, YCBCR, LAB = 0, 1, 2, 3, 4, 5, 6, 8
CLASSIC_LIMIT = 2**32 - 2**26
EXTRA_SAMPLES = 338
_PLANAR, _PREDICTOR, _SAMPLE_FORMAT = 284, 317, 339
# The tags that say where and how pixels are stored.
STORAGE = {256, 257, 258, 259, 262, 273, 277, 278, 279, 288, 289, 292, 293, 317, 322, 323, 324, 325, 330, 347}
STORAGE |= {*range(512, 522), 50674}
_FILL_ORDER = 266
_STRIP_BYTES = 2**18


@dataclass(frozen=True)
class Layout:
    """How one frame is stored."""

    frame: Frame
    photometric: int
    bits: int
    compressed: bool = True
    planar: bool = False
    tile: tuple[int, int] | None = None
    levels: int = 0
    """How many of the following frames are this one's sub-directories."""

    @property
    def block(self) -> tuple[int, int]:
        """The height and width of a tile or a strip."""
        frame = self.frame
        rows = max(1, _STRIP_BYTES // (frame.width * frame.samples * frame.dtype.itemsize))
        return self.tile or (min(rows, frame.height), frame.width)

    @property
    def grid(self) -> tuple[int, int, int]:
        """The number of blocks over samples, rows and columns."""
        frame, (height, width) = self.frame, self.block
        return frame.samples if self.planar else 1, -(-frame.height // height), -(-frame.width // width)

    @property
    def predicted(self) -> bool:
        return self.compressed and self.frame.dtype.kind != "f" and self.bits in (8, 16, 32)

    def flipped(self, pixels: np.ndarray) -> np.ndarray:
        """Stored samples as brightness, or back: ink is inverted, and the signed axes of Lab are centred."""
        frame = self.frame
        if frame.dtype.kind != "u" or self.photometric not in (MIN_IS_WHITE, INKS, LAB):
            return pixels
        mask = np.zeros(frame.samples, frame.dtype)
        if self.photometric == LAB:
            mask[1:3] = frame.top // 2 + 1
        else:
            mask[: frame.colours] = frame.top
        return np.asarray(pixels ^ mask)


def _describe(directory: ifd.Directory, layout: Layout, offset_kind: int) -> tuple[int, int]:
    """Put in the storage tags. Returns the codes of the two, left as zeros, for the blocks' offsets and sizes."""
    frame, put = layout.frame, directory.put
    directory.drop(STORAGE)
    put(256, ifd.LONG, frame.width)
    put(257, ifd.LONG, frame.height)
    put(258, ifd.SHORT, *[layout.bits] * frame.samples)
    put(277, ifd.SHORT, frame.samples)
    put(ifd.COMPRESSION, ifd.SHORT, 8 if layout.compressed else 1)
    put(ifd.PHOTOMETRIC, ifd.SHORT, layout.photometric)
    if _FILL_ORDER in directory.tags:
        put(_FILL_ORDER, ifd.SHORT, 1)
    if _PLANAR in directory.tags or frame.samples > 1:
        put(_PLANAR, ifd.SHORT, 1 + layout.planar)
    if _SAMPLE_FORMAT in directory.tags or frame.dtype.kind != "u":
        put(_SAMPLE_FORMAT, ifd.SHORT, *["uif".index(frame.dtype.kind) + 1] * frame.samples)
    if layout.predicted:
        put(_PREDICTOR, ifd.SHORT, 2)
    if layout.levels:
        put(ifd.SUB_IFDS, offset_kind, *[0] * layout.levels)
    put(323 if layout.tile else 278, ifd.LONG, layout.block[0])
    if layout.tile:
        put(322, ifd.LONG, layout.block[1])
    codes = (324, 325) if layout.tile else (273, 279)
    for code in codes:
        put(code, offset_kind, *[0] * math.prod(layout.grid))
    return codes


def _blocks(pixels: np.ndarray, layout: Layout, order: str) -> Iterator[bytes]:
    height, width = layout.block
    for sample, row, column in np.ndindex(layout.grid):
        block = layout.flipped(pixels[row * height :, column * width :][:height, :width])
        if layout.planar:
            block = block[..., sample : sample + 1]
        if layout.tile:
            block = np.pad(block, ((0, height - block.shape[0]), (0, width - block.shape[1]), (0, 0)))
        if layout.predicted:
            block = np.concatenate([block[:, :1], block[:, 1:] - block[:, :-1]], axis=1)
        if layout.bits == 8 * block.itemsize:
            data = block.astype(order + block.dtype.str[1:], copy=False).tobytes()
        else:
            data = packed_rows(block.reshape(len(block), -1), layout.bits).tobytes()
        yield bytes(imagecodecs.deflate_encode(data, 1)) if layout.compressed else data


def needs_bigtiff(layouts: Sequence[Layout]) -> bool:
    sizes = (math.prod(each.grid[1:] + each.block) * each.frame.samples * each.bits // 8 + 512 for each in layouts)
    return sum(sizes) > CLASSIC_LIMIT


def write_pages(output: Output, layouts: Sequence[Layout], directories: Iterable[ifd.Directory], big: bool) -> None:
    """Write each frame. Frames beyond the last directory follow it unlisted, as in ImageJ's stacks over 4 GB."""
    slots: list[tuple[int, int]] = []
    levels: list[int] = []
    for directory, layout in zip(directories, layouts, strict=False):
        if not slots:
            writer = ifd.Writer(output.file, directory.order, big, directory.maker_note)
        offsets_code, sizes_code = _describe(directory, layout, writer.offset_kind)
        start, positions = writer.directory(directory, chained=not levels)
        slots.append((positions[offsets_code], positions[sizes_code]))
        if levels:
            writer.patch(levels.pop(0), [start])
        else:
            levels = [positions[ifd.SUB_IFDS] + (8 if big else 4) * level for level in range(layout.levels)]
    exif.note_moves(writer, output.notes)
    writer.append(b"")
    for index, (layout, pixels) in enumerate(zip(layouts, output.pixels, strict=True)):
        blocks = [(writer.append(data, aligned=False), len(data)) for data in _blocks(pixels, layout, writer.order)]
        if index < len(slots):
            for position, values in zip(slots[index], zip(*blocks, strict=True), strict=True):
                writer.patch(position, values)
