"""When memory or the disk runs out, or a compile is killed, nothing is damaged and nothing piles up."""

import fcntl
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import pliant
from conftest import BUILD, COMMAND
from small_models import AFFINE, WEIGHTED, parse

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """Each test has its own cache, and its own place for temporary files."""
    monkeypatch.chdir(tmp_path)
    for variable, name in ("XDG_CACHE_HOME", "cache"), ("TMPDIR", "tmp"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(variable, str(tmp_path / name))
    onnx.save(parse(WEIGHTED), "model.onnx")


def temporaries():
    return sorted(Path().rglob("*.partial"))


def assert_works(path):
    assert pliant.load(path)(np.ones((1, 2), "f4")).tolist() == [[5, 7, 9]]


def linear_pt2():
    import torch

    torch.export.save(torch.export.export(torch.nn.Linear(2, 3), (torch.ones(1, 2),)), "model.pt2")
    return "model.pt2"


# In the plain build that is every allocation. Under the sanitizer each small object is an allocation too.
@pytest.mark.parametrize(
    ("folder", "trials"), [(BUILD, 10**6), pytest.param(COMMAND.parent, 50, marks=pytest.mark.full)]
)
@pytest.mark.parametrize(
    ("action", "model"),
    [
        ("source", "model.onnx"),
        ("source", FORMATS / "model.txt"),
        ("source", linear_pt2),
        ("compile", "model.onnx"),
        ("run", FORMATS / "version1.pliant"),
    ],
)
def test_each_allocation_fails_in_turn(folder, trials, action, model, command):
    path = model() if callable(model) else model
    process = subprocess.run([folder / "fail_allocations", action, path, str(trials)], capture_output=True)
    assert process.returncode == 0, process
    # Without memory, a folder cannot even be listed. The next compile removes what that left.
    age(temporaries())
    command("compile", "model.onnx", "-o", "out")
    assert temporaries() == []
    assert_works("out")


def age(paths):
    for path in paths:
        os.utime(path, (0, 0))


def on_a_small_disk(folder, kilobytes, script):
    """Runs a script for which, and for nothing else, `folder` is a file system of that size."""
    alone = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*alone, "true"]).returncode:
        pytest.skip("mounting needs user namespaces")
    script = f"mount -t tmpfs -o size={kilobytes}k none {folder} && {script}"
    return subprocess.run([*alone, "sh", "-c", script, COMMAND], capture_output=True, text=True)


def test_the_outputs_disk_is_full():
    os.mkdir("disk")
    script = 'echo old > disk/out; "$0" compile model.onnx -o disk/out; echo $?; ls -A disk; cat disk/out'
    process = on_a_small_disk("disk", 12, script)
    assert "cannot write disk/out: No space left on device" in process.stderr
    assert process.stdout.split() == ["1", "out", "old"]


def test_the_caches_disk_is_full():
    script = '"$0" compile model.onnx -o out; echo $?; ls -A cache/pliant'
    process = on_a_small_disk("cache", 4, f"head -c 4096 /dev/zero > cache/filler; {script}")
    assert (process.stdout.split(), process.stderr) == (["0"], "")
    assert_works("out")


def test_the_disk_to_build_on_fills_up_at_any_point(command):
    script = '"$0" compile model.onnx -o out; echo $?; ls -A tmp'
    too_small, enough = 0, 2048
    # The search spends its trials on the last steps, which the C compiler and the linker take.
    while enough - too_small > 4:
        kilobytes = (too_small + enough) // 2
        process = on_a_small_disk("tmp", kilobytes, f"rm -rf cache/pliant; {script}")
        if process.stdout == "0\n":
            enough = kilobytes
            assert_works("out")
            os.remove("out")
        else:
            too_small = kilobytes
            assert process.stdout == "1\n" and "No space left on device" in process.stderr
            assert not Path("out").exists()
    assert too_small > 0 and enough < 2048
    command("compile", "model.onnx", "-o", "out")
    assert_works("out")


def compiler_that(does, monkeypatch):
    Path("cc").write_text(f'#!/bin/sh\n{does}\nexec cc "$@"\n')
    Path("cc").chmod(0o755)
    monkeypatch.setenv("CC", str(Path("cc").resolve()))


