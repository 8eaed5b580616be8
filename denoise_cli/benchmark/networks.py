"""Times each contender on arrays, in a process of its own, so that none inherits another's memory or allocator."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict, dataclass, replace
from functools import partial
from multiprocessing import get_context
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from denoise_cli.benchmark.measure import noisy_picture, peak_memory, repeat, timing
from denoise_cli.benchmark.peers import BASELINE, OPENCV, TUNED, peer_call, peer_network
from denoise_cli.denoiser import Denoiser
from denoise_cli.device import choose_device
from denoise_cli.errors import DenoiseError
from denoise_cli.settings import Settings

Row = dict[str, Any]


@dataclass(frozen=True)
class Contender:
    model: str
    settings: Settings
    peer: bool = False

    @classmethod
    def of_peer(cls, name: str, like: Denoiser) -> Contender:
        precision: Any = like.precision if name == TUNED else "fp32"
        return cls(name, replace(like.settings, sampler=None, steps=None, precision=precision), True)


def _cost(network: nn.Module, run: Callable[[torch.Tensor], object], passes: int = 1) -> Row:
    side = 128
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        run(torch.zeros(1, 3, side, side, device=next(network.parameters()).device))
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return {"parameters": parameters, "multiply_adds_per_pixel": passes * counter.get_total_flops() // (2 * side**2)}


def _time_here(contender: Contender, sizes: Sequence[int], repeats: int) -> list[Row]:
    settings = contender.settings
    device = choose_device(settings.device)
    if settings.threads:
        torch.set_num_threads(settings.threads)
    denoiser = None if contender.peer else Denoiser(contender.model, **asdict(settings))
    rows = []
    for size in sorted(sizes):
        pixels = noisy_picture(size, size)
        precision = denoiser.precision_for(pixels) if denoiser else settings.precision or "fp32"
        call = partial(denoiser, pixels) if denoiser else peer_call(contender.model, pixels, device, precision)
        row: Row = {"size": size, "model": contender.model, "precision": precision, "timing_only": contender.peer}
        with peak_memory(os.getpid(), row):
            call()
            row |= timing(repeat(call, repeats), size * size)
        if device.type == "cuda":
            row["peak_device_megabytes"] = torch.cuda.max_memory_allocated(device) / 1e6
        rows.append(row)
    about: Row = {}
    if denoiser:
        survey = denoiser.network.survey(torch.zeros(1, 3, 16, 16, device=device))
        fitted = denoiser.network.fitted(survey.new_ones(1), survey, torch.float32)
        about = _cost(denoiser.network, lambda x: fitted(x, (slice(0, x.shape[2]),) * 2), settings.chosen_steps)
        about |= {"sampler": settings.chosen_sampler, "steps": settings.chosen_steps}
    elif contender.model != OPENCV:
        about = _cost(peer := peer_network(contender.model), peer)
    return [row | about for row in rows]


def time_contenders(contenders: Sequence[Contender], sizes: Sequence[int], repeats: int) -> Iterator[list[Row]]:
    for contender in contenders:
        try:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                yield pool.submit(_time_here, contender, sizes, repeats).result()
        except BrokenProcessPool as error:
            raise DenoiseError(f"{contender.model}: was killed, most likely for memory; use smaller --sizes") from error


def add_ratios(rows: Sequence[Row], others: Sequence[Row] = ()) -> None:
    """Each row's speed as a multiple of the baseline's at the same size, or at its largest."""
    baseline = {
        row["size"]: row["megapixels_per_second"] for row in rows if row["model"] == BASELINE and row["timing_only"]
    }
    for row in (*rows, *others) if baseline else ():
        row["times_baseline"] = row["megapixels_per_second"] / baseline[row.get("size", max(baseline))]
