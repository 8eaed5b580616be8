"""From the folders that a user names to pictures to train on and pictures held out."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from denoise_cli.denoiser import Denoiser
from denoise_cli.folders import find_pairs, find_pictures, identity
from denoise_cli.levels import Levels
from denoise_cli.noise.content import generated_picture
from denoise_cli.training.library import Library, read_planes

GENERATED = 60
CORRELATED = 0.15
"""Noise whose neighbouring pixels correlate by more than this has a grain, and cannot be dealt out pixel by pixel."""
Shelves = dict[str, list[np.ndarray]]


@dataclass(frozen=True)
class Sources:
    clean: list[Path]
    pairs: list[tuple[Path, Path]]
    noisy: list[Path]

    @classmethod
    def find(cls, data: dict[str, list[str]]) -> Sources:
        """A file that is named twice counts once, or it could be both trained on and held out."""
        clean, noisy = (
            {identity(file): file for path in data[kind] for file in find_pictures(Path(path))}
            for kind in ("clean", "noisy")
        )
        pairs = {tuple(map(identity, pair)): pair for folder in data["pairs"] for pair in find_pairs(Path(folder))}
        return cls(list(clean.values()), list(pairs.values()), list(noisy.values()))


def neighbour_correlation(noise: np.ndarray) -> float:
    """The larger of the two directions."""
    noise = noise - noise.mean((0, 1))
    agreement = max(np.mean(noise[1:] * noise[:-1]), np.mean(noise[:, 1:] * noise[:, :-1]))
    return float(agreement / max(noise.var(), 1e-12))


def stock(
    library: Library, sources: Sources, teacher: Callable[[], Denoiser], say: Callable[[str], None]
) -> tuple[Shelves, Shelves]:
    """Fills the library, and gives its shelves for training and for validation."""
    if not (sources.clean or sources.pairs or sources.noisy):
        say("No data given: training on generated pictures. For real use, give --clean, --pairs or --noisy.")
        for seed in range(GENERATED):
            library.add("clean", [generated_picture(np.random.default_rng(seed), 256)])
    for path in sources.clean:
        library.add("clean", read_planes(path))
    for path, partner in sources.pairs:
        library.add("pairs", read_planes(path, partner))
    if sources.noisy:
        _stock_noisy(library, sources.noisy, teacher())
    splits = {name: library.split(name) for name in library.shelves}
    say("; ".join(f"{name}: {len(used)} to train on, {len(held)} held out" for name, (used, held) in splits.items()))
    return {name: used for name, (used, _) in splits.items()}, {name: held for name, (_, held) in splits.items()}


def _stock_noisy(library: Library, paths: list[Path], teacher: Denoiser) -> None:
    def with_result(plane: np.ndarray) -> np.ndarray:
        noisy = plane.astype(np.float32) / (255 if plane.dtype == np.uint8 else 1)
        return np.dstack([noisy, teacher(noisy, levels=Levels())])

    for path in paths:
        planes = map(with_result, read_planes(path))
        first = next(planes)
        is_correlated = neighbour_correlation(np.subtract(*np.dsplit(first, 2))) > CORRELATED
        library.add("correlated" if is_correlated else "independent", chain([first], planes))
