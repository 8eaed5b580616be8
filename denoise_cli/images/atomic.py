"""Writing a file whole or not at all."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from denoise_cli.errors import DenoiseError


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`, which takes the target's name only if the block succeeds.

    The hidden name depends on the target's alone, so what a killed run left is cleared by the next one.
    """
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    temporary = target.parent / f".denoise-{digest}.part"
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is a folder or a device")
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.unlink(missing_ok=True)
        yield temporary
        temporary.replace(target)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "free some space or write elsewhere" if full else "choose another output path"
        raise DenoiseError(f"{target}: cannot be written ({error.strerror or error}); {remedy}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
