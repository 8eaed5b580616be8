"""The `denoise` command: its subcommands, its argument conventions and its exit codes."""

import sys
from collections.abc import Sequence
from typing import Any

import typer

from denoise_cli.cli.output import print_error
from denoise_cli.cli.train import train
from denoise_cli.errors import DenoiseError, UsageError

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
app.command()(train)


@app.callback()
def overview() -> None:
    """Remove the noise from pictures, and change nothing else."""


def spread_lists(command: Any, arguments: Sequence[str]) -> list[str]:
    """`--sigma 15 25` becomes `--sigma 15 --sigma 25`, which is how the parser takes a list."""
    lists = {flag for option in command.params if getattr(option, "multiple", False) for flag in option.opts}
    spread: list[str] = []
    flag = None
    for argument in arguments:
        if argument.startswith("-"):
            flag = argument if argument in lists else None
        elif flag and spread[-1] != flag:
            spread.append(flag)
        spread.append(argument)
    return spread


def run(arguments: Sequence[str]) -> int:
    """Runs one command line and gives its exit code."""
    group: Any = typer.main.get_command(app)
    name, *rest = arguments or ["--help"]
    if name in group.commands:
        rest = spread_lists(group.commands[name], rest)
    try:
        return int(group.main([name, *rest], "denoise", standalone_mode=False) or 0)
    except DenoiseError as error:
        print_error(error)
        return 2 if isinstance(error, UsageError) else 1


def main() -> None:
    sys.exit(run(sys.argv[1:]))
