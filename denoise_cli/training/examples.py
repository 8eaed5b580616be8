"""Makes training examples. Each is a few crops ("views") of one picture with one noise, stacked top to bottom.

An example depends on its random generator alone, so a resumed run sees what an unbroken one would have.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from denoise_cli.noise import KINDS, degrade, with_blank_band
from denoise_cli.noise.content import generated_picture, patterned
from denoise_cli.noise.filters import Random, blur, log_uniform, resize, uniform
from denoise_cli.noise.generic import add_gaussian
from denoise_cli.samplers import turn
from denoise_cli.training.recipe import Recipe
from denoise_cli.training.self_taught import resampled, transplanted

Example = tuple[Tensor, Tensor]
"""Noisy and clean, each (3, views × side, side)."""
SELF_TAUGHT = {"independent": (resampled, 2), "correlated": (transplanted, 1)}
"""How each shelf of noisy pictures gives examples, and from crops how many times their size."""


def _rgb(x: Tensor) -> Tensor:
    return x.expand(3, -1, -1)


@dataclass
class Examples:
    recipe: Recipe
    shelves: dict[str, list[np.ndarray]]
    """Pictures by what they are: `clean`, `pairs`, and noisy ones sorted into `independent` and `correlated`."""
    side: int
    views: int

    def __post_init__(self) -> None:
        self.shelves = {name: pictures for name, pictures in self.shelves.items() if pictures}
        sizes = {name: np.sqrt([p.shape[0] * p.shape[1] for p in pictures]) for name, pictures in self.shelves.items()}
        self._chances = {name: size / size.sum() for name, size in sizes.items()}
        own = {name: size.sum() for name, size in sizes.items() if name != "clean"}
        real = self.recipe.real if own and "clean" in sizes else float(bool(own))
        synthetic = {"gaussian": 1.0} if self.recipe.sigmas else self.recipe.noise
        parts = ((synthetic, 1 - real), (own, real))
        self.shares = {
            n: float(part * w / sum(group.values())) for group, part in parts for n, w in group.items() if part * w
        }
        """Each kind of example that the data allows, with its chance."""

    def draw(self, rng: Random, kind: str | None = None) -> Example:
        kind = kind or str(rng.choice(list(self.shares), p=list(self.shares.values())))
        if kind in SELF_TAUGHT:
            make, scale = SELF_TAUGHT[kind]
            example = make(rng, *map(_rgb, self._crops(rng, self._pick(rng, kind), scale=scale).chunk(2)))
        else:
            example = self._pair(rng) if kind == "pairs" else self._synthetic(rng, kind)
        return with_blank_band(rng, *example) if self.recipe.augment == "scenes" and rng.random() < 0.06 else example

    def _pick(self, rng: Random, shelf: str) -> np.ndarray:
        return self.shelves[shelf][rng.choice(len(self._chances[shelf]), p=self._chances[shelf])]

    def _crops(self, rng: Random, picture: np.ndarray, zoom: float = 1.0, scale: int = 1) -> Tensor:
        final = self.side * scale
        side = max(4, round(final / zoom))
        if min(picture.shape[:2]) < side:
            picture = np.pad(picture, [(0, max(0, side - n)) for n in picture.shape[:2]] + [(0, 0)], "symmetric")
        corners = rng.integers(np.array(picture.shape[:2]) - side + 1, size=(self.views, 2))
        crops = torch.from_numpy(np.stack([picture[y : y + side, x : x + side] for y, x in corners]))
        x = turn(crops.permute(3, 0, 1, 2) / (255 if picture.dtype == np.uint8 else 1), int(rng.integers(8)))
        if side != final:
            x = resize(x.flatten(0, 1), (final, final))
        return x.reshape(picture.shape[2], -1, final)

    def _texture(self, rng: Random) -> np.ndarray:
        """The most evenly busy of a few patches. With no calm part to compare, these are easily mistaken for noise."""

        def patch() -> np.ndarray:
            picture, side = self._pick(rng, "clean"), 2 * self.side
            top, left = (rng.integers(max(1, length - side)) for length in picture.shape[:2])
            return picture[top : top + side, left : left + side]

        def busyness(pixels: np.ndarray) -> float:
            steps = np.abs(np.diff(pixels[::4, :, 0] / (255 if pixels.dtype == np.uint8 else 1)))
            return float(np.log(steps + 0.004).mean())

        return max((patch() for _ in range(8)), key=busyness)

    def _synthetic(self, rng: Random, name: str) -> Example:
        kind, augment = KINDS[name], self.recipe.augment
        picture, zoom = self._pick(rng, "clean"), 1.0
        if augment == "scenes" and rng.random() < (0.5 if name == "none" else 0.12):
            picture = self._texture(rng)
        if augment == "scenes" and name == "none" and rng.random() < 0.4:
            picture = generated_picture(rng, 2 * self.side, flat=True)
        elif augment == "scenes" and rng.random() < kind.enlarged:
            zoom = log_uniform(rng, 1.1, 4 if name == "sensor" else 2.6)
        elif augment == "scenes" and rng.random() < 0.15:
            zoom = rng.uniform(0.6, 0.9)
        clean = _rgb(self._crops(rng, picture, zoom)).clamp(0, 1)
        if augment == "scenes" and rng.random() < 0.25:
            clean = clean[rng.permutation(3).tolist()]
        if augment == "scenes" and rng.random() < 0.05:
            clean = patterned(rng, clean)
        if augment == "tones":
            clean = _retoned(rng, clean)
        if self.recipe.sigmas:
            return add_gaussian(rng, clean, rng.choice(self.recipe.sigmas)), clean
        return degrade(rng, clean, kind)

    def _pair(self, rng: Random) -> Example:
        noisy, clean = map(_rgb, self._crops(rng, self._pick(rng, "pairs")).chunk(2))
        if self.recipe.augment != "scenes" or "clean" not in self.shelves:
            return noisy, clean
        if rng.random() < 0.3:  # A Bayer sensor treats red and blue alike.
            noisy, clean = noisy.flip(0), clean.flip(0)
        if rng.random() < 0.4:  # Another exposure and white balance.
            gains = log_uniform(rng, 0.7, 1.35) * uniform(rng, 0.88, 1.12, 3, 1, 1)
            noisy, clean = ((x * gains).clamp(max=max(1.0, float(x.max()))) for x in (noisy, clean))
        if rng.random() < 0.2:
            return noisy, clean
        # A few pairs would be learned by heart. Another picture's detail, laid over both, leaves the noise real and
        # at the brightness where it belongs.
        other = _rgb(self._crops(rng, self._pick(rng, "clean"), log_uniform(rng, 1, 3.5))).clamp(0, 1) + 0.1
        detail = (other / blur(other, log_uniform(rng, 4, 24))).clamp(0.3, 2) ** rng.uniform(0.3, 1.2)
        new = clean * detail
        noise = (noisy - clean) * (rng.uniform(0.6, 1.1) if rng.random() < 0.3 else 1)
        low, high = min(0.0, float(noisy.min())), max(1.0, float(noisy.max()))
        return (new + noise).clamp(low, high), new.clamp(low, high)


def _retoned(rng: Random, x: Tensor) -> Tensor:
    """The ensemble paper's augmentation: blurring, contrast stretching and inversion."""
    if rng.random() < 0.25:
        x = blur(x, rng.uniform(0.3, 1.2))
    if rng.random() < 0.25:
        x = ((x - x.mean()) * rng.uniform(1, 1.5) + x.mean()).clamp(0, 1)
    return 1 - x if rng.random() < 0.25 else x
