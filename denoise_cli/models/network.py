"""What every network declares, so that one caller can run any of them."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from denoise_cli.models.layers import is_inner
from denoise_cli.models.survey import Survey
from denoise_cli.tiling import Box

Pass = Callable[[Tensor, Box], Tensor]
"""From a window of one picture, the noise in a box of that window."""


class Network(nn.Module):
    """Estimates the noise in RGB pictures whose values run from about 0 to 1.

    A subclass takes one frozen dataclass, `Config`, which travels in its weights file.
    """

    architecture: ClassVar[str]
    Config: ClassVar[type[Any]]
    format_1: ClassVar[Mapping[str, Any]] = {}
    """The fields that `Config` has gained since format 1, with the values that such files mean."""
    takes_int8: ClassVar[bool] = False
    """Whether `fitted` does."""
    stepwise: bool = False
    """Whether it was made for the diffusion step, which the iterative samplers need."""
    multiple: int = 1
    """Heights, widths and tile origins are multiples of this."""
    reach: int = 0
    """The output in an aligned box depends on no input further outside it than this."""
    floats_per_pixel: int = 16
    """About how many numbers it holds at once for each pixel, to size the tiles."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.surveyor: Survey | None = None

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def describe(self) -> dict[str, Any]:
        return asdict(self.config)

    def inner_weights(self) -> list[nn.Parameter]:
        """The convolutions from features to features: those that Muon suits."""
        return [p for p in self.parameters() if is_inner(p)]

    def survey(self, samples: Tensor) -> Tensor:
        """One row of numbers per picture on its noise as a whole, from a mosaic of `BLOCK`-sided samples.

        It is made once per picture and given to every tile, so that tiling stays exact.
        """
        rows: Tensor = self.surveyor(samples) if self.surveyor else samples.new_zeros(len(samples), 0)
        return rows

    def forward(
        self, x: Tensor, alpha: Tensor, survey: Tensor, dtype: torch.dtype = torch.float32, clip: float = 0
    ) -> Tensor:
        """The noise in `x`. Both are fp32; the features in between are `dtype`.

        `alpha` (the diffusion step, t / T) and `survey` have a row for each picture, and `x` has as many views of each.
        A network that has weights for each picture limits the norm of each one's gradient to `clip`, if above 0.
        """
        raise NotImplementedError

    def fitted(self, alpha: Tensor, survey: Tensor, dtype: torch.dtype) -> Pass:
        """The network for one picture and step, with whatever its tiles can share worked out once."""
        return lambda x, kept: self(x, alpha, survey, dtype)[..., *kept]
