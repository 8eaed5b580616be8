"""Redoes the two papers' comparisons in short runs of equal time on one thread, and prints the scores.

    python scripts/compare_papers.py DATA OUT [MINUTES]

DATA holds `train/clean`, `train/sidd`, `test/sidd` and `test/cbsd68`. Each run gets a folder in OUT, and MINUTES (2.5).
The papers' Adam learns almost nothing in that time, so every run takes Muon, a decaying rate and small crops.
"""

import json
import subprocess
import sys
from pathlib import Path

from denoise_cli.models.ensemble import MODULES
from denoise_cli.training.recipe import read_recipe

SHORT = {"optimizer": "muon", "learning_rate": 2e-3, "warmup": 30, "decay": 1.0, "clip": 1.0}
UNET = SHORT | {"batch": 16, "crop": 48}
ENSEMBLE = SHORT | {"batch": 8, "crop": 32}
ENSEMBLE_WIDTH = 16
ITERATIVE = ["--sampler", "origin", "improved", "--steps"]


def denoise(*arguments: object) -> str:
    command = [sys.executable, "-m", "denoise_cli", *map(str, arguments), "--threads", "1", "--precision", "fp32"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def toml(values: dict[str, object]) -> str:
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def main(data: str, out: str, minutes: str = "2.5") -> None:
    Path(out).mkdir(parents=True, exist_ok=True)
    clean, pairs = ["--clean", Path(data, "train/clean")], ["--pairs", Path(data, "train/sidd")]
    sidd, gaussian = [Path(data, "test/sidd")], [Path(data, "test/cbsd68"), "--sigma", 25]

    def train(name: str, recipe: str, *sources: object) -> Path:
        run, file = Path(out, name), Path(out, f"{name}.toml")
        file.write_text(recipe)
        denoise("train", "--recipe", file, *sources, "--minutes", minutes, "-o", run)
        return run

    def score(run: Path, *arguments: object) -> None:
        for row in json.loads(denoise("evaluate", *arguments, "--model", run, "--json"))["results"]:
            turns = ", no turns" * ("--no-turns" in arguments)
            print(f"{run.name}: {row['sampler']} x {row['steps']}{turns}: {row['psnr']:.2f}", flush=True)

    score(train("without-diffusion", toml({"base": "without-diffusion", **UNET}), *clean, *pairs), *sidd)
    for name, changes in {"paper": {}, "own-states": {"interpolated": 0.2, "own_states": True}}.items():
        run = train(name, toml({"base": "diffusion-paper", **UNET, **changes}), *clean, *pairs)
        score(run, *sidd)
        score(run, *sidd, *ITERATIVE, 4, "--no-turns")
        score(run, *sidd, *ITERATIVE, 4)

    for name, seed in [("ensemble-paper", 0), ("ensemble-paper", 1), *((f"without-{module}", 0) for module in MODULES)]:
        network = read_recipe(name).get("network", {}) | {"width": ENSEMBLE_WIDTH}
        recipe = toml({"base": name, **ENSEMBLE, "seed": seed}) + "[network]\n" + toml(network)
        score(train(f"{name}-{seed}", recipe, *clean), *gaussian)


if __name__ == "__main__":
    main(*sys.argv[1:])
