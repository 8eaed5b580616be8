"""Decides where every result goes before any work starts, and refuses a plan that would lose something."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from denoise_cli.errors import DenoiseError, UsageError
from denoise_cli.folders import MARK, RESULTS_FOLDER, identity, is_result, walk_pictures
from denoise_cli.images import FORMATS, Format, format_named, identify


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path
    format: str | None
    """None where the source could not be read, which the job itself will report."""


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _find_sources(inputs: Sequence[Path], recursive: bool) -> Iterator[tuple[Path, Path]]:
    """Each picture, and its place in a mirror of the inputs. Several folders are each mirrored under their own name."""
    several_folders = sum(path.is_dir() for path in inputs) > 1
    stems = {path.with_name(path.stem.removesuffix(".ome")) for path in inputs if path.stem}
    for path in inputs:
        if path.is_dir():
            for file in walk_pictures(path, recursive):
                yield file, Path(_real(path).name * several_folders, file.relative_to(path))
        elif (
            not (is_result(path) and (MARK not in path.name or path.with_name(path.name.rpartition(MARK)[0]) in stems))
            or len(inputs) == 1
        ):
            yield path, Path(path.name)  # A shell's `*.png` takes in previews, and results beside their sources.


def mark_results_folder(inputs: Sequence[Path], output: str | None) -> None:
    """An output folder inside an input folder gets a hidden file, so that later batches do not take it for input."""
    if not output or _names_a_file(output, inputs):
        return
    folder = _real(Path(output))
    if any(_real(path) in folder.parents for path in inputs) and not (folder.is_dir() and any(walk_pictures(folder))):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / RESULTS_FOLDER).touch()


def _job(source: Path, place: Path, folder: Path | None, wanted: Format | None) -> Job:
    own = None
    with suppress(DenoiseError):
        own = identify(source)
    format = wanted or (own and FORMATS[own.output])
    suffix = source.suffix
    if format and (wanted or format != own or not suffix) and suffix.lower() not in format.suffixes:
        suffix = format.suffixes[0]
    stem, name = source.stem, format.name if format else None
    if folder:
        return Job(source, folder / place.with_name(stem + suffix), name)
    if stem.lower().endswith(".ome"):  # Readers know OME-TIFF by its double suffix.
        stem, suffix = stem[:-4], stem[-4:] + suffix
    return Job(source, source.with_name(stem + MARK + suffix), name)


def _names_a_file(output: str, inputs: Sequence[Path]) -> bool:
    path = Path(output)
    if path.is_dir() or output.endswith(("/", os.sep)) or not path.suffix:
        return False
    if len(inputs) == 1 and not inputs[0].is_dir():
        return True
    if any(path.suffix.lower() in format.suffixes for format in FORMATS.values()):
        raise UsageError(f"{output}: names one file, but several may be written; give a folder to -o")
    return False


def plan_jobs(inputs: Sequence[Path], output: str | None, recursive: bool, format: str | None) -> list[Job]:
    wanted = format_named(format) if format else None
    if output in ("", "-"):
        raise UsageError(f"-o {output!r} names no file or folder")
    if output and _names_a_file(output, inputs):
        named = format_named(Path(output).suffix)
        if wanted not in (None, named):
            raise UsageError(f"{output}: does not end as a {format} file does; change it, or drop --format")
        jobs = [Job(inputs[0], Path(output), named.name)]
    else:
        folder = Path(output) if output else None
        jobs = [_job(*found, folder, wanted) for found in _find_sources(inputs, recursive)]
    if not jobs:
        hint = "" if recursive else "; add --recursive to look in folders below"
        raise UsageError(f"{inputs[0]}: no pictures to denoise{hint}")
    return _checked(jobs)


def _checked(jobs: list[Job]) -> list[Job]:
    """Without the jobs that were named twice."""
    sources = {identity(job.source): job.source for job in jobs}
    targets: dict[str, list[Job]] = {}
    kept = []
    for job in jobs:
        if (victim := sources.get(identity(job.target))) is not None:
            raise UsageError(f"{job.target}: would replace the input {victim}, which is never done; choose another -o")
        # Many disks ignore letter case. Inputs that differ in nothing else show that this one does not.
        rivals = targets.setdefault(str(_real(job.target)).casefold(), [])
        if any(identity(rival.source) == identity(job.source) for rival in rivals):
            continue
        for rival in rivals:
            if rival.target == job.target or str(rival.source).casefold() != str(job.source).casefold():
                raise UsageError(
                    f"{rival.source} and {job.source} would both become {job.target}; denoise them separately"
                )
        rivals.append(job)
        kept.append(job)
    return kept


def check_writable(jobs: Sequence[Job]) -> None:
    for folder in dict.fromkeys(job.target.parent for job in jobs):
        nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise DenoiseError(f"{folder}: is not a folder that can be written to; choose another with -o")
