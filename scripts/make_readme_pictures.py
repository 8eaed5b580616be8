"""Remakes the README's pictures from scikit-image's astronaut (NASA, public domain) and the bundled weights."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from denoise_cli import Denoiser

DOCS = Path(__file__).parent.parent / "docs"

clean = data.astronaut()[20:320, 50:450]
noisy = (clean + np.random.default_rng(0).normal(0, 25, clean.shape)).round().clip(0, 255).astype(np.uint8)
Image.fromarray(noisy).save(DOCS / "noisy.png")
gap = np.full((len(noisy), 8, 3), 255, np.uint8)
Image.fromarray(np.hstack([noisy, gap, Denoiser()(noisy)])).save(DOCS / "before-after.png")
