"""Picture files: the planes to denoise come out, and go back into a file that keeps everything else."""

import logging

from denoise_cli.images.atomic import atomic_write
from denoise_cli.images.formats import FORMATS, Format, format_named, identify
from denoise_cli.images.frame import Plane, upright
from denoise_cli.images.picture import MAX_PIXELS, Picture, open_picture
from denoise_cli.images.png import write_array

__all__ = [
    "FORMATS",
    "MAX_PIXELS",
    "Format",
    "Picture",
    "Plane",
    "atomic_write",
    "format_named",
    "identify",
    "open_picture",
    "upright",
    "write_array",
]

# Without a handler, these libraries' remarks on harmless oddities would be printed in the middle of a batch.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())
