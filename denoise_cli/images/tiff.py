"""TIFF, BigTIFF, ImageJ and OME. tifffile decodes each page; its tags are carried over as bytes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import tifffile

from denoise_cli.images import exif, ifd, tiff_stacks, tiff_writer
from denoise_cli.images.frame import Frame
from denoise_cli.images.metadata import Metadata
from denoise_cli.images.output import PALETTE_NOTE, Output
from denoise_cli.images.picture import Picture
from denoise_cli.images.tiff_writer import INKS, MASK, MIN_IS_BLACK, MIN_IS_WHITE, PALETTE, RGB, YCBCR, Layout

_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_COLOUR_MAP = 320
_PALETTE_TAGS = (280, 281, _COLOUR_MAP, 340, 341)
_YCBCR_TAGS = (529, 530, 531, 532)
# MetaMorph's and Zeiss's records are full of offsets into the file, and mean nothing in another.
_UNMOVABLE_TAGS = {33628, 33629, 33630, 33631, 34412}
_BLOCKS = {"icc": (ifd.ICC, ifd.UNDEFINED), "xmp": (ifd.XMP, ifd.BYTE), "photoshop": (ifd.PHOTOSHOP, ifd.BYTE)}
_UNREMARKABLE = {254, 255, 266, 284, 297, 332, 338, 339, *_PALETTE_TAGS, *_YCBCR_TAGS, *tiff_writer.STORAGE}
_CROSSING = {ifd.ICC, ifd.XMP, ifd.IPTC, ifd.PHOTOSHOP, *exif.DESCRIPTIVE}


@dataclass(frozen=True, slots=True)
class _Page:
    offset: int
    layout: Layout
    obsolete: tuple[int, ...]
    """Tags that no longer apply once the pixels are decoded."""
    place: int = 0
    """Which plane this is of the contiguous stack that the directory describes."""


class TiffPicture(Picture):
    def _open(self) -> list[Frame]:
        # Left to itself, tifffile opens the other files of a set, and guesses at ScanImage's pages.
        tiff = tifffile.TiffFile(self.path, _multifile=False, is_mmstack=False, is_ndtiff=False, is_scanimage=False)
        self._tiff = self._resources.enter_context(tiff)
        self._reader = ifd.Reader(self._resources.enter_context(self.path.open("rb")))
        first = self._reader.directory(self._reader.first)
        self._check_size(tiff.pages.first.imagelength, tiff.pages.first.imagewidth)
        self._microscopy = tiff_stacks.is_microscopy(tiff)
        self._samples_are_channels = tiff_stacks.samples_are_channels(tiff)
        self._pages = self._list_pages()
        if self._microscopy or tiff.is_shaped:
            first.drop([ifd.DESCRIPTION])
        self.metadata = exif.from_tiff(first)
        if self._microscopy:
            self.metadata.other.append("microscope calibration and display settings")
        elif private := sorted(first.tags.keys() - _UNREMARKABLE - _CROSSING):
            self.metadata.other.append(f"TIFF tags {' '.join(map(str, private[:12]))}")
        return [page.layout.frame for page in self._pages]

    def _list_pages(self) -> list[_Page]:
        offsets = self._reader.chain()
        if self._reader.cut:
            raise ValueError("a tag lies past its end")
        count = max(tiff_stacks.plane_count(self._tiff), len(offsets))
        channels = tiff_stacks.channels(self._tiff, count)
        layouts: dict[Layout, Layout] = {}
        pages = []
        for index in range(count):
            if index < len(offsets):
                top = self._parsed(offsets[index])
                group = [top, *map(self._parsed, top.subifds or ())]
            for level, page in enumerate(group):
                layout, obsolete = self._layout(page)
                frame = replace(
                    layout.frame,
                    channel=channels.get(index, (0, 0)),
                    scientific=self._microscopy or count > 1,
                    reduced=bool(level or page.is_reduced),
                )
                layout = replace(layout, frame=frame, levels=0 if level else len(group) - 1)
                place = index if index >= len(offsets) else 0
                pages.append(_Page(page.offset, layouts.setdefault(layout, layout), obsolete, place))
        return pages

    def _parsed(self, offset: int) -> tifffile.TiffPage:
        self._tiff.filehandle.seek(offset)
        return tifffile.TiffPage(self._tiff, index=0)

    def _check_data(self, page: tifffile.TiffPage) -> None:
        """tifffile fills in the strips that a file lacks. Only tiles may be left out on purpose."""
        self._check_size(page.imagelength, page.imagewidth)
        blocks = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        cut = any(offset + size > self._tiff.filehandle.size for offset, size in blocks)
        if cut or len(blocks) < math.prod(page.chunked) or not (page.is_tiled or all(map(all, blocks))):
            raise ValueError("part of its pixel data is missing")
        if page.samplesperpixel > 4:
            self._check_size(page.imagelength, page.imagewidth * page.samplesperpixel // 4)

    def _layout(self, page: tifffile.TiffPage) -> tuple[Layout, tuple[int, ...]]:
        if page.dtype is None or page.dtype.kind not in "buif" or page.imagedepth > 1:
            raise NotImplementedError("complex, mixed or volumetric samples")
        self._check_data(page)
        photometric, samples, bits = int(page.photometric), page.samplesperpixel, page.bitspersample
        dtype = np.dtype(np.uint8) if page.dtype.kind == "b" else page.dtype.newbyteorder("=")
        if not isinstance(bits, int) or (bits < 8 and bits not in (1, 2, 4)):
            raise NotImplementedError(f"samples of {bits} bits")
        planar = page.planarconfig == 2 and samples > 1
        obsolete: tuple[int, ...] = ()
        if photometric == YCBCR and page.compression in _JPEG_COMPRESSIONS and not planar:
            photometric, obsolete = RGB, _YCBCR_TAGS
        elif photometric == PALETTE and samples == 1 and (palette := self._palette(page)) is not None:
            samples, dtype, bits = palette.shape[1], palette.dtype, 8 * palette.itemsize
            photometric, obsolete = RGB if samples == 3 else MIN_IS_BLACK, _PALETTE_TAGS
        if dtype.kind != "u" or bits > 16:
            bits = 8 * dtype.itemsize
        extras = page.extrasamples[: samples - 1]
        colours = {MASK: 0, RGB: min(samples, 3)}.get(photometric, samples - len(extras))
        if photometric in (MIN_IS_WHITE, MIN_IS_BLACK):  # Extra samples are further channels, up to the alpha.
            colours = 1 + next((place for place, extra in enumerate(extras) if extra), samples - 1)
        if planar and self._samples_are_channels:
            colours = samples
        alpha = next(iter(page.extrasamples[colours - samples :]), 2) if 0 < colours < samples else 0
        is_colour = (photometric, colours) in ((RGB, 3), (INKS, 4)) and not (planar and self._samples_are_channels)
        frame = Frame(
            *(page.imagelength, page.imagewidth, samples, colours, dtype, max(bits, 8), bool(alpha)),
            premultiplied=alpha == 1 and photometric in (MIN_IS_BLACK, RGB),
            separate=colours > 1 and not is_colour,
            measured=obsolete != _PALETTE_TAGS,
        )
        tile = (page.tilelength, page.tilewidth) if page.is_tiled else None
        if tile:
            self._check_size(*tile)
        return Layout(frame, photometric, bits, page.compression != 1, planar, tile), obsolete

    def _palette(self, page: tifffile.TiffPage) -> np.ndarray | None:
        """The colour of each index, or None where the indices are intensities."""
        if page.colormap is None or page.bitspersample > 8:
            return None
        colours = page.colormap if page.colormap.max() > 255 else page.colormap.astype(np.uint16) * 257
        if tiff_stacks.is_lookup_table(colours, self._microscopy):
            return None
        if ((colours % 257 == 0) | (colours % 256 == 0)).all():
            colours = (colours >> 8).astype(np.uint8)
        grey = (colours == colours[0]).all() and ifd.ICC not in page.tags
        return np.ascontiguousarray(colours[: 1 if grey else 3].T)

    def _decode(self, index: int) -> np.ndarray:
        stored = self._pages[index]
        page, layout = self._parsed(stored.offset), stored.layout
        if stored.place:
            page.dataoffsets = tuple(offset + stored.place * page.nbytes for offset in page.dataoffsets)
        separate, _, height, width, together = page.shaped
        pixels = page.asarray(squeeze=False, maxworkers=1).reshape(separate, height, width, together)
        pixels = pixels[0] if separate == 1 else np.moveaxis(pixels[..., 0], 0, 2)
        if pixels.dtype == bool:
            pixels = pixels.astype(np.uint8)
        if stored.obsolete == _PALETTE_TAGS:
            return np.asarray(np.take(np.asarray(self._palette(page)), pixels[..., 0], axis=0))
        if layout.bits < 8:
            pixels *= 255 // (2**layout.bits - 1)
        return layout.flipped(pixels)

    def _directories(self, output: Output, unlisted: bool) -> Iterator[ifd.Directory]:
        for page in self._pages[: 1 if unlisted else None]:
            directory = self._reader.directory(page.offset)
            if page.obsolete == _PALETTE_TAGS:
                output.notes.append(PALETTE_NOTE)
            if _UNMOVABLE_TAGS & directory.tags.keys():
                output.notes.append(
                    "MetaMorph and Zeiss LSM records are not kept; convert to OME-TIFF first to keep them"
                )
            directory.drop({*page.obsolete, *_UNMOVABLE_TAGS})
            if self._tiff.is_ome and (xml := directory.data(ifd.DESCRIPTION)):
                renamed = tiff_stacks.renamed_ome(xml, self.path, output.target)
                directory.tags[ifd.DESCRIPTION] = ifd.Tag(ifd.ASCII, renamed)
            yield directory

    def _rewrite(self, output: Output) -> None:
        layouts = [page.layout for page in self._pages]
        unlisted = self._pages[-1].place > 0 and not self._tiff.is_stk
        big = self._reader.big or (not unlisted and tiff_writer.needs_bigtiff(layouts))
        tiff_writer.write_pages(output, layouts, self._directories(output, unlisted), big)
        exif.note_damage(self._reader, output.notes)
        if self._tiff.is_micromanager:
            output.notes.append("Micro-Manager's own index is not kept; open the result as an OME-TIFF")


def write(output: Output, metadata: Metadata) -> None:
    first = exif.parse(metadata.exif, output.notes)
    first.drop(_UNREMARKABLE)
    if metadata.orientation != first.number(ifd.ORIENTATION, 1):
        first.put(ifd.ORIENTATION, ifd.SHORT, metadata.orientation)
    if metadata.dpi and ifd.X_RESOLUTION not in first.tags:
        exif.put_resolution(first, metadata.dpi)
    for field, (code, kind) in _BLOCKS.items():
        if block := getattr(metadata, field):
            first.tags[code] = ifd.Tag(kind, block)
    if metadata.iptc:
        first.tags[ifd.IPTC] = ifd.Tag(ifd.LONG, metadata.iptc + bytes(-len(metadata.iptc) % 4))
    if exif.thumbnail(metadata.exif):
        output.notes.append("not kept in TIFF: EXIF thumbnail")
    shared = {code: tag for code, tag in first.tags.items() if code in (ifd.ICC, ifd.ORIENTATION, *exif.RESOLUTION)}
    directories = [first, *(ifd.Directory(first.order, dict(shared)) for _ in output.frames[1:])]
    for directory, frame in zip(directories, output.frames, strict=True):
        if frame.alpha:
            directory.put(tiff_writer.EXTRA_SAMPLES, ifd.SHORT, 2)
    layouts = [Layout(frame, {1: MIN_IS_BLACK, 3: RGB, 4: INKS}[frame.colours], frame.bits) for frame in output.frames]
    tiff_writer.write_pages(output, layouts, directories, tiff_writer.needs_bigtiff(layouts))


open_file = TiffPicture
