"""Points the tests at a build folder: PLIANT_BUILD, by default `build`.

PLIANT_COMMAND names another `pliant` command to test, such as one built with sanitizers.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import targets

ROOT = Path(__file__).parent.parent
BUILD = Path(os.environ.get("PLIANT_BUILD", ROOT / "build")).resolve()
COMMAND = Path(os.environ.get("PLIANT_COMMAND", BUILD / "pliant")).resolve()

os.environ["PLIANT_BUILD"] = str(BUILD)  # for processes that start in another folder
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(BUILD / "python"), os.getenv("PYTHONPATH")]))
# By default a sanitizer's report ends the command with 1, just as a refusal does.
os.environ["ASAN_OPTIONS"] = "exitcode=99:allocator_may_return_null=1"
os.environ["UBSAN_OPTIONS"] = "exitcode=99:print_stacktrace=1"


def shell(*arguments, **options):
    """What a command prints, which must succeed."""
    process = subprocess.run([*map(str, arguments)], capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def pytest_addoption(parser):
    targets.add_options(parser)


def pytest_ignore_collect(collection_path, config):
    return targets.is_irrelevant(config, collection_path) or None


@pytest.hookimpl(tryfirst=True)  # before -m looks at the marks
def pytest_collection_modifyitems(config, items):
    targets.select(config, items)


@pytest.fixture
def cuda(request, monkeypatch):
    if request.config.getoption("gpu"):
        targets.use_wheels(monkeypatch)
    else:
        targets.use_stand_in(BUILD / "stand-in", monkeypatch)


@pytest.fixture
def gpu(cuda):
    """PyTorch, for the tests that only run with --gpu."""
    import torch

    return torch


@pytest.fixture
def seeded_torch():
    import torch

    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"])
def target(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return request.param


@pytest.fixture(scope="session")
def build_folder():
    return BUILD


@pytest.fixture(scope="session")
def prefix(tmp_path_factory, build_folder):
    """Where the build is installed."""
    prefix = tmp_path_factory.mktemp("prefix")
    shell("cmake", "--install", build_folder, "--prefix", prefix)
    return prefix


@pytest.fixture(scope="session")
def libraries(prefix):
    return next(prefix.rglob("libpliant.a")).parent


@pytest.fixture(scope="session")
def command():
    """Runs `pliant` with the given arguments, checks its exit status, and returns the finished process."""

    def run(*arguments, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        process = subprocess.run([COMMAND, *map(str, arguments)], **options)
        assert process.returncode == status, process.stderr
        return process

    return run


@pytest.fixture(scope="session")
def ranks(tmp_path_factory):
    from ranks_testing import started_ranks

    with started_ranks(tmp_path_factory.mktemp("ranks")) as started:
        yield started
