"""Brings examples to the device in batches."""

import math
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from multiprocessing import get_all_start_methods

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from denoise_cli.samplers import TURNS, turn
from denoise_cli.training.examples import Examples
from denoise_cli.training.recipe import Recipe

Batch = tuple[Tensor, ...]
"""The arguments of `Objective`."""
POOLED_BATCHES = 128
LOT = 16
"""Examples that a helper process makes at once."""


class Batches(Dataset[Batch]):
    """One worker's share of each step's batch. It is the same batch for any number of workers that divides it."""

    def __init__(self, examples: Examples, stream: int, rank: int, workers: int) -> None:
        self.examples, self.stream = examples, stream
        share = -(-examples.recipe.batch // (examples.recipe.views * workers))
        self.places = range(rank * share, (rank + 1) * share)

    def __getitem__(self, which: tuple[int, range]) -> Batch:
        """The examples of a step at some of its `places`."""
        (step, places), recipe, rows = which, self.examples.recipe, []
        for place in places:
            rng = np.random.default_rng([recipe.seed, self.stream, step, place])
            alpha = rng.random() if rng.random() < recipe.interpolated else 1.0
            rows.append((*self.examples.draw(rng), torch.tensor(alpha)))
        return tuple(map(torch.stack, zip(*rows, strict=True)))


class Pool:
    """The latest examples, kept on the device in `room` bytes. Every batch that it deals has the same shapes."""

    def __init__(self, recipe: Recipe, pictures: int, room: int, device: torch.device) -> None:
        self.pictures, self.device, self.added = pictures, device, 0
        shape = (2, 3, recipe.views + recipe.surveyed, recipe.crop, recipe.crop)
        size = max(pictures, min(POOLED_BATCHES * pictures, room // (4 * math.prod(shape))))
        self.crops = torch.empty(size, *shape, device=device)
        self.inner = torch.arange(math.ceil(recipe.interpolated * pictures), device=device)
        self.chance = recipe.interpolated * pictures / max(1, len(self.inner))

    def add(self, noisy: Tensor, clean: Tensor) -> None:
        places = torch.arange(self.added, self.added + len(noisy), device=self.device) % len(self.crops)
        pairs = torch.stack([x.to(self.device, non_blocking=True) for x in (noisy, clean)], 1)
        self.crops[places] = pairs.unflatten(3, (self.crops.shape[3], -1))
        self.added += len(noisy)

    def deal(self, rng: np.random.Generator) -> Batch:
        chosen = torch.from_numpy(rng.choice(min(self.added, len(self.crops)), self.pictures, replace=False))
        alpha, inner = np.ones(self.pictures, np.float32), len(self.inner)
        alpha[:inner] = np.where(rng.random(inner) < self.chance, rng.random(inner), 1)
        chosen, alphas = chosen.to(self.device), torch.from_numpy(alpha).to(self.device)
        noisy, clean = turn(self.crops[chosen], int(rng.choice(TURNS))).flatten(3, 4).unbind(1)
        return noisy, clean, alphas, self.inner


def in_order(batches: Batches, step: int, device: torch.device) -> Generator[Batch]:
    for later in count(step):
        yield tuple(part.to(device) for part in batches[later, batches.places])


def pooled(batches: Batches, step: int, device: torch.device, room: int, helpers: int) -> Generator[Batch]:
    """A GPU takes examples faster than processes make them. It does not wait, but sees each a few times, turned."""
    recipe, places = batches.examples.recipe, batches.places
    pool = Pool(recipe, len(places), room, device)
    rng = np.random.default_rng([recipe.seed, batches.stream, step, places.start])
    lots = ((later, places[start : start + LOT]) for later in count(step) for start in range(0, len(places), LOT))
    method = "fork" if "fork" in get_all_start_methods() else None  # Others give each helper a copy of all the data.
    pin = device.type == "cuda"
    loader = iter(
        DataLoader(batches, None, sampler=lots, num_workers=helpers, pin_memory=pin, multiprocessing_context=method)
    )
    with ThreadPoolExecutor(1) as waiter:
        coming = [waiter.submit(next, loader) for _ in range(0, len(places), LOT)]
        while True:
            for _ in range(len(coming)):
                if coming[0].done() or pool.added < len(places):
                    pool.add(*coming.pop(0).result()[:2])
                    coming.append(waiter.submit(next, loader))
            yield pool.deal(rng)
