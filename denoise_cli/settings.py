"""The options that the commands and `Denoiser` share. No torch here, so that wrong usage is answered at once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from denoise_cli.errors import UsageError

SamplerName = Literal["direct", "improved", "origin"]
Precision = Literal["fp32", "bf16", "fp16", "int8"]
DEFAULT_MODEL = "diffusion"
DEFAULT_STEPS = 4
SMALLEST_TILE = 16


@dataclass(frozen=True)
class Settings:
    """None means the default, which may depend on the other options or on the machine."""

    sampler: SamplerName | None = None
    steps: int | None = None
    turns: bool = True
    """Flip or rotate the picture between steps. Without, the samplers are exactly the paper's."""
    strength: float = 1.0
    chroma_strength: float | None = None
    tile: int | None = None
    device: str | None = None
    precision: Precision | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        for name, choices in (("sampler", get_args(SamplerName)), ("precision", get_args(Precision))):
            if getattr(self, name) not in (None, *choices):
                raise UsageError(f"unknown {name} {getattr(self, name)!r}; use {', '.join(choices)}")
        for name, share in (("strength", self.strength), ("chroma-strength", self.chroma_strength)):
            if share is not None and not 0 <= share <= 1:
                raise UsageError(f"--{name} is a share from 0 to 1, not {share}")
        for name, least in (("steps", 1), ("tile", SMALLEST_TILE), ("threads", 1)):
            if (count := getattr(self, name)) is not None and count < least:
                raise UsageError(f"--{name} must be at least {least}, not {count}")
        if self.sampler == "direct" and self.steps not in (None, 1):
            raise UsageError("the direct sampler takes one step; drop --steps or use --sampler improved")
        if self.device is not None and not re.fullmatch(r"cpu|mps|cuda(:\d+)?", self.device):
            raise UsageError(f"unknown device {self.device!r}; use cpu, cuda, cuda:N or mps")

    @property
    def chosen_sampler(self) -> SamplerName:
        return self.sampler or ("improved" if (self.steps or 1) > 1 else "direct")

    @property
    def chosen_steps(self) -> int:
        return self.steps or (1 if self.chosen_sampler == "direct" else DEFAULT_STEPS)

    @property
    def removes_nothing(self) -> bool:
        return self.strength == self.chosen_chroma_strength == 0

    @property
    def chosen_chroma_strength(self) -> float:
        return self.strength if self.chroma_strength is None else self.chroma_strength


def sampler_variants(samplers: Sequence[str] | None, steps: Sequence[int] | None) -> list[tuple[Any, int | None]]:
    """Every sampler with every step count, but `direct` only once if others are there to take the counts."""
    names: Sequence[str | None] = samplers or [None]
    counts: Sequence[int | None] = steps or [None]
    return list(
        dict.fromkeys((name, None if name == "direct" and len(names) > 1 else n) for name in names for n in counts)
    )
