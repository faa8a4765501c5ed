"""The `pliant` command, as a user meets it."""

import json
import os
import resource
import signal
import stat
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest

from small_models import AFFINE, GATHER, identities, parse


@pytest.fixture(scope="module")
def models(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("models")
    for name, model in {"affine": parse(AFFINE), "gather": parse(GATHER)}.items():
        onnx.save(model, folder / f"{name}.onnx")
        command("compile", folder / f"{name}.onnx", "-o", folder / f"{name}.pliant")
    return folder


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def given(**arrays):
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
    return [f"{name}={name}.npy" for name in arrays]


def affine_inputs(rows):
    return {
        "x": np.arange(rows * 3, dtype=np.float32).reshape(rows, 3),
        "shift": np.ones((rows, 1), np.float32),
    }


@pytest.mark.parametrize(("suffix", "rows"), [("onnx", 2), ("pliant", 0), ("pliant", 1), ("pliant", 1000)])
def test_run_writes_each_output(command, models, suffix, rows):
    inputs = affine_inputs(rows)
    printed = command("run", models / f"affine.{suffix}", *given(**inputs), "-o", "new/folder").stdout
    assert f"y: f32[{rows}, 3] -> new/folder/y.npy" in printed
    np.testing.assert_array_equal(np.load("new/folder/y.npy"), 2 * inputs["x"] + 1, strict=True)
    np.testing.assert_array_equal(np.load("new/folder/total.npy"), inputs["x"].sum(), strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_reads_npy_files_of_every_type_order_and_byte_order(command, version):
    types = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
    plain = np.arange(24).reshape(2, 3, 4) % 7
    arrays = [plain.astype(end + kind, order=order) for kind in types for end in "<>" for order in "CF"]
    arrays += [plain.astype(ml_dtypes.bfloat16), np.array(5.0), np.zeros((3, 0, 2), order="F")]
    onnx.save(identities({f"out{i}": array for i, array in enumerate(arrays)}), "model.onnx")
    for i, array in enumerate(arrays):
        with open(f"in{i}.npy", "wb") as file:
            np.lib.format.write_array(file, array, version)
    command("run", "model.onnx", *(f"in{i}=in{i}.npy" for i in range(len(arrays))))
    for i, array in enumerate(arrays):
        got = np.load(f"out{i}.npy")
        got = got.view(array.dtype) if got.dtype.kind == "V" else got
        np.testing.assert_array_equal(got, array.astype(array.dtype.newbyteorder("=")), strict=True)


def npy_with(header):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode()


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (b"", "truncated"),
        (b"PK\x03\x04 an npz file", "not a .npy file"),
        (b"\x93NUMPY\x09\x00", "version 9"),
        (npy_with("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }") + bytes(23), "truncated"),
        (
            npy_with("{'descr': '<f4', 'fortran_order': True, 'shape': (99999999999, 99999999999)}"),
            "truncated",
        ),
        (npy_with("{'descr': '<f4', 'fortran_order': False, 'shape': (-1, 3), }"), "malformed"),
        (npy_with("{'descr': '<f4', 'fortran_order': False}"), "malformed"),
        (npy_with("{'descr': '<f4"), "malformed"),
        (npy_with("{'descr': '|O', 'fortran_order': False, 'shape': (1,), }"), "'|O'"),
        (npy_with("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,), }"), "records"),
    ],
)
def test_refuses_bad_npy_files(command, models, tmp_path, contents, complaint):
    (tmp_path / "bad.npy").write_bytes(contents)
    message = command("run", models / "affine.pliant", "x=bad.npy", status=1).stderr
    assert "bad.npy" in message and complaint in message


def test_output_names_never_become_paths(command, tmp_path):
    names = ["../up", "/tmp/abs", "a/b", "a_b", "A_B", "..", "-rf", "x" * 400, "x" * 401]
    arrays = {name: np.array([i]) for i, name in enumerate(names)}
    onnx.save(identities(arrays), "model.onnx")
    operands = given(**{f"in{i}": array for i, array in enumerate(arrays.values())})
    before = set(tmp_path.iterdir())
    command("run", "model.onnx", *operands, "-o", "out")
    assert set(tmp_path.iterdir()) - before == {tmp_path / "out"}
    files = list((tmp_path / "out").iterdir())
    assert sorted(np.load(file)[0] for file in files) == list(range(len(names)))
    assert len({file.name.lower() for file in files}) == len(names)
    assert not any(file.name[0] in ".-" for file in files)
    assert np.load("out/a_b.npy")[0] == names.index("a_b")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"shift": None}, "input 'shift' is missing: expected f32[n, 1]"),
        ({"x": np.ones((2, 3))}, "input 'x' has the wrong type: expected f32[n, 3], got f64[2, 3]"),
        ({"x": np.ones((4, 3), np.float32)}, "'n' is 2 on axis 0, but 4 on axis 0 of input 'x'"),
        ({"shfit": np.ones(1)}, "no input 'shfit'; did you mean 'shift'?"),
    ],
)
def test_refuses_wrong_inputs(command, models, change, complaint):
    inputs = {name: array for name, array in (affine_inputs(2) | change).items() if array is not None}
    assert (
        complaint in command("run", models / "affine.pliant", *given(**inputs), "-o", "out", status=1).stderr
    )
    assert not os.path.exists("out")


