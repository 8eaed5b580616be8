"""`denoise models`, and its `export` and `push`."""

import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from denoise_cli.cli import options
from denoise_cli.cli.output import print_json, print_result, print_table
from denoise_cli.errors import UsageError
from denoise_cli.models.manifest import read_manifest

models = Typer(rich_markup_mode=None)
Source = Annotated[
    str, Argument(metavar="MODEL", help="A bundled name, a .safetensors file, or a run's or an export's folder.")
]


@models.callback(invoke_without_command=True)
def list_models(context: Context, json: options.Json = False) -> None:
    """List the bundled models, or export or share one."""
    if context.invoked_subcommand:
        return
    entries = read_manifest().values()
    if json:
        print_json({"models": [asdict(entry) for entry in entries]})
    else:
        rows = ([e.name, e.description, e.licence, f"{e.parameters:,}"] for e in entries)
        print_table(["model", "what it is", "licence", "parameters"], rows, left=3)


@models.command()
def export(
    model: Source,
    folder: Annotated[Path | None, Argument(help="The folder to write; the same as -o.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The folder to write.")] = None,
    json: options.Json = False,
) -> None:
    """Write a folder with the weights and a model card."""
    if (folder is None) == (output is None):
        raise UsageError("give one folder to export to, as in: denoise models export runs/mine -o shared")
    from denoise_cli.models.export import export

    target = folder or output or Path()
    export(model, target)
    print_json({"folder": target}) if json else print_result(f"{target}: the weights and their model card")


@models.command()
def push(
    model: Source,
    repository: Annotated[str, Argument(metavar="OWNER/REPO", help="The repository on the Hugging Face hub.")],
    public: Annotated[bool, Option("--public", help="Let everybody see it. Default: private.")] = False,
    json: options.Json = False,
) -> None:
    """Upload the weights and their model card, and nothing else, to the Hugging Face hub."""
    from denoise_cli.models.export import export
    from denoise_cli.models.hub import upload

    repository = repository.removeprefix("hf://")
    with tempfile.TemporaryDirectory() as scratch:
        export(model, Path(scratch), f"hf://{repository}")
        card = Path(model, "README.md")
        if card.is_file() and b"library_name: denoise-cli" in card.read_bytes():  # An exported card, perhaps edited.
            shutil.copy(card, scratch)
        address = upload(Path(scratch), repository, public)
    print_json({"model": address}) if json else print_result(f"Uploaded. Use it with: --model {address}")
