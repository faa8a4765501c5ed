"""Exported programs: each is compiled once, and compared with eager PyTorch at several sizes."""

import copy
import io
import json
import math
import pkgutil
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import pliant
from pliant.backend import backend

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def archive(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return file.getvalue()


def with_free_rows(module, rows=5, dtype=None):
    return torch.export.export(
        module, (torch.randn(rows, 4, dtype=dtype),), dynamic_shapes=({0: Dim.DYNAMIC},)
    )


def rows_program(function, rows=5):
    return with_free_rows(Function(function), rows)


def refusal(source):
    with pytest.raises(pliant.CompileError) as caught:
        pliant.compile(source, emit="graph")
    return str(caught.value)


def write_to_slice(x):
    y = x.clone()
    column = y[:, 1]
    y[:, 1:3] *= 2
    y.t()[0].add_(column)
    y[:, ::2].neg_()
    return y, column


def write_to_copies(x):
    y = x + 1
    y.t().reshape(-1).zero_()
    y.t().contiguous().zero_()
    y.double().zero_()
    y.reshape(-1).mul_(2)
    y.contiguous().float().add_(1)
    return y


def write_by_index(x):
    y = x.clone()
    y[y < 0] = 0.5
    y[:, [3, 0]] += x[:, :2]
    y[x[:, 0] > 0] *= 3
    return y


def without_gradients(x):
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        y = x * 2
        y += 1
    return y


def masked_attention(x):
    mask = (x[:, 0] > 0)[:, None] & (x[:, 1] > -1)[None, :]
    return F.scaled_dot_product_attention(x[None, None], x[None, None], x[None, None], mask)


def count_positive(x):
    count = (x > 0).sum().item()
    torch._check(count >= 0)
    return torch.arange(count + 1) * count


def halve_until_small(x):
    return torch.while_loop(
        lambda steps, y: y.abs().sum() > 1, lambda steps, y: (steps + 1, y / 2), (torch.tensor(0), x)
    )


def promotions(x):
    whole, half = (x * 9).to(torch.int32), x.half()
    return (
        whole + 2.5,
        whole / 2,
        whole * torch.tensor(3),
        whole.to(torch.uint8) + whole.to(torch.int8),
        half * torch.tensor(2.0, dtype=torch.float64),
        half + x.bfloat16(),
        (x > 0) + (x > 1),
        (x > 0) * 2,
        whole > 0.5,
        (x > 0).sum(1),
        whole.sqrt(),
    )


PROGRAMS = {
    "floor_divide": lambda x: (x // 0.3, (x * 9).long() // -4, (x * 9).long() % -4, x.fmod(0.3)),
    "cat_skips_empty": lambda x: torch.cat([torch.empty(0), x, x.long()], 1),
    "sizes_as_numbers": lambda x: (
        x / math.sqrt(2) * (x.shape[0] / 3) ** 0.5,
        x.shape[0] // 2,
        x.numel() > 9,
    ),
    "masked_select": lambda x: (x[x > 0], torch.where(x > 1), x[x[:, 0] > 0].sum(0)),
    "cond": lambda x: torch.cond(x.sum() > 0, lambda y: y.exp(), lambda y: y.flip(1) - 1, (x,)),
    **{
        function.__name__: function
        for function in (
            write_to_slice,
            write_to_copies,
            write_by_index,
            without_gradients,
            masked_attention,
            count_positive,
            halve_until_small,
            promotions,
        )
    },
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_file_matches_eager_at_every_size(name):
    function = PROGRAMS[name]
    model = pliant.compile(archive(rows_program(function)))
    for rows in (0, 1, 2, 3, 7, 40):
        x = torch.randn(rows, 4)
        want = [torch.as_tensor(leaf) for leaf in torch.utils._pytree.tree_leaves(function(x))]
        if name == "write_to_copies" and rows < 2:
            continue  # eager copies nothing when a transpose changes no order, but the program was traced to
        assert_close(model.run({"x": x}), want, equal_nan=True)


def test_whole_tens_of_three_elements_are_none():
    def tens(x):
        return x.reshape(-1)[: x.numel() // 10 * 10].reshape(-1, 10)

    program = torch.export.export(Function(tens), (torch.randn(3),), dynamic_shapes=({0: Dim.AUTO},))
    assert pliant.compile(program)(torch.randn(3)).shape == (0, 10)


def test_columns_fold_back_into_images_of_any_batch():
    def fold(x):
        return F.fold(x[:, :, None] * torch.arange(12.0), (4, 5), (2, 2), padding=(1, 0), stride=(2, 1))

    model = pliant.compile(archive(rows_program(fold)))
    for x in torch.randn(1, 4), torch.randn(3, 4):
        assert_close(model(x), fold(x))


def test_random_ops_have_their_distributions():
    def draw(x):
        return torch.rand_like(x), torch.randn(x.shape), torch.randperm(x.shape[0])

    uniform, normal, order = pliant.compile(rows_program(draw))(torch.empty(5000, 4))
    moments = [*torch.var_mean(uniform), *torch.var_mean(normal)]
    assert_close(torch.stack(moments), torch.tensor([1 / 12, 0.5, 1, 0]), rtol=0.05, atol=0.03)
    assert sorted(order.tolist()) == list(range(5000)) != order.tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_weights_keep_their_strides_offsets_and_type(dtype):
    module = nn.Sequential(nn.Linear(4, 6), nn.Linear(6, 4), nn.Linear(4, 3)).to(dtype)
    whole = torch.randn(7, 4, dtype=dtype)
    module[0].weight, module[1].weight = nn.Parameter(whole[1:]), nn.Parameter(whole[:6].t())
    model = pliant.compile(archive(with_free_rows(module, dtype=dtype)))
    x = torch.randn(5, 4, dtype=dtype)
    assert_close(model(x), module(x), rtol=4 * torch.finfo(dtype).eps, atol=16 * torch.finfo(dtype).eps)


# Structure and state.


def test_arguments_and_results_keep_their_structure():
    def nested(x, parts, count, mode, *, scale):
        return {"sum": x + parts["a"][0] * scale, "rest": [None, mode, (count * 2, parts["b"][:count])]}

    def arguments(rows, count):
        return torch.randn(rows), {"a": [torch.randn(rows)], "b": torch.randn(9)}, count, "fast"

    rows = {0: Dim("rows")}
    sizes = rows, {"a": [rows], "b": None}, Dim.DYNAMIC, None, None
    scale = torch.tensor(2.0)
    model = pliant.compile(
        torch.export.export(Function(nested), arguments(3, 4), {"scale": scale}, dynamic_shapes=sizes)
    )
    x, parts, count, mode = arguments(6, 5)
    want = nested(x, parts, count, mode, scale=scale)
    for got in (
        model(x, parts, count, mode, scale=scale),
        model(x, parts, scale=scale, mode=mode, count=count),
    ):
        assert got["rest"][:2] == [None, "fast"]
        assert_close((got["sum"], got["rest"][2]), (want["sum"], want["rest"][2]))
    with pytest.raises(pliant.InputError, match="exported as 'fast', but is 'slow'"):
        model(x, parts, count, "slow", scale=scale)
    with pytest.raises(pliant.InputError, match="structure"):
        model(x, [x, x], count, mode, scale=scale)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(4))
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        self.total[1:] += x.sum(0)[1:]
        x.mul_(2)
        return self.norm(x) + self.total


@pytest.mark.parametrize("functional", [False, True])
def test_inputs_and_buffers_are_mutated(functional):
    module = Counter()
    program = with_free_rows(copy.deepcopy(module))
    program = program.run_decompositions() if functional else program
    model = pliant.compile(program)
    assert {"x.updated", "total.updated", "norm.running_var.updated"} < {port.name for port in model.outputs}
    for rows in (2, 5, 9):
        ours = torch.randn(rows, 4)
        theirs = ours.clone()
        assert_close(model(ours), module(theirs), rtol=1e-4, atol=1e-4)
        assert_close(ours, theirs)
    assert_close(dict(program.state_dict), dict(module.state_dict()))


# Where a program is valid.


def even_rows(x):
    return x + 1 if x.shape[0] % 2 == 0 else x - 1


def scaled_rows(x):
    return x + 1 if math.floor(x.shape[0] * 0.75) > 3 else x - 1


@pytest.mark.parametrize(
    ("function", "size"),
    [
        (torch.neg, Dim("rows", min=2, max=9)),
        (torch.neg, Dim("rows", min=4)),
        (even_rows, Dim.AUTO),
        (scaled_rows, Dim.AUTO),
        (lambda x: x[:4] + x[-4:], Dim.AUTO),
        (lambda x: x.chunk(3)[2], Dim.AUTO),
    ],
)
def test_sizes_are_refused_where_pytorch_refuses_them(function, size):
    module = Function(lambda x: function(x))
    program = torch.export.export(module, (torch.randn(6, 2),), dynamic_shapes=({0: size},))
    model, oracle, refused = pliant.compile(program), program.module(), 0
    for rows in range(13):
        x = torch.randn(rows, 2)
        try:
            want = oracle(x)
        except (AssertionError, RuntimeError, IndexError, ZeroDivisionError):
            refused += 1
            with pytest.raises(pliant.Error):
                model(x)
        else:
            assert_close(model(x), want)
    assert 0 < refused < 13


def test_a_derived_size_must_have_its_form():
    sizes = ({0: 2 * Dim("half", max=5) + 1},)
    model = pliant.compile(torch.export.export(nn.ReLU(), (torch.ones(7),), dynamic_shapes=sizes))
    assert [model(torch.ones(size)).sum() for size in (1, 3, 11)] == [1, 3, 11]
    for size in (0, 4, 13):
        with pytest.raises(pliant.Error):
            model(torch.ones(size))


def test_the_traced_range_is_shown_beside_the_accepted_one():
    free = ({0: torch.export.Dim("rows", min=2, max=512)},)
    model = pliant.compile(torch.export.export(torch.nn.ReLU(), (torch.ones(4, 3),), dynamic_shapes=free))
    assert "0..512, traced from 2" in model.describe()
    assert model(torch.ones(0, 3)).shape == (0, 3)


def test_a_failed_guard_is_quoted():
    model = pliant.compile(rows_program(even_rows, rows=6))
    with pytest.raises(pliant.RunError, match=r"the guard .*L\['x'\].size\(\)\[0\] % 2"):
        model(torch.randn(3, 4))


def test_only_pythons_indexing_counts_from_the_end():
    def both(x, near, far):
        return x[near] + x.index_select(0, far)

    x, first, last = torch.arange(3.0), torch.tensor([0]), torch.tensor([-1])
    model = pliant.compile(torch.export.export(Function(both), (x, last, first)))
    assert model(x, last, first) == 2
    with pytest.raises(pliant.RunError, match="index -1 must not be negative"):
        model(x, first, last)


def test_assertions_on_data_are_checked():
    def few_positive(x):
        count = (x > 0).sum().item()
        torch._check(count <= 3)
        return x * count

    model = pliant.compile(rows_program(few_positive))
    assert_close(model(-torch.ones(2, 4)), torch.zeros(2, 4))
    with pytest.raises(pliant.RunError, match="assertion"):
        model(torch.ones(2, 4))


# Files.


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


# torch.compile.


def test_the_backend_serves_every_size_and_follows_changed_weights():
    module = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.LayerNorm(8))

    def function(x):
        y = module(x).t() * torch.tensor(2.0) + x.shape[0]
        torch._dynamo.graph_break()
        return y.t().view(-1)

    compiled = torch.compile(function, backend=backend, dynamic=True)
    with torch.no_grad():
        for rows in (5, 2, 9, 0):
            x = torch.randn(rows, 4)
            assert_close(compiled(x), function(x), rtol=1e-4, atol=1e-4)
            module[0].weight.add_(torch.randn(8, 4))


@pytest.mark.full
def test_the_backend_computes_gradients():
    module = nn.Sequential(
        nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2),
        nn.GroupNorm(2, 6),
        nn.ConvTranspose2d(6, 4, 3, stride=2, padding=1, output_padding=1, dilation=2),
        nn.MaxPool2d(2, 1),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.AdaptiveAvgPool2d((3, 4)),
        nn.LayerNorm(4),
        nn.Tanh(),
        nn.Linear(4, 1),
    )
    x = torch.randn(2, 4, 10, 12)
    got = torch.autograd.grad(torch.compile(module, backend=backend)(x).sum(), module.parameters())
    assert_close(got, torch.autograd.grad(module(x).sum(), module.parameters()), rtol=1e-3, atol=1e-3)


def test_the_backend_refuses_to_draw_the_same_numbers_on_every_call():
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="ignore PyTorch's generator"):
        torch.compile(lambda x: x + torch.rand_like(x), backend=backend)(torch.ones(3))


def test_the_entry_point_names_the_backend():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert pkgutil.resolve_name(project["entry-points"]["torch_dynamo_backends"]["pliant"]) is backend


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(), re.DOTALL)[1], names)
    x = torch.randn(3, 4)
    assert names["y"].shape == (0, 8)
    assert_close(names["flat"](x), names["module"](x))


def test_pytorch_is_imported_only_when_it_is_used():
    subprocess.run(
        [sys.executable, "-c", "import pliant, sys; assert 'torch' not in sys.modules"], check=True
    )
