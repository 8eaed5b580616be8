import ast
import sys

import pytest

from tests.tools import ROOT, spawn

JOBS = {"batch", "evaluation", "benchmark", "training"}
LAYERS = [
    {"errors"},
    {"settings"},
    {"images", "noise", "metrics", "tiling", "samplers", "lanes", "workers"},
    {"levels", "folders"},
    {"planes"},
    {"models", "device"},
    {"denoiser"},
    JOBS,
    {"cli"},
    {"__init__", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down_and_only_the_command_line_prints():
    for path in (ROOT / "denoise_cli").rglob("*.py"):
        own = path.relative_to(ROOT / "denoise_cli").parts[0].removesuffix(".py")
        for name in imports_of(path):
            top, part, *_ = [*name.split("."), ""]
            assert top != "denoise_cli" or part == own or HEIGHT[part] < HEIGHT[own], f"{path} imports {name}"
            assert top not in ("typer", "rich") or own == "cli", f"{path} imports {name}"
            assert top != "pickle" and name != "torch.load"


@pytest.mark.parametrize(
    "arguments", [["--help"], ["train", "--help"], ["models"], ["missing.png"], ["a", "--steps=0"]]
)
def test_help_and_refusals_do_not_wait_for_torch(arguments, tmp_path):
    code = f"import sys; from denoise_cli.cli.app import run; run({arguments}); print('torch' in sys.modules)"
    assert spawn("-c", code, command=[sys.executable], cwd=tmp_path).stdout.endswith("False\n")
