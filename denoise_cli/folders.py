"""Finds the pictures in a folder, and matches noisy pictures with their clean ones."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from denoise_cli.errors import DenoiseError, UsageError
from denoise_cli.images import FORMATS, identify, open_picture

SUFFIXES = {suffix for format in FORMATS.values() for suffix in format.suffixes}
SIDECARS = {".thm", ".lrprev", ".part", ".tmp"}
"""Thumbnails and unfinished copies, which are pictures by their content."""


MARK = ".denoised"
RESULTS_FOLDER = ".denoise-results"
PREVIEW_MARK = ("Software", "denoise preview")
"""A PNG text chunk, by which a preview is told from somebody's picture."""


def is_preview(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return "\0".join(PREVIEW_MARK).encode() in file.read(4096)
    return False


def is_result(path: Path) -> bool:
    return MARK in path.suffixes[-3:-1] or (path.suffix.lower() == ".png" and is_preview(path))


def identity(path: Path) -> object:
    """Equal for two paths to one file: through links, in another letter case, or by way of a folder yet to be made."""
    real = Path(os.path.realpath(path))
    with suppress(OSError):
        status = real.stat()
        if status.st_ino:
            return status.st_dev, status.st_ino
    return real


def is_picture(path: Path) -> bool:
    """A file that is named like a picture counts even if it is not one, so that its damage is reported."""
    if path.suffix.lower() in SUFFIXES:
        return path.is_file() or not path.exists()
    with suppress(DenoiseError):
        return path.suffix.lower() not in SIDECARS and path.is_file() and identify(path) is not None
    return False


def walk_pictures(folder: Path, recursive: bool = True) -> Iterator[Path]:
    """In order of name. What is hidden, is no picture, or is this tool's own result is passed over."""

    def refuse(error: OSError) -> None:
        raise DenoiseError(f"{error.filename}: cannot be listed ({error.strerror}); check its permissions")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if recursive and not name.startswith((".", "@eaDir")))
        if RESULTS_FOLDER in names and Path(parent) != folder:
            folders.clear()
            continue
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if is_picture(path) and not is_result(path))


def find_pictures(path: Path) -> list[Path]:
    """The file itself, or every picture under the folder."""
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder")
    pictures = list(walk_pictures(path)) if path.is_dir() else [path]
    if not pictures:
        raise UsageError(f"{path}: holds no pictures")
    return pictures


def holds_pairs(path: Path) -> bool:
    return path.is_dir() and any(_side_of(file, path) for file in find_pictures(path))


def _side_of(path: Path, folder: Path) -> tuple[str, str] | None:
    """`noisy` or `clean`, and the name that the picture shares with its partner."""
    parts = path.relative_to(folder).with_suffix("").parts
    if len(parts) > 1 and parts[0].lower() in ("noisy", "clean"):
        return parts[0].lower(), "/".join(parts[1:])
    match = re.fullmatch(r"(.*)(NOISY|GT)(_SRGB.*)", "/".join(parts))
    return match and ("noisy" if match[2] == "NOISY" else "clean", match[1] + match[3])


def find_pairs(folder: Path) -> list[tuple[Path, Path]]:
    """(noisy, clean) from `noisy/` and `clean/` folders, whatever the suffixes, or from SIDD's NOISY and GT names."""
    sides: dict[str, dict[str, Path]] = {"noisy": {}, "clean": {}}
    for path in find_pictures(folder):
        if (found := _side_of(path, folder)) and (other := sides[found[0]].setdefault(found[1], path)) != path:
            raise DenoiseError(f"{path} and {other} have the same name; remove or rename one")
    noisy, clean = sides.values()
    if not noisy and not clean:
        raise UsageError(f"{folder}: holds no pairs; it needs noisy/ and clean/ folders, or SIDD's layout")
    if alone := [str((noisy | clean)[name]) for name in sorted(noisy.keys() ^ clean.keys())]:
        raise DenoiseError(f"no partner of the same name for {_some(alone)}; add the partners or remove these")
    pairs = [(path, clean[name]) for name, path in noisy.items()]
    if unequal := [f"{a} ({_size(a)} against {_size(b)})" for a, b in pairs if _size(a) != _size(b)]:
        raise DenoiseError(f"noisy and clean differ in size or type: {_some(unequal)}; make them equal or remove them")
    return pairs


def _size(path: Path) -> str:
    with open_picture(path) as picture:
        kinds = dict.fromkeys(
            f"{p.shape[1]}×{p.shape[0]} {'colour' if p.shape[2:] else 'grey'} {p.dtype}" for p in picture.planes
        )
        return f"{len(picture.planes)} planes of " * (len(picture.planes) > 1) + " and ".join(kinds)


def _some(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
