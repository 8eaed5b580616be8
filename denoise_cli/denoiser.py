"""The only inference path: range, padding, tiles, sampler and strength."""

import math
import shutil
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from denoise_cli.device import (
    DTYPES,
    choose_device,
    choose_precision,
    is_out_of_memory,
    keep_floats_whole,
    own_stream,
    reuse_buffers,
    tile_memory,
)
from denoise_cli.errors import DenoiseError, UsageError
from denoise_cli.folders import identity
from denoise_cli.images import MAX_PIXELS, Picture, atomic_write, format_named, open_picture
from denoise_cli.lanes import in_lanes
from denoise_cli.levels import Levels, MeanKeeper, widen
from denoise_cli.models.checkpoint import load_network
from denoise_cli.models.integers import integers_work
from denoise_cli.models.manifest import find_weights
from denoise_cli.models.network import Network, Pass
from denoise_cli.models.survey import BLOCK
from denoise_cli.planes import ScaledPlanes, array_planes
from denoise_cli.samplers import SAMPLERS, turning
from denoise_cli.settings import DEFAULT_MODEL, DEFAULT_STEPS, SMALLEST_TILE, Settings
from denoise_cli.tiling import Box, plan_tiles, round_up, sample_grid

LUMA = (0.299, 0.587, 0.114)
SURVEYED_BLOCKS = 400
FEWEST_INT8_PIXELS = 120_000
"""On a smaller picture, rounding its weights takes longer than it saves."""
Advance = Callable[[float], None]
"""Is told each further share of the job that is done. An exception from it stops the job."""
Finder = Callable[[Tensor, float, Box], Tensor]
"""From a window of one picture and a diffusion step, the noise in a box of that window."""


def _ignore(share: float) -> None:
    pass


