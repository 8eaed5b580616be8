"""Each loss takes a batch of estimates, their targets, and the noisy crops that they were made from."""

from torch import Tensor

from denoise_cli.metrics import ssim


def psnr_loss(estimate: Tensor, clean: Tensor, noisy: Tensor) -> Tensor:
    """The mean logarithm of each crop's own error, so that the noisiest crops do not drown the rest.

    An error under about one 8-bit level stops counting, or flat and clean crops would take over instead. Where the
    noise itself is fainter than that, as in deep files, so is the error that counts.
    """
    error, noise = ((x - clean).square().mean((1, 2, 3)) for x in (estimate, noisy))
    floor = (noise / 2).where(noise > 0, 1).clamp((0.25 / 255) ** 2, (1.2 / 255) ** 2)
    return (error + floor).log().mean()


def charbonnier(estimate: Tensor, clean: Tensor, noisy: Tensor) -> Tensor:
    """Equation 6 of the diffusion paper, per pixel."""
    return ((estimate - clean).square() + 1e-3**2).sqrt().mean()


def l1_ssim(estimate: Tensor, clean: Tensor, noisy: Tensor) -> Tensor:
    """Equation 5 of the ensemble paper."""
    return (estimate - clean).abs().mean() + 1 - ssim(estimate, clean).mean()


LOSSES = {"psnr": psnr_loss, "charbonnier": charbonnier, "l1+ssim": l1_ssim}
