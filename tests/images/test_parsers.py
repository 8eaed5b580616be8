"""Seeded properties of the metadata copiers, and fuzzing with mutations of generated files."""

import io
import os
import random
import struct
import time
import tracemalloc
import zlib

import pytest
import tifffile
from PIL import Image

from denoise_cli.errors import DenoiseError
from denoise_cli.images import exif, format_named, heif_boxes, ifd, jpeg_segments, open_picture, png_chunks
from denoise_cli.images.metadata import Metadata
from tests.images.pictures import ICC, WRITABLE, animation, camera_exif, camera_jpeg, png_file, rewrite, scene, speckle

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
seeds = pytest.mark.parametrize("seed", range(20))


def random_directory(rng, order, depth=0):
    directory = ifd.Directory(order)
    for code in rng.sample(range(1000, 30000), rng.randrange(1, 12)):
        kind, size = rng.choice([(1, 1), (2, 1), (3, 2), (4, 4), (5, 8), (7, 1), (10, 8), (11, 4), (12, 8)])
        directory.tags[code] = ifd.Tag(kind, rng.randbytes(size * rng.choice([0, 1, 2, 3, 5, 200])))
    if rng.random() < 0.3:
        directory.repeats.append((code, ifd.Tag(ifd.ASCII, b"again\0")))
    for code in [ifd.EXIF, ifd.GPS] if depth == 0 else [ifd.INTEROPERABILITY] * (depth == 1):
        directory.children[code] = random_directory(rng, order, depth + 1)
    return directory


@seeds
def test_directories_survive_and_the_maker_note_stays_put(seed):
    rng, file = random.Random(seed), io.BytesIO()
    pages = [random_directory(rng, "<>"[seed % 2]) for _ in range(3)]
    note = ifd.Tag(ifd.UNDEFINED, rng.randbytes(rng.randrange(9, 999)), origin=rng.randrange(16, 9000))
    pages[0].children[ifd.EXIF].tags[ifd.MAKER_NOTE] = note
    writer = ifd.Writer(file, pages[0].order, big=seed % 3 == 0, pinned=note)
    for page in pages:
        writer.directory(page)
    reader = ifd.Reader(file)
    assert [reader.directory(offset) for offset in reader.chain()] == pages
    assert reader.directory(reader.first).maker_note.origin == note.origin
    assert not reader.damaged


def random_metadata(rng):
    def block():
        return rng.randbytes(rng.choice([0, 1, 77, 65_000, 65_519, 65_520, 140_000]))

    resource = b"8BIM\x04\x0c\x03abc\0\0\0\x03xyz\0"
    metadata = Metadata(icc=block(), xmp=block(), iptc=block(), photoshop=resource * rng.randrange(3))
    metadata.comment, metadata.dpi = b"a remark" * rng.randrange(2), rng.choice([None, (72, 300)])
    exif.attach(metadata, exif.build(random_directory(rng, rng.choice("<>")), []))
    return metadata


@seeds
def test_metadata_survives_jpeg_segments(seed):
    metadata = random_metadata(random.Random(seed))
    metadata.dpi = 72, 300
    segments = [*jpeg_segments.metadata_segments(metadata, []), jpeg_segments.Segment(jpeg_segments.SCAN, b"")]
    file = io.BytesIO(jpeg_segments.START + b"".join(map(bytes, segments)))
    assert jpeg_segments.read_metadata(jpeg_segments.read_header(file)) == metadata


@seeds
def test_metadata_survives_png_chunks(seed):
    metadata, file = random_metadata(random.Random(seed)), io.BytesIO()
    png_chunks.write_chunks(file, [*png_chunks.metadata_chunks(metadata, []), (b"IEND", b"")])
    assert png_chunks.read_metadata(png_chunks.read_chunks(png_chunks.SIGNATURE + file.getvalue())[0]) == metadata


@seeds
def test_items_survive_the_heif_container(seed):
    rng = random.Random(seed)
    numbers = rng.sample(range(1, 60000), rng.choice([1, 5, 90]))
    items = {
        number: heif_boxes.Item(
            rng.randbytes(4),
            hidden=rng.random() < 0.5,
            data=rng.randbytes(rng.randrange(50)),
            inline=rng.random() < 0.5,
            properties=[heif_boxes.Property(b"prop", rng.randbytes(3), rng.random() < 0.5) for _ in range(3)],
            references={b"dimg": rng.choices(numbers, k=3)} if rng.random() < 0.5 else {},
        )
        for number in numbers
    }
    container = heif_boxes.Container(b"heic\0\0\0\0", numbers[0], items, [(b"hdlr", b"pict")], [(b"mpvd", b"video")])
    assert heif_boxes.read_container(heif_boxes.container_bytes(container)) == container


