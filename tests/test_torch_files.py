"""What is read from a .pt2 file, and how a damaged or unusable one is refused."""

import io
import json
import re
import zipfile

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import pliant
from torch_testing import (
    archive,
    refusal,
    rows_program,
    with_free_rows,
    without_checksums,
    write_by_index,
    write_to_slice,
)

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("seeded_torch")]


def test_the_command_needs_no_python(command, tmp_path):
    torch.export.save(rows_program(lambda x: x.relu().sum(1)), tmp_path / "model.pt2")
    command(
        "compile",
        tmp_path / "model.pt2",
        "--dim",
        "x[0]=..8",
        "--output",
        "relu",
        "-o",
        tmp_path / "m.pliant",
    )
    assert "x[0]: 0..8" in command("show", tmp_path / "m.pliant").stdout
    x = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)
    np.save(tmp_path / "x.npy", x)
    command("run", tmp_path / "m.pliant", f"x={tmp_path / 'x.npy'}", "-o", tmp_path)
    assert np.array_equal(np.load(tmp_path / "relu.npy"), np.maximum(x, 0))


def test_missing_ops_are_listed_for_a_file_and_decomposed_in_python():
    def function(x):
        return torch.xlogy(x, x.abs()) + torch.xlogy(x, 2) + F.softshrink(x)

    program = rows_program(function)
    message = refusal(archive(program))
    assert "aten.xlogy.Tensor, aten.xlogy.Scalar_Other, aten.softshrink.default" in message
    assert "pliant.compile(torch.export.load(path))" in message
    x = torch.randn(7, 4)
    assert_close(pliant.compile(torch.export.load(io.BytesIO(archive(program))))(x), function(x))
    assert "linalg_qr" in refusal(rows_program(lambda x: torch.linalg.qr(x[:4])[0]))


def rewritten(contents, change, compression=zipfile.ZIP_STORED):
    """`change` edits a dict of the entries, in which those of JSON are parsed."""
    with zipfile.ZipFile(io.BytesIO(contents)) as old:
        entries = {name.partition("/")[2]: old.read(name) for name in old.namelist()}
    entries = {name: json.loads(data) if name.endswith(".json") else data for name, data in entries.items()}
    change(entries)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as new:
        for name, data in entries.items():
            new.writestr(f"any name/{name}", data if isinstance(data, bytes) else json.dumps(data))
    return file.getvalue()


def test_contiguity_is_that_of_the_traced_memory():
    def ask(x):
        image = x.expand(2, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        tensors = x, x.t(), x[:, ::2], x[:1, :3], x[:0, ::2], image
        orders = torch.contiguous_format, torch.channels_last, torch.channels_last_3d
        return [torch.ops.aten.sym_is_contiguous(y, order) for y in tensors for order in orders]

    names = []

    # Tracing knows the answers, and so leaves the nodes without results.
    def name_results(entries):
        for node in entries["models/model.json"]["graph_module"]["graph"]["nodes"]:
            if "sym_is_contiguous" in node["target"]:
                names.append(node["name"])
                node["outputs"] = [{"as_sym_bool": {"as_name": node["name"]}}]

    file = archive(rows_program(ask))
    for model in pliant.compile(file), pliant.compile(rewritten(file, name_results), output=names):
        for x in torch.randn(2, 4), torch.randn(7, 4):
            assert [answer.item() for answer in model.run({"x": x})] == ask(x)


def weight(entries):
    return entries["data/weights/model_weights_config.json"]["config"]["weight"]


@pytest.fixture(scope="module")
def linear_file():
    return archive(with_free_rows(nn.Linear(4, 3)))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda entries: weight(entries).update(use_pickle=True), "weight 'weight'.*never unpickles"),
        (
            lambda entries: entries.update({"data/weights/model.pt": b"\x80\2"}),
            "never unpickles.*2.9 or later",
        ),
        (lambda entries: entries.update({"data.pkl": b"\x80\2"}), "PyTorch checkpoint"),
        (lambda entries: entries.pop("models/model.json"), "older PyTorch"),
        (lambda entries: entries["models/model.json"]["schema_version"].update(major=9), "schema version 9"),
        (lambda entries: entries.update({"models/model.json": b"{"}), "not JSON"),
        (lambda entries: entries.update({"data/weights/weight_0": bytes(20)}), "reaches outside 5 elements"),
        (lambda entries: entries.update({"data/weights/weight_0": b""}), "meta device"),
        (lambda entries: weight(entries)["tensor_meta"].update(dtype=10), "complex numbers"),
    ],
)
def test_an_unusable_archive_is_refused(linear_file, change, words):
    with pytest.raises(pliant.CompileError, match=words):
        pliant.compile(rewritten(linear_file, change))


