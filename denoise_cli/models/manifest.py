"""`weights_manifest.json`, the only list of named weights, and the way from a `--model` value to a file."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from denoise_cli.errors import DenoiseError, UsageError

PACKAGE = Path(__file__).parent.parent


@dataclass(frozen=True)
class WeightsEntry:
    name: str
    architecture: str
    description: str
    file: str
    """A file in the package's `weights` folder, or `hf://owner/repo@revision/file`."""
    sha256: str
    licence: str
    parameters: int
    training_data: list[dict[str, str]] = field(default_factory=list)
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)


def read_manifest() -> dict[str, WeightsEntry]:
    """A wheel carries the manifest inside the package; a checkout has it beside the package."""
    path = next(p for folder in (PACKAGE, PACKAGE.parent) if (p := folder / "weights_manifest.json").exists())
    return {name: WeightsEntry(name, **entry) for name, entry in json.loads(path.read_bytes())["weights"].items()}


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _download(address: str) -> Path:
    from denoise_cli.models.hub import download

    return download(address)


def find_weights(model: str | Path) -> Path:
    """The file for a name in the manifest, a hub address, a path, or a training run's folder."""
    manifest = read_manifest()
    if isinstance(model, str) and model.startswith("hf://"):
        return _download(model)
    if isinstance(model, str) and (entry := manifest.get(model)):
        path = _download(entry.file) if entry.file.startswith("hf://") else PACKAGE / "weights" / entry.file
        if not path.is_file() or sha256_of(path) != entry.sha256:
            raise DenoiseError(
                f"{path}: the weights of {model} are missing or fail their SHA-256; install or download them again"
            )
        return path
    path = Path(model)
    if path.is_dir():
        path /= "model.safetensors"
    if not path.is_file():
        raise UsageError(f"{model}: no such model; use {', '.join(manifest)}, a .safetensors file or hf://owner/repo")
    return path
