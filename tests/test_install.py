"""What `cmake --install` and `pip install` give, used from outside the source tree."""

import importlib.util
import os
import re
import sys
import zipfile
from pathlib import Path

import onnx
import pytest

from conftest import ROOT, shell
from small_models import WEIGHTED, parse

PRINTED_BY_EXAMPLE = "y [0, 3]\ny [1, 3] 4 5 6\ny [2, 3] 4 5 6 14 19 24\n"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, build_folder):
    prefix = tmp_path_factory.mktemp("prefix")
    shell("cmake", "--install", build_folder, "--prefix", prefix)
    return prefix


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libpliant.a")).parent


@pytest.fixture
def model(tmp_path):
    onnx.save(parse(WEIGHTED), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def flags(libraries, *arguments):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
    return [
        *shell("pkg-config", "--cflags", "--libs", *arguments, env=environment).split(),
        f"-Wl,-rpath,{libraries}",
    ]


@pytest.mark.parametrize(
    "name", ["libpliant.so", "libpliant.a", "libpliant_runtime.so", "libpliant_runtime.a"]
)
def test_exports_exactly_what_the_headers_declare(prefix, libraries, name):
    headers = ["runtime.h"] if "runtime" in name else ["runtime.h", "compiler.h"]
    text = "".join((prefix / "include/pliant" / header).read_text() for header in headers)
    listing = shell("nm", "--defined-only", "-D" if name.endswith(".so") else "-g", libraries / name)
    assert set(re.findall(r"^\w+ \w (\S+)$", listing, re.MULTILINE)) == set(
        re.findall(r"(pliant_\w+)\(", text)
    )


def test_the_runtime_is_small_and_needs_only_the_c_library(libraries):
    runtime = libraries / "libpliant_runtime.so"
    assert runtime.stat().st_size < 200_000
    needed = re.findall(r"NEEDED.*\[([\w-]+)", shell("readelf", "-d", runtime))
    assert "libc" in needed and all(re.fullmatch(r"lib(c|m|dl|pthread)|ld-linux.*", name) for name in needed)


def test_the_example_builds_with_pkg_config(libraries, model, tmp_path):
    shell("cc", ROOT / "examples/run.c", *flags(libraries, "pliant"), "-o", tmp_path / "run")
    assert shell(tmp_path / "run", model).startswith(PRINTED_BY_EXAMPLE)


def test_the_example_links_statically_with_cmake(prefix, model, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(user C)
        find_package(pliant 0.1 REQUIRED)
        add_executable(run {ROOT}/examples/run.c)
        target_link_libraries(run pliant::pliant_static)""")
    shell("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    shell("cmake", "--build", tmp_path / "build")
    assert shell(tmp_path / "build/run", model).startswith(PRINTED_BY_EXAMPLE)


# With DLPack's own header first, the program's tensors have that layout and the library's have Pliant's.
@pytest.mark.parametrize("compiler", ["gcc -std=c11", "clang++ -x c++ -std=c++11"])
@pytest.mark.parametrize("official_dlpack", [False, True])
def test_the_documented_deployment(prefix, libraries, model, tmp_path, compiler, official_dlpack):
    (tmp_path / "main.c").write_text(
        re.search(r"```c\n(.*?)```", (ROOT / "docs/c.md").read_text(), re.DOTALL)[1]
    )
    torch = Path(importlib.util.find_spec("torch").origin).parent
    first = ["-include", torch / "include/ATen/dlpack.h"] if official_dlpack else []
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    shell(*compiler.split(), *strict, *first, "main.c", *flags(libraries, "pliant_runtime"), cwd=tmp_path)
    shell(prefix / "bin/pliant", "compile", model, "-o", tmp_path / "model.pliant")
    assert shell("./a.out", cwd=tmp_path) == "2 rows, starting with 9\n"


@pytest.mark.full
def test_the_wheel_works_in_a_fresh_environment(model, tmp_path):
    uv, environment = Path(sys.executable).with_name("uv"), {**os.environ, "PYTHONPATH": ""}
    shell(uv, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, ROOT, env=environment)
    (wheel,) = tmp_path.glob("pliant-*-abi3-*.whl")
    assert wheel.stat().st_size < 5_000_000 and "pliant/py.typed" in zipfile.ZipFile(wheel).namelist()
    shell(uv, "venv", "--python", sys.executable, tmp_path / "venv")
    shell(uv, "pip", "install", "--python", tmp_path / "venv", wheel)
    shell(tmp_path / "venv/bin/pliant", "compile", model, "-o", tmp_path / "model.pliant")
    script = "import pliant; print(pliant.load('model.pliant')([[1, 1]]))"
    assert (
        shell(tmp_path / "venv/bin/python", "-c", script, cwd=tmp_path, env=environment) == "[[5. 7. 9.]]\n"
    )