def test_truncated_and_compressed_archives_are_refused(linear_file):
    assert "compressed" in refusal(rewritten(linear_file, lambda entries: None, zipfile.ZIP_DEFLATED))
    for length in range(4, len(linear_file) - 22, 97):
        assert re.search("truncated|zip archive|checkpoint", refusal(linear_file[:length]))


@pytest.mark.parametrize("name", ["data/weights/weight_0", "models/model.json"])
def test_a_flipped_bit_is_refused(linear_file, name):
    with zipfile.ZipFile(io.BytesIO(linear_file)) as entries:
        contents = entries.read(f"archive/{name}")
    damaged = bytearray(linear_file)
    damaged[linear_file.index(contents) + len(contents) - 1] ^= 1
    assert f"'{name}' does not match its checksum" in refusal(bytes(damaged))


def test_an_archive_may_have_no_checksums(linear_file):
    file = without_checksums(linear_file)
    assert {entry.CRC for entry in zipfile.ZipFile(io.BytesIO(file)).infolist()} == {0}
    assert pliant.compile(file, emit="graph") == pliant.compile(linear_file, emit="graph")


def set_argument(entries, name, argument):
    node = entries["models/model.json"]["graph_module"]["graph"]["nodes"][-1]
    node["inputs"] = [given for given in node["inputs"] if given["name"] != name]
    node["inputs"].append({"name": name, "arg": argument})


@pytest.mark.parametrize(
    ("function", "name", "argument", "words"),
    [
        (lambda x: torch.einsum("ij->", x), "tensors", {"as_tensors": []}, "'tensors' must not be empty"),
        (lambda x: F.max_pool1d(x, 2), "rank", {"as_int": 2**31 - 1}, "'rank' must be from 1 to 3"),
    ],
)
def test_an_argument_that_pytorch_never_writes_is_refused(function, name, argument, words):
    file = rewritten(archive(rows_program(function)), lambda entries: set_argument(entries, name, argument))
    with pytest.raises(pliant.CompileError, match=words):
        pliant.compile(file, emit="graph")


def test_a_branch_without_its_traced_shapes_is_refused():
    def forget(entries):
        cond = entries["models/model.json"]["graph_module"]["graph"]["nodes"][-1]
        branch = cond["inputs"][1]["arg"]["as_graph"]["graph"]
        del branch["tensor_values"][branch["inputs"][0]["as_tensor"]["name"]]

    program = rows_program(lambda x: torch.cond(x.sum() > 0, lambda y: y.squeeze(1) + 1, torch.neg, (x,)))
    assert "'self' must be a tensor" in refusal(rewritten(archive(program), forget))


def places(document):
    for key, child in document.items() if isinstance(document, dict) else enumerate(document):
        if key != "metadata":
            yield document, key
            if isinstance(child, dict | list):
                yield from places(child)


def test_a_damaged_graph_is_an_error_and_never_a_crash():
    contents = archive(rows_program(lambda x: write_by_index(write_to_slice(x)[0]).softmax(0).split(2, 1)))
    random, statuses = np.random.default_rng(0), set()

    def damage(entries):
        found = list(places(entries["models/model.json"]["graph_module"]))
        parent, key = found[random.integers(len(found))]
        parent[key] = [None, -1, 7, 2**62, "x", [], {}, {"as_none": True}, {"as_int": 3}][random.integers(9)]

    for _ in range(200):
        try:
            pliant.compile(rewritten(contents, damage), emit="graph")
            statuses.add("compiled")
        except pliant.CompileError:
            statuses.add("refused")
    assert statuses == {"compiled", "refused"}