def test_a_compiler_may_be_named_by_a_relative_path(command, monkeypatch):
    compiler_that(":", monkeypatch)
    monkeypatch.setenv("CC", "./cc")
    command("compile", "model.onnx", "-o", "out")
    assert_works("out")


@pytest.mark.parametrize("step", ["--version", "unit0.c", "model.so"])
def test_a_compile_is_killed_while_it_builds(command, monkeypatch, step):
    Path("out").write_text("old")
    compiler_that('case "$*" in *$DEADLY*) kill -9 $PPID; exit;; esac', monkeypatch)
    monkeypatch.setenv("DEADLY", step)
    command("compile", "model.onnx", "-o", "out", status=-signal.SIGKILL)
    assert Path("out").read_text() == "old" and len(temporaries()) == 1
    age(temporaries())
    monkeypatch.setenv("DEADLY", "nothing")
    command("compile", "model.onnx", "-o", "out")
    assert temporaries() == []
    assert_works("out")


def test_a_compile_is_killed_while_it_writes(command):
    Path("out").write_text("old")
    arguments = ["compile", "model.onnx", "--emit", "source", "-o", "out"]
    assert (
        subprocess.run(["prlimit", "--fsize=100", "--core=0", COMMAND, *arguments]).returncode
        == -signal.SIGXFSZ
    )
    assert Path("out").read_text() == "old" and len(temporaries()) == 1
    age(temporaries())
    command(*arguments)
    assert temporaries() == []


def test_temporaries_in_use_and_other_files_are_left_alone(command):
    in_use, recent = (Path(f"tmp/.pliant-{k:016x}.partial") for k in range(2))
    others = [Path("tmp/pliant-builds"), Path("tmp/.pliant-notes.partial")]
    for path in in_use, recent, *others:
        path.touch()
    age([in_use, *others])
    with in_use.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        command("compile", "model.onnx", "-o", "out")
    assert set(Path("tmp").iterdir()) == {in_use, recent, *others}


def test_a_compile_keeps_its_own_temporaries_however_long_it_takes(command, monkeypatch):
    another = f'env CC=cc "{COMMAND}" compile "{Path("model.onnx").resolve()}" -o /dev/null'
    compiler_that(f'case "$*" in *model.so*) touch -d 2000-01-01 .; {another};; esac', monkeypatch)
    command("compile", "model.onnx", "-o", "out")
    assert_works("out")


def test_a_c_compiler_that_dies_leaves_nothing_in_the_cache(command, monkeypatch):
    compiler_that(
        "for last; do :; done; case $last in *.o) echo half > $last; kill -9 $$;; esac", monkeypatch
    )
    assert "ended by signal 9" in command("compile", "model.onnx", "-o", "out", status=1).stderr
    assert list(Path("cache/pliant").iterdir()) == temporaries() == []


@pytest.mark.parametrize("damage", [lambda old: old[:-1], lambda old: b"", lambda old: b"X" + old[1:]])
def test_a_damaged_cache_entry_is_built_again(command, damage):
    command("compile", "model.onnx", "-o", "first")
    entries = {path: path.read_bytes() for path in Path("cache/pliant").iterdir()}
    for path, contents in entries.items():
        path.write_bytes(damage(contents))
    command("compile", "model.onnx", "-o", "second")
    assert Path("second").read_bytes() == Path("first").read_bytes()
    assert entries and entries == {path: path.read_bytes() for path in entries}


def test_concurrent_compiles_share_a_cache_and_an_output(command):
    onnx.save(parse(AFFINE), "other.onnx")

    def compile_(k):
        if k % 3 == 2:
            return pliant.compile("model.onnx").save("out")
        return command("compile", *[["model.onnx", "-o", "out"], ["other.onnx", "-o", f"other{k}"]][k % 3])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(compile_, range(12)))
    assert_works("out")
    assert len({path.read_bytes() for path in Path().glob("other[0-9]*")}) == 1
    assert temporaries() == []
    # The names of the entries are what bounds their number.
    assert all(re.fullmatch(r"\d{4}", name) and int(name) < 1024 for name in os.listdir("cache/pliant"))
