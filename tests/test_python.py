"""The Python package."""

import ctypes
import gc
import os
import platform
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import pliant
from small_models import AFFINE, GATHER, WEIGHTED, identities, parse

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", ml_dtypes.bfloat16]


@pytest.fixture(scope="module")
def affine():
    return pliant.compile(parse(AFFINE))


@pytest.fixture(scope="module")
def every_type():
    return pliant.compile(identities({f"out{i}": np.ones(1, kind) for i, kind in enumerate(TYPES)}))


def inputs(rows):
    return np.arange(rows * 3, dtype=np.float32).reshape(rows, 3), np.ones((rows, 1), np.float32)


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_compiles_from_a_path_a_message_or_bytes(tmp_path):
    message = parse(WEIGHTED)
    onnx.save(message, tmp_path / "model.onnx")
    for source in [
        tmp_path / "model.onnx",
        str(tmp_path / "model.onnx"),
        message,
        message.SerializeToString(),
    ]:
        assert pliant.compile(source)(np.ones((1, 2), np.float32)).tolist() == [[5, 7, 9]]


def test_save_and_load(tmp_path):
    path = tmp_path / "model.pliant"
    pliant.compile(parse(WEIGHTED)).save(path)
    model = pliant.load(path, threads=2)
    model.save(path)  # over the file that it has mapped
    for loaded in model, pliant.load(path):
        assert loaded(np.ones((1, 2), np.float32)).tolist() == [[5, 7, 9]]


def test_describes_itself(affine):
    assert affine.inputs == [("x", "float32", ("n", 3)), ("shift", "float32", ("n", 1))]
    assert affine.outputs[1] == pliant.Port(name="total", dtype="float32", shape=())
    assert affine.dimensions == {"n": (0, 2**46)}
    assert "x: f32[n, 3]" in affine.describe()
    assert repr(affine) == "<pliant.Model (x, shift) -> (y, total)>"


@pytest.mark.parametrize("rows", [0, 1, 7, 100_000])
def test_every_way_to_call(affine, rows):
    x, shift = inputs(rows)
    by_name = affine.run({"shift": shift, "x": x})
    assert isinstance(by_name, list)
    for y, total in by_name, affine(x, shift), affine(x, shift=shift), affine(shift=shift, x=x):
        assert_array_equal(y, 2 * x + 1, strict=True)
        assert total.shape == () and total == pytest.approx(x.sum(), rel=1e-4)
        assert y.flags.writeable and y.flags.c_contiguous


def test_options():
    model = parse(AFFINE)
    for dim in {"n": (1, 4)}, {"n": "1..4"}, "n=1..4", ["n=1..4"]:
        assert pliant.compile(model, dim=dim).dimensions == {"n": (1, 4)}
    with pytest.raises(pliant.InputError, match=r"'n' is 5, but the model was compiled for 0\.\.4"):
        pliant.compile(model, dim={"n": (None, 4)})(*inputs(5))
    inner = pliant.compile(model, output="doubled", target="cpu", precision="fp32")
    assert inner(*inputs(1)).tolist() == [[0, 2, 4]]
    assert "pliant_entry" in pliant.compile(model, emit="source")


def test_takes_arrays_of_any_layout(affine):
    x, shift = inputs(6)
    frozen = x.copy()
    frozen.flags.writeable = False
    misaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(6, 3)
    records = np.zeros(x.shape, [("pad", "u1"), ("value", "f4")])
    records["value"] = x
    views = [np.asfortranarray(x), x[::-1, ::-1], np.tile(x, 2)[:, ::2], np.broadcast_to(x[1], x.shape)]
    for variant in [*views, frozen, misaligned, records["value"], x.astype(">f4"), memoryview(x), x.tolist()]:
        assert_array_equal(affine(variant, shift)[0], 2 * np.asarray(variant) + 1)


