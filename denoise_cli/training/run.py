"""A run's folder: its settings, its log and pictures, its best weights, and the state to resume from."""

import csv
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from denoise_cli.errors import DenoiseError, UsageError
from denoise_cli.images import atomic_write, write_array
from denoise_cli.models.checkpoint import FORMAT_VERSION, read_tensors, stored_config, write_tensors
from denoise_cli.models.network import Network
from denoise_cli.training.recipe import Recipe


@dataclass(frozen=True)
class Plan:
    """Everything that decides a run's result. It is the run's `settings.json`."""

    recipe: Recipe
    data: dict[str, list[str]]
    """The paths given as `clean`, `pairs` and `noisy`."""
    init: str | None = None
    stream: int = 0
    """Follows from the starting weights, so that a run which continues another sees new examples."""


@dataclass
class State:
    step: int = 0
    seconds: float = 0.0
    log: list[dict[str, float]] = field(default_factory=list)
    """One row per validation."""
    losses: tuple[float, int] = (0.0, 0)
    """Their sum and count since the last validation."""

    @property
    def best(self) -> dict[str, float]:
        return max(self.log, key=lambda row: row["psnr"])


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder = folder.resolve() if ".." in folder.parts else folder
        self.model, self.state = folder / "model.safetensors", folder / "state.safetensors"
        self.settings = folder / "settings.json"

    def check_new(self) -> None:
        if self.settings.exists():
            raise UsageError(f"{self.folder}: already holds a run; add --resume to continue it, or choose another -o")
        if self.folder.exists() and (not self.folder.is_dir() or any(self.folder.iterdir())):
            raise UsageError(f"{self.folder}: already exists and is not an empty folder; choose another -o")

    def write_plan(self, plan: Plan) -> None:
        with atomic_write(self.settings) as path:
            path.write_text(json.dumps({"format_version": FORMAT_VERSION, **asdict(plan)}, indent=2) + "\n")

    def read_plan(self) -> Plan:
        try:
            values = json.loads(self.settings.read_bytes())
            if values["format_version"] > FORMAT_VERSION:
                raise DenoiseError(f"{self.folder}: made by a newer release of denoise; upgrade to resume it")
            recipe = Recipe(**values["recipe"])
            recipe = replace(recipe, network=stored_config(recipe.architecture, recipe.network))
            return Plan(recipe, values["data"], values["init"], values["stream"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{self.folder}: holds no run to resume; give the folder that -o named") from error

    def write_state(self, state: State, network: Network, optimizers: Sequence[torch.optim.Optimizer]) -> None:
        tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
        for number, optimizer in enumerate(optimizers):
            for index, values in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": value for name, value in values.items()}
        write_tensors(self.state, tensors, {"state": asdict(state)})

    def read_state(self, network: Network, optimizers: Sequence[torch.optim.Optimizer]) -> State:
        tensors, header = read_tensors(self.state)
        weights: dict[str, Any] = {}
        states: list[dict[int, Any]] = [{} for _ in optimizers]
        for key, value in tensors.items():
            owner, *rest = key.split("/")
            (weights if owner == "network" else states[int(owner)].setdefault(int(rest[0]), {}))[rest[-1]] = value
        network.load_state_dict(weights)
        for optimizer, values in zip(optimizers, states, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": values})
        return State(**header["state"])

    def write_reports(self, log: list[dict[str, float]], samples: np.ndarray) -> None:
        from matplotlib.figure import Figure

        write_array(self.folder / "samples.png", samples)
        with atomic_write(self.folder / "metrics.csv") as path, path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(log[-1]))
            writer.writeheader()
            writer.writerows(log)
        figure = Figure((10, 4), layout="constrained")
        for axes, prefix, title in zip(
            figure.subplots(1, 2), ("loss", "psnr"), ("Training loss", "Held-out PSNR (dB)"), strict=True
        ):
            for name in (name for name in log[-1] if name.startswith(prefix)):
                style = {"color": "black", "linewidth": 2.5} if name == prefix else {"linewidth": 1}
                axes.plot(
                    [row["step"] for row in log], [row.get(name, np.nan) for row in log], ".-", label=name, **style
                )
            axes.set(title=title, xlabel="step")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
        with atomic_write(self.folder / "curves.png") as path:
            figure.savefig(path, format="png")
