"""BMP. Pillow reads every variant, but writes neither alpha nor a profile."""

import struct

import numpy as np
from PIL import BmpImagePlugin

from denoise_cli.images.frame import Frame, bands
from denoise_cli.images.metadata import INCH, Metadata
from denoise_cli.images.output import PALETTE_NOTE, Output
from denoise_cli.images.picture import Picture

_FILE_HEADER, _V5_HEADER = 14, 124
_EMBEDDED_PROFILE, _SRGB = b"DEBM", b"BGRs"
_MASKS = (0xFF0000, 0xFF00, 0xFF, 0xFF000000)


class BmpPicture(Picture):
    def _open(self) -> list[Frame]:
        with BmpImagePlugin.BmpImageFile(self.path) as image:
            self._stored_mode, (width, height) = image.mode, image.size
            palette = bytes(image.palette.palette) if image.palette and image.mode == "P" else b""
            self.metadata.set_dpi(*(round(value, 1) for value in image.info.get("dpi", (0, 0))))
        grey = image.mode in ("1", "L") or (palette and palette[::4] == palette[1::4] == palette[2::4])
        self._mode = "L" if grey else "RGBA" if image.mode == "RGBA" else "RGB"
        with self.path.open("rb") as file:
            header = file.read(_FILE_HEADER + _V5_HEADER)[_FILE_HEADER:]
            if header[0] == _V5_HEADER and header[56:60] == _EMBEDDED_PROFILE:
                offset, size = struct.unpack_from("<II", header, 112)
                if _FILE_HEADER + offset + size > self.path.stat().st_size:
                    raise ValueError("it ends inside its colour profile")
                file.seek(_FILE_HEADER + offset)
                self.metadata.icc = file.read(size)
        return [Frame.plain(height, width, len(self._mode))]

    def _decode(self, index: int) -> np.ndarray:
        frame = self._frames[index]
        pixels = np.empty(frame.shape, frame.dtype)
        with BmpImagePlugin.BmpImageFile(self.path) as image:
            for rows in bands(pixels):
                band = image.crop((0, rows.start, frame.width, min(rows.stop, frame.height)))
                pixels[rows] = np.atleast_3d(np.asarray(band.convert(self._mode)))
        return pixels

    def _rewrite(self, output: Output) -> None:
        if self._stored_mode != self._mode:
            output.notes.append(PALETTE_NOTE)
        write(output, self.metadata)


def write(output: Output, metadata: Metadata) -> None:
    frame = output.frames[0]
    order = {1: [0], 2: [0, 0, 0, 1], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[frame.samples]
    palette = b"".join(bytes([level, level, level, 0]) for level in range(256)) if frame.samples == 1 else b""
    padding = -frame.width * len(order) % 4
    size = (frame.width * len(order) + padding) * frame.height
    header_size = _V5_HEADER if frame.alpha or metadata.icc else 40
    start = _FILE_HEADER + header_size + len(palette)
    header = struct.pack("<2sI4xI", b"BM", start + size + len(metadata.icc), start)
    header += struct.pack("<IiiHHII", header_size, frame.width, frame.height, 1, 8 * len(order), 3 * frame.alpha, size)
    header += struct.pack("<4I", *(round(value / INCH) for value in metadata.dpi or (0, 0)), len(palette) // 4, 0)
    if header_size == _V5_HEADER:
        space, profile = (_EMBEDDED_PROFILE, start + size - _FILE_HEADER) if metadata.icc else (_SRGB, 0)
        header += struct.pack("<4I4s48x3I4x", *_MASKS, space, 4, profile, len(metadata.icc))
    output.file.write(header + palette)
    pixels = next(output.pixels)[::-1]
    for rows in bands(pixels):
        band = pixels[rows][..., order]
        output.file.write(np.pad(band.reshape(len(band), -1), ((0, 0), (0, padding))).tobytes())
    output.file.write(metadata.icc)


open_file = BmpPicture
