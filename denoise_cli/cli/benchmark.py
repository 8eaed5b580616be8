"""`denoise benchmark`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from denoise_cli.cli import options
from denoise_cli.cli.output import Messages, print_json, print_result, print_table
from denoise_cli.errors import UsageError
from denoise_cli.settings import DEFAULT_MODEL, Settings, sampler_variants

COLUMNS = {
    "size": ("size", "{}²"),
    "seconds": ("seconds", "{:.3f}"),
    "spread": ("spread", "{:.0%}"),
    "megapixels_per_second": ("MP/s", "{:.2f}"),
    "times_baseline": ("× FFDNet", "{:.1f}"),
    "peak_megabytes": ("peak MB", "{:.0f}"),
    "parameters": ("parameters", "{:,}"),
    "multiply_adds_per_pixel": ("MAC/pixel", "{:,}"),
}


def benchmark(
    sizes: Annotated[
        list[int] | None, Option(min=2, max=31622, help="Sides of the pictures. Default: 256 512 1024.")
    ] = None,
    repeats: Annotated[int, Option(min=1, help="Timed runs after one warm-up; fewer once they have taken 10 s.")] = 5,
    peers: Annotated[
        bool, Option("--peers", help="Also time FFDNet's and DnCNN's shapes, and OpenCV if installed.")
    ] = False,
    end_to_end: Annotated[bool, Option("--end-to-end", help="Also time whole commands on files (minutes).")] = False,
    scaling: Annotated[
        bool, Option("--scaling", help="Also show how time and memory grow with the job (minutes).")
    ] = False,
    scale: Annotated[float, Option(min=0.01, max=1, help="Shrink the files of those two, for a quick look.")] = 1.0,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Plot speed against size; .png, .svg or .pdf.")
    ] = None,
    model: options.Models = None,
    sampler: options.Samplers = None,
    steps: options.StepCounts = None,
    turns: options.Turns = True,
    strength: options.Strength = 1.0,
    chroma_strength: options.ChromaStrength = None,
    tile: options.Tile = None,
    device: options.Device = None,
    precision: options.Precisions = None,
    threads: options.Threads = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Measure speed and memory on this machine."""
    base = Settings(None, None, turns, strength, chroma_strength, tile, device, None, threads)
    precisions: list[Any] = [*precision] if precision else [None]
    variants = [
        replace(base, sampler=name, steps=count, precision=p)
        for name, count in sampler_variants(sampler, steps)
        for p in precisions
    ]
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"{plot}: give a name that ends in .png, .svg or .pdf")
    if plot and plot.resolve().exists():
        raise UsageError(f"{plot}: already exists; remove it, or choose another name")

    from denoise_cli.benchmark import commands, measure, networks
    from denoise_cli.benchmark.peers import BASELINE, peer_names
    from denoise_cli.benchmark.plot import label, write_plot
    from denoise_cli.denoiser import load_variants

    loaded = load_variants(model or [DEFAULT_MODEL], variants)
    contenders = [networks.Contender(name, denoiser.settings) for name, denoiser in loaded]
    works = list(dict.fromkeys(commands.END_TO_END * end_to_end + commands.SCALING * scaling))
    contenders += [
        networks.Contender.of_peer(name, loaded[0][1]) for name in (peer_names() if peers else [BASELINE] * bool(works))
    ]
    rows: list[networks.Row] = []
    whole: list[networks.Row] = []
    document: dict[str, Any] = {"machine": measure.describe_machine(loaded[0][1].device, threads), "results": rows}
    with Messages(quiet).progress("Timing") as advance:
        for done, found in enumerate(networks.time_contenders(contenders, sizes or [256, 512, 1024], repeats), 1):
            rows += found
            advance(done / (len(contenders) + len(works)))
        if end_to_end:
            document["start_up"] = commands.time_start_up(repeats)
            whole.append(commands.time_array(contenders[0], repeats, scale))
        for done, row in enumerate(commands.time_commands(contenders[0], works, repeats, scale), len(contenders) + 1):
            whole.append(row)
            advance(done / (len(contenders) + len(works)))
    networks.add_ratios(rows, whole)
    if json:
        print_json(document | ({"end_to_end": whole, "scale": scale} if whole else {}))
    else:
        print_result(", ".join(f"{key.replace('_', ' ')}: {value}" for key, value in document["machine"].items()))
        _print("model", [label(row) for row in rows], rows)
        _print("work" + f", shrunk to {scale:g}" * (scale < 1), [row["work"] for row in whole], whole)
        if end_to_end:
            print_result(
                "denoise --help: {help_seconds:.2f} s; import torch: {import_torch_seconds:.2f} s".format(
                    **document["start_up"]
                )
            )
    if plot:
        write_plot(rows, plot)


def _print(title: str, names: list[str], rows: list[dict[str, Any]]) -> None:
    keys = [key for key in COLUMNS if any(key in row for row in rows)]
    cells = [[COLUMNS[key][1].format(row[key]) if key in row else "" for key in keys] for row in rows]
    if rows:
        print_result("")
        print_table(
            [title, *(COLUMNS[key][0] for key in keys)], ([name, *own] for name, own in zip(names, cells, strict=True))
        )