def test_directories_that_point_at_themselves_end():
    entries = struct.pack("<HHII", ifd.EXIF, ifd.LONG, 1, 8) * 4000
    reader = ifd.Reader(io.BytesIO(b"II*\0\x08\0\0\0" + struct.pack("<H", 4000) + entries + b"\x08\0\0\0"))
    with pytest.raises(ValueError, match="loop"):
        reader.chain()
    assert reader.damaged


def test_a_compressed_text_bomb_is_carried_but_not_inflated(tmp_path, monkeypatch):
    monkeypatch.setattr(png_chunks, "_INFLATED_LIMIT", 1000)
    bomb = b"Comment\0\0" + zlib.compress(bytes(100_000))
    source = png_file(tmp_path / "a.png", 1, 1, 8, 0, [[0]], (b"zTXt", bomb))
    assert bomb in rewrite(source)[0].read_bytes()
    assert "damaged zTXt chunk" in rewrite(source, "jpeg")[1][0]


def test_ome_xml_that_states_billions_of_planes_costs_nothing(tmp_path):
    tifffile.imwrite(source := tmp_path / "a.tif", speckle(2, 8, 8), ome=True, metadata={"axes": "CYX"})
    tifffile.tiffcomment(source, tifffile.tiffcomment(source).replace('SizeT="1"', 'SizeT="2000000000"').encode())
    with open_picture(source) as picture:
        assert len(picture.planes) == 2


def original(name, folder):
    if name == "mpo":
        first = Image.open(camera_jpeg(folder / "a.jpg"))
        first.save(folder / "a.mpo", save_all=True, append_images=[Image.fromarray(scene())])
        return folder / "a.mpo"
    if name in ("imagej", "ome"):
        tifffile.imwrite(folder / "a.tif", speckle(2, 2, 8, 8), metadata={"axes": "ZCYX"}, **{name: True})
        return folder / "a.tif"
    if name.startswith("animated"):
        return animation(folder / f"a.{name.split()[1]}", exif=camera_exif(), icc_profile=ICC)
    return rewrite(camera_jpeg(folder / "a.jpg", 6), name)[0]


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.randrange(1, 4)):
        at = rng.randrange(min(len(data), rng.choice([200, 2000, 10**6])))
        value = rng.choice([rng.randbytes(1), rng.randbytes(4), b"\0\0\0\0", b"\xff\xff\xff\xff", b"\0\0\0\x08"])
        data[at : at + rng.choice([len(value)] * 8 + [0, 9])] = value
    position = 8
    while data.startswith(png_chunks.SIGNATURE) and position + 12 <= len(data):  # Mended sums let the fault go deeper.
        end = position + 8 + int.from_bytes(data[position : position + 4])
        data[end : end + 4] = zlib.crc32(data[position + 4 : end]).to_bytes(4)
        position = end + 4
    return data


@pytest.mark.parametrize("name", [*WRITABLE, "mpo", "imagej", "ome", "animated png", "animated webp", "animated avif"])
def test_a_mutated_file_is_written_or_refused_in_one_line(name, tmp_path):
    rng, data, source = random.Random(name), original(name, tmp_path).read_bytes(), tmp_path / "mutant"
    written = 0
    tracemalloc.start()
    for _ in range(ROUNDS):
        source.write_bytes(mutated(rng, data))
        start = time.process_time()
        try:
            with open_picture(source, max_pixels=100_000) as picture:
                for format in (None, format_named(rng.choice(["jpeg", "png", "tiff", "webp"]))):
                    notes = picture.save(tmp_path / "out", map(picture.read, range(len(picture.planes))), format)
                    assert all(note.isprintable() for note in notes)
                    written += 1
        except DenoiseError as error:
            assert str(error).startswith(f"{source}: ")
            assert str(error).isprintable()
        assert time.process_time() - start < 2
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**26
    assert written
