"""An open picture: its planes come out one by one, and go back in with all that was around them."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np

from denoise_cli.errors import DenoiseError
from denoise_cli.images.atomic import atomic_write
from denoise_cli.images.convert import Conversion
from denoise_cli.images.failures import cause, missing_extra, reading
from denoise_cli.images.formats import FORMATS, Format, identify
from denoise_cli.images.frame import Frame, Plane, copy_samples
from denoise_cli.images.metadata import Metadata
from denoise_cli.images.output import Output

MAX_PIXELS = 1_000_000_000
_CACHE_BYTES = 2**26


class Picture(ABC):
    """A format subclasses this with how to find, decode and rewrite its frames."""

    def __init__(self, path: Path, format: Format, max_pixels: int) -> None:
        self.path, self.format, self._max_pixels = path, format, max_pixels
        self.metadata = Metadata()
        self._lock = threading.Lock()
        self._cache: dict[int, np.ndarray] = {}
        with ExitStack() as self._resources:
            self._frames = self._open()
            self.planes: Sequence[Plane] = self._list_planes()
            self._resources = self._resources.pop_all()

    @abstractmethod
    def _open(self) -> Sequence[Frame]:
        """Read the headers and fill `metadata`. Anything to close later goes on `_resources`."""

    @abstractmethod
    def _decode(self, index: int) -> np.ndarray:
        """A frame's samples in a new, writable array. Never called from two threads at once."""

    def _rewrite(self, output: Output) -> None:
        """Write new pixels in the picture's own format. Formats that hold more than `Metadata` override this."""
        self.format.module.write(output, self.metadata)

    @property
    def orientation(self) -> int:
        """The EXIF orientation, 1 to 8, that is still to be applied for display."""
        return self.metadata.orientation

    @property
    def icc(self) -> bytes | None:
        return self.metadata.icc or None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._cache.clear()
            self._resources.close()

    def _check_size(self, height: int, width: int) -> None:
        if height < 1 or width < 1:
            raise ValueError("it has no pixels")
        if height * width > self._max_pixels:
            size = f"{width}×{height} is over the limit of {self._max_pixels:,} pixels"
            raise DenoiseError(f"{self.path}: {size}; raise --max-pixels if the picture is really that large")

    def _list_planes(self) -> list[Plane]:
        planes: list[Plane] = []
        series: dict[Hashable, Plane] = {}
        self._places: list[tuple[int, int | slice]] = []
        for index, frame in enumerate(self._frames):
            self._check_size(frame.height, frame.width)
            for number, part in enumerate(frame.parts):
                key = frame.channel, number, frame.shape, frame.dtype, frame.bits, frame.colours, frame.separate
                planes.append(series.setdefault(key, frame.plane(part, len(series))))
                self._places.append((index, part))
        if not planes:
            raise ValueError("it holds no picture")
        return planes

    def _take(self, index: int) -> np.ndarray:
        """A frame's samples for the caller to own. The lock must be held."""
        if index in self._cache:
            return self._cache.pop(index)
        frame = self._frames[index]
        with reading(self.path):
            pixels = np.atleast_3d(self._decode(index))
            if (pixels.shape, pixels.dtype) != (frame.shape, frame.dtype):
                raise ValueError("its pixels do not match its header")
        return pixels

    def _keep(self, index: int) -> np.ndarray:
        """A frame's samples, held for its other planes and for saving its alpha. The lock must be held."""
        pixels = self._cache[index] = self._take(index)
        while len(self._cache) > 1 and len(self._cache) * pixels.nbytes > _CACHE_BYTES:
            del self._cache[next(iter(self._cache))]
        return pixels

    def read(self, index: int) -> np.ndarray:
        """A plane's values in a contiguous array that the caller owns. Safe from any thread, also while saving."""
        frame, part = self._places[index]
        with self._lock:
            stored = (self._take if self._frames[frame].is_one_plane else self._keep)(frame)[..., part]
            if stored.flags.c_contiguous and frame not in self._cache:
                return stored
            plane = np.empty(stored.shape, stored.dtype)
            copy_samples(np.atleast_3d(plane), np.atleast_3d(stored))
        return plane

    def _is_opaque(self) -> bool:
        frame = self._frames[0]
        with self._lock:
            return bool(self._keep(0)[..., frame.colours].min() >= frame.opaque)

    def _merged(self, index: int, planes: Iterator[np.ndarray]) -> np.ndarray:
        """A frame with its next planes in place of the stored ones."""
        frame = self._frames[index]
        results = [_checked(next(planes, None), frame, part) for part in frame.parts]
        if frame.is_one_plane:
            return results[0]
        with self._lock:
            pixels = self._take(index)
        alpha = pixels[..., frame.colours : frame.colours + 1]
        # The colours under full transparency stay, since a colour key lives there.
        visible = alpha[..., 0] if frame.alpha else None
        for part, result in zip(frame.parts, results, strict=True):
            stored = np.atleast_3d(pixels[..., part])
            if frame.premultiplied and frame.dtype.kind == "u":
                result = np.minimum(result, np.maximum(stored, alpha))
            copy_samples(stored, result, visible)
        return pixels

    def save(
        self, target: Path, planes: Iterable[np.ndarray], format: Format | None = None, quality: int | None = None
    ) -> list[str]:
        """Write the picture with `planes`, taken one at a time, in place of its own. Returns notes on what was lost."""
        format = format or FORMATS[self.format.output]
        callers_errors: list[Exception] = []

        def merged() -> Iterator[np.ndarray]:
            try:
                results = iter(planes)
                for index in range(len(self._frames)):
                    yield self._merged(index, results)
                if next(results, None) is not None:
                    raise ValueError("more results than planes")
            except Exception as error:
                callers_errors.append(error)
                raise

        pixels, notes, conversion = merged(), [], None
        if format != self.format:
            conversion = Conversion(self.path, self._frames, self.metadata, format, self._is_opaque)
            pixels, notes = conversion.pixels(pixels), conversion.notes
        with atomic_write(target) as temporary, temporary.open("xb") as file:
            try:
                if conversion:
                    output = Output(file, target, conversion.frames, pixels, quality, notes)
                    format.module.write(output, conversion.metadata)
                else:
                    self._rewrite(Output(file, target, self._frames, pixels, quality, notes))
                next(pixels, None)
            except Exception as error:
                if error in callers_errors or isinstance(error, DenoiseError | OSError):
                    raise
                if isinstance(error, ModuleNotFoundError):
                    raise missing_extra(target, format.name) from error
                failure = f"cannot be written as {format.name.upper()} ({cause(error)})"
                raise DenoiseError(f"{self.path}: {failure}; choose another format") from error
        return list(dict.fromkeys(notes))


def _checked(result: np.ndarray | None, frame: Frame, part: int | slice) -> np.ndarray:
    """A result with a sample axis, within what the frame's depth can hold."""
    plane = frame.plane(part, 0)
    if result is None or (result.shape, result.dtype) != (plane.shape, plane.dtype):
        raise ValueError(f"expected a result of shape {plane.shape} and type {plane.dtype}")
    if frame.dtype.kind == "u" and frame.bits < 8 * frame.dtype.itemsize and result.max() > frame.top:
        result = np.minimum(result, frame.top)
    return np.atleast_3d(result)


def open_picture(path: Path, max_pixels: int = MAX_PIXELS) -> Picture:
    """Open a file by its content. Pixels are decoded only by `read`."""
    format = identify(path)
    with reading(path):
        if format is None:
            what = "not a picture" if path.stat().st_size else "an empty file"
            raise DenoiseError(f"{path}: {what}; give one of {', '.join(FORMATS).upper()}")
        try:
            picture: Picture = format.module.open_file(path, format, max_pixels)
        except ModuleNotFoundError as error:
            raise missing_extra(path, format.name) from error
    return picture
