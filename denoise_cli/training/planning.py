"""Turns the flags of `denoise train` into a plan, for a new run or one to resume."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from denoise_cli.errors import UsageError
from denoise_cli.models.checkpoint import build_network, load_network
from denoise_cli.models.growing import enlarged
from denoise_cli.models.manifest import find_weights, sha256_of
from denoise_cli.training.recipe import DEFAULT_RECIPES, FINE_TUNING, SELF_TAUGHT_TUNING, make_recipe, read_recipe
from denoise_cli.training.run import Plan, Run

Data = Mapping[str, list[Path]]


def _absolute(data: Data) -> dict[str, list[str]]:
    return {kind: [str(path.absolute()) for path in paths] for kind, paths in data.items()}


def new_plan(data: Data, recipe: str | None, model: str | None, init: str | None, flags: Mapping[str, Any]) -> Plan:
    values, stream = read_recipe(recipe or model or DEFAULT_RECIPES["unet"]), 0
    trained = None
    if init:
        weights = find_weights(init)
        network, stream = load_network(weights), int(sha256_of(weights)[:8], 16)
        if (recipe or model) and values.get("architecture", "unet") != network.architecture:
            raise UsageError(f"--init {init} is not the network that {recipe or model} trains; drop one of the two")
        if recipe is None:
            values = read_recipe(model or DEFAULT_RECIPES[network.architecture]) | FINE_TUNING
            values |= SELF_TAUGHT_TUNING if data["noisy"] and not data["pairs"] else {}
        trained = network.describe()
        init = str(weights.absolute()) if Path(init).exists() and Path(init) in (weights, weights.parent) else init
    chosen = make_recipe(values, flags)
    try:
        network = build_network(chosen.architecture, enlarged(trained, chosen.network) if trained else chosen.network)
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"{recipe}: the `network` table does not describe a {chosen.architecture} ({error})"
        ) from error
    chosen = replace(chosen, network=network.describe(), interpolated=chosen.interpolated * network.stepwise)
    return Plan(chosen, _absolute(data), init, stream)


def resumed_plan(
    run: Run, data: Data, recipe: str | None, model: str | None, init: str | None, flags: Mapping[str, Any]
) -> Plan:
    """The run's own plan. Its first command may be repeated, but only the length may change."""
    plan = run.read_plan()
    stored = asdict(plan.recipe)
    changed = [kind for kind, paths in _absolute(data).items() if paths and paths != plan.data[kind]]
    changed += [
        key for key, value in flags.items() if key not in ("steps", "minutes") and value not in (None, stored[key])
    ]
    if recipe or model or init:
        again = new_plan(
            {kind: list(map(Path, paths)) for kind, paths in plan.data.items()}, recipe, model, init, flags
        )
        lengthless = [replace(make_recipe(asdict(each.recipe), {"steps": 1}), network={}) for each in (again, plan)]
        if again.init != plan.init or lengthless[0] != lengthless[1]:
            changed.append("init" if again.init != plan.init else "recipe")
    if changed:
        raise UsageError(
            f"--{changed[0].replace('_', '-')} differs from the run's; drop it, or start a new run with --init"
        )
    return replace(plan, recipe=make_recipe(stored, flags))
