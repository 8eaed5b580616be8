"""Tile geometry. Windows overlap by the network's reach and only their centres are kept, so nothing is blended."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

Box = tuple[slice, slice]


@dataclass(frozen=True)
class Tile:
    window: Box
    """What the network is shown."""
    centre: Box
    """The part of the picture that this tile answers for."""

    @property
    def kept(self) -> Box:
        """The centre, counted from the window's corner."""
        return within(self.centre, self.window)


def within(inner: Box, outer: Box) -> Box:
    """`inner`, counted from the corner of `outer`."""
    rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))
    return rows, columns


def round_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple


def _spans(length: int, side: int, margin: int, multiple: int) -> list[tuple[slice, slice]]:
    """Windows and centres along one axis: as few as `side` allows, and of nearly one size."""
    cells = -(-length // multiple)
    count = -(-cells // max(1, side // multiple))
    cuts = [cells * index // count * multiple for index in range(count + 1)]
    return [
        (slice(max(0, start - margin), min(cuts[-1], stop + margin)), slice(start, min(stop, length)))
        for start, stop in pairwise(cuts)
    ]


def plan_tiles(height: int, width: int, side: int, reach: int, multiple: int) -> list[Tile]:
    """Centres cover the picture once. Windows are aligned to `multiple`, so the last may end beyond the picture."""
    rows, columns = (_spans(length, side, round_up(reach, multiple), multiple) for length in (height, width))
    return [Tile((row[0], column[0]), (row[1], column[1])) for row, column in product(rows, columns)]


def tile_around(centre: Box, reach: int, multiple: int) -> Tile:
    """For one aligned part of a picture. Slicing cuts its window off at the picture's far edges."""
    margin = round_up(reach, multiple)
    rows, columns = (slice(max(0, span.start - margin), round_up(span.stop, multiple) + margin) for span in centre)
    return Tile((rows, columns), centre)


def sample_grid(height: int, width: int, block: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns of at most `most` aligned blocks, spread evenly. A picture under one block repeats."""
    across, down = max(1, width // block), max(1, height // block)
    rows = min(down, most, max(1, round(math.sqrt(most * down / across))))
    columns = min(across, most // rows)

    def lines(count: int, blocks: int, length: int) -> np.ndarray:
        starts = (2 * np.arange(count) + 1) * blocks // (2 * count) * block
        return (starts[:, None] + np.arange(block)).ravel() % length

    return lines(rows, down, height), lines(columns, across, width)
