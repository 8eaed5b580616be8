"""What ImageJ, OME and other microscope TIFFs say about their pages."""

import html
import math
import re
from pathlib import Path

import numpy as np
import tifffile


def is_microscopy(tiff: tifffile.TiffFile) -> bool:
    return bool(tiff.is_imagej or tiff.is_ome or tiff.is_lsm or tiff.is_stk)


def samples_are_channels(tiff: tifffile.TiffFile) -> bool:
    """Whether pages that call themselves RGB hold fluorescence channels."""
    axes = tiff.series[0].axes if tiff.is_shaped and tiff.pages.first.planarconfig == 2 else ""
    return bool(tiff.is_lsm or axes.endswith("CYX"))


def plane_count(tiff: tifffile.TiffFile) -> int:
    """The number of planes, which exceeds that of pages where one directory describes a whole contiguous stack."""
    count, first = len(tiff.pages), tiff.pages.first
    stated = int((tiff.imagej_metadata or {}).get("images", 1))
    if count == 1 and first.is_final:
        if tiff.is_stk or (tiff.is_shaped and tiff.series[0].is_truncated):
            stated = tiff.series[0].size // first.size
        if first.dataoffsets[0] + stated * first.nbytes <= tiff.filehandle.size:
            count = max(stated, 1)
    if count < stated:
        raise ValueError(f"it holds fewer than its {stated} planes")
    return count


def channels(tiff: tifffile.TiffFile, count: int) -> dict[int, tuple[int, int]]:
    """The image and the channel that each plane belongs to, where the file has more than one of either."""
    if tiff.is_imagej and not tiff.is_ome:
        total = max(int((tiff.imagej_metadata or {}).get("channels", 1)), 1)
        return {index: (0, index % total) for index in range(count) if index % total}
    found = {}
    # tifffile makes room for every plane that the XML states, however few the file has.
    if count > 1 and (tiff.is_ome or tiff.is_shaped) and _stated_planes(tiff.pages.first.description) < count + 10**6:
        for image, series in enumerate(tiff.series):
            before, axis, _ = series.axes.partition("C")
            total = series.shape[len(before)] if axis else 1
            run = math.prod(series.shape[len(before) + 1 :]) // series.keyframe.size or count
            indices = range(count) if series.is_truncated else [page and page.index for page in series]
            for place, index in enumerate(indices):
                if index is not None:
                    found[index] = (image if tiff.is_ome else 0, place // run % total)
    return found


def _stated_planes(ome_xml: str) -> int:
    images = re.findall(r"Pixels\s[^<>]*", ome_xml)
    return sum(math.prod(map(int, re.findall(r"\bSize[ZCT]=.(\d+)", image))) for image in images)


def is_lookup_table(colours: np.ndarray, microscopy: bool) -> bool:
    """Whether a colour map only tints intensities. In a true palette, neighbouring indices are unrelated colours."""
    if microscopy:
        return bool(np.abs(np.diff(colours.astype(np.int32))).mean() < 2**11)
    return bool((colours >> 8 == np.linspace(0, 255, colours.shape[1]).round()).all())


def renamed_ome(xml: bytes, source: Path, target: Path) -> bytes:
    """OME-XML that names `target` where it named its own file, if readers would otherwise find the noisy original."""
    if source.name == target.name or not (target.parent / source.name).exists():
        return xml
    old, new = (b'FileName="%s"' % html.escape(p.name).encode(errors="replace") for p in (source, target))
    return xml.replace(old, new)
