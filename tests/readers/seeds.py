"""Files for the fuzzers to start from, made of the tests' own models. Each function yields `most` or so."""

import contextlib
import io
import json
import random
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import pliant

TESTS = Path(__file__).parent.parent
ROOM = b" " * 1000  # for a JSON document to grow into


def some(items, most):
    items = list(items)
    return random.Random(0).sample(items, min(most, len(items)))


def onnx_files(most):
    import onnx_coverage
    import test_onnx_control
    import test_onnx_ops
    from fuzzer.generate import generate

    ops = [line for line in test_onnx_ops.CASES.splitlines() if line and line[0] != "#"]
    models = [test_onnx_ops.build(case)[0] for case in some(ops, most)]
    models += map(test_onnx_control.build, some(test_onnx_control.CASES.values(), most))
    models += [generate(seed).model() for seed in range(most // 4)]
    # Cases with the same ops differ in little that a mutation would not find.
    standard = {
        frozenset(
            (node.op_type, len(node.input), len(node.attribute)) for node in case.model.graph.node
        ): case
        for case in onnx_coverage.all_cases()
    }
    models += [case.model for case in some(standard.values(), most)]
    return [model.SerializeToString() for model in models]


def text_files(most):
    for page in (TESTS.parent / "docs").glob("*.md"):
        yield from re.findall(rb"```pliant\n(.*?)```", page.read_bytes(), re.DOTALL)
    for test in [*TESTS.glob("test_*.py")]:
        yield from re.findall(rb'"""(\s*input .*?)"""', test.read_bytes(), re.DOTALL)
    yield (TESTS / "formats/model.txt").read_bytes()
    for model in onnx_files(most // 4):
        with contextlib.suppress(pliant.CompileError):
            yield pliant.compile(model, emit="graph").encode()


def without_notes(members):
    return {key: value for key, value in members.items() if key not in ("metadata", "stack_trace")}


def pt2_file(program):
    from pliant.exported import archive_of
    from torch_testing import without_checksums

    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive_of(program))) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            contents = old.read(name)
            if name.endswith(".json"):
                document = json.loads(contents, object_hook=without_notes)
                contents = json.dumps(document, separators=",:").encode() + ROOM
            new.writestr(name, contents)
    return without_checksums(file.getvalue())


def pt2_files(most):
    from torch import nn

    import opinfo
    from torch_testing import PROGRAMS, rows_program, with_free_rows

    opinfo.quiet()
    programs = [rows_program(function) for function in some(PROGRAMS.values(), most)]
    layers = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.GELU(), nn.LayerNorm(3))
    programs += map(with_free_rows, [layers.eval(), nn.MaxPool1d(2)])
    for op in some(opinfo.OPS.values(), most):
        programs += [program for _, program in opinfo.exported(list(opinfo.cases_of(op, 1))[:1])]
    for program in programs:
        with contextlib.suppress(pliant.CompileError):
            yield pt2_file(program)


def npy_files(most):
    for kind in some(["?", "i1", ">i2", "i8", "u4", "f2", "f4", ">f8", "V1", "V2"], most):
        for major, shape, order in (1, (2, 3), "C"), (2, (2, 1, 3), "F"), (3, (), "C"), (1, (0, 2), "F"):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.zeros(shape, kind, order), (major, 0))
            yield file.getvalue()


def pliant_files(most):
    from small_models import AFFINE, GATHER, WEIGHTED, parse
    from test_file_format import pack, unpack

    files = [path.read_bytes() for path in (TESTS / "formats").glob("*.pliant")]
    for graph in some([AFFINE, GATHER, WEIGHTED], most):
        with tempfile.TemporaryDirectory() as folder:
            pliant.compile(parse(graph)).save(f"{folder}/model.pliant")
            files.append(Path(folder, "model.pliant").read_bytes())
    for file in files:
        sections = [s._replace(contents=b"code") if s.tag == b"CODE" else s for s in unpack(file)]
        yield pack(sections)
        yield pack([*sections, sections[-2]._replace(tag=b"CUBN", variant=90)])


SEEDS = {"onnx": onnx_files, "pt2": pt2_files, "text": text_files, "npy": npy_files, "pliant": pliant_files}
