"""Models that are emitted as C, and linked into a program."""

import re

import numpy as np
import onnx
import pytest

import pliant
from conftest import ROOT, shell
from fuzzer.engines import run_on_folders
from fuzzer.fuzz import make_case
from small_models import WEIGHTED, identities, parse

STRICT = ["-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
# Calling either of these now jumps to address 0.
NO_LOADING = [f"-Wl,--wrap={name},--defsym=__wrap_{name}=0" for name in ["dlopen", "memfd_create"]]

PROGRAM = r"""
#include <stdio.h>
#include "first.h"
#include "second-one.h"

static void run(pliant_model *model) {
    float elements[] = {1, 2, 3, 4};
    int64_t shape[] = {2, 2};
    DLTensor x = {elements, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
    const DLTensor *inputs[] = {&x};
    pliant_context *context = pliant_context_new(model);
    if (pliant_run(context, inputs, 1) == PLIANT_OK)
        printf("%g\n", ((const float *)pliant_context_get_output(context, 0)->data)[5]);
}

int main(void) {
    run(first_load(NULL));
    run(second_one_load(NULL));
}
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def runtime(build_folder):
    return [build_folder / "libpliant_runtime.a", "-lm"]


@pytest.mark.parametrize(("cc", "cxx", "level"), [("gcc", "g++", "-O2"), ("clang", "clang++", "-O1")])
def test_two_models_in_a_static_program(command, runtime, tmp_path, cc, cxx, level):
    for name, graph in {"first": WEIGHTED, "second-one": WEIGHTED.replace("6}", "60}")}.items():
        onnx.save(parse(graph), "model.onnx")
        command("compile", "model.onnx", "--emit", "c", "-o", f"{name}.c", env={"CC": "absent"})
        shell(cc, level, *STRICT, "-c", f"{name}.c")
    assert re.findall(r"\w+$", shell("nm", "-g", "--defined-only", "first.o"), re.MULTILINE) == ["first_load"]
    (tmp_path / "main.cpp").write_text(PROGRAM)
    shell(cxx, *STRICT, "-static", "main.cpp", "first.o", "second-one.o", *runtime, *NO_LOADING)
    assert shell("./a.out") == "33\n249\n"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 15), marks=pytest.mark.full)], ids=str)
def test_the_bits_are_those_of_the_compiled_file(runtime, tmp_path, monkeypatch, compiler, seeds):
    monkeypatch.setenv("CC", compiler)
    sources = [ROOT / name for name in ["tests/run_folders.c", "src/cli/npy.c", "src/cli/support.c"]]
    (tmp_path / "linked.h").write_text(
        '#include "model.h"\n#define pliant_model_load(path, error) model_load(error)\n'
    )
    (tmp_path / "model.h").write_text(pliant.compile(parse(WEIGHTED), emit="header"))
    shell(
        compiler,
        "-c",
        "-D_GNU_SOURCE",
        f"-I{ROOT}/include",
        f"-I{ROOT}/src",
        "-include",
        "linked.h",
        *sources,
    )
    for seed in seeds:
        case = make_case(seed)
        (tmp_path / "model.c").write_text(pliant.compile(case.model(), emit="c"))
        shell(
            compiler, "-O2", "-fwrapv", "-march=native", *STRICT, "model.c", *tmp_path.glob("*.o"), *runtime
        )
        model = pliant.compile(case.model())
        _, results = run_on_folders(
            lambda path: ["./a.out", path], b"", [feed.values() for feed in case.feeds()]
        )
        for feed, outputs in zip(case.feeds(), results, strict=True):
            assert [x.tobytes() for x in outputs] == [x.tobytes() for x in model.run(feed)]


def test_a_build_that_would_lose_nan_is_refused(tmp_path):
    (tmp_path / "model.c").write_text(pliant.compile(parse(WEIGHTED), emit="c"))
    for flag in ["-Ofast", "-ffinite-math-only"]:
        with pytest.raises(AssertionError, match="relies on NaN"):
            shell("gcc", flag, *STRICT, "-E", "model.c", "-o", "/dev/null")


def test_names_and_weights_stay_data(runtime, tmp_path):
    name = 'x"\\\n#error */ ??/\n\xe9'
    pairs = np.stack(np.meshgrid(np.arange(256), list(b'\x000789"\\?/')), -1).astype(np.uint8)
    model = identities({name: np.ones(1)})
    model.graph.initializer.append(onnx.numpy_helper.from_array(pairs, "pairs"))
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("pairs"))
    for stage, path in {"c": "model.c", "header": "model.h"}.items():
        (tmp_path / path).write_text(pliant.compile(model, emit=stage, name="odd"))
    (tmp_path / "main.c").write_text("""#include <stdio.h>
        #include "model.h"
        int main(void) {
            const pliant_model_info *info = pliant_model_get_info(odd_load(NULL));
            return !fwrite(info->file, info->file_size, 1, fopen("image", "wb"));
        }""")
    shell("gcc", "-std=c11", *STRICT, "main.c", "model.c", *runtime)
    shell("./a.out")
    image = (tmp_path / "image").read_bytes()
    assert name.encode() in image and pairs.tobytes() in image


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--emit c -o model.txt", "must end in .c"),
        ("--emit c --name a;b", "not an identifier"),
        ("--emit c --name 1st", "not an identifier"),
        ("--emit c -o pliant_model.c", "another name"),
        ("--emit c --cpu avx2", "-march"),
        ("--emit c --target cuda", "for the CPU"),
        ("--name encoder -o model.pliant", "emitted as c"),
    ],
)
def test_wrong_calls(command, arguments, complaint):
    onnx.save(parse(WEIGHTED), "model.onnx")
    assert complaint in command("compile", "model.onnx", *arguments.split(), status=2).stderr
