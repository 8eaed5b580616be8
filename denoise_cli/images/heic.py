"""HEIC of 8, 10 or 12 bits."""

import io

import numpy as np
import pillow_heif

from denoise_cli.images import heif
from denoise_cli.images.frame import Frame
from denoise_cli.images.heif_boxes import Container, container_bytes
from denoise_cli.images.metadata import Metadata
from denoise_cli.images.output import Output

QUALITY = 75
_CHROMA_FORMAT = 16
_TILE = 1024
"""Phones decode large pictures only as grids of tiles."""


def _opened(alone: Container) -> pillow_heif.HeifFile:
    return pillow_heif.open_heif(io.BytesIO(container_bytes(alone)), convert_hdr_to_8bit=False, hdr_to_16bit=False)


class HeicPicture(heif.HeifPicture):
    decoder_crops = True

    def _frame(self, alone: Container) -> Frame:
        image = _opened(alone)
        (width, height), bands = image.size, image.mode.partition(";")[0]
        grey = heif.described(alone, alone.primary, b"hvcC")[_CHROMA_FORMAT] & 3 == 0
        return Frame.plain(
            height,
            width,
            (1 if grey else 3) + image.has_alpha,
            image.info["bit_depth"],
            premultiplied=bands.endswith("a"),
        )

    def _decode(self, index: int) -> np.ndarray:
        # Grey with alpha is decoded as RGBA.
        return np.atleast_3d(np.asarray(_opened(self._alone(index))))[..., -self._frames[index].samples :].copy()

    def _encode(self, alone: Container, frame: Frame, pixels: np.ndarray, quality: int | None) -> bytes:
        return _encode(frame, pixels, heif.coding(alone), quality, _opened(alone).info.get("chroma", 420))


def _encode(frame: Frame, pixels: np.ndarray, coding: heif.Coding, quality: int | None, chroma: int = 420) -> bytes:
    primaries, transfer, matrix = coding
    if quality is None:
        quality = QUALITY if matrix else 100
    mode = ("L" if frame.colours == 1 else "RGB") + ("a" if frame.premultiplied else "A") * frame.alpha
    if frame.bits > 8:
        mode = f"{'I' if mode == 'L' else mode};16"
        pixels = pixels << 16 - frame.bits
    exact = quality == 100 and frame.colours == 3
    file = io.BytesIO()
    pillow_heif.encode(
        mode,
        (frame.width, frame.height),
        pixels.ravel().view(np.uint8).data,
        file,
        # Alpha is coded at the colours' quality, so only lossless coding keeps it.
        quality=-1 if quality == 100 or frame.alpha else quality,
        chroma=444 if exact else chroma,
        bit_depth=frame.bits,
        color_primaries=primaries,
        transfer_characteristics=transfer,
        matrix_coefficients=0 if exact else matrix or 6,
        full_range_flag=1,
        tile_size=_TILE if max(frame.height, frame.width) > 2 * _TILE else 0,
        enc_params={"preset": "ultrafast"},
    )
    return file.getvalue()


def write(output: Output, metadata: Metadata) -> None:
    coded = _encode(output.frames[0], next(output.pixels), heif.coding_for(metadata), output.quality)
    heif.write_coded(output, metadata, coded)


open_file = HeicPicture
