"""Exported programs: each is compiled once, and compared with eager PyTorch at several sizes."""

import re
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import pliant
from conftest import ROOT
from torch_testing import PROGRAMS, Function, archive, refusal, rows_program, with_free_rows

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("seeded_torch")]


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


@pytest.mark.parametrize(
    "share",
    [
        lambda y: torch.einsum("ij->ji", y),
        lambda y: torch.einsum("ii ->i", y.view(-1, 2, 2)[0]),
        lambda y: torch.broadcast_tensors(y, y.expand(1, -1, -1))[0],
        lambda y: y[:].resize_(4),
    ],
)
def test_a_write_that_cannot_be_followed_is_refused(share):
    def to_source(x):
        y = x + 1
        shared = share(y)
        y.neg_()
        return shared

    assert "clone the tensor first" in refusal(rows_program(to_source))
    assert "clone the tensor first" in refusal(rows_program(lambda x: share(x).neg_()))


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


def test_a_scale_may_be_too_small_to_change_a_size():
    def enlarge(x):
        return [
            F.interpolate(x[None, None], scale_factor=1.125, mode=mode, antialias=antialias)
            for mode in ("bilinear", "bicubic")
            for antialias in (False, True)
        ]

    model = pliant.compile(rows_program(enlarge))
    for x in torch.randn(7, 4), torch.randn(9, 4):
        assert_close(model(x), enlarge(x), rtol=1e-5, atol=1e-5)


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


def test_a_shift_that_a_size_cannot_hold_is_refused():
    x = torch.arange(7)
    largest = Function(lambda x: x.roll(2**46 - 1))
    assert pliant.compile(torch.export.export(largest, (x,)))(x).equal(largest(x))
    with pytest.raises(pliant.CompileError, match="a shift must be less than"):
        pliant.compile(torch.export.export(Function(lambda x: x.roll(2**46 + 2)), (x,)))


def test_only_pythons_indexing_counts_from_the_end():
    def both(x, near, far):
        return x[near] + x.index_select(0, far)

    x, first, last = torch.arange(3.0), torch.tensor([0]), torch.tensor([-1])
    model = pliant.compile(torch.export.export(Function(both), (x, last, first)))
    assert model(x, last, first) == 2
    with pytest.raises(pliant.RunError, match="index -1 must not be negative"):
        model(x, first, last)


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


@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("rows", [(), (3,)])
def test_a_search_in_sorted_sequences_of_any_length(rows, right):
    def inputs(length, count):
        x = torch.randint(-1, 51, (*rows, count)).float()
        return torch.randint(50, (*rows, length)).float().sort().values, x.where(x != 7, torch.nan)

    def search(sequence, x):
        return torch.searchsorted(sequence, x, right=right)

    free = {len(rows): Dim.DYNAMIC}
    program = torch.export.export(Function(search), inputs(5, 6), dynamic_shapes=(free, free))
    model = pliant.compile(program)
    large = 300_000  # too many to compare each with all
    for length, count in (0, 4), (4, 0), (1, 9), (2, 9), (64, 200), (255, 200), (large, large):
        sequence, x = inputs(length, count)
        assert_close(model(sequence, x), search(sequence, x))
