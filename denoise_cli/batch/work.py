"""Works through planned jobs. One bad file does not stop the rest."""

import errno
import os
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from denoise_cli.batch.plan import Job, check_writable
from denoise_cli.errors import DenoiseError
from denoise_cli.images import MAX_PIXELS, open_picture

if TYPE_CHECKING:
    from denoise_cli.denoiser import Denoiser

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


@dataclass(frozen=True)
class Outcome:
    input: Path
    output: Path
    status: Literal["done", "skipped", "failed"]
    error: str | None = None
    notes: list[str] = field(default_factory=list)


def run_jobs(
    jobs: Sequence[Job],
    load: Callable[[], Denoiser],
    overwrite: bool = False,
    quality: int | None = None,
    max_pixels: int = MAX_PIXELS,
    advance: Callable[[float], None] = lambda share: None,
) -> Generator[Outcome]:
    """The model, and torch with it, is loaded only when a file turns out to need it."""
    pending: list[Job] = []
    for job in jobs:
        if not overwrite and all(os.path.isfile(os.path.realpath(p)) for p in (job.source, job.target)):  # noqa: PTH113
            yield Outcome(job.source, job.target, "skipped")
            continue
        try:
            if not pending:
                with open_picture(job.source, max_pixels):
                    pass
            pending.append(job)
        except DenoiseError as error:
            yield Outcome(job.source, job.target, "failed", str(error))
    if not pending:
        return
    check_writable(pending)
    denoiser = load()
    from denoise_cli.lanes import in_lanes

    stop, done = threading.Event(), 0.0

    def count(share: float) -> None:
        nonlocal done
        if stop.is_set():
            raise KeyboardInterrupt
        done += share / len(pending)
        advance(done)

    def work(job: Job) -> Outcome:
        try:
            notes = denoiser.denoise_file(
                job.source, job.target, format=job.format, quality=quality, max_pixels=max_pixels, advance=count
            )
        except DenoiseError as error:
            if getattr(error.__cause__, "errno", None) in FULL_DISK:
                raise
            return Outcome(job.source, job.target, "failed", str(error))
        return Outcome(job.source, job.target, "done", notes=notes)

    with closing(in_lanes(work, pending, ahead=16, on_abort=stop.set)) as outcomes:
        yield from outcomes
