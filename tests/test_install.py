"""What `cmake --install` and `pip install` give, used from outside the source tree."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import sysconfig
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import onnx
import pytest

from conftest import ROOT, shell
from small_models import WEIGHTED, parse

PRINTED_BY_EXAMPLE = "y [0, 3]\ny [1, 3] 4 5 6\ny [2, 3] 4 5 6 14 19 24\n"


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


def needs_only_the_c_library(path):
    needed = re.findall(r"NEEDED.*\[([\w-]+)", shell("readelf", "-d", path))
    return "libc" in needed and all(re.fullmatch(r"lib(c|m|dl|pthread)|ld-linux.*", name) for name in needed)


def test_the_runtime_is_small_and_needs_only_the_c_library(libraries):
    runtime = libraries / "libpliant_runtime.so"
    assert runtime.stat().st_size < 200_000 and needs_only_the_c_library(runtime)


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


@pytest.fixture
def compiled(command, model, tmp_path):
    command("compile", model, "--dim", "n=..50", "-o", tmp_path / "model.pliant")
    return tmp_path / "model.pliant"


def requests():
    """Rows of many lengths, of which the model refuses those past 50, and the answers."""
    rows = [np.arange(2 * (number % 53)).reshape(-1, 2) + number for number in range(300)]
    return [(x.tolist(), x @ [[1, 2, 3], [4, 5, 6]] if len(x) <= 50 else None) for x in rows]


def test_the_cpp_server(libraries, compiled, tmp_path):
    options = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", tmp_path / "serve"]
    shell("c++", ROOT / "examples/serve.cpp", *flags(libraries, "pliant_runtime"), *options)
    lines = "".join(" ".join(str(x) for row in rows for x in row) + "\n" for rows, _ in requests())
    answers = shell(tmp_path / "serve", compiled, input=lines).splitlines()
    for answer, (_, expected) in zip(answers, requests(), strict=True):
        if expected is None:
            assert answer.startswith("error: input 'x'")
        else:
            assert list(map(float, answer.split())) == expected.ravel().tolist()


@pytest.mark.full
def test_the_go_server(libraries, compiled, tmp_path):
    paths = {"PKG_CONFIG_PATH": str(libraries / "pkgconfig"), "LD_LIBRARY_PATH": str(libraries)}
    # Go's cache does not notice that the library has moved, but it does notice a new flag.
    environment = {**os.environ, **paths, "CGO_LDFLAGS": f"-L{libraries}"}
    shell("go", "build", ROOT / "examples/serve.go", cwd=tmp_path, env=environment)
    arguments = [tmp_path / "serve", compiled, "127.0.0.1:0"]
    with (
        subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, env=environment) as server,
        ExitStack() as stack,
    ):
        stack.callback(server.kill)
        address = server.stdout.readline().split("//")[1].strip()

        def check(request):
            rows, expected = request
            with closing(HTTPConnection(address)) as connection:
                connection.request("POST", "/", json.dumps(rows))
                response = connection.getresponse()
                if expected is None:
                    assert response.status == 400 and b"input 'x'" in response.read()
                else:
                    assert json.load(response) == {
                        "shape": [len(rows), 3],
                        "elements": expected.ravel().tolist(),
                    }

        with ThreadPoolExecutor(8) as clients:
            list(clients.map(check, requests()))


@pytest.mark.full
def test_a_wheel_from_git_works_in_a_fresh_environment(model, tmp_path):
    def run(program, *arguments, **variables):
        environment = {**os.environ, "PYTHONPATH": "", **variables}
        return shell(tmp_path / "venv/bin" / program, *arguments, cwd=tmp_path, env=environment)

    # A repository with the working tree as it is, so that the test also sees what is not yet committed.
    git = ["git", f"--git-dir={tmp_path}/repository", "-c", "user.name=test", "-c", "user.email=test@test"]
    shell(*git, "init", "--bare")
    shell(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    shell(*git, f"--work-tree={ROOT}", "commit", "--message", "all", cwd=ROOT)
    shell(sys.executable, "-m", "venv", tmp_path / "venv")
    # All other builds of Pliant are gcc's.
    run("pip", "wheel", "--no-deps", f"git+file://{tmp_path}/repository", CC="clang")

    (wheel,) = tmp_path.glob("pliant-*-abi3-*.whl")
    names = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    assert wheel.stat().st_size < 5_000_000
    assert names >= {
        "py.typed",
        "_native.pyi",
        "libjansson.txt",
        "libminizip.txt",
        "libnanopb.txt",
        "zlib1g.txt",
    }
    run("pip", "install", wheel)
    assert re.findall(r"^\w+", run("pip", "freeze"), re.MULTILINE) == ["numpy", "pliant"]
    (native,) = tmp_path.glob("venv/lib/*/site-packages/pliant/_native.abi3.so")
    assert needs_only_the_c_library(native) and needs_only_the_c_library(tmp_path / "venv/bin/pliant")
    assert shell("nm", "-D", "--defined-only", "--just-symbols", native) == "PyInit__native\n"

    run("pliant", "compile", model, "-o", "model.pliant")
    for call in ["load('model.pliant')", "compile('model.onnx')"]:
        assert run("python", "-c", f"import pliant; print(pliant.{call}([[1, 1]]))") == "[[5. 7. 9.]]\n"

    (native.parent.parent / "with_torch.pth").write_text(sysconfig.get_path("purelib"))
    script = "import torch; print(torch.compile(lambda x: x * x + 1, backend='pliant')(torch.arange(3.0)))"
    assert run("python", "-c", script) == "tensor([1., 2., 5.])\n"
