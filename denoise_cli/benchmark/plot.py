"""Speed against picture size, one line for each contender."""

from collections.abc import Sequence
from pathlib import Path

from denoise_cli.benchmark.networks import Row
from denoise_cli.images import atomic_write


def label(row: Row) -> str:
    kind = "timing only" if row["timing_only"] else row["sampler"] + f" × {row['steps']}" * (row["steps"] > 1)
    return f"{row['model']} ({kind}, {row['precision']})"


def write_plot(rows: Sequence[Row], target: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 4.5), layout="constrained")
    axes = figure.add_subplot(xlabel="picture side (pixels)", ylabel="megapixels a second", xscale="log", yscale="log")
    for name in dict.fromkeys(map(label, rows)):
        own = [row for row in rows if label(row) == name]
        style = "o--" if own[0]["timing_only"] else "o-"
        axes.plot(
            [row["size"] for row in own],
            [row["megapixels_per_second"] for row in own],
            style,
            label=name.replace("$", r"\$"),
        )
    sizes = sorted({row["size"] for row in rows})
    axes.set_xticks(sizes, map(str, sizes))
    axes.set_xticks([], minor=True)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    with atomic_write(target) as path:
        figure.savefig(path, format=target.suffix[1:].lower())
