"""Results go to stdout, and progress and messages to stderr. Users' text is never taken for markup or control codes."""

import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


def plain(text: object) -> str:
    """Control characters, and bytes of a file name that are not text, are shown as escapes."""
    return "".join(c if c.isprintable() or c in "\u00a0\u202f\u3000\u200c\u200d" else ascii(c)[1:-1] for c in str(text))


def is_first_worker() -> bool:
    return "MASTER_ADDR" not in os.environ or os.environ.get("RANK", "0") == "0"


def print_error(message: object) -> None:
    print(f"denoise: {plain(message)}", file=sys.stderr)


def print_result(line: str) -> None:
    if is_first_worker():
        print(plain(line))


def print_json(document: Any) -> None:
    """Strict JSON: a number that is not finite becomes null, and a path a string."""

    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    if is_first_worker():
        print(json.dumps(strict(document), indent=2, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are aligned left, the rest right. Nothing is cut to fit."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


class Messages:
    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet or not is_first_worker()

    def say(self, line: str) -> None:
        if not self.quiet:
            print(plain(line), file=sys.stderr, flush=True)

    @contextmanager
    def progress(self, title: str) -> Iterator[Callable[[float], None]]:
        """Gives a function that takes the share done, from 0 to 1. The bar shows on a terminal only."""
        if self.quiet or not sys.stderr.isatty():
            yield lambda share: None
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            "left",
        )
        with Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=300) as bar:
            task = bar.add_task(plain(title), total=1)
            yield lambda share: bar.update(task, completed=share)
