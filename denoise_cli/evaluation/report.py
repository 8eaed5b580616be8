"""Scores as a table, as CSV, and as one self-contained page."""

import base64
import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from html import escape
from pathlib import Path

import numpy as np
from PIL import Image

from denoise_cli.evaluation.scoring import Result, Score
from denoise_cli.images import atomic_write

HEADER = ("set", "model", "sampler", "pictures", "noisy PSNR", "PSNR", "noisy SSIM", "SSIM", "seconds")
PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>denoise: evaluation</title>
<style>
body { font: 15px system-ui, sans-serif; margin: 2em auto; padding: 0 1em; max-width: 70em; color: #222 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .7em; border-bottom: 1px solid #ddd; text-align: left }
tr > :nth-last-child(-n+5) { text-align: right }
body > img { max-width: 100%% }
figure { display: inline-grid; margin: 0 1em 1em 0; --at: 50%% }
figure img { grid-area: 1 / 1; image-rendering: pixelated }
figure img + img { clip-path: inset(0 0 0 var(--at)) }
figure input { margin: .4em 0 }
summary { cursor: pointer }
</style>
<h1>Evaluation</h1>
%s
<script>
addEventListener("input", event => event.target.parentNode.style.setProperty("--at", event.target.value + "%%"))
</script></html>
"""


def _set_name(result: Result) -> str:
    return result.set if result.sigma is None else f"{result.set}, σ {result.sigma:g}"


def _sampler_name(result: Result) -> str:
    return result.sampler if result.sampler == "direct" else f"{result.sampler} × {result.steps}"


def _numbers(row: dict[str, float]) -> list[str]:
    formats = {"noisy_psnr": ".2f", "psnr": ".2f", "noisy_ssim": ".4f", "ssim": ".4f", "seconds": ".2f"}
    return [format(row[key], style) for key, style in formats.items()]


def summary_rows(results: Sequence[Result]) -> list[list[str]]:
    return [[_set_name(r), r.model, _sampler_name(r), str(len(r.scores)), *_numbers(r.summary())] for r in results]


def picture_rows(result: Result) -> list[list[str]]:
    """Worst first."""
    return [[score.name, *_numbers(asdict(score))] for score in sorted(result.scores, key=lambda score: score.psnr)]


def title(result: Result) -> str:
    return f"{_set_name(result)}: {result.model}, {_sampler_name(result)}"


def write_csv(results: Sequence[Result], target: Path) -> None:
    """One row for each picture. Text that a spreadsheet would run as a formula gets an apostrophe first."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    with atomic_write(target) as path, path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["set", "sigma", "model", "sampler", "steps", *Score.__annotations__])
        for r in results:
            for score in r.scores:
                writer.writerow(map(inert, [r.set, r.sigma, r.model, r.sampler, r.steps, *asdict(score).values()]))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return "<table>" + line("th", header) + "".join(line("td", row) for row in rows) + "</table>"


def _image(data: bytes, kind: str, description: str) -> str:
    return f'<img alt="{description}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def _picture(pixels: np.ndarray, description: str) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=3)
    return _image(file.getvalue(), "png", description)


def _plot(results: Sequence[Result]) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    def text(label: str) -> str:
        return "".join(letter if letter.isprintable() else "?" for letter in label)

    names = list(dict.fromkeys(map(_set_name, results)))
    file = io.BytesIO()
    with rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        columns = min(3, len(names))
        rows = -(-len(names) // columns)
        figure = Figure((4.5 * columns, 3.4 * rows), layout="constrained")
        for number, name in enumerate(names, 1):
            axes = figure.add_subplot(rows, columns, number, xlabel="seconds a megapixel", ylabel="PSNR (dB)")
            for result in (result for result in results if _set_name(result) == name):
                row = result.summary()
                axes.plot(
                    1 / row["megapixels_per_second"],
                    row["psnr"],
                    "o",
                    label=text(f" {result.model[-30:]}, {_sampler_name(result)}"),
                )
            axes.set(title=text(name[-45:]), xlim=(0, 1.1 * axes.get_xlim()[1]))
            axes.legend(fontsize="small")
        figure.savefig(file, format="svg")
    return _image(file.getvalue(), "svg+xml", "quality against time")


def write_page(results: Sequence[Result], target: Path) -> None:
    parts = [_table(HEADER, summary_rows(results)), "<h2>Quality against time</h2>", _plot(results)]
    for result in results:
        parts.append(
            f"<h2>{escape(title(result))}</h2><p>The worst pictures at 100%, noisy left and denoised right.</p>"
        )
        for score, before, after in result.worst:
            parts.append(
                f"<figure>{_picture(before, 'before')}{_picture(after, 'after')}"
                '<input type="range" step="any" value="50" aria-label="before and after">'
                f"<figcaption>{escape(score.name)}: {score.noisy_psnr:.2f} → {score.psnr:.2f} dB</figcaption></figure>"
            )
        table = _table(["picture", *HEADER[4:]], picture_rows(result))
        parts.append(f"<details><summary>Every picture</summary>{table}</details>")
    with atomic_write(target) as path:
        path.write_text(PAGE % "\n".join(parts), "utf-8", "backslashreplace")
