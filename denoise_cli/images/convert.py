"""Fitting a picture to another format: lost frames, channels and transparency are refused; the rest is noted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from denoise_cli.errors import DenoiseError
from denoise_cli.images.formats import Format
from denoise_cli.images.frame import Frame, bands, upright
from denoise_cli.images.metadata import Metadata

_FIELDS = {
    "exif": "EXIF",
    "icc": "colour profile",
    "xmp": "XMP",
    "iptc": "IPTC",
    "photoshop": "Photoshop resources",
    "comment": "comment",
    "dpi": "resolution",
    "cicp": "HDR or wide-gamut signalling",
}


class Conversion:
    """The frames and metadata that `format` will be given in place of the source's."""

    def __init__(
        self, path: Path, source: Sequence[Frame], metadata: Metadata, format: Format, is_opaque: Callable[[], bool]
    ) -> None:
        self._source, self._format, self._name = source, format, format.name.upper()
        # A format with no place for an orientation gets the pixels turned instead.
        self._orientation = 1 if format.can_hold("exif") else metadata.orientation
        kept = [frame for index, frame in enumerate(source) if self._keeps(index)]
        if lost := self._obstacle(kept, is_opaque):
            raise DenoiseError(f"{path}: {self._name} cannot hold {lost}; keep its format or write a TIFF")
        self.frames = [self._fitted(frame) for frame in kept]
        self.metadata = replace(metadata)
        self.notes: list[str] = []
        self._note_losses(kept[0], self.frames[0])

    def _keeps(self, index: int) -> bool:
        return index == 0 or not self._source[index].reduced

    def _obstacle(self, frames: list[Frame], is_opaque: Callable[[], bool]) -> str:
        holds, first = self._format.can_hold, frames[0]
        animated = frames[-1].seconds is not None
        if len(frames) > 1 and not holds("pages") and not (animated and holds("animation")):
            return f"its {len(frames)} frames"
        if first.separate or first.colours == 0 or first.samples > first.colours + first.alpha:
            return f"its {first.samples} channels"
        if first.colours == 4 and not holds("cmyk"):
            return "its CMYK channels"
        if first.alpha and not holds("alpha") and not is_opaque():
            return "its transparency"
        if max(first.height, first.width) > self._format.max_side:
            return f"a side over {self._format.max_side} pixels"
        return ""

    def _fitted(self, frame: Frame) -> Frame:
        depths, holds = self._format.depths, self._format.can_hold
        bits = next((bits for bits in depths if bits >= frame.bits), depths[-1])
        alpha = frame.alpha and holds("alpha")
        colours = frame.colours if holds("grey") else 3
        height, width = (frame.width, frame.height) if self._orientation > 4 else (frame.height, frame.width)
        dtype = np.dtype(np.uint8 if bits == 8 else np.uint16)
        seconds = frame.seconds if holds("animation") else None
        return Frame(height, width, colours + alpha, colours, dtype, bits, alpha, seconds=seconds)

    def _note_losses(self, old: Frame, new: Frame) -> None:
        lost = list(self.metadata.other)
        for field, label in _FIELDS.items():
            if getattr(self.metadata, field) and not self._format.can_hold(field):
                lost.append(label)
        if new.colours != old.colours and self.metadata.icc:
            self.metadata.icc = b""
            lost.append("grey colour profile")
        if len(self.frames) < len(self._source):
            lost.append("reduced-size copies")
        if self._source[-1].seconds is not None and self.frames[-1].seconds is None:
            lost.append("animation timing")
        if old.alpha and not new.alpha:
            lost.append("fully opaque alpha channel")
        if new.bits < old.bits:
            self.notes.append(f"{self._name} holds {new.bits} bits a sample, not {old.bits}")
        if lost:
            self.notes.append(f"not kept in {self._name}: {', '.join(dict.fromkeys(lost))}")

    def pixels(self, source: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        frames = iter(self.frames)
        for index, pixels in enumerate(source):
            if self._keeps(index):
                old, new = self._source[index], next(frames)
                if (old.dtype, old.bits, old.premultiplied) != (new.dtype, new.bits, False):
                    pixels = self._rescaled(pixels, old, new)
                if new.colours != old.colours:
                    pixels = pixels[..., [0, 0, 0, -1]]
                yield upright(pixels[..., : new.samples], self._orientation)

    def _rescaled(self, pixels: np.ndarray, old: Frame, new: Frame) -> np.ndarray:
        low, high = 0.0, float(old.top)
        if old.dtype.kind != "u" or old.bits > 16:
            colours = pixels[..., : old.colours]
            finite = np.isfinite(colours)
            low = float(colours.min(initial=0, where=finite))
            high = max(float(colours.max(initial=0, where=finite)), 1 if old.dtype.kind == "f" else new.top)
            self.notes.append(f"{old.dtype} values from {low:g} to {high:g} were stored as 0 to {new.top}")
        result = np.empty(pixels.shape, new.dtype)
        for rows in bands(pixels):
            band = pixels[rows].astype(np.float64)
            colours, alpha = band[..., : old.colours], band[..., old.colours :]
            alpha /= old.opaque
            if old.premultiplied:
                np.divide(colours, alpha, out=colours, where=alpha > 0)
            colours -= low
            colours /= high - low
            result[rows] = np.rint(np.nan_to_num(band.clip(0, 1)) * new.top)
        return result
