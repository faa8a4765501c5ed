"""Reads and writes .pliant files as docs/file-format.md describes them, without Pliant's own code."""

import ctypes
import platform
import struct
from typing import NamedTuple

import numpy as np
import pytest

import pliant
from small_models import WEIGHTED, parse

HEADER, ENTRY = struct.Struct("<8sQIIQ"), struct.Struct("<4sHHQQQ")
MAGIC, REQUIRED, PIECE = b"\x89PLIANT\n", 1, 2**20

xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64], ctypes.c_uint64


class Section(NamedTuple):
    tag: bytes
    flags: int
    variant: int
    contents: bytes


def checksum(data):
    pieces = [data[at : at + PIECE] for at in range(0, len(data), PIECE)]
    return sum(xxh3(piece, len(piece), number) for number, piece in enumerate(pieces)) % 2**64


def unpack(file):
    count = HEADER.unpack_from(file)[3]
    entries = ENTRY.iter_unpack(file[HEADER.size : HEADER.size + count * ENTRY.size])
    return [
        Section(tag, flags, variant, file[at : at + size]) for tag, flags, variant, at, size, _ in entries
    ]


def pack(sections, version=1):
    start, table, body = HEADER.size + len(sections) * ENTRY.size, b"", b""
    for tag, flags, variant, contents in sections:
        if tag == b"WGHT":
            body += bytes(-(start + len(body)) % 4096)
        table += ENTRY.pack(tag, flags, variant, start + len(body), len(contents), checksum(contents))
        body += contents
    covered = struct.pack("<IIQ", version, len(sections), start + len(body)) + table
    return MAGIC + struct.pack("<Q", checksum(covered)) + covered + body


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "model.pliant"
    pliant.compile(parse(WEIGHTED)).save(path)
    return path.read_bytes()


@pytest.fixture
def run(tmp_path):
    def load_and_run(contents):
        (tmp_path / "model.pliant").write_bytes(contents)
        return pliant.load(tmp_path / "model.pliant")(np.ones((1, 2), np.float32)).tolist()

    return load_and_run


def test_the_layout_is_as_documented(file):
    assert b" ".join(section.tag for section in unpack(file)) == b"SIGN CHCK STEP DESC PAGE CODE WGHT"
    assert pack(unpack(file)) == file


def test_compiling_again_gives_the_same_bytes(file, tmp_path):
    pliant.compile(parse(WEIGHTED)).save(tmp_path / "again.pliant")
    assert (tmp_path / "again.pliant").read_bytes() == file


def test_checksums_of_many_pieces(file, run):
    *others, weights = unpack(file)
    longer = weights._replace(contents=weights.contents + np.random.default_rng(0).bytes(6 * PIECE))
    assert run(pack([*others, longer])) == [[5, 7, 9]]


def test_unknown_sections_are_skipped_unless_required(file, run):
    assert run(pack([Section(b"NEXT", 0, 0, b"for later"), *unpack(file)])) == [[5, 7, 9]]
    with pytest.raises(pliant.FileError, match=r"section 'NEXT'.*update Pliant"):
        run(pack([Section(b"NEXT", REQUIRED, 0, b"for later"), *unpack(file)]))


def test_refuses_another_version(file, run):
    with pytest.raises(pliant.FileError, match="format version 2"):
        run(pack(unpack(file), version=2))


@pytest.mark.parametrize("missing", [b"SIGN", b"CHCK", b"STEP", b"DESC", b"CODE", b"WGHT"])
def test_refuses_a_file_without_a_section(file, run, missing):
    with pytest.raises(pliant.FileError, match=r"missing|only has code for"):
        run(pack([section for section in unpack(file) if section.tag != missing]))


def test_refuses_code_that_does_not_load(file, run):
    sections = [s._replace(contents=b"not ELF" * 99) if s.tag == b"CODE" else s for s in unpack(file)]
    with pytest.raises(pliant.FileError, match="cannot load the model's code: invalid ELF header"):
        run(pack(sections))


def test_refuses_damage(file, run):
    for damaged in file[:-1], file + b"\0", file[:-1] + bytes([file[-1] ^ 1]):
        with pytest.raises(pliant.FileError, match=r"model\.pliant: the file is (truncated|damaged)"):
            run(damaged)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")
def test_variants_share_one_copy_of_the_weights(run, tmp_path):
    pliant.compile(parse(WEIGHTED), cpu=["x86-64", "x86-64-v3", "x86-64-v4"]).save(tmp_path / "all.pliant")
    file = (tmp_path / "all.pliant").read_bytes()
    kinds = [(section.tag, section.variant) for section in unpack(file)[5:]]
    assert kinds == [(b"CODE", 1), (b"CODE", 2), (b"CODE", 3), (b"WGHT", 0)]
    assert run(file) == [[5, 7, 9]]
