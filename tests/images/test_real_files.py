"""Files from real cameras and programs, passed through unchanged and judged by ExifTool and by other decoders."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence

from denoise_cli.errors import DenoiseError
from denoise_cli.images import identify
from tests.images.pictures import distance, exiftool, needs_exiftool, planes_of, rewrite

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "data" / "formats"
FILES = sorted(path for path in FOLDER.glob("*") if path.suffix != ".md")
pytestmark = pytest.mark.skipif(not FILES, reason="the sample files are absent")
each_file = pytest.mark.parametrize("source", FILES, ids=lambda path: path.name)

# What describes the coding or the position of data, in any file.
ENCODING = """Compression Predictor StripOffsets StripByteCounts RowsPerStrip TileOffsets TileByteCounts Interlace
YCbCrSubSampling EncodingProcess DCTEncodeVersion APP14Flags0 APP14Flags1 ColorTransform ThumbnailOffset MPImageStart
MPImageLength MediaData MediaDataSize MediaDataOffset CompatibleBrands SeqProfile ChromaFormat GeneralLevelIDC
ConstraintIndicatorFlags MetaImageSize"""
EXPANDED = "BitsPerSample PhotometricInterpretation SamplesPerPixel ColorMap"
# What else must change in some files, because they are stored in another way.
RECODED = {
    "jpeg-stereo.mpo": "MPImage2",
    "png-palette-trns.png": "ColorType Palette Transparency BackgroundColor",
    "tiff-palette.tif": EXPANDED,
    "tiff-palette-orientation-6.tif": EXPANDED,
    "tiff-jpeg-ycbcr.tif": "PhotometricInterpretation JPEGTables ReferenceBlackWhite PreviewImage PreviewImageStart "
    "PreviewImageLength",
    "raw-bayer-synthetic.dng": f"{EXPANDED} FileType FileTypeExtension MIMEType SubfileType CFARepeatPatternDim "
    "CFAPattern CFAPattern2 DNGVersion UniqueCameraModel BlackLevel WhiteLevel ColorMatrix1 AsShotNeutral "
    "CalibrationIlluminant1",
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    pytest.importorskip("pillow_heif")
    pytest.importorskip("rawpy")
    folder = tmp_path_factory.mktemp("results")
    return {path: rewrite(path, target=folder / path.name.replace(".dng", ".tif"))[0] for path in FILES}


@pytest.fixture(scope="module")
def tags(results):
    return {Path(found.pop("SourceFile")): found for found in exiftool(*results, *results.values())}


def decoded(path):
    """Every frame, by another route than the layer's own."""
    if path.suffix == ".tif":
        with tifffile.TiffFile(path) as tiff:
            true_palette = tiff.pages.first.photometric == 3 and not tiff.is_imagej
            return [page.colormap.T[page.asarray()] if true_palette else page.asarray() for page in tiff.pages]
    if path.suffix == ".heic":
        return [np.asarray(pytest.importorskip("pillow_heif").open_heif(path))]
    with Image.open(path) as image:
        if path.suffix == ".png" and not image.is_animated:
            return [imagecodecs.png_decode(path.read_bytes())]
        return [np.asarray(frame) for frame in ImageSequence.Iterator(image)]


@each_file
def test_format_is_known(source):
    assert identify(source).name == source.name.split("-")[0]


@each_file
def test_pixels_are_kept(source, results):
    if source.suffix == ".dng":
        assert np.array_equal(planes_of(source)[0], tifffile.imread(results[source]))
        return
    for before, after in zip(decoded(source), decoded(results[source]), strict=True):
        assert (before.shape, before.dtype) == (after.shape, after.dtype)
        if source.name.startswith(("png", "tiff", "webp-lossless")):
            assert np.array_equal(before, after)
        elif "alpha" in source.name or "rgba" in source.name:
            assert np.array_equal(before[..., 3], after[..., 3])
            assert distance(before[before[..., 3] > 0], after[before[..., 3] > 0]) < 2
        else:
            assert distance(before[::3], after[::3]) < 2


@needs_exiftool
@each_file
def test_no_tag_is_lost_or_changed(source, results, tags):
    before, after = tags[source], tags[results[source]]
    allowed = f"{ENCODING} {RECODED.get(source.name, '')}".split()
    # A profile that a HEIC repeats for its thumbnail is stored once, so is listed once.
    kept = {key: after.get(key, after.get(key.replace("2:", ":")) if key.startswith("ICC") else None) for key in before}
    changed = {key for key, value in before.items() if kept[key] != value}
    assert not {
        key for key in changed if not key.startswith(("System", "ExifTool")) and key.split(":")[1] not in allowed
    }
    assert after.get("ExifTool:Warning") in (None, before.get("ExifTool:Warning"))


@needs_exiftool
def test_camera_metadata_crosses_formats(tmp_path):
    names = ["jpeg-canon-makernote.jpg", "jpeg-nikon-gps-makernote.jpg", "tiff-16bit-rgb-exif-gps-makernote.tif"]
    names += ["png-8bit-icc-exif-xmp.png", "avif-10bit-hdr-pq.avif", "jpeg-extended-xmp.jpg", "raw-bayer-synthetic.dng"]
    pytest.importorskip("rawpy")
    suffixes = ["jpg", "png", "tif", "webp", "avif", "heic"]
    groups = ("ExifIFD", "GPS", "Canon", "Nikon", "XMP-", "ICC_Profile", "IFD0:Make", "IFD0:Model", "IFD0:Orientation")
    paths = []
    for name in names:
        paths += [FOLDER / name, *(rewrite(FOLDER / name, s, target=tmp_path / f"{name}.{s}")[0] for s in suffixes)]
    found = exiftool(*paths)
    for start in range(0, len(found), len(suffixes) + 1):
        before, *outputs = found[start : start + len(suffixes) + 1]
        wanted = {key: value for key, value in before.items() if key.startswith(groups)}
        assert wanted
        for after in outputs:
            assert {key: after.get(key) for key in wanted} == wanted, after["SourceFile"]


@each_file
def test_a_cut_file_is_refused(source, tmp_path):
    data = source.read_bytes()
    for share in (0.3, 0.9):
        (cut := tmp_path / source.name).write_bytes(data[: int(len(data) * share)])
        with pytest.raises(DenoiseError, match=source.name):
            planes_of(cut)
