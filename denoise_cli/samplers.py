"""The forward process and the three samplers of "Real-World Denoising via Diffusion Model".

`alpha` is the paper's t / T: 1 at the noisy picture, 0 at the clean one.
"""

from collections.abc import Callable
from itertools import cycle

import torch
from torch import Tensor

Estimator = Callable[[Tensor, float], Tensor]
"""The paper's S: from a state and its alpha, the clean picture."""

TURNS = (0, 7, 3, 4, 1, 6, 2, 5)
"""The eight flips and rotations, in an order that keeps the first two and the first four most unlike."""


def diffuse(clean: Tensor, noisy: Tensor, alpha: Tensor | float) -> Tensor:
    """Equation 3."""
    return torch.lerp(clean, noisy, alpha)


def direct(estimate: Estimator, noisy: Tensor, steps: int) -> Tensor:
    return estimate(noisy, 1.0)


def origin(estimate: Estimator, noisy: Tensor, steps: int) -> Tensor:
    """Algorithm 2."""
    x = noisy
    for t in range(steps, 0, -1):
        x = diffuse(estimate(x, t / steps), noisy, (t - 1) / steps)
    return x


def improved(estimate: Estimator, noisy: Tensor, steps: int) -> Tensor:
    """Algorithm 3, in the form of equation 8."""
    x = noisy
    for t in range(steps, 0, -1):
        x = x - (noisy - estimate(x, t / steps)) / steps
    return x


SAMPLERS = {"direct": direct, "improved": improved, "origin": origin}


def turn(x: Tensor, index: int, back: bool = False) -> Tensor:
    """One of the eight symmetries of the last two axes, or its inverse."""
    flips = [axis for bit, axis in ((1, -1), (2, -2)) if index & bit]
    if index & 4 and back:
        x = x.mT
    if flips:
        x = x.flip(flips)
    return x.mT if index & 4 and not back else x


def turning(estimate: Estimator) -> Estimator:
    """Shows each step the picture turned another way. `improved` sums its estimates, so this is a free ensemble."""
    turns = cycle(TURNS)

    def turned(x: Tensor, alpha: float) -> Tensor:
        index = next(turns)
        return turn(estimate(turn(x, index), alpha), index, back=True)

    return turned
