from pathlib import Path

import pytest

from denoise_cli.benchmark import commands
from tests.tools import load


def test_the_benchmark_counts_and_compares(cli):
    document = cli("benchmark", "--sizes", 32, 48, "--repeats", 2, "--peers", "--plot", "p.png", "--json").json
    rows = {(row["model"], row["size"]): row for row in document["results"]}
    ours, baseline = rows["diffusion", 48], rows["ffdnet", 48]
    assert ours["megapixels_per_second"] == pytest.approx(48**2 / 1e6 / ours["seconds"])
    assert ours["times_baseline"] == pytest.approx(baseline["seconds"] / ours["seconds"])
    assert baseline["multiply_adds_per_pixel"] == 9 * (2 * 12 * 96 + 10 * 96 * 96) // 4 and baseline["timing_only"]
    assert rows["dncnn", 32]["multiply_adds_per_pixel"] == 9 * (2 * 3 * 64 + 18 * 64 * 64)
    assert 8 * ours["multiply_adds_per_pixel"] < baseline["multiply_adds_per_pixel"] and ours["peak_megabytes"] > 50
    assert document["machine"]["cores"] and load("p.png").size


def test_whole_commands_are_timed(cli, monkeypatch):
    monkeypatch.setattr(commands, "END_TO_END", commands.END_TO_END[-1:])
    result = cli("benchmark", "--sizes", 32, "--repeats", 1, "--end-to-end", "--scale", 0.02)
    assert result.code == 0 and all(
        text in result.out for text in ("16-bit stack", "12 MP array", "× FFDNet", "import torch")
    )


@pytest.mark.parametrize("work", dict.fromkeys(commands.END_TO_END + commands.SCALING), ids=lambda work: work.name)
def test_each_workload_has_the_pixels_that_it_claims(work, cli):
    from denoise_cli.images import open_picture

    claimed, found = work.make(Path(), 0.03), 0
    for path in Path().iterdir():
        with open_picture(path) as picture:
            found += sum(plane.shape[0] * plane.shape[1] for plane in picture.planes)
    assert found == claimed
