"""Before and after, side by side at 100%, from a part of the picture where the difference tells."""

from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from denoise_cli.denoiser import Denoiser
from denoise_cli.folders import PREVIEW_MARK
from denoise_cli.images import atomic_write, open_picture, upright
from denoise_cli.levels import Levels
from denoise_cli.planes import ScaledPlanes
from denoise_cli.tiling import Box, tile_around

SIDE = 640
GAP = 8
CANDIDATES = 9


def telling_part(pixels: np.ndarray, levels: Levels) -> Box:
    """The window with the most detail in the shadows and mid-tones, where noise shows and smearing would too."""

    def starts(length: int) -> list[int]:
        return sorted(set(np.linspace(0, max(0, length - SIDE), CANDIDATES).astype(int) // 16 * 16))

    def interest(box: Box) -> float:
        grey = np.asarray(Image.fromarray(levels.display(pixels[box][::4, ::4])).convert("L").reduce(4), float) / 255
        detail = sum(np.minimum(np.abs(np.diff(grey, axis=axis)), 0.08).sum() for axis in (0, 1))
        return float(detail * (1.1 - grey.mean()))

    height, width = pixels.shape[:2]
    boxes = [
        (slice(y, min(height, y + SIDE)), slice(x, min(width, x + SIDE))) for y in starts(height) for x in starts(width)
    ]
    return max(boxes, key=interest)


def write_preview(denoiser: Denoiser, source: Path, target: Path, max_pixels: int) -> None:
    with open_picture(source, max_pixels) as picture:
        first = [index for index, plane in enumerate(picture.planes) if plane.series == picture.planes[0].series]
        pixels, levels = ScaledPlanes(picture.planes, picture.read).read(first[len(first) // 2])
        orientation, icc = picture.orientation, picture.icc
    tile = tile_around(telling_part(pixels, levels), denoiser.reach, denoiser.network.multiple)
    result = denoiser.denoise_plane(pixels[tile.window], levels, whole=pixels)
    before, after = (
        upright(np.atleast_3d(levels.display(part)), orientation) for part in (pixels[tile.centre], result[tile.kept])
    )
    gap = np.full((len(before), GAP, before.shape[2]), 255, np.uint8)
    sheet = np.hstack([before, gap, after]).reshape(len(before), -1, *pixels.shape[2:])
    text = PngImagePlugin.PngInfo()
    text.add_text(*PREVIEW_MARK)
    if icc and icc[16:20] != (b"RGB " if pixels.ndim == 3 else b"GRAY"):
        icc = None
    with atomic_write(target) as path:
        Image.fromarray(sheet).save(path, "PNG", compress_level=1, pnginfo=text, icc_profile=icc)
