"""Times whole commands on generated files, start-up included, as a user waits for them."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from denoise_cli.benchmark.measure import noisy_picture, peak_memory, repeat, timing
from denoise_cli.benchmark.networks import Contender, Row
from denoise_cli.denoiser import Denoiser
from denoise_cli.errors import DenoiseError
from denoise_cli.images import write_array

PHOTO = (3000, 4000)


def _photos(folder: Path, scale: float, suffix: str = "jpg", count: int = 1, zoom: float = 1) -> int:
    height, width = (round(side * scale * zoom) for side in PHOTO)
    first, pixels = folder / f"0.{suffix}", noisy_picture(height, width)
    write_array(first, pixels) if suffix == "png" else Image.fromarray(pixels).save(first, quality=92)
    for number in range(1, count):
        shutil.copy(first, first.with_stem(str(number)))
    return count * height * width


def _small_pictures(folder: Path, scale: float, count: int) -> int:
    pixels = noisy_picture(440, 440)
    sizes = np.random.default_rng(0).integers(200, 440, (max(2, round(count * scale**2)), 2))
    for number, (height, width) in enumerate(sizes):
        write_array(folder / f"{number}.png", pixels[:height, :width])
    return int(sizes.prod(1).sum())


def _stack(folder: Path, scale: float, count: int) -> int:
    count = max(2, round(count * scale**2))
    rng, scene = np.random.default_rng(0), noisy_picture(512, 512)[..., 1]
    planes = [(100 + 8 * rng.poisson(scene)).astype(np.uint16) for _ in range(2)]
    data = (planes[number % 2] for number in range(count))
    tifffile.imwrite(
        folder / "stack.tif", data, shape=(count, 512, 512), dtype="uint16", imagej=True, metadata={"axes": "ZYX"}
    )
    return count * scene.size


@dataclass(frozen=True)
class Work:
    name: str
    make: Callable[[Path, float], int]
    """Writes the files, and gives their number of pixels."""


END_TO_END = (
    Work("one 12 MP JPEG", _photos),
    Work("one 12 MP PNG", partial(_photos, suffix="png")),
    Work("twelve 12 MP JPEGs", partial(_photos, count=12)),
    Work("400 PNGs of about 0.1 MP", partial(_small_pictures, count=400)),
    Work("16-bit stack of 200 planes of 512²", partial(_stack, count=200)),
)
SCALING = (
    END_TO_END[0],
    Work("one 120 MP JPEG", partial(_photos, zoom=10**0.5)),
    Work("100 PNGs of about 0.1 MP", partial(_small_pictures, count=100)),
    END_TO_END[3],
    Work("16-bit stack of 50 planes of 512²", partial(_stack, count=50)),
    END_TO_END[4],
)


def _flags(contender: Contender) -> list[str]:
    values = {"model": contender.model, **asdict(contender.settings)}
    turns = "--turns" if values.pop("turns") else "--no-turns"
    return [turns, *(f"--{key.replace('_', '-')}={value}" for key, value in values.items() if value is not None)]


def _run(arguments: Sequence[str], row: Row) -> None:
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        with peak_memory(process.pid, row):
            complaint = process.communicate()[1]
        if process.returncode:
            raise DenoiseError(f"the timed command failed: {complaint.strip()[-300:]}")


def time_commands(contender: Contender, works: Sequence[Work], repeats: int, scale: float = 1) -> Iterator[Row]:
    """`scale` shrinks the sides of the large pictures, and the number of the small ones."""
    for work in works:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "in")
            folder.mkdir()
            pixels = work.make(folder, scale)
            row: Row = {"work": work.name}
            arguments = ["-m", "denoise_cli", str(folder), "-o", f"{scratch}/out", "--overwrite", *_flags(contender)]
            times = repeat(partial(_run, arguments, row), repeats)
        yield row | timing(times, pixels)


def time_array(contender: Contender, repeats: int, scale: float = 1) -> Row:
    denoiser = Denoiser(contender.model, **asdict(contender.settings))
    pixels = noisy_picture(*(round(side * scale) for side in PHOTO))
    denoiser(pixels[:1024, :1024])
    return {
        "work": "Denoiser on a 12 MP array",
        **timing(repeat(partial(denoiser, pixels), repeats), pixels[..., 0].size),
    }


def time_start_up(repeats: int) -> dict[str, float]:
    commands = {"help_seconds": ["-m", "denoise_cli", "--help"], "import_torch_seconds": ["-c", "import torch"]}
    return {
        name: timing(repeat(partial(_run, command, {}), repeats), 0)["seconds"] for name, command in commands.items()
    }
