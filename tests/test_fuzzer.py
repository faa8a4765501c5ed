"""A seeded batch of random graphs, and proof that the fuzzer sees the faults that it looks for."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pliant
from conftest import BUILD, COMMAND
from fuzzer.checks import Setup, check_compiled, check_graphs
from fuzzer.engines import interpret
from fuzzer.fuzz import fault_in, fuzz, make_case
from fuzzer.machine import runnable_cpus
from fuzzer.shrink import shrink
from onnx_testing import parse
from targets import REAL_NVRTC

SETUP = Setup(
    BUILD / "interpret",
    COMMAND if "PLIANT_COMMAND" in os.environ else None,
    tuple(filter(shutil.which, ["gcc", "clang"])),
    runnable_cpus(),
)


def assert_pass(seeds, **options):
    failures = [failure[1] for seed in seeds if (failure := fuzz(seed, SETUP, **options))]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("first", [0, 10])
def test_compiled_graphs(first):
    assert_pass(range(first, first + 10))


def test_interpreted_graphs():
    assert_pass(range(20, 80), builds=False)


@pytest.mark.full
@pytest.mark.parametrize("first", range(100, 400, 50))
def test_many_compiled_graphs(first):
    assert_pass(range(first, first + 50))


@pytest.mark.parametrize(
    "seeds",
    ["400..403", *(pytest.param(f"{n}..{n + 10}", marks=pytest.mark.full) for n in range(410, 490, 10))],
)
def test_graphs_for_cuda(cuda, seeds):
    """In a new process, since the fuzzer forks, and this one may have used CUDA."""
    arguments = [sys.executable, "-m", "fuzzer", seeds, "--option", "target=cuda", "--no-shrink"]
    subprocess.run(arguments, cwd=Path(__file__).parent, check=True)


@pytest.mark.full
@pytest.mark.parametrize("first", [500, 510])
def test_nvrtc_builds_graphs(monkeypatch, first):
    """The stand-in's compiler forgives some of what NVRTC does not, and has no limit on shared memory."""
    monkeypatch.setenv("PLIANT_NVRTC", str(REAL_NVRTC))
    for seed in range(first, first + 10):
        assert pliant.compile(make_case(seed).model(), target="cuda").outputs


def test_the_verifier_lets_a_sum_of_no_terms_read_anything():
    model = parse(18, '(float[n] a, float[0,m,k] b) => (y) { y = Einsum<equation = "a,zya->a">(a, b) }')
    feed = {"a": np.ones(1, "f4"), "b": np.ones((0, 2, 5), "f4")}
    _, [[y]] = interpret(SETUP.interpreter, model, "imported", [feed])
    assert y.tolist() == [0] * 5


def test_a_wrong_node_is_found_and_isolated():
    def additions(case):
        nodes = filter(case.is_computed, case.tensors())
        return [
            x for x in nodes if x.node.op_type == "Add" and x.operands[1].values[0].any() and x.values[0].size
        ]

    case = next(case for case in map(make_case, range(100)) if len(case.tensors()) > 12 and additions(case))
    wrong = additions(case)[0]
    wrong.node.op_type = "Sub"
    case = replace(case, outputs=tuple({*case.outputs, wrong}))

    def fault_of(case):
        return fault_in(check_graphs, case, SETUP, 0)

    small, fault = shrink(case, fault_of(case), fault_of)
    assert [node.op_type for node in small.model().graph.node] == ["Sub"]
    assert len(small.runs) == 1 and "are wrong" in str(fault)


def test_wrong_code_is_found(tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text(
        '#!/bin/sh\nfor unit in unit*.c; do sed -i "s/= begin;/= end;/" $unit; done\nexec cc "$@"\n'
    )
    compiler.chmod(0o755)
    assert fault_in(check_compiled, make_case(1), replace(SETUP, compilers=(str(compiler),)), 1)
