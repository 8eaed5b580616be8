"""What a model is scored on: pairs, clean pictures to which noise is added, or SIDD's validation blocks."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from denoise_cli.errors import DenoiseError, UsageError
from denoise_cli.evaluation.matlab import read_blocks
from denoise_cli.folders import find_pairs, find_pictures, holds_pairs
from denoise_cli.images import open_picture
from denoise_cli.levels import Levels
from denoise_cli.noise.generic import add_gaussian
from denoise_cli.planes import ScaledPlanes

SIDD_NOISY, SIDD_CLEAN = "ValidationNoisyBlocksSrgb.mat", "ValidationGtBlocksSrgb.mat"


@dataclass(frozen=True)
class Trial:
    """One plane to denoise, and what should come out."""

    noisy: np.ndarray
    clean: np.ndarray
    levels: Levels
    peak: float
    clip: bool = False


@dataclass(frozen=True)
class Case:
    """One picture. It is decoded only when its trials are asked for."""

    name: str
    trials: Callable[[], Iterator[Trial]]
    lossy_file: Path | None = None
    """Set where saving changes the pixels again, so that the saved result is what has to be scored."""


@dataclass(frozen=True)
class PictureSet:
    name: str
    sigma: float | None
    cases: list[Case]


def _paired(noisy_path: Path, clean_path: Path) -> Iterator[Trial]:
    with open_picture(noisy_path) as noisy, open_picture(clean_path) as clean:
        source = ScaledPlanes(noisy.planes, noisy.read)
        for index, plane in enumerate(noisy.planes):
            pixels, levels = source.read(index)
            peak = plane.white or (levels.span if plane.dtype.kind == "f" else 2.0 ** (8 * plane.dtype.itemsize) - 1)
            yield Trial(pixels, clean.read(index), levels, peak)


def _with_noise(path: Path, sigma: float, seed: int) -> Iterator[Trial]:
    rng = np.random.default_rng([seed, zlib.crc32(path.stem.encode(errors="replace"))])
    with open_picture(path) as picture:
        source = ScaledPlanes(picture.planes, picture.read)
        for index in range(len(picture.planes)):
            pixels, levels = source.read(index)
            clean = levels.normalise(torch.from_numpy(pixels))
            yield Trial(
                add_gaussian(rng, clean, sigma).numpy(),
                clean.numpy(),
                Levels(),
                1.0,
                clip=bool(0 <= clean.min() <= clean.max() <= 1),
            )


def _pair_case(folder: Path, noisy: Path, clean: Path) -> Case:
    with open_picture(noisy) as picture:
        lossy = picture.format.is_lossy
    return Case(
        noisy.relative_to(folder).as_posix().removeprefix("noisy/"),
        partial(_paired, noisy, clean),
        noisy if lossy else None,
    )


def _sidd_cases(folder: Path) -> list[Case]:
    noisy, clean = read_blocks(folder / SIDD_NOISY), read_blocks(folder / SIDD_CLEAN)
    if noisy.shape != clean.shape:
        raise DenoiseError(f"{folder}: {SIDD_NOISY} and {SIDD_CLEAN} differ in size; download them again")

    def trials(place: tuple[int, ...]) -> Iterator[Trial]:
        yield Trial(np.ascontiguousarray(noisy[place]), np.ascontiguousarray(clean[place]), Levels(0, 255), 255)

    return [Case(f"{i + 1:02}_{j + 1:02}", partial(trials, (i, j))) for i, j in np.ndindex(noisy.shape[:2])]


def find_sets(paths: Sequence[Path], sigmas: Sequence[float], seed: int = 0) -> list[PictureSet]:
    """Pairs bring their own noise. Any other folder or file is taken as clean, once for each of `sigmas`."""
    if not all(0 <= sigma <= 255 for sigma in sigmas):
        raise UsageError("--sigma counts in 8-bit levels, from 0 to 255")
    sets: list[PictureSet] = []
    for path in paths:
        folder = path.parent if path.name in (SIDD_NOISY, SIDD_CLEAN) else path
        if (folder / SIDD_NOISY).exists() or path != folder:
            if path == folder or not any(known.name == str(folder) for known in sets):
                sets.append(PictureSet(str(folder), None, _sidd_cases(folder)))
        elif holds_pairs(path):
            sets.append(PictureSet(str(path), None, [_pair_case(path, *pair) for pair in find_pairs(path)]))
        elif not sigmas:
            raise UsageError(f"{path}: has no noisy/ and clean/ folders; if these pictures are clean, add --sigma 25")
        else:
            names = {file: str(file.relative_to(path)) if path.is_dir() else file.name for file in find_pictures(path)}
            for sigma in sigmas:
                cases = [Case(name, partial(_with_noise, file, sigma, seed)) for file, name in names.items()]
                sets.append(PictureSet(str(path), sigma, cases))
    if sigmas and all(found.sigma is None for found in sets):
        raise UsageError(f"{paths[0]}: pairs have their own noise; drop --sigma, or give the clean/ folder")
    return sets
