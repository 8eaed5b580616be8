"""`denoise evaluate`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from denoise_cli.cli import options
from denoise_cli.cli.output import Messages, print_json, print_result, print_table
from denoise_cli.errors import UsageError
from denoise_cli.settings import DEFAULT_MODEL, Settings, sampler_variants


def evaluate(
    sets: Annotated[
        list[Path],
        Argument(metavar="SET", help="Folders with noisy/ and clean/, clean pictures, or SIDD's .mat files."),
    ],
    sigma: Annotated[
        list[float] | None, Option(help="Add Gaussian noise of these levels (of 255) to clean pictures.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="For that noise.")] = 0,
    each: Annotated[bool, Option("--each", help="Print every picture's scores too.")] = False,
    csv: Annotated[Path | None, Option(metavar="FILE.csv", help="Write every picture's scores.")] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page with tables, a plot and sliders.")
    ] = None,
    submission: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write what SIDD's or DND's server takes, instead of scoring.")
    ] = None,
    model: options.Models = None,
    sampler: options.Samplers = None,
    steps: options.StepCounts = None,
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
    """Measure PSNR and SSIM. Several models, samplers and step counts make one table."""
    base = Settings(None, None, turns, strength, chroma_strength, tile, device, precision, threads)
    variants = [replace(base, sampler=name, steps=count) for name, count in sampler_variants(sampler, steps)]
    for path, suffix in ((csv, ".csv"), (report, ".html")):
        if path and path.suffix.lower() != suffix:
            raise UsageError(f"{path}: give a name that ends in {suffix}")
    for path in sets:
        if not path.exists():
            raise UsageError(f"{path}: no such file or folder")

    from denoise_cli.denoiser import load_variants
    from denoise_cli.evaluation import matlab, scoring
    from denoise_cli.evaluation import report as reports
    from denoise_cli.evaluation.sets import find_sets

    denoisers = load_variants(model or [DEFAULT_MODEL], variants)
    with Messages(quiet).progress("Evaluating") as advance:
        if submission and (len(denoisers) > 1 or len(sets) > 1):
            raise UsageError("a submission is for one benchmark, one model and one sampler")
        if submission:
            written = matlab.write_submission(denoisers[0][1], sets[0], submission, advance)
        else:
            results = scoring.evaluate(denoisers, find_sets(sets, sigma or [], seed), advance)
    if submission:
        print_json({"submission": written}) if json else print_result(f"{written}: ready to upload")
        return
    if json:
        print_json({"results": [r.summary() | {"pictures": [asdict(score) for score in r.scores]} for r in results]})
    else:
        for result in results if each else ():
            print_table([reports.title(result), *reports.HEADER[4:]], reports.picture_rows(result))
            print_result("")
        print_table(reports.HEADER, reports.summary_rows(results), left=3)
    if csv:
        reports.write_csv(results, csv)
    if report:
        reports.write_page(results, report)
