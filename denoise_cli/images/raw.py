"""Camera RAW, developed plainly to 16-bit sRGB. It is read only."""

import io
import re
from contextlib import suppress

import numpy as np
import rawpy
from PIL import ImageCms

from denoise_cli.images import exif, ifd, jpeg_segments
from denoise_cli.images.frame import Frame
from denoise_cli.images.metadata import Metadata
from denoise_cli.images.picture import Picture

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)
"""The EXIF orientation for each of LibRaw's flips."""


class RawPicture(Picture):
    def _open(self) -> list[Frame]:
        self._data = self.path.read_bytes()
        self._check_data()
        with self._opened() as raw:
            sizes = raw.sizes
            self._check_size(sizes.height, sizes.width)
            samples = 1 if raw.num_colors == 1 else 3
        self.metadata = self._read_metadata()
        self.metadata.orientation = _ORIENTATIONS[sizes.flip & 7]
        self.metadata.icc = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes() if samples == 3 else b""
        return [Frame.plain(sizes.height, sizes.width, samples, 16)]

    def _opened(self) -> rawpy.RawPy:
        try:
            return rawpy.imread(io.BytesIO(self._data))
        except rawpy.LibRawFileUnsupportedError as error:
            raise NotImplementedError("LibRaw does not know this camera") from error

    def _check_data(self) -> None:
        """LibRaw develops some cut files without an error, so the extent of TIFF-based ones is checked."""
        if self._data.startswith((b"II*\0", b"MM\0*")):
            reader = ifd.Reader(io.BytesIO(self._data))
            for offset in (*reader.chain(), *reader.directory(reader.first).numbers(ifd.SUB_IFDS)):
                numbers = reader.directory(offset).numbers
                blocks = zip(numbers(273) + numbers(324), numbers(279) + numbers(325), strict=False)
                if any(start + size > len(self._data) for start, size in blocks):
                    raise ValueError("part of its pixel data is missing")

    def _read_metadata(self) -> Metadata:
        with suppress(ValueError):
            return read_metadata(self._data)
        return Metadata(other=["EXIF"])

    def _decode(self, index: int) -> np.ndarray:
        with self._opened() as raw:
            pixels: np.ndarray = raw.postprocess(
                use_camera_wb=True,
                no_auto_bright=True,
                adjust_maximum_thr=0,
                gamma=(2.4, 12.92),
                output_bps=16,
                user_flip=0,
            )
        if pixels.shape != self._frames[0].shape:
            raise NotImplementedError("a sensor whose pixels are not square")
        return pixels


def read_metadata(data: bytes) -> Metadata:
    """Fujifilm keeps it in the preview, Canon's CR3 in boxes, and the others in TIFF directories."""
    file = io.BytesIO(data)
    if data.startswith(b"FUJIFILM"):
        file.seek(int.from_bytes(data[84:88]))
        return jpeg_segments.read_metadata(jpeg_segments.read_header(file))
    if data.startswith(b"ftyp", 4):
        return exif.from_tiff(_canon_directories(data[: 2**20]))
    reader = ifd.Reader(file)
    return exif.from_tiff(reader.directory(reader.first))


def _canon_directories(head: bytes) -> ifd.Directory:
    """CR3's boxes CMT1 to CMT4 are four small TIFFs: the first directory, EXIF, the maker note and GPS."""
    boxes: dict[bytes, bytes] = {}
    for match in re.finditer(rb"(?s)(....)CMT([1-4])(?=II\*\0)", head):
        if match[2] not in boxes:
            boxes[match[2]] = head[match.end() : match.start() + int.from_bytes(match[1])]
    if b"1" not in boxes:
        raise ValueError("no metadata boxes")
    first = exif.parse(boxes[b"1"], [])
    for code, number in ((ifd.EXIF, b"2"), (ifd.GPS, b"4")):
        if number in boxes:
            first.children[code] = exif.parse(boxes[number], [])
    if b"3" in boxes and ifd.EXIF in first.children:
        first.children[ifd.EXIF].tags[ifd.MAKER_NOTE] = ifd.Tag(ifd.UNDEFINED, boxes[b"3"][8:], origin=8)
    return first


open_file = RawPicture
