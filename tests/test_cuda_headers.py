"""Compares Pliant's own declarations of NVIDIA's libraries with their headers."""

import re

import pytest

from conftest import ROOT, shell
from targets import WHEELS

FOLDERS = [f"-I{folder}" for folder in (ROOT / "src", ROOT / "include", *WHEELS.glob("*/include"))]
HEADERS = {
    "cuda.h": "runtime/cuda/driver.h",
    "nccl.h": "runtime/cuda/nccl.h",
    "cublasLt.h": "runtime/cuda/cublas.h",
    "cudnn.h": "runtime/cuda/cudnn.h",
    "nvrtc.h": "target/cuda/nvrtc_functions.h",
}


def assembly(header, source, *flags):
    return shell("cc", "-S", "-xc", "-", "-o-", *FOLDERS, *flags, input=f'#include "{header}"\n{source}')


@pytest.mark.parametrize("theirs", sorted(set(HEADERS) - {"nvrtc.h"}))
def test_constants_and_sizes(theirs):
    ours = (ROOT / "src" / HEADERS[theirs]).read_text()
    values = re.findall(r"\b((?:CU|nccl)\w+) = \d+", ours)
    values += [f"sizeof({name})" for name in re.findall(r"^} ((?:CU|nccl|cublas)\w+);", ours, re.MULTILINE)]
    source = f"long values[] = {{{', '.join(values)}}};"
    assert values and assembly(HEADERS[theirs], source) == assembly(theirs, source)


@pytest.mark.parametrize("theirs", sorted(set(HEADERS) - {"cuda.h"}))
def test_functions(theirs):
    """Each of our declarations calls the real one, so the compiler compares their parameters."""
    ours = (ROOT / "src" / HEADERS[theirs]).read_text()
    functions = re.findall(r"    X\(([\w *]+), (\w+),\s+([^)]*)\)", ours.replace("\\\n", ""))
    source = "typedef struct CUstream_st *CUstream;"
    for result, name, parameters in functions:
        names = "" if parameters == "void" else ", ".join(re.findall(r"(\w+)\s*(?:,|$)", parameters))
        source += f"\n{result} our_{name}({parameters}) {{ return {name}({names}); }}"
    assert len(functions) == ours.count("    X(") > 0
    assembly(theirs, source, "-Werror", "-Wno-deprecated-declarations")
