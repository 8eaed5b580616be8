"""The weights file: safetensors, with the format version and the network's configuration in its header."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from denoise_cli.errors import DenoiseError
from denoise_cli.images import atomic_write
from denoise_cli.models.ensemble import Ensemble
from denoise_cli.models.network import Network
from denoise_cli.models.unet import UNet

FORMAT_VERSION = 3
HEADER_KEY = "denoise"
ARCHITECTURES: dict[str, type[Network]] = {network.architecture: network for network in (UNet, Ensemble)}


def build_network(architecture: str, config: Mapping[str, Any]) -> Network:
    """A network with fresh weights. Raises KeyError, TypeError or ValueError for a wrong configuration."""
    kind = ARCHITECTURES[architecture]
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in config.items()}
    return kind(kind.Config(**values)).to(memory_format=torch.channels_last)


def stored_config(architecture: str, config: Mapping[str, Any]) -> dict[str, Any]:
    """A file states its configuration whole, so what it lacks did not exist when it was written."""
    return {**ARCHITECTURES[architecture].format_1, **config}


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    metadata = {HEADER_KEY: json.dumps({"format_version": FORMAT_VERSION, **header}, sort_keys=True)}
    with atomic_write(path) as temporary:
        temporary.write_bytes(save({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[HEADER_KEY])
            if header["format_version"] > FORMAT_VERSION:
                raise DenoiseError(f"{path}: written by a newer release of denoise; upgrade to read it")
            return {name: file.get_tensor(name) for name in file.keys()}, header  # noqa: SIM118
    except OSError as error:
        raise DenoiseError(f"{path}: cannot be read ({error.strerror or 'not a file'}); check the path") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DenoiseError(f"{path}: not a denoise weights file; use one that `denoise train` wrote") from error


def save_network(network: Network, path: Path, training: Mapping[str, Any] | None = None) -> None:
    """`training` says how the weights were made. It is shared with them, so it names no path or file."""
    header = {"architecture": network.architecture, "config": network.describe(), "training": training or {}}
    write_tensors(path, network.state_dict(), header)


def load_network(path: Path) -> Network:
    tensors, header = read_tensors(path)
    try:
        network = build_network(header["architecture"], stored_config(header["architecture"], header["config"]))
        network.load_state_dict(tensors)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise DenoiseError(
            f"{path}: holds no network that this release knows; use a run's model.safetensors"
        ) from error
    return network.eval()
