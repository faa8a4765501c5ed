"""The examples in the README and the manual run, and its links and its chart are current."""

import os
import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

import chart
import pliant
from conftest import COMMAND, ROOT, shell
from ranks_testing import WITHOUT_LEAKS, mpirun
from small_models import WEIGHTED, parse

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# The languages to run here. test_torch.py and test_rank_faults.py have the rest of the last two pages.
LANGUAGES = dict.fromkeys(PAGES, ("sh", "console", "python")) | {
    "cuda.md": (),
    "pytorch.md": ("sh",),
    "ranks.md": ("sh",),
}
# Of commands that work on the project itself, only the targets and files that they name are checked.
DEVELOPING = ("make", "cmake", "pip", "cd ", "python -m", "tools/", "build/", "LD_LIBRARY_PATH=")

ENCODER = """(int64[batch,seq] input_ids, int64[batch,seq] attention_mask) => (int64[batch,seq] y) {
    y = Mul(input_ids, attention_mask) }"""
DECODER = """(float[n] x, float[p] "past_key_values.0") => (float[n] logits, float[q] "present.0") {
    logits = Neg(x)  "present.0" = Concat<axis = 0>("past_key_values.0", x) }"""
PROJECTION = """(int64[n,2] input_ids) => (float[n,4] y) <float[2,4] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
    x = Cast<to = 1>(input_ids)  y = MatMul(x, w) }"""
SUM = "(float[n,2] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims = 0>(x, axes) }"


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def set_the_stage(page):
    """Writes the files that a page's examples take for granted, and returns their variables."""
    graph, names = WEIGHTED, {"x": ones(3, 2)}
    if page in ("README.md", "command.md"):
        graph, names = ENCODER, {"ids": ones(2, 5, dtype=np.int64), "mask": ones(2, 5, dtype=np.int64)}
    elif page == "state.md":
        onnx.save(parse(DECODER), "decoder.onnx")
        names = {"prompt": ones(4), "next_token": ones(1), "empty_cache": [ones(0)]}
    elif page == "text-form.md":
        Path("norm.txt").write_text(blocks(page, "pliant")[0][1])
        names |= {"gain": ones(2), "w": ones(2, 4)}
    elif page == "ranks.md":
        onnx.save(parse(PROJECTION), "gpt2.onnx")
        Path("mean.txt").write_text(blocks(page, "pliant")[0][1])
        names = {"ids": ones(3, 2, dtype=np.int64), "x0": ones(2), "x1": ones(2)}
    elif page == "onnx.md":
        names |= {"model": parse(SUM), "axes": np.array([1])}
    onnx.save(parse(graph), "model.onnx")
    pliant.compile("model.onnx").save("model.pliant")
    for name, value in names.items():
        if isinstance(value, np.ndarray):
            np.save(f"{name}.npy", value)
    return {"pliant": pliant, **names}


def check_names(line):
    words = shlex.split(line, comments=True)
    if words[0] == "make":
        targets = [word for word in words[1:] if re.fullmatch(r"[a-z-]+", word)] if "&&" not in words else []
        shell("make", "--dry-run", *targets, cwd=ROOT)
    assert all((ROOT / word).exists() for word in words if word.startswith("tools/")), line


def run_shell(text):
    for line in text.replace("\\\n", " ").splitlines():
        if line.startswith(DEVELOPING):
            check_names(line)
        elif line.startswith(("pliant prove", "pliant simplify")):
            assert shell("sh", "-c", line).strip() == line.rpartition("# ")[2]
        elif line.startswith("mpirun -n"):
            _, _, count, *command = shlex.split(line)
            shell(*mpirun(int(count), *WITHOUT_LEAKS, *command))
        else:
            shell("sh", "-c", line)


def run_console(text):
    for line, printed in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
        assert shell("sh", "-c", line) == printed


def run_python(text, names):
    """A comment that is only a string is the value of its line."""
    exec(re.sub(r'^(\S.*?)  # ("[^"]*")$', r"assert \1 == \2", text, flags=re.MULTILINE), names)


@pytest.fixture
def as_a_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(COMMAND.parent), prepend=os.pathsep)


def run_examples(page, *languages, **more_names):
    names = set_the_stage(page) | more_names
    for language, text in blocks(page, *languages):
        if language == "python":
            run_python(text, names)
        else:
            (run_shell if language == "sh" else run_console)(text)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, *LANGUAGES[page])])
def test_examples(as_a_user, libraries, monkeypatch, page):
    monkeypatch.setenv("PKG_CONFIG_PATH", str(libraries / "pkgconfig"))
    run_examples(page, *LANGUAGES[page])


def test_commands_for_cuda(as_a_user, cuda):
    run_examples("cuda.md", "sh")


def test_python_for_cuda(as_a_user, gpu):
    run_examples("cuda.md", "python", x=gpu.ones(3, 2))


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page].read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = PAGES[page].parent / (name or page)
        assert path.exists() and (not anchor or anchor in anchors(path)), f"{name}#{anchor}"


def test_the_chart_is_current():
    assert chart.CHART.read_text() == chart.draw(chart.read_bars(chart.PAGE.read_text())), (
        "run tools/chart.py"
    )