class Denoiser:
    """Loads a model once, to denoise any number of arrays and files. The options are the fields of `Settings`."""

    def __init__(self, model: str | Path | Network = DEFAULT_MODEL, **options: Any) -> None:
        self.settings = settings = Settings(**options)
        self.device = choose_device(settings.device)
        if settings.threads:
            torch.set_num_threads(settings.threads)
        self.network = (model if isinstance(model, Network) else load_network(find_weights(model))).to(self.device)
        integers = self.network.takes_int8 and integers_work()
        self.precision = choose_precision(settings.precision, self.device, integers=integers)
        if settings.chosen_sampler != "direct" and not self.network.stepwise:
            name = "this network" if isinstance(model, Network) else model
            raise UsageError(f"{name} is not a diffusion model and denoises in one pass; drop --sampler and --steps")
        self._side = settings.tile or math.isqrt(tile_memory(self.device) // (4 * self.network.floats_per_pixel))
        self.reach = round_up(self.network.reach, self.network.multiple) * settings.chosen_steps
        """How far around a part of a picture the whole sampler looks."""
        keep_floats_whole(self.device)
        reuse_buffers()

    def __call__(self, noisy: ArrayLike, axes: str | None = None, *, levels: Levels | None = None) -> np.ndarray:
        """A new array of the same shape, type and scale.

        `axes` names each axis where the guess would be wrong: Y, X, S for colour, C for separate channels, and any
        other letter for a stack. `levels` replaces the range that is otherwise chosen from the type and the values.
        """
        array = np.asarray(noisy)
        result = np.array(array, array.dtype.newbyteorder("="))
        planes, views = array_planes(array.astype(result.dtype, copy=False), axes)
        source, targets = ScaledPlanes(planes, views.__getitem__), array_planes(result, axes)[1]

        def denoise(index: int) -> None:
            pixels, chosen = source.read(index)
            self.denoise_plane(pixels, levels or chosen, out=targets[index])

        for _ in in_lanes(denoise, range(len(targets))):
            pass
        return result.astype(array.dtype, copy=False)

    def denoise_file(
        self,
        source: str | Path,
        target: str | Path,
        *,
        format: str | None = None,
        quality: int | None = None,
        max_pixels: int = MAX_PIXELS,
        advance: Advance = _ignore,
    ) -> list[str]:
        """Writes `target` whole or not at all, and gives a line for each thing that its format could not hold."""
        source, target = Path(source), Path(target)
        with open_picture(source, max_pixels) as picture:
            if identity(target) == identity(source):
                raise UsageError(f"{target}: is the input, which is never replaced; choose another name")
            chosen = format_named(format or target.suffix or picture.format.output)
            if self.settings.removes_nothing and chosen is picture.format and chosen.is_lossy and quality is None:
                with atomic_write(target) as temporary:  # Coding the same pixels again would change them.
                    shutil.copyfile(source, temporary)
                return []
            try:
                with closing(self.denoise_picture(picture, advance)) as planes:
                    return picture.save(target, planes, chosen, quality)
            except MemoryError as error:
                raise DenoiseError(f"{source}: too large for the free memory; close other programs") from error

    def denoise_picture(self, picture: Picture, advance: Advance = _ignore) -> Generator[np.ndarray]:
        """Its planes in order. Only a few are in memory at once."""
        source, count = ScaledPlanes(picture.planes, picture.read), len(picture.planes)
        return in_lanes(
            lambda i: self.denoise_plane(*source.read(i), lambda share: advance(share / count)), range(count)
        )

    @torch.inference_mode()
    def denoise_plane(
        self,
        pixels: np.ndarray,
        levels: Levels,
        advance: Advance = _ignore,
        *,
        out: np.ndarray | None = None,
        whole: np.ndarray | None = None,
    ) -> np.ndarray:
        """One grey (H, W) or colour (H, W, 3) plane. For a part of a picture, the noise is surveyed in `whole`."""
        out = np.empty(pixels.shape, pixels.dtype) if out is None else out
        if self.settings.removes_nothing:
            out[...] = pixels
            advance(1)
            return out
        while True:
            side = self._side
            try:
                with own_stream(self.device):
                    find = self._finder(np.atleast_3d(pixels if whole is None else whole), levels)
                    self._fill(np.atleast_3d(out), np.atleast_3d(pixels), levels, find, side, advance)
                return out
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
                self._side = min(side, max(pixels.shape[:2])) // 2
                if self._side < SMALLEST_TILE:
                    self._side = side
                    raise MemoryError from error

    def precision_for(self, pixels: np.ndarray) -> str:
        """The error of int8 is less than that of rounding to 8 bits, but a deeper picture would show it."""
        suits_int8 = pixels.dtype == np.uint8 and pixels.shape[0] * pixels.shape[1] >= FEWEST_INT8_PIXELS
        return "fp32" if self.precision == "int8" and not (suits_int8 or self.settings.precision) else self.precision

    def _upload(self, pixels: np.ndarray) -> Tensor:
        """Pixels travel in their own type, and become floats on the device."""
        values = torch.from_numpy(pixels.copy())
        if self.device.type == "cuda":
            return values.pin_memory().to(self.device, non_blocking=True)
        if self.device.type == "mps" and widen(values[:0]).dtype == torch.float64:
            return values  # MPS has no doubles.
        return values.to(self.device)

    def _show(self, values: Tensor, levels: Levels) -> Tensor:
        return levels.normalise(values).to(self.device).expand(-1, -1, 3)[None].permute(0, 3, 1, 2)

    def _finder(self, pixels: np.ndarray, levels: Levels) -> Finder:
        rows, columns = sample_grid(pixels.shape[0], pixels.shape[1], BLOCK, SURVEYED_BLOCKS)
        survey = self.network.survey(self._show(self._upload(pixels[rows].take(columns, 1)), levels))
        precisions = dict.fromkeys((self.precision_for(pixels), "fp32"))

        @lru_cache(2 * DEFAULT_STEPS)
        def fitted(alpha: float, precision: str) -> Pass:
            return self.network.fitted(survey.new_full((1,), alpha), survey, DTYPES[precision])

        def find(x: Tensor, alpha: float, kept: Box) -> Tensor:
            x = x.contiguous(memory_format=torch.channels_last)
            for precision in precisions:  # What overflows in half precision is done again.
                noise = fitted(alpha, precision)(x, kept)
                if noise.sum().isfinite():
                    return noise
            raise DenoiseError(
                "the model gave values that are not numbers; its weights are damaged, so use another --model"
            )

        return find

    def _fill(
        self, out: np.ndarray, pixels: np.ndarray, levels: Levels, find: Finder, side: int, advance: Advance
    ) -> None:
        """Several steps reach further, so they get larger regions, and each pass over a region is tiled in turn."""
        steps, network = self.settings.chosen_steps, self.network
        height, width, channels = pixels.shape
        regions = plan_tiles(height, width, side * (steps // 2 + 1), self.reach, network.multiple)
        keeper = MeanKeeper(levels)
        for region in regions:
            values = self._upload(_window(pixels, region.window))
            noise = self._weigh(self._sample(self._show(values, levels), find, side, region.kept), channels)
            noise = noise.to(values.device)
            if levels.keep_mean:
                keeper.add(widen(values[region.kept]).cpu(), noise.cpu())
            else:
                result = torch.add(widen(values[region.kept]), noise, alpha=-levels.span)
                out[region.centre] = levels.store(result, values.dtype).cpu().numpy()
            advance(1 / len(regions))
        for region, stored in zip(regions, keeper.stored(values.dtype), strict=levels.keep_mean):
            out[region.centre] = stored.numpy()

    def _sample(self, noisy: Tensor, find: Finder, side: int, kept: Box) -> Tensor:
        """The noise that the sampler finds in the `kept` part of a region, as (height, width, 3)."""
        settings, network = self.settings, self.network

        def estimate(x: Tensor, alpha: float) -> Tensor:
            clean = torch.empty_like(x)
            for tile in plan_tiles(x.shape[2], x.shape[3], side, network.reach, network.multiple):
                noise = find(x[..., *tile.window], alpha, tile.kept)
                clean[..., *tile.centre] = x[..., *tile.centre] - noise
            return clean

        if settings.chosen_steps == 1:  # With one step, all three samplers are this.
            return find(noisy, 1.0, kept)[0].permute(1, 2, 0)
        sampler = SAMPLERS[settings.chosen_sampler]
        denoised = sampler(turning(estimate) if settings.turns else estimate, noisy, settings.chosen_steps)
        return (noisy - denoised)[0, :, *kept].permute(1, 2, 0)

    def _weigh(self, noise: Tensor, channels: int) -> Tensor:
        """The part of the noise that the two strengths remove."""
        strength, chroma = self.settings.strength, self.settings.chosen_chroma_strength
        if channels == 1:
            return noise @ noise.new_full((3, 1), strength / 3)
        if strength == chroma == 1:
            return noise
        return chroma * noise + (strength - chroma) * (noise @ noise.new_tensor(LUMA)[:, None])


def _window(pixels: np.ndarray, window: Box) -> np.ndarray:
    """Mirrored where it ends beyond the picture. Without the edge pixel repeated, edges lose 0.2 dB."""
    part = pixels[window]
    missing = [(0, span.stop - span.start - have) for span, have in zip(window, part.shape, strict=False)]
    return np.pad(part, [*missing, (0, 0)], "symmetric") if any(after for _, after in missing) else part


def load_variants(models: Sequence[str], variants: Sequence[Settings]) -> list[tuple[str, Denoiser]]:
    """Each model with each of the settings. Beside other models, one that cannot iterate appears once, as `direct`."""
    loaded = []
    for model in dict.fromkeys(models):
        one_pass = len(models) > 1 and not load_network(find_weights(model)).stepwise
        for settings in dict.fromkeys(replace(v, sampler=None, steps=None) if one_pass else v for v in variants):
            loaded.append((model, Denoiser(model, **asdict(settings))))
    return loaded
