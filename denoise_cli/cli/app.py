"""The `denoise` command: its subcommands, its argument conventions and its exit codes."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated, Any

import typer

from denoise_cli.cli.benchmark import benchmark
from denoise_cli.cli.denoise import denoise
from denoise_cli.cli.evaluate import evaluate
from denoise_cli.cli.models import models
from denoise_cli.cli.output import print_error
from denoise_cli.cli.train import train
from denoise_cli.errors import DenoiseError, UsageError
from denoise_cli.models.manifest import read_manifest

EXAMPLES = """\b
Examples:
  denoise photo.png                        writes photo.denoised.png
  denoise photo.png -o clean.png --sampler improved
  denoise shoot/ -o cleaned/ --recursive
  denoise photo.png --strength 0.7 --preview try.png
  denoise denoise --help                   all the options for these
"""

app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
for command in (denoise, evaluate, benchmark, train):
    app.command()(command)
app.add_typer(models, name="models")


@app.callback(invoke_without_command=True, epilog=EXAMPLES)
def overview(version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False) -> None:
    """Remove the noise from pictures, and change nothing else."""
    if version:
        from importlib.metadata import version as version_of

        print(f"denoise {version_of('denoise-cli')}")


def spread_lists(command: Any, arguments: Sequence[str]) -> list[str]:
    """`--sigma 15 25` becomes `--sigma 15 --sigma 25`, which is how the parser takes a list.

    The list ends at the next option, or at a folder or file that follows it as an argument.
    """
    lists = {flag for option in command.params if getattr(option, "multiple", False) for flag in option.opts}
    takes_paths = any(option.name == "sets" for option in command.params)
    spread: list[str] = []
    flag = None
    for argument in arguments:
        if argument.startswith("-"):
            flag = name if (name := argument.partition("=")[0]) in lists else None
        elif flag and spread[-1] != flag:
            if takes_paths and _is_data(argument):
                flag = None
            else:
                spread.append(flag)
        spread.append(argument)
    return spread


def _is_data(argument: str) -> bool:
    weights = argument.endswith(".safetensors") or os.path.exists(f"{argument}/model.safetensors")  # noqa: PTH110
    return os.path.exists(argument) and not weights and argument not in read_manifest()  # noqa: PTH110


def run(arguments: Sequence[str]) -> int:
    """Runs one command line and gives its exit code."""
    group: Any = typer.main.get_command(app)
    name, *rest = arguments or ["--help"]
    if name in group.commands:
        rest = spread_lists(group.commands[name], rest)
    elif name not in ("-h", "--help", "--version"):
        if (meant := get_close_matches(name, group.commands, 1, 0.75)) and not os.path.exists(name):  # noqa: PTH110
            print_error(f"{name}: no such command or file; did you mean {meant[0]}?")
            return 2
        name, rest = "denoise", [name, *rest]
    try:
        code = int(group.main([name, *rest], "denoise", standalone_mode=False) or 0)
    except typer.TyperException as error:
        print_error(f"{error.format_message()} See: denoise {name} --help")
        return error.exit_code
    except DenoiseError as error:
        print_error(error)
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}; check the path" if error.filename else error)
        return 1
    except MemoryError:
        print_error("out of memory; close other programs, or use smaller pictures")
        return 1
    if code == 130:
        print_error("interrupted; what was finished is kept, and nothing is left half written")
    return code


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # Importing torch makes many objects and no garbage.
    code = run(sys.argv[1:])
    if "triton" not in sys.modules:  # It would list its frozen objects as leaks.
        gc.freeze()  # Nor need they be examined at exit.
    sys.exit(code)
