import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from denoise_cli.models.checkpoint import build_network

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "denoise_cli"]
ACCELERATORS = [name for name, there in (("cuda", torch.cuda), ("mps", torch.mps)) if there.is_available()]
SMALL = {"unet": {"widths": [16, 16, 16]}, "ensemble": {"width": 16}}


def random_network(architecture, **config):
    """Small, and with every weight in play: a fresh network returns its input."""
    torch.manual_seed(0)
    network = build_network(architecture, SMALL[architecture] | config)
    for parameter in network.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.02)
    return network.eval()


def add_noise(clean, sigma=20, seed=0):
    return (clean + np.random.default_rng(seed).normal(0, sigma, clean.shape)).round().clip(0, 255).astype(np.uint8)


def psnr(a, b, peak=255):
    return 10 * np.log10(peak**2 / max(np.mean((np.asarray(a, float) - b) ** 2), 1e-20))


def largest_difference(a, b):
    return np.abs(np.asarray(a, float) - b).max()


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return Path(path)


def load(path):
    with Image.open(path) as image:
        return np.array(image)


def save_pairs(folder, photo, count=3, suffix="png", side=64):
    for index in range(count):
        clean = photo[20 * index : 20 * index + side, 30 * index : 30 * index + side]
        save(Path(folder, "clean", f"{index}.png"), clean)
        save(Path(folder, "noisy", f"{index}.{suffix}"), add_noise(clean, 10 + 5 * index, index))
    return Path(folder)


def spawn(*arguments, command=COMMAND, env=None, **options):
    line = [*command, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | (env or {}), timeout=240, **options)


def files_under(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())
