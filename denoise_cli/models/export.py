"""A folder that is ready to share: the weights, and a model card made from what they say of themselves."""

from pathlib import Path

from denoise_cli.errors import UsageError
from denoise_cli.images import atomic_write
from denoise_cli.models.checkpoint import load_network, read_tensors
from denoise_cli.models.manifest import find_weights, read_manifest, sha256_of

CARD = """---
library_name: denoise-cli
pipeline_tag: image-to-image
tags: [denoising, image-restoration]
{licence}---

# Weights for `denoise`

A blind image denoiser: the `{architecture}` architecture, with {parameters:,} parameters.

```
denoise photo.png --model {address}
```

SHA-256 of `model.safetensors`: `{sha256}`
"""


def model_card(weights: Path, address: str) -> str:
    """It names no local path or file, and neither does the weights' header that it is made from."""
    network, digest = load_network(weights), sha256_of(weights)
    entry = next((entry for entry in read_manifest().values() if entry.sha256 == digest), None)
    licence = f"license: {entry.licence.lower()}\n" if entry else ""
    card = CARD.format(
        licence=licence,
        architecture=network.architecture,
        parameters=network.parameter_count,
        address=address,
        sha256=digest,
    )
    training = read_tensors(weights)[1].get("training", {})
    if "steps" in training:
        start = "from other weights" if training["fine_tuned"] else "from scratch"
        card += f"\n## Training\n\n{training['steps']:,} steps {start}, with the recipe in the file's header.\n"
    if entry:
        card += "\n" + "".join(
            f"- {data['name']}: {data['credit']}; {data['licence']}\n" for data in entry.training_data
        )
    if scores := entry.scores if entry else {f"held out: {k}": v for k, v in training.get("validation", {}).items()}:
        card += "\n## PSNR\n\n| Test | dB |\n|---|---|\n" + "".join(f"| {k} | {v:.2f} |\n" for k, v in scores.items())
    return card


def export(model: str, folder: Path, address: str = "model.safetensors") -> None:
    weights = find_weights(model)
    files = {
        folder / "README.md": model_card(weights, address).encode(),
        folder / "model.safetensors": weights.read_bytes(),
    }
    for path in files:
        if path.resolve().exists():
            raise UsageError(f"{path}: already exists; export to another folder")
    for path, content in files.items():
        with atomic_write(path) as temporary:
            temporary.write_bytes(content)
