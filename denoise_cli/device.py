"""Chooses the processor and the precision, and prepares the process for speed."""

import ctypes
import functools
import os
import platform
import threading
from contextlib import AbstractContextManager, nullcontext

import torch

from denoise_cli.errors import UsageError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.int8}
_THREAD = threading.local()


def choose_device(name: str | None) -> torch.device:
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present[device.type]:
        raise UsageError(f"this machine has no device {name}; leave --device out to use the fastest at hand")
    if name == "cuda":  # The current device is set for each thread, so other threads need its number.
        return torch.device("cuda", torch.cuda.current_device())
    return device


def choose_precision(name: str | None, device: torch.device, training: bool = False, integers: bool = False) -> str:
    """Half precision only where the hardware has it: emulated, it is slower than fp32.

    `integers` is whether the network, and torch on this machine's CPU, can do int8.
    """
    if name == "int8" and not (integers and device.type == "cpu"):
        raise UsageError("int8 is only for running a diffusion model on an x86 processor with AVX2; drop --precision")
    if name is not None:
        return name
    if device.type != "cpu" and not training:
        return "fp16"
    if device.type != "cpu":  # Gradients underflow in fp16.
        return "bf16" if device.type == "cuda" and torch.cuda.is_bf16_supported(False) else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "int8" if integers else "fp32"


def keep_floats_whole(device: torch.device) -> None:
    """cuDNN would round fp32 to 10 bits, which cannot hold the faint differences that the first layer amplifies."""
    if device.type == "cuda":
        torch.backends.cudnn.allow_tf32 = False


def own_stream(device: torch.device) -> AbstractContextManager[object]:
    """On CUDA each thread gets a stream, so that one picture's transfers overlap another's compute."""
    if device.type != "cuda":
        return nullcontext()
    streams = vars(_THREAD)
    if str(device) not in streams:
        streams[str(device)] = torch.cuda.Stream(device)
    streams[str(device)].wait_stream(torch.cuda.current_stream(device))
    return torch.cuda.stream(streams[str(device)])


def tile_memory(device: torch.device) -> int:
    """Bytes for one tile's features. Larger tiles compute less margin twice, and several may be in work at once."""
    return int(torch.cuda.mem_get_info(device)[0]) // 8 if device.type == "cuda" else 136 << 20


@functools.cache
def reuse_buffers() -> None:
    """glibc hands each large freed block back to the kernel, and faulting the next one in costs a third of the time.

    Blocks of up to 128 MB are kept instead. That covers a tile's features, but not a large picture's pixels.
    oneDNN's caches of compiled kernels are kept small: every new picture size would add to them.
    """
    for cache in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "128")
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 128 << 20)
        mallopt(trim_threshold, 1 << 30)
        mallopt(arena_max, 1)  # Other threads' arenas cannot keep blocks this large.


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception type for it; the CPU's and MPS's allocators say it in words."""
    phrases = (
        "out of memory",
        "can't allocate memory",
        "not enough memory",
        "bad_alloc",
        "could not create a primitive",
    )
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)
