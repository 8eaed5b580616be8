"""Makes a run's best weights a bundled model: copies them into the package, scores them and updates the manifest.

    python scripts/ship_weights.py NAME RUN DATA

DATA holds the test sets as `test/sidd`, `test/cc15`, `test/microscopy`, `test/cbsd68` and `test/set12`. The entry NAME
must exist. Its description, data, licence and training commands are left for you to bring up to date.
"""

import json
import sys
from pathlib import Path

from denoise_cli.denoiser import Denoiser
from denoise_cli.evaluation.scoring import evaluate
from denoise_cli.evaluation.sets import find_sets
from denoise_cli.models.checkpoint import read_tensors, write_tensors
from denoise_cli.models.manifest import PACKAGE, sha256_of

TESTS: dict[str, list[float]] = {"sidd": [], "cc15": [], "microscopy": [], "cbsd68": [0, 15, 25, 50], "set12": [25]}
LABELS = {"sidd": "SIDD validation, 120 of 1,280 blocks"}
FEWER: dict[str, list[float]] = {"sidd": [], "cc15": [], "cbsd68": [25]}
"""For the ensemble, which takes over thirty times as long."""


def scores_of(denoiser: Denoiser, data: Path) -> dict[str, float]:
    scores = {}
    for test, sigmas in (FEWER if denoiser.network.architecture == "ensemble" else TESTS).items():
        for result in evaluate([("", denoiser)], find_sets([data / "test" / test], sigmas), lambda share: None):
            label = LABELS.get(test, test) + ("" if result.sigma is None else f", sigma {result.sigma:g}")
            scores[label] = round(result.summary()["psnr"], 2)
    return scores


def main(name: str, run: str, data: str) -> None:
    path = PACKAGE.parent / "weights_manifest.json"
    manifest = json.loads(path.read_bytes())
    entry = manifest["weights"][name]
    weights = PACKAGE / "weights" / entry["file"]
    tensors, header = read_tensors(Path(run, "model.safetensors"))
    write_tensors(weights, {key: tensor.half() for key, tensor in tensors.items()}, header)
    denoiser = Denoiser(weights, precision="fp32")
    scores = scores_of(denoiser, Path(data))
    for label, score in scores.items():
        print(f"{label}: {entry['scores'].get(label)} -> {score}")
    entry |= {"sha256": sha256_of(weights), "parameters": denoiser.network.parameter_count, "scores": scores}
    path.write_text(json.dumps(manifest, indent=2) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
