"""Models and a runtime that are cross-compiled for aarch64, and run under qemu."""

import os
import platform
import re
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import pliant
from conftest import ROOT, shell
from fuzzer.checks import Setup, compare_runs, oracle_results
from fuzzer.engines import run_on_folders
from fuzzer.fuzz import make_case
from onnx_testing import frozen, parse
from small_models import GATHER
from small_models import parse as parse_small

pytestmark = pytest.mark.skipif(platform.machine() == "aarch64", reason="all other tests then run on aarch64")

CROSS_GCC = "aarch64-linux-gnu-gcc"


@pytest.fixture(scope="module")
def emulate(tmp_path_factory):
    """Runs the bytes of a compiled model. Gives, for each feed, the outputs or why it was refused."""
    root = tmp_path_factory.mktemp("aarch64")
    options = ["-DPLIANT_RUNTIME_ONLY=ON", f"-DCMAKE_C_COMPILER={CROSS_GCC}"]
    shell("cmake", "-S", ROOT, "-B", root / "build", "-G", "Ninja", *options)
    shell("cmake", "--build", root / "build")
    shell("cmake", "--install", root / "build", "--prefix", root)
    sources = [ROOT / name for name in ["tests/run_folders.c", "src/cli/npy.c", "src/cli/support.c"]]
    runtime = [f"-I{root}/include", next(root.glob("lib*/libpliant_runtime.a")), "-lm"]
    shell(CROSS_GCC, "-D_GNU_SOURCE", f"-I{ROOT}/src", *sources, *runtime, "-o", root / "run")
    system = Path(shell(CROSS_GCC, "-print-file-name=libc.so.6").strip()).resolve().parent.parent

    # The oldest cores, so that nothing beyond ARMv8.0 can creep in.
    qemu = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", system, root / "run"]
    return lambda file, feeds: run_on_folders(lambda path: [*qemu, path], file, feeds)[1]


@pytest.fixture(params=["gcc", "clang"])
def compiler(request, monkeypatch):
    monkeypatch.setenv("CC", request.param)


def cross_compile(model, **options):
    return pliant.compile(model, cpu="aarch64", emit="file", **options)


def test_products_of_each_kind(emulate, compiler):
    """Small integers make every product exact."""
    lines = ["input a: f32[m, 70]", "input b: f32[70, 90]"]
    for number, (left, right, total) in enumerate(
        [("f32",) * 3, ("bf16", "bf16", "f32"), ("u8", "i8", "i32")]
    ):
        lines += [
            f"stored a{number}[i < m, j < 70] = {left}(a[i, j])",
            f"stored b{number}[i < 70, j < 90] = {right}(b[i, j])",
            f"y{number}[i < m, j < 90] = sum(r < 70: {total}(a{number}[i, r]) * {total}(b{number}[r, j]))",
            f"output y{number}",
        ]
    text = "\n".join(lines).encode()
    assert {"panel", "pairs", "quads"} <= set(
        re.findall(r"multiply_(\w+)", pliant.compile(text, emit="source"))
    )
    numbers = np.random.default_rng(0)
    b = numbers.integers(-128, 128, (70, 90)).astype("f4")
    feeds = [(numbers.integers(0, 256, (m, 70)).astype("f4"), b) for m in (0, 1, 23)]
    for (a, _), outputs in zip(feeds, emulate(cross_compile(text), feeds), strict=True):
        np.testing.assert_array_equal(outputs, [a @ b] * 3)


@pytest.mark.parametrize(("kind", "kernel"), [(np.float16, "f16_panel"), (ml_dtypes.bfloat16, "bf16_panel")])
def test_weights_in_sixteen_bits(emulate, kind, kernel):
    numbers = np.random.default_rng(0)
    a, b = (
        numbers.standard_normal((7, 300), "f4"),
        numbers.standard_normal((300, 200)).astype(kind).astype("f4"),
    )
    model = frozen(parse(18, "(float[m,300] a, float[300,200] b) => (y) { y = MatMul(a, b) }"), {"b": b})
    assert f"multiply_{kernel}" in pliant.compile(model, emit="source")
    np.testing.assert_allclose(emulate(cross_compile(model), [[a]])[0][0], a.astype("f8") @ b, atol=1e-4)


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 25), marks=pytest.mark.full)], ids=str)
def test_random_graphs(emulate, compiler, seeds):
    for seed in seeds:
        case = make_case(seed)
        results = emulate(cross_compile(case.model()), [feed.values() for feed in case.feeds()])
        compare_runs(f"seed {seed}", results, oracle_results(case), case, Setup(None))


def test_one_file_serves_both_architectures(emulate):
    model = pliant.compile(parse_small(GATHER), cpu=["native", "aarch64"])
    table = np.float32([5, 6, 7])
    assert model(table, [2, 0]).tolist() == [7, 5]
    file = pliant.compile(parse_small(GATHER), cpu=["native", "aarch64"], emit="file")
    good, bad = emulate(file, [(table, np.array([2, 0])), (table, np.array([77]))])
    assert good[0].tolist() == [7, 5] and "77" in bad


def test_a_file_for_another_machine_is_shown_but_not_run(command, tmp_path):
    (tmp_path / "arm.pliant").write_bytes(cross_compile(parse_small(GATHER)))
    assert "table: f32[n]" in command("show", tmp_path / "arm.pliant").stdout
    assert "only has code for aarch64" in command("run", tmp_path / "arm.pliant", status=1).stderr


def test_a_missing_cross_compiler_is_named(tmp_path, monkeypatch):
    for tool in ["cc", "as", "ld"]:
        os.symlink(shutil.which("gcc" if tool == "cc" else tool), tmp_path / tool)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(pliant.CompileError, match=r"builds for aarch64.*apt install clang lld"):
        cross_compile(parse_small(GATHER))


def test_the_float_tiles_are_neon_fmas_with_nothing_on_the_stack(compiler, tmp_path):
    graph = "(float[m,300] a, float[300,200] b) => (y) { y = MatMul(a, b) }"
    file = cross_compile(parse(18, graph))
    (tmp_path / "code.so").write_bytes(file[file.index(b"\x7fELF") :])
    listing = shell("aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", tmp_path / "code.so")
    tile = re.search(r"<FLOATS_6_by_\w+>:\n(.*?)\n\n", listing, re.DOTALL)[1]
    (loop,) = [part for part in re.split(r"\t(?:b\.?\w*|cbn?z)\t", tile) if "fmla" in part]
    assert len(re.findall(r"fmla\tv\d+\.4s", loop)) == 24
    assert "[sp" not in loop[loop.index("prfm") :]