def test_reports_a_failed_check(command, models):
    operands = given(table=np.ones(4, np.float32), index=np.array([1, 77]))
    assert "77" in command("run", models / "gather.pliant", *operands, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "usage: pliant"),
        ("compiel", "did you mean 'compile'?"),
        ("compile", "the model is missing"),
        ("compile affine.onnx", "needs -o"),
        ("compile affine.onnx -o", "-o needs a value"),
        ("compile affine.onnx -o a -o b", "-o is given twice"),
        ("compile affine.onnx other.onnx", "takes one model"),
        ("compile affine.onnx --emti graph", "did you mean '--emit'?"),
        ("compile affine.onnx --emit poetry", "poetry"),
        ("compile affine.onnx --emit graph --dim n=oops", "oops"),
        ("show affine.pliant --json=yes", "takes no value"),
        ("show affine.pliant --dim n=1..2", "already compiled"),
        ("run affine.pliant x.npy", "NAME=FILE.npy"),
        ("run affine.pliant --threads -1", "whole number"),
        ("bench affine.pliant --dim m=3", "no dimension 'm'"),
        ("bench affine.pliant --seconds soon", "soon"),
    ],
)
def test_a_wrong_call_exits_with_2(command, models, arguments, complaint):
    assert complaint in command(*arguments.split(), status=2, cwd=models).stderr


@pytest.mark.parametrize("name", ["compile", "run", "bench", "show", "prove", "simplify"])
def test_help_has_examples(command, name):
    assert f"\n  {name} " in command("--help").stdout
    assert f"examples:\n  pliant {name} " in command(name, "--help").stdout
    assert command("help", name).stdout == command(name, "--help").stdout


def test_show(command, models):
    text = command("show", models / "affine.pliant").stdout
    assert text.startswith(
        "inputs\n  x: f32[n, 3]\n  shift: f32[n, 1]\noutputs\n  y: f32[n, 3]\n  total: f32[]\n"
    )
    shown = json.loads(command("show", models / "affine.onnx", "--dim", "n=1..64", "--json").stdout)
    assert shown["inputs"][0] == {"name": "x", "type": "f32", "shape": ["n", 3]}
    assert shown["dimensions"] == [{"name": "n", "low": 1, "high": 64}]
    assert all(step["kernel"] in shown["description"] for step in shown["steps"])


def test_json_holds_any_name(command):
    name = 'a "quoted"\\\nnamé'
    onnx.save(identities({name: np.ones(1)}), "model.onnx")
    assert json.loads(command("show", "model.onnx", "--json").stdout)["outputs"][0]["name"] == name


def test_bench(command, models):
    quick = ["--seconds", "0.01"]
    text = command("bench", models / "gather.pliant", "--dim", "n=9", *quick).stdout
    assert "table: f32[9]\nindex: i64[1]\nlatency: " in text
    operands = given(x=affine_inputs(50)["x"])
    report = json.loads(
        command("bench", models / "affine.onnx", *operands, "--threads=3", "--json", *quick).stdout
    )
    assert report["inputs"] == {"x": [50, 3], "shift": [50, 1]}
    assert report["threads"] == 3
    assert 0 < report["fastest_ms"] <= report["median_ms"] <= report["p90_ms"]
    assert report["steps"] and all(step["ms"] > 0 for step in report["steps"])


def test_bench_counts_operations_and_bytes(command, tmp_path):
    (tmp_path / "product.txt").write_text(
        "dim n\ninput a: f32[n, 8]\ninput b: f32[8, 64]\n"
        'y[i0 < n, i1 < 64] = sum(r0 < 8: a[i0, r0] * b[r0, i1])\noutput y as "y"\n'
    )
    report = command("bench", tmp_path / "product.txt", "--dim", "n=5", "--json", "--seconds", "0").stdout
    product = json.loads(report)["steps"][-1]
    assert (product["operations"], product["bytes"]) == (2 * 5 * 8 * 64, 4 * (5 * 8 + 8 * 64 + 5 * 64))


