"""The MATLAB files in which SIDD and DND come, and the files that their benchmark servers take."""

import base64
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from denoise_cli.denoiser import Denoiser
from denoise_cli.errors import DenoiseError, UsageError
from denoise_cli.images import atomic_write
from denoise_cli.images.failures import missing_extra, reading
from denoise_cli.levels import Levels

SIDD_BENCHMARK = "BenchmarkNoisyBlocksSrgb.mat"


def read_blocks(path: Path) -> np.ndarray:
    """SIDD's (pictures, blocks, height, width, 3) array, which has the name of its file."""
    from scipy.io import loadmat

    with reading(path), path.open("rb") as file:
        blocks: np.ndarray = loadmat(file)[path.stem]
        if blocks.ndim != 5 or blocks.dtype != np.uint8:
            raise ValueError("it holds no sRGB blocks")
    return blocks


def write_submission(denoiser: Denoiser, source: Path, folder: Path, advance: Callable[[float], None]) -> Path:
    """Gives what to upload."""
    if source.name == SIDD_BENCHMARK or (source / SIDD_BENCHMARK).exists():
        write, target = _write_sidd, folder / "SubmitSrgb.csv"
    elif (source / "info.mat").exists():
        write, target = _write_dnd, folder / "bundled"
    else:
        raise UsageError(f"{source}: is neither SIDD's {SIDD_BENCHMARK} nor DND's folder with info.mat and images_srgb")
    if target.exists():
        raise UsageError(f"{target}: already exists; give another folder to --submission")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".denoise-", dir=folder) as scratch:
        write(denoiser, source, Path(scratch, target.name), advance)
        Path(scratch, target.name).rename(target)
    return target


def _write_sidd(denoiser: Denoiser, source: Path, target: Path, advance: Callable[[float], None]) -> None:
    """One row for each block: its number, and its bytes in base64."""
    blocks = read_blocks(source if source.is_file() else source / SIDD_BENCHMARK)
    places = list(np.ndindex(blocks.shape[:2]))
    with atomic_write(target) as path, path.open("wb") as file:
        file.write(b"ID,BLOCK\n")
        for number, place in enumerate(places):
            file.write(b"%d,%s\n" % (number, base64.b64encode(denoiser(blocks[place]).tobytes())))
            advance((number + 1) / len(places))


def _write_dnd(denoiser: Denoiser, source: Path, target: Path, advance: Callable[[float], None]) -> None:
    """One file for each picture, with its denoised boxes as floats. HDF5 shows MATLAB's axes in reverse."""
    from scipy.io import savemat

    try:
        import h5py
    except ModuleNotFoundError as error:
        raise missing_extra(source, "dnd") from error
    with reading(source / "info.mat"), h5py.File(source / "info.mat") as info:
        pictures = [np.array(info[link]).T.astype(int) for link in np.ravel(info["info/boundingboxes"])]
    for number, boxes in enumerate(pictures, 1):
        path = source / "images_srgb" / f"{number:04}.mat"
        if not path.exists():
            raise DenoiseError(f"{path}: missing; unpack the whole of DND")
        with reading(path), h5py.File(path) as file:
            noisy = np.array(file["InoisySRGB"], np.float32).T
        crops = np.empty(len(boxes), object)
        for index, (top, left, bottom, right) in enumerate(boxes):
            crops[index] = denoiser(noisy[top - 1 : bottom, left - 1 : right], levels=Levels(ceiling=1))
        with atomic_write(target / path.name) as temporary, temporary.open("wb") as output:
            savemat(output, {"Idenoised": crops, "israw": False, "eval_version": "1.0"})
        advance(number / len(pictures))
