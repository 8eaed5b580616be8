"""Generated pictures and metadata, and the ways that the tests look at a result."""

import io
import json
import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from denoise_cli.images import format_named, ifd, open_picture

needs_exiftool = pytest.mark.skipif(shutil.which("exiftool") is None, reason="ExifTool is not installed")

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Label="Harbour"/>'
    b"</rdf:RDF></x:xmpmeta>"
)
IPTC = b"\x1c\x02\x00\x00\x02\x00\x04\x1c\x02\x19\x00\x04boat"
WRITABLE = ["jpeg", "png", "tiff", "webp", "avif", "bmp", "heic"]


def scene(height=40, width=56, samples=3, dtype=np.uint8, seed=0):
    """Smooth waves over most of an unsigned type's range, different in each sample."""
    y, x = np.mgrid[:height, :width]
    waves = np.dstack([np.sin(x / 19 + y / (23 + 3 * s) + s + seed) for s in range(samples)]) * 0.4 + 0.5
    pixels = (waves * np.iinfo(dtype).max).astype(dtype)
    return pixels[..., 0] if samples == 1 else pixels


def speckle(*shape, dtype=np.uint8, seed=0):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return random.normal(0, 1000, shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def camera_exif(orientation=1, order="<", note_offset=600, note_size=64):
    """EXIF with GPS and a Canon maker note, whose one value is found by an offset from the start of the block."""
    note = struct.pack(order + "HHHIII", 1, 6, ifd.ASCII, 12, note_offset + 18, 0) + b"IMG:Harbour\0"
    pinned = ifd.Tag(ifd.UNDEFINED, note.ljust(note_size, b"\0"), note_offset)
    first, details, gps = (ifd.Directory(order) for _ in range(3))
    first.tags = {271: ifd.Tag(ifd.ASCII, b"Canon\0"), 272: ifd.Tag(ifd.ASCII, b"Canon EOS\0")}
    first.put(ifd.ORIENTATION, ifd.SHORT, orientation)
    details.put(34855, ifd.SHORT, 6400)
    details.tags[ifd.MAKER_NOTE] = pinned
    gps.put(2, ifd.RATIONAL, 48, 1, 30, 1, 0, 1)
    first.children = {ifd.EXIF: details, ifd.GPS: gps}
    block = io.BytesIO()
    ifd.Writer(block, order, pinned=pinned).directory(first)
    return block.getvalue()


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def camera_jpeg(path, orientation=1, order="<"):
    resource = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(IPTC).to_bytes(4) + IPTC
    exif = b"Exif\0\0" + camera_exif(orientation, order)
    extra = segment(0xED, resource)
    Image.fromarray(scene()).save(path, "JPEG", exif=exif, icc_profile=ICC, xmp=XMP, dpi=(300, 300), extra=extra)
    return path


def png_file(path, width, height, bits, colour_type, rows, *extra):
    chunks = [(b"IHDR", struct.pack(">IIBB3x", width, height, bits, colour_type)), *extra]
    chunks += [(b"IDAT", zlib.compress(b"".join(b"\0" + bytes(row) for row in rows))), (b"IEND", b"")]
    framed = (len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4) for kind, body in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


def saved(path, pixels, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


def animation(path, samples=4, **options):
    """Three frames, of which the last two differ from the first only in a corner."""
    frames = [scene(samples=samples) for _ in range(3)]
    frames[1][:8, :8] = frames[2][:16, :8] = 255
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=[40, 120, 2500], loop=3, **options)
    return path


def planes_of(path):
    with open_picture(path) as picture:
        return [picture.read(index) for index in range(len(picture.planes))]


def rewrite(source, suffix=None, change=lambda plane: plane, target=None, quality=None):
    """Pass a file through the layer. Returns the result's path and the notes."""
    format = format_named(suffix) if suffix else None
    if format and format.name == "heic":
        pytest.importorskip("pillow_heif")
    target = target or source.with_name(f"{source.name}.{suffix or source.suffix[1:]}")
    with open_picture(source) as picture:
        planes = (change(picture.read(index)) for index in range(len(picture.planes)))
        return target, picture.save(target, planes, format, quality)


def distance(first, second):
    assert np.shape(first) == np.shape(second)
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def exiftool(*paths):
    """Each file's tags as {"Group:Name": value}."""
    command = ["exiftool", "-json", "-G1", "-a", "-u", "-n", "-b", *map(str, paths)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
