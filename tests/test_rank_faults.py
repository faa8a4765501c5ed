"""Starting ranks as users do, and what happens when one of them goes wrong."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pliant
from conftest import BUILD, COMMAND
from ranks_testing import PATIENCE, WITHOUT_LEAKS, launch, mpirun

ROOT = Path(__file__).parent.parent
SUM = "input x: f32[n] y = all_reduce(x) output y"
CHECKED = """
    input x: f32[n]
    input at: i64[3]
    check at[0] == 0, "before: {}", at[0]
    a = all_gather(x, groups=[[0, 2], [1, 3]])
    size asked = at[1] + i64(a[0] * 0)
    check asked == 0, "between: {}", asked
    b = all_reduce(a, groups=[[0, 1], [2, 3]])
    check at[2] + i64(b[0] * 0) == 0, "after: {}", at[2]
    output b"""


def ones(size):
    return np.ones(size, np.float32)


def but_one(rank, **changes):
    return [{"x": ones(2), "at": np.zeros(3, np.int64)} | (changes if k == rank else {}) for k in range(4)]


def test_one_ranks_failure_is_everyones_and_the_next_run_works(ranks):
    faults = {
        "rank 3: line 4: before: 7": but_one(3, at=np.array([7, 0, 0])),
        "rank 0: line 7: between: 8": but_one(0, at=np.array([0, 8, 0])),
        "rank 2: line 9: after: 9": but_one(2, at=np.array([0, 0, 9])),
        "rank 1: input 'x' has the wrong rank": but_one(1, x=ones((2, 2))),
        "rank 1: input 'at' is missing": but_one(1, at=None),
        "rank 2: input 'x' is missing": but_one(2, x="no tensor"),
        "rank 0: input 'x' is missing": but_one(0, y=ones(2)),
        "node 'a' (line 5): sizes disagree between ranks: rank 1 has [2], but rank 3 has [5]": but_one(
            3, x=ones(5)
        ),
    }
    results = ranks.run(CHECKED, [feeds for fault in faults.values() for feeds in (fault, but_one(None))])
    for message, failed, passed in zip(faults, results[::2], results[1::2], strict=True):
        # Where Python refused an argument, that rank has Python's own words.
        assert sum(error.startswith(message) for error in failed) >= 4 - message.endswith("'x' is missing"), (
            failed
        )
        assert all(isinstance(error, str) for error in failed)
        assert [outputs[0].tolist() for outputs in passed] == [[2] * 4] * 4


def test_shapes_with_equally_many_elements_still_disagree(ranks):
    feeds = [{"x": ones(shape)} for shape in ((2, 3), (2, 3), (3, 2))]
    (errors,) = ranks.run("input x: f32[m, n] y = all_reduce(x) output y", [feeds])
    assert all(error.endswith("rank 0 has [2, 3], but rank 2 has [3, 2]") for error in errors)


def test_ranks_that_take_different_paths(ranks):
    text = "input x: f32[1] loop t < i64(x[0]) carry y: f32[1] = x { z = all_reduce(y) yield z } output y"
    apart, together = ranks.run(
        text, [[{"x": ones(1) * count} for count in counts] for counts in ((2, 1), (2, 2))]
    )
    assert all("rank 0 is at exchange 0, but rank 1 has finished" in error for error in apart)
    assert [y.tolist() for (y,) in together] == [[8], [8]]


def test_a_rank_that_runs_out_of_memory_does_not_start_over_alone(ranks):
    text = "input x: f32[n] a = all_gather(x) b[i < 2*n] = a[i] + 1 c = all_gather(b) output c"
    path = ranks.compile(text, 2)
    runs = [[{"x": ones(size)}] * 2 for size in (1000, 100_000, 1000)]
    first, refused, again = ranks.serve([path] * 2, runs, memory_limit=[None, 1 << 20])
    assert all(re.match("rank 1: .* the memory limit is 1048576", error) for error in refused)
    assert all(np.array_equal(c, ones(4000) * 2) for (c,) in first + again)


def test_loading_is_refused_on_all_ranks(ranks):
    two, other, three = (
        ranks.compile(SUM, 2),
        ranks.compile(SUM.replace("x)", "x, op=max)"), 2),
        ranks.compile(SUM, 3),
    )
    damaged = two.with_suffix(".damaged")
    damaged.write_bytes(two.read_bytes().replace(b"all_gather", b"all_gathex"))
    for paths, message in [
        ([two] * 3, "compiled for 2 ranks, but there are 3; start it with mpirun -n 2"),
        ([two], "compiled for 2 ranks, but there is 1"),
        ([two, three], "rank 1: the model was compiled for 3 ranks, but there are 2"),
        ([two, other], "rank 0 and rank 1 hold different files"),
        ([two, damaged], "rank 1: the file is damaged"),
    ]:
        (errors,) = ranks.serve(paths, [[{"x": ones(1)}] * len(paths)])
        assert all(message in error for error in errors), errors


@pytest.fixture(scope="module")
def summing(tmp_path_factory):
    """Compiled and saved by a process that is no rank, and so never loads MPI."""
    path = tmp_path_factory.mktemp("sum") / "sum.pliant"
    model = pliant.compile(SUM.encode(), ranks=2)
    assert model.ranks == 2 and "ranks: 2\n" in model.describe() and "<html" in model.describe(html=True)
    model.save(path)
    assert "libmpi" not in Path("/proc/self/maps").read_text()
    for rank in range(2):
        np.save(path.with_name(f"x{rank}.npy"), ones(50_000) + rank)
    return path


def run_summing(summing, out, x="x{rank}.npy"):
    return [COMMAND, "run", summing, f"x={summing.with_name(x)}", "-o", out]


def test_the_command_writes_once_unless_the_folder_names_the_rank(summing, tmp_path):
    job = launch(2, *WITHOUT_LEAKS, *run_summing(summing, tmp_path))
    assert (job.returncode, job.stdout.count("y.npy")) == (0, 1), job.stderr
    assert np.array_equal(np.load(tmp_path / "y.npy"), ones(50_000) * 3)


def test_a_rank_that_quits_ends_the_job(summing, tmp_path):
    np.save(summing.with_name("only0.npy"), ones(3))
    job = launch(2, *WITHOUT_LEAKS, *run_summing(summing, tmp_path, "only{rank}.npy"))
    assert job.returncode and "only1.npy" in job.stderr and not list(tmp_path.iterdir())


def test_a_killed_rank_ends_the_job(summing):
    program = """if True:
        import os, sys, numpy, pliant
        model = pliant.load(sys.argv[1])
        for run in range(3):
            if run == 1 and model.rank == 1:
                os.kill(os.getpid(), 9)
            print(run, model(numpy.ones(1, "f4")), flush=True)"""
    job = launch(2, sys.executable, "-c", program, summing)
    assert job.returncode and "0 [2.]" in job.stdout and "1 [2.]" not in job.stdout


@pytest.mark.full
def test_a_run_that_meets_another_threads_fails_on_all_ranks(summing):
    # Rank 1 is late, so rank 0's first run is still waiting when its second begins.
    program = """if True:
        import sys, time, numpy, pliant
        from concurrent.futures import ThreadPoolExecutor
        model = pliant.load(sys.argv[1])
        with ThreadPoolExecutor(2 - model.rank) as pool:
            time.sleep(2 * model.rank)
            runs = [pool.submit(model, numpy.ones(1, "f4")) for _ in range(2)]
        print(sorted(str(run.exception() or run.result()) for run in runs))"""
    job = launch(2, sys.executable, "-c", program, summing)
    assert job.stdout.count("['[2.]', 'rank 0: two threads ran the model at once") == 2, job.stderr


@pytest.fixture
def two_hosts():
    """Two network namespaces of this test's own, with a cable between them and to nothing else."""
    names = [f"pliant{os.getpid()}{end}" for end in "ab"]
    if (
        not shutil.which("ip")
        or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode
    ):
        pytest.skip("making a network namespace needs iproute2 and the privilege")
    try:
        lines = [
            f"netns add {names[1]}",
            f"-n {names[0]} link add cable type veth peer name cable netns {names[1]}",
        ]
        for k, name in enumerate(names):
            lines += [f"-n {name} address add 192.0.2.{k + 1}/24 dev cable"]
            lines += [f"-n {name} link set {link} up" for link in ("cable", "lo")]
        for line in lines:
            subprocess.run(["ip", *line.split()], check=True)
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def test_two_hosts_over_tcp(summing, two_hosts, tmp_path):
    # It stands in for ssh, by which mpirun starts its daemon on the other host.
    agent = tmp_path / "agent"
    agent.write_text(f'#!/bin/sh\nshift\nTMPDIR={tmp_path} exec ip netns exec {two_hosts[1]} sh -c "$*"\n')
    agent.chmod(0o700)
    options = ["--host", "192.0.2.1,192.0.2.2", "--mca", "plm_rsh_agent", agent]
    line = mpirun(2, *options, *WITHOUT_LEAKS, *run_summing(summing, tmp_path / "{rank}"), btl="self,tcp")
    subprocess.run(["ip", "netns", "exec", two_hosts[0], *line], check=True, timeout=PATIENCE)
    for rank in range(2):
        assert np.array_equal(np.load(tmp_path / f"{rank}/y.npy"), ones(50_000) * 3)
    sent = subprocess.check_output(
        ["ip", "netns", "exec", two_hosts[1], "cat", "/sys/class/net/cable/statistics/tx_bytes"]
    )
    assert int(sent) > 4 * 50_000


def example(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/ranks.md").read_text(), re.DOTALL)[1]


def test_the_manuals_python_example(tmp_path):
    (tmp_path / "mean.txt").write_text(example("pliant"))
    job = launch(2, sys.executable, "-c", example("python"), cwd=tmp_path)
    assert (job.returncode, sorted(job.stdout.splitlines())) == (0, ["0 [-0.5 -0.5]", "1 [0.5 0.5]"]), (
        job.stderr
    )


def test_the_manuals_c_example(tmp_path):
    (tmp_path / "host.c").write_text(example("c"))
    pliant.compile(example("pliant").encode(), ranks=2).save(tmp_path / "mean.pliant")
    build = ["mpicc", "-Wall", "-Werror", f"-I{ROOT}/include", "host.c", BUILD / "libpliant_runtime.a", "-lm"]
    subprocess.run(build, cwd=tmp_path, check=True)
    job = launch(4, "./a.out", cwd=tmp_path)
    assert (job.returncode, sorted(job.stdout.splitlines())) == (0, ["0 -1", "1 -1", "2 1", "3 1"]), (
        job.stderr
    )
