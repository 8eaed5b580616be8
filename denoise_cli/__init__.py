"""A fast, blind image denoiser. `Denoiser` is the way in from Python."""

from typing import TYPE_CHECKING, Any

from denoise_cli.errors import DenoiseError, UsageError

if TYPE_CHECKING:
    from denoise_cli.denoiser import Denoiser

__all__ = ["DenoiseError", "Denoiser", "UsageError"]


def __getattr__(name: str) -> Any:
    """`Denoiser` brings torch, which `denoise --help` must not wait for."""
    if name != "Denoiser":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from denoise_cli.denoiser import Denoiser

    return Denoiser
