"""`denoise train`."""

import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from denoise_cli.cli import options
from denoise_cli.cli.output import Messages, print_json, print_result
from denoise_cli.errors import UsageError
from denoise_cli.settings import Settings


def train(
    folder: Annotated[Path | None, Argument(metavar="RUN", help="The run to continue, with --resume.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The run's folder. Default: runs/DATE-TIME.")] = None,
    clean: Annotated[list[Path] | None, Option(help="Clean pictures; noise is made for them.")] = None,
    pairs: Annotated[list[Path] | None, Option(help="Folders with noisy/ and clean/, or SIDD's.")] = None,
    noisy: Annotated[list[Path] | None, Option(help="Noisy pictures with no clean ones.")] = None,
    model: Annotated[
        Literal["diffusion", "diffusion-large", "ensemble"] | None,
        Option(help="The network to train, by its bundled recipe."),
    ] = None,
    recipe: Annotated[str | None, Option(help="A bundled recipe's name, or a TOML file. Default: diffusion.")] = None,
    init: Annotated[str | None, Option(help="Start from these weights, with settings that suit fine-tuning.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue a run that was stopped.")] = False,
    minutes: Annotated[float | None, Option(help="Train for this long.")] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps.")] = None,
    batch: Annotated[int | None, Option(help="Crops in a step, over all workers.")] = None,
    crop: Annotated[int | None, Option(help="Side of a crop, a multiple of 16.")] = None,
    learning_rate: Annotated[float | None, Option(help="At its peak.")] = None,
    decay: Annotated[float | None, Option(help="Last share of the run in which the rate falls to 0.")] = None,
    seed: Annotated[int | None, Option(help="For the first weights and the examples.")] = None,
    device: options.Device = None,
    precision: options.OnePrecision = None,
    threads: options.Threads = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Train a model, or fine-tune one on your own pictures."""
    settings = Settings(device=device, precision=precision, threads=threads)
    if folder and (output or not resume):
        raise UsageError(
            f"{folder}: unexpected argument; name data with --clean, --pairs or --noisy, and the run with -o"
        )
    if resume and not (folder or output):
        raise UsageError("--resume needs the run's folder")
    if minutes is not None and (steps is not None or minutes <= 0):
        raise UsageError("give either --minutes, above 0, or --steps")
    if model and recipe:
        raise UsageError("a recipe names its own network; drop --model")

    from denoise_cli.training.planning import new_plan, resumed_plan
    from denoise_cli.training.run import Run
    from denoise_cli.training.trainer import Trainer
    from denoise_cli.workers import joined_workers

    data = {"clean": clean or [], "pairs": pairs or [], "noisy": noisy or []}
    flags = {
        "minutes": minutes,
        "steps": steps,
        "batch": batch,
        "crop": crop,
        "learning_rate": learning_rate,
        "decay": decay,
        "seed": seed,
    }
    wishes, messages = (data, recipe, model, init, flags), Messages(quiet)
    with joined_workers() as workers, messages.progress("Training") as advance:
        run = Run(workers.gather(folder or output or Path("runs", time.strftime("%Y%m%d-%H%M%S")))[0])
        if not resume:
            run.check_new()
        plan = resumed_plan(run, *wishes) if resume else new_plan(*wishes)
        workers.gather(None)  # Every worker has looked at the folder before any writes to it.
        state = Trainer(run, plan, settings, workers, messages.say, advance).train()
    start, best = state.log[0]["psnr"], state.best["psnr"]
    if json:
        print_json(
            {"model": run.model, "steps": state.step, "seconds": state.seconds, "psnr_before": start, "psnr": best}
        )
    elif state.best["step"] == 0:
        print_result(
            f"{run.model}: the starting weights, since no later ones beat their {start:.2f} dB on held-out pictures"
        )
    else:
        print_result(f"{run.model}: {best:.2f} dB on held-out pictures, from {start:.2f}, in {state.step} steps")
