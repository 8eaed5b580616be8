"""Writing a file whole or not at all."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from denoise_cli.errors import DenoiseError


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`, which takes the target's name only if the block succeeds."""
    name = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    temporary = target.with_name(f".denoise-{name}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        temporary.replace(target)
    except OSError as error:
        raise DenoiseError(f"{target}: {error.strerror or error}; choose another folder") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
