"""Turning whatever a parser or a codec raises into one line that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from denoise_cli.errors import DenoiseError


def cause(error: Exception) -> str:
    """An exception's message on one short line."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(error)[:160])
    return " ".join(text.split()) or type(error).__name__


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any failure inside the block as a fault of the file: codecs raise every type there is on bad data."""
    try:
        yield
    except DenoiseError:
        raise
    except MemoryError as error:
        raise DenoiseError(f"{path}: too large for the free memory; close other programs or crop it") from error
    except NotImplementedError as error:
        raise DenoiseError(f"{path}: not supported ({cause(error)}); export it as a plain TIFF or PNG") from error
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise DenoiseError(f"{path}: cannot be read ({error.strerror}); check the path and its rights") from error
        raise DenoiseError(f"{path}: cut short or damaged ({cause(error)}); copy or export it again") from error


def missing_extra(path: Path, extra: str) -> DenoiseError:
    return DenoiseError(f"{path}: {extra.upper()} needs the {extra} extra; run pip install 'denoise-cli[{extra}]'")
