"""AVIF of 8, 10 or 12 bits, and 8-bit AVIF animations."""

import io
import os
import struct
from pathlib import Path

import imagecodecs
import numpy as np

from denoise_cli.images import exif, heif
from denoise_cli.images.formats import Format
from denoise_cli.images.frame import Frame, for_codec
from denoise_cli.images.heif_boxes import Container, container_bytes, read_boxes
from denoise_cli.images.metadata import Metadata
from denoise_cli.images.output import Output
from denoise_cli.images.picture import Picture

QUALITY = 90
_SPEED = 9
_THREADS = min(os.cpu_count() or 1, 8)
_DEEP, _TWELVE_BITS, _GREY = 0x40, 0x20, 0x10


class AvifPicture(heif.HeifPicture):
    decoder_crops = False

    def _frame(self, alone: Container) -> Frame:
        width, height = struct.unpack(">4xII", alone.items[alone.primary].find(b"ispe"))
        flags = heif.described(alone, alone.primary, b"av1C")[2]
        bits = 12 if flags & _TWELVE_BITS else 10 if flags & _DEEP else 8
        return Frame.plain(height, width, (1 if flags & _GREY else 3) + heif.has_alpha(alone), bits)

    def _decode(self, index: int) -> np.ndarray:
        return np.asarray(imagecodecs.avif_decode(container_bytes(self._alone(index)), numthreads=_THREADS))

    def _encode(self, alone: Container, frame: Frame, pixels: np.ndarray, quality: int | None) -> bytes:
        return _encode(frame, pixels, heif.coding(alone), quality)


def _encode(frame: Frame, pixels: np.ndarray, coding: heif.Coding, quality: int | None) -> bytes:
    primaries, transfer, matrix = coding
    if quality is None:
        quality = QUALITY if matrix else 100
    data = imagecodecs.avif_encode(
        for_codec(pixels),
        quality,
        speed=_SPEED,
        bitspersample=frame.bits,
        primaries=primaries,
        transfer=transfer,
        matrix=0 if quality == 100 and frame.colours == 3 else matrix or 6,
        numthreads=_THREADS,
    )
    return bytes(data)


class AvifAnimation(Picture):
    """A sequence lies in tracks, not items, so Pillow reads and writes the whole file."""

    def _open(self) -> list[Frame]:
        from PIL import AvifImagePlugin

        data = self.path.read_bytes()
        tracks = dict(read_boxes(data))[b"moov"]
        if tracks.partition(b"av1C")[2][2] & _DEEP:
            raise NotImplementedError("an animation of more than 8 bits")
        player = self._player = AvifImagePlugin.AvifImageFile(io.BytesIO(data))
        self._check_size(player.height, player.width)
        self.metadata = Metadata(icc=player.info.get("icc_profile", b""), xmp=player.info.get("xmp", b""))
        exif.attach(self.metadata, player.info.get("exif", b""))
        frames = []
        for index in range(player.n_frames):
            pixels = np.atleast_3d(self._decode(index))
            frames.append(Frame.plain(*pixels.shape, seconds=player.info["duration"] / 1e3))
        return frames

    def _decode(self, index: int) -> np.ndarray:
        self._player.seek(index)
        return np.array(self._player)

    def _rewrite(self, output: Output) -> None:
        from PIL import Image

        first, *rest = (Image.fromarray(for_codec(pixels)) for pixels in output.pixels)
        first.save(
            output.file,
            "AVIF",
            save_all=True,
            append_images=rest,
            duration=[round(1e3 * (frame.seconds or 0)) for frame in output.frames],
            # Alpha is coded at the colours' quality, so only the top one keeps it.
            quality=100 if output.frames[0].alpha else output.quality_or(QUALITY),
            speed=_SPEED,
            icc_profile=self.metadata.icc,
            exif=self.metadata.exif,
            xmp=self.metadata.xmp,
        )


def open_file(path: Path, format: Format, max_pixels: int) -> Picture:
    with path.open("rb") as file:
        animated = b"avis" in file.read(min(int.from_bytes(file.read(4)), 256))
    return (AvifAnimation if animated else AvifPicture)(path, format, max_pixels)


def write(output: Output, metadata: Metadata) -> None:
    coded = _encode(output.frames[0], next(output.pixels), heif.coding_for(metadata), output.quality)
    heif.write_coded(output, metadata, coded)