def test_takes_scalars():
    model = pliant.compile(parse("(int32 a, int32 b) => (int32 y) { y = Sub(a, b) }"))
    assert_array_equal(model(np.int32(7), 2), np.array(5, np.int32), strict=True)
    with pytest.raises(pliant.InputError, match=r"'b' has the wrong type: expected i32\[\], got f64\[\]"):
        model(1, 2.5)
    with pytest.raises(pliant.InputError, match="'a' has the wrong type"):
        model(np.int64(1), 2)


def test_numpy_arrays_of_every_type(every_type):
    arrays = [np.arange(5).astype(kind) for kind in TYPES]
    assert [port.dtype for port in every_type.inputs] == [array.dtype.name for array in arrays]
    for got, want in zip(every_type(*arrays), arrays, strict=True):
        assert_array_equal(got, want, strict=True)


def test_torch_in_gives_torch_out(affine, every_type):
    import torch

    tensors = [torch.arange(10).to(getattr(torch, port.dtype))[::2] for port in every_type.inputs]
    for got, want in zip(every_type(*tensors), tensors, strict=True):
        assert got.dtype == want.dtype and got.tolist() == want.tolist()
    for rows in 0, 4:
        x = torch.rand(3, rows, requires_grad=True).T
        y, total = affine(x, inputs(rows)[1])
        assert torch.equal(y, 2 * x + 1) and total.shape == ()
    with pytest.raises(pliant.InputError, match="input 'x'"):
        affine(torch.ones(4, 3, device="meta"), inputs(4)[1])


def test_dense_inputs_are_not_copied():
    model = pliant.compile(parse(GATHER), memory_limit=100_000)
    table = np.arange(1_000_000, dtype=np.float32)
    tracemalloc.start()
    assert model(table, np.array([5])).tolist() == [5]
    assert tracemalloc.get_traced_memory()[1] < 100_000
    tracemalloc.stop()
    with pytest.raises(pliant.RunError, match="memory limit"):
        model(table[::2], np.array([5]))


def test_outputs_outlive_later_calls_and_the_model():
    model = pliant.compile(parse(AFFINE))
    kept = {rows: model(*inputs(rows))[0] for rows in [100_000, 3, 99_999, 2]}
    model(*(0 * value for value in inputs(100_000)))
    model.trim()
    del model
    gc.collect()
    for rows, y in kept.items():
        assert_array_equal(y, 2 * inputs(rows)[0] + 1)


def test_outputs_share_memory_with_nothing():
    graph = """(float[n] x) => (float[n] a, float[n] b, float[n] c) {
        a = Identity(x)  b = Neg(x)  c = Identity(b) }"""
    x = np.array([1, 2], np.float32)
    outputs = pliant.compile(parse(graph))(x)
    assert [output.tolist() for output in outputs] == [[1, 2], [-1, -2], [-1, -2]]
    assert len({array.ctypes.data for array in [x, *outputs]}) == 4


@pytest.mark.parametrize("hundreds", [1000, pytest.param(10_000, marks=pytest.mark.full)])
def test_many_calls_do_not_grow_memory(affine, hundreds):
    feeds = [inputs(rows) for rows in [*range(97), 6_000, 30_000, 100_000]]

    def serve(rounds):
        for _ in range(rounds):
            for x, shift in feeds:
                affine(x, shift)
            with pytest.raises(pliant.InputError):
                affine(x)

    serve(10)
    before = resident_bytes()
    serve(hundreds)
    assert resident_bytes() - before < 2_000_000


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the number of a rounding mode differs")
def test_folding_ignores_the_callers_rounding_mode():
    libm, downward = ctypes.CDLL("libm.so.6"), 0x400
    text = b"const c: f64[2] = [1, 2]\ny[i < 2] = c[i] / 10\noutput y"
    usual = pliant.compile(text, emit="graph")
    libm.fesetround(downward)
    try:
        assert pliant.compile(text, emit="graph") == usual
    finally:
        libm.fesetround(0)


def test_threads_share_a_model(affine):
    def is_right(rows):
        x, shift = inputs(rows)
        return np.array_equal(affine(x, shift)[0], 2 * x + 1)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(0, 60_000, 200)))


