"""`denoise FILE...`."""

import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from denoise_cli.cli import options
from denoise_cli.cli.output import Messages, print_error, print_json, print_result
from denoise_cli.errors import UsageError
from denoise_cli.settings import DEFAULT_MODEL, Settings

if TYPE_CHECKING:
    from denoise_cli.batch.work import Outcome
    from denoise_cli.denoiser import Denoiser


def denoise(
    inputs: Annotated[
        list[Path], Argument(metavar="FILE_OR_FOLDER", readable=False, help="Pictures, or folders of them.")
    ],
    output: Annotated[
        str | None, Option("--output", "-o", help="A file or a folder. Default: NAME.denoised.EXT beside each.")
    ] = None,
    recursive: Annotated[
        bool, Option("--recursive", "-r", help="Go into folders below, and mirror them under -o.")
    ] = False,
    format: Annotated[
        str | None, Option(help="jpeg, png, tiff, webp, avif, bmp or heic. Default: the input's.")
    ] = None,
    quality: Annotated[
        int | None, Option(min=1, max=100, help="For lossy formats. Default: high enough not to show.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace existing results. Inputs are never replaced.")
    ] = False,
    preview: Annotated[
        Path | None, Option(metavar="FILE.png", help="Only write a quick before and after of the first picture.")
    ] = None,
    max_pixels: Annotated[int, Option(min=1, help="Refuse planes with more pixels than this.")] = 1_000_000_000,
    model: options.Model = DEFAULT_MODEL,
    sampler: options.Sampler = None,
    steps: options.Steps = None,
    turns: options.Turns = True,
    strength: options.Strength = 1.0,
    chroma_strength: options.ChromaStrength = None,
    tile: options.Tile = None,
    device: options.Device = None,
    precision: options.OnePrecision = None,
    threads: options.Threads = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Denoise pictures. This is the default command: `denoise photo.png` is enough."""
    settings = Settings(sampler, steps, turns, strength, chroma_strength, tile, device, precision, threads)
    started, messages = time.monotonic(), Messages(quiet)

    from denoise_cli.batch.plan import mark_results_folder, plan_jobs
    from denoise_cli.batch.work import run_jobs
    from denoise_cli.workers import joined_workers

    def load() -> Denoiser:
        from denoise_cli.denoiser import Denoiser

        return Denoiser(model, **asdict(settings))

    if preview:
        source = plan_jobs(inputs, None, recursive, None)[0].source
        _check_preview(source, preview, max_pixels)
        from denoise_cli.batch.preview import write_preview

        write_preview(load(), source, preview, max_pixels)
        line = f"{preview}: {source} before (left) and after (right). Run without --preview to write results."
        return print_json({"input": source, "preview": preview}) if json else print_result(line)

    jobs = plan_jobs(inputs, output, recursive, format)
    own = []
    with joined_workers() as workers, messages.progress("Denoising") as advance:
        workers.gather(None)  # Every worker has listed the inputs before any writes.
        mark_results_folder(inputs, output)
        for outcome in run_jobs(jobs[workers.rank :: workers.count], load, overwrite, quality, max_pixels, advance):
            own.append(outcome)
            if outcome.error:
                print_error(outcome.error)
            if outcome.status == "skipped" and len(jobs) > 1:
                messages.say(f"{outcome.input}: skipped, as {outcome.output} exists")
            for note in () if quiet else outcome.notes:
                print_error(f"{outcome.output}: {note}")
        outcomes = [outcome for share in workers.gather(own) for outcome in share]
    counts = {status: sum(o.status == status for o in outcomes) for status in ("done", "skipped", "failed")}
    seconds = time.monotonic() - started
    if json:
        print_json({**counts, "seconds": round(seconds, 3), "files": [asdict(outcome) for outcome in outcomes]})
    elif line := _summary(outcomes, counts, seconds):
        print_result(line)
    if counts["failed"]:
        raise Exit(1)
    return None


def _check_preview(source: Path, preview: Path, max_pixels: int) -> None:
    from denoise_cli.folders import is_preview
    from denoise_cli.images import open_picture

    if preview.suffix.lower() != ".png":
        raise UsageError(f"{preview}: a preview is a PNG; give a name that ends in .png")
    with open_picture(source, max_pixels):
        there = Path(os.path.realpath(preview))
        if there.exists() and (not is_preview(there) or there.samefile(source)):
            raise UsageError(f"{preview}: exists and is not an earlier preview; choose another name")


def _summary(outcomes: list[Outcome], counts: dict[str, int], seconds: float) -> str:
    only = outcomes[0]
    if len(outcomes) > 1:
        skipped = f"{counts['skipped']} skipped" + " (--overwrite redoes them)" * bool(counts["skipped"])
        return f"{counts['done']} denoised, {skipped}, {counts['failed']} failed, in {seconds:.1f} s"
    if only.status == "skipped":
        return f"Skipped, nothing was written: {only.output} already exists; add --overwrite to replace it"
    return f"{only.input} -> {only.output} in {seconds:.1f} s" if only.status == "done" else ""
