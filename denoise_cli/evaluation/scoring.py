"""Runs each model on each set, through the same path as `denoise`."""

import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from denoise_cli.denoiser import Denoiser
from denoise_cli.errors import DenoiseError
from denoise_cli.evaluation.sets import Case, PictureSet, Trial
from denoise_cli.images import open_picture
from denoise_cli.metrics import WINDOW, decibels, ssim

EQUAL = 100.0
"""The PSNR given to a picture that equals its target, so that a mean stays finite."""
SCORES = ("psnr", "ssim", "noisy_psnr", "noisy_ssim")
SHOWN, SHOWN_SIDE = 6, 512
BAND = 256


@dataclass
class Score:
    name: str
    psnr: float
    ssim: float
    noisy_psnr: float
    noisy_ssim: float
    seconds: float
    megapixels: float


@dataclass
class Result:
    set: str
    sigma: float | None
    model: str
    sampler: str
    steps: int
    scores: list[Score] = field(default_factory=list)
    worst: list[tuple[Score, np.ndarray, np.ndarray]] = field(default_factory=list)
    """The lowest scores, with the middle of each picture before and after."""

    def summary(self) -> dict[str, Any]:
        seconds = sum(score.seconds for score in self.scores)
        return {
            **{key: getattr(self, key) for key in ("set", "sigma", "model", "sampler", "steps")},
            "count": len(self.scores),
            **{key: fmean(getattr(score, key) for score in self.scores) for key in SCORES},
            "seconds": seconds,
            "megapixels_per_second": sum(score.megapixels for score in self.scores) / seconds,
        }


def _compare(pixels: np.ndarray, trial: Trial) -> tuple[float, float]:
    """The mean squared error, in peaks, and the SSIM. Bands of rows keep the memory small and the data in cache."""
    height = len(pixels)
    squares = similarity = 0.0
    windows = max(1, height - WINDOW + 1)
    for top in range(0, windows, BAND):
        a, b = (
            torch.from_numpy(np.atleast_3d(x[top : top + BAND + WINDOW - 1])).float().permute(2, 0, 1) / trial.peak
            for x in (pixels, trial.clean)
        )
        own = slice(None) if top + BAND >= windows else slice(BAND)
        squares += float((a - b)[:, own].square().sum())
        similarity += float(ssim(a, b)) * min(BAND, windows - top)
    return squares / pixels.size, similarity / windows


def _results(denoiser: Denoiser, case: Case) -> Iterator[tuple[Trial, np.ndarray, float]]:
    with ExitStack() as stack:
        saved, started = None, time.perf_counter()
        if case.lossy_file:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "result")
            denoiser.denoise_file(case.lossy_file, path)
            saved = stack.enter_context(open_picture(path))
        for index, trial in enumerate(case.trials()):
            started = started if saved and not index else time.perf_counter()
            result = saved.read(index) if saved else denoiser.denoise_plane(trial.noisy, trial.levels)
            yield trial, result.clip(0, 1) if trial.clip else result, time.perf_counter() - started


def _middle(pixels: np.ndarray, trial: Trial) -> np.ndarray:
    top, left = (max(0, (length - SHOWN_SIDE) // 2) for length in pixels.shape[:2])
    return trial.levels.display(pixels[top : top + SHOWN_SIDE, left : left + SHOWN_SIDE])


def _score(denoiser: Denoiser, case: Case) -> tuple[Score, np.ndarray, np.ndarray]:
    rows: list[list[float]] = []
    sizes, seconds, megapixels = [], 0.0, 0.0
    for trial, result, taken in _results(denoiser, case):
        if not rows:
            before, after = _middle(trial.noisy, trial), _middle(result, trial)
        rows.append([*_compare(result, trial), *_compare(trial.noisy, trial)])
        sizes.append(result.size)
        seconds, megapixels = seconds + taken, megapixels + math.prod(result.shape[:2]) / 1e6
    error, similarity, noisy_error, noisy_similarity = np.average(rows, 0, sizes).tolist()
    if not math.isfinite(error):
        raise DenoiseError(f"{case.name}: has values that are not finite, so it has no score; leave it out")
    psnr, noisy_psnr = decibels(torch.tensor([error, noisy_error], dtype=torch.float64)).clamp(max=EQUAL).tolist()
    return Score(case.name, psnr, similarity, noisy_psnr, noisy_similarity, seconds, megapixels), before, after


def evaluate(
    denoisers: Sequence[tuple[str, Denoiser]], sets: Sequence[PictureSet], advance: Callable[[float], None]
) -> list[Result]:
    results = []
    done, total = 0, len(denoisers) * sum(len(found.cases) for found in sets)
    for found in sets:
        for name, denoiser in denoisers:
            result = Result(
                found.name, found.sigma, name, denoiser.settings.chosen_sampler, denoiser.settings.chosen_steps
            )
            for case in found.cases:
                scored = _score(denoiser, case)
                result.scores.append(scored[0])
                result.worst = sorted([*result.worst, scored], key=lambda entry: entry[0].psnr)[:SHOWN]
                advance((done := done + 1) / total)
            results.append(result)
    return results
