"""Clocks, memory, the machine, and pictures to time."""

import os
import platform
import re
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from denoise_cli.noise.content import generated_picture

PATIENCE = 10.0
"""A measurement that has taken this many seconds is not repeated further."""


def repeat(call: Callable[[], object], repeats: int) -> list[float]:
    times: list[float] = []
    while len(times) < repeats and sum(times) < PATIENCE:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return times


def timing(times: list[float], pixels: int) -> dict[str, float]:
    """`spread` is the slowest run less the fastest, as a share of the median."""
    median = statistics.median(times)
    return {
        "seconds": median,
        "spread": (max(times) - min(times)) / median,
        "runs": len(times),
        "megapixels_per_second": pixels / 1e6 / median,
    }


@contextmanager
def peak_memory(pid: int, into: dict[str, Any]) -> Iterator[None]:
    """Samples a process's resident memory fifty times a second, and keeps the most as `peak_megabytes`."""
    stop, process = threading.Event(), psutil.Process(pid)

    def watch() -> None:
        with suppress(psutil.Error):
            while True:
                into["peak_megabytes"] = max(into.get("peak_megabytes", 0), process.memory_info().rss / 1e6)
                if stop.wait(0.02):
                    break

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()


def describe_machine(device: torch.device, threads: int | None) -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    name = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return {
        "processor": name[1] if name else platform.processor(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "threads": threads or torch.get_num_threads(),
        "memory_gigabytes": round(psutil.virtual_memory().total / 2**30),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "system": platform.system(),
        "torch": str(torch.__version__),
    }


def noisy_picture(height: int, width: int, seed: int = 0) -> np.ndarray:
    """A generated scene with noise, repeated to fill the size. Codecs find it about as hard as a noisy photo."""
    rng = np.random.default_rng(seed)
    scene = generated_picture(rng, 509) + rng.normal(0, 8, (509, 509, 3))
    return np.pad(
        scene.clip(0, 255).astype(np.uint8), [(0, max(0, height - 509)), (0, max(0, width - 509)), (0, 0)], "wrap"
    )[:height, :width]