def test_a_run_releases_the_gil(affine):
    # With so long an interval, the other thread only runs if this one lets go.
    x, shift = inputs(300_000)
    may_go, went = threading.Event(), []
    other = threading.Thread(target=lambda: went.append(may_go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        may_go.set()
        assert any(affine(x, shift) and went for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_works_after_a_fork_and_with_only_numpy(affine, tmp_path):
    affine.save(tmp_path / "model.pliant")
    script = """if True:
        import os, signal, sys, numpy as np, pliant
        model = pliant.load(sys.argv[1], threads=4)
        feed = np.ones((300_000, 3), np.float32), np.ones((300_000, 1), np.float32)
        model(*feed)
        assert not {"torch", "onnx", "ml_dtypes"} & set(sys.modules)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(int(not (model(*feed)[0] == 3).all()))
        assert os.wait()[1] == 0"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script, tmp_path / "model.pliant"], check=True)


def test_refuses_wrong_inputs_and_runs_again(affine):
    x, shift = inputs(2)
    for call, complaint in [
        (lambda: affine.run({"x": x}), r"input 'shift' is missing: expected f32\[n, 1\]"),
        (lambda: affine.run({"x": x, "shfit": shift}), "no input 'shfit'; did you mean 'shift'"),
        (lambda: affine(x), "input 'shift' is missing"),
        (lambda: affine(x, shift, x), "too many inputs: expected 2, got 3"),
        (lambda: affine(x, x=x), "both by position and by name"),
        (lambda: affine(x[0], shift), r"'x' has the wrong rank: expected f32\[n, 3\], got f32\[3\]"),
        (
            lambda: affine(x.astype(complex), shift),
            "'x' has the wrong type: expected float32, got complex128",
        ),
        (lambda: affine("words", shift), "'x' has the wrong type"),
        (lambda: affine([[1], [2, 3]], shift), "'x' cannot be read"),
    ]:
        with pytest.raises(pliant.InputError, match=complaint):
            call()
        assert affine(x, shift)[1] == 15


def test_each_kind_of_error(affine, tmp_path):
    for kind, call in [
        (pliant.CompileError, lambda: pliant.compile(parse(AFFINE).SerializeToString()[:60])),
        (pliant.CompileError, lambda: pliant.compile(tmp_path / "absent.onnx")),
        (pliant.UsageError, lambda: pliant.compile(parse(AFFINE), emit="poetry")),
        (pliant.UsageError, lambda: pliant.compile(parse(AFFINE), output="y\0")),
        (pliant.UsageError, lambda: pliant.compile(42)),
        (pliant.UsageError, lambda: pliant.load("model\0.pliant")),
        (pliant.UsageError, lambda: pliant.load("model.pliant", threads=-1)),
        (pliant.UsageError, lambda: affine.run(list(inputs(1)))),
        (pliant.FileError, lambda: pliant.load(tmp_path / "absent.pliant")),
        (pliant.FileError, lambda: affine.save(tmp_path / "absent" / "model.pliant")),
        (pliant.RunError, lambda: pliant.compile(parse(GATHER))([1.0], [1])),
        (pliant.Error, lambda: pliant.prove("x <")),
    ]:
        assert issubclass(kind, pliant.Error)
        with pytest.raises(kind):
            call()


def test_a_mistyped_keyword_gets_a_suggestion():
    with pytest.raises(pliant.UsageError, match="'precison'; did you mean 'precision'"):
        pliant.compile(parse(AFFINE), emit="graph", precison="bf16")
    with pytest.raises(pliant.UsageError, match="'thread'; did you mean 'threads'"):
        pliant.load("model.pliant", thread=1)


def test_prove_and_simplify():
    assert pliant.prove("i*m + j < n*m", given=["0 <= i < n", "0 <= j < m"]) == "proved"
    assert pliant.prove("x < 0", given="x >= 0") == "refuted"
    assert pliant.prove("x < y") == "unknown"
    assert pliant.simplify("(i*m + j) % m", given=["0 <= j < m"]) == "j"