def test_prove_and_simplify(command):
    assert command("prove", "x < n", "--given", "x + 1 < n").stdout == "proved\n"
    assert command("prove", "-x > 0", "--given", "x >= 0").stdout == "refuted\n"
    assert command("prove", "x < y").stdout == "unknown\n"
    assert command("simplify", "(i*m + j) // m", "--given", "0 <= j < m").stdout == "i\n"


def test_emit_prints_or_writes(command, models, tmp_path):
    printed = command("compile", models / "affine.onnx", "--emit", "source").stdout
    command("compile", models / "affine.onnx", "--emit", "source", "-o", "model.c")
    assert "pliant_entry" in printed and printed == (tmp_path / "model.c").read_text()


def test_refuses_files_that_are_not_models(command, models, tmp_path):
    (tmp_path / "cut.pliant").write_bytes((models / "affine.pliant").read_bytes()[:-9])
    (tmp_path / "empty.pliant").touch()
    os.mkfifo("pipe")
    for path, complaint in [
        ("cut.pliant", "truncated"),
        ("empty.pliant", "not a compiled model"),
        ("absent.onnx", "No such file"),
        ("pipe", "not a regular file"),
    ]:
        message = command("show", path, status=1).stderr
        assert path in message and complaint in message


def test_a_failed_compile_leaves_the_output_alone(command, models, tmp_path):
    (tmp_path / "cut.onnx").write_bytes((models / "affine.onnx").read_bytes()[:60])
    (tmp_path / "out").write_text("old")
    command("compile", "cut.onnx", "-o", "out", status=1)
    assert (tmp_path / "out").read_text() == "old"


def test_a_failed_write_leaves_the_output_alone(command, models, tmp_path):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    (tmp_path / "out").write_text("old")
    arguments = ["compile", models / "affine.onnx", "--emit", "graph", "-o", "out"]
    assert "cannot write out" in command(*arguments, status=1, preexec_fn=fill_the_disk).stderr
    assert os.listdir() == ["out"] and (tmp_path / "out").read_text() == "old"
    with open("/dev/full", "w") as full:
        assert "No space" in command(*arguments[:-2], status=1, stdout=full).stderr


def test_writing_keeps_links_and_permissions(command, models, tmp_path):
    emit = ["compile", models / "affine.onnx", "--emit", "graph"]
    text = command(*emit).stdout
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/link").symlink_to("../real")
    command(*emit, "-o", "deep/link", umask=0o027)
    assert stat.S_IMODE(os.stat("real").st_mode) == 0o640
    os.chmod("real", 0o604)
    command(*emit, "-o", "deep/link", umask=0o027)
    assert stat.S_IMODE(os.stat("real").st_mode) == 0o604
    assert (tmp_path / "deep/link").is_symlink() and (tmp_path / "real").read_text() == text


def test_writing_to_a_descriptor_does_not_replace_its_file(command, models, tmp_path):
    emit = ["compile", models / "affine.onnx", "--emit", "graph", "-o", "/dev/stdout"]
    text = command(*emit, stdout=subprocess.PIPE).stdout
    (tmp_path / "log").write_text("before\n")
    with open("log", "a") as log:
        command(*emit, stdout=log)
    assert text and (tmp_path / "log").read_text() == "before\n" + text


@pytest.mark.parametrize("terminal", ["xterm", "dumb", None])
def test_a_long_compile_shows_progress_only_on_a_terminal(command, models, tmp_path, terminal):
    (tmp_path / "slow-cc").write_text('case "$*" in *-shared*) sleep 1;; esac; exec cc "$@"')
    environment = {**os.environ, "CC": f"sh {tmp_path}/slow-cc", "TERM": terminal or "xterm"}
    screen, stderr = os.openpty() if terminal else os.pipe()
    command("compile", models / "affine.onnx", "-o", "out", env=environment, stderr=stderr)
    os.write(stderr, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(screen, 1000)
    os.close(screen)
    os.close(stderr)
    if terminal == "xterm":
        assert b" s: building native code" in shown and shown.endswith(b"\r\033[K$")
    else:
        assert shown == b"$"


def test_only_compiling_needs_a_c_compiler(command, models):
    without = {**os.environ, "PATH": "/absent", "CC": ""}
    message = command("compile", models / "affine.onnx", "-o", "out", env=without, status=1).stderr
    assert "Install gcc or clang" in message and "apt install gcc" in message
    command("run", models / "affine.pliant", *given(**affine_inputs(2)), env=without)
