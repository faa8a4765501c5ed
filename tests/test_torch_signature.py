"""How an exported program is called, what it mutates, and the sizes for which it is valid."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import pliant
from torch_testing import (
    Function,
    rows_program,
    with_free_rows,
)

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("seeded_torch")]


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


def branching_on(condition):
    return lambda x: x + 1 if condition(x.shape[0]) else x - 1


even_rows = branching_on(lambda rows: rows % 2 == 0)


@pytest.mark.parametrize(
    ("function", "size"),
    [
        (torch.neg, Dim("rows", min=2, max=9)),
        (torch.neg, Dim("rows", min=4)),
        (even_rows, Dim.AUTO),
        (branching_on(lambda rows: math.floor(rows * 0.75) > 3), Dim.AUTO),
        (branching_on(lambda rows: math.ceil(rows / 4) == 2), Dim.AUTO),
        (branching_on(lambda rows: abs(rows - 9) / (rows + 1) > 0.4), Dim.AUTO),
        (branching_on(lambda rows: 1e-7 / (rows + 1) > 1e-8), Dim.AUTO),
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


def test_assertions_on_data_are_checked():
    def few_positive(x):
        count = (x > 0).sum().item()
        torch._check(count <= 3)
        return x * count

    model = pliant.compile(rows_program(few_positive))
    assert_close(model(-torch.ones(2, 4)), torch.zeros(2, 4))
    with pytest.raises(pliant.RunError, match="assertion"):
        model(torch.ones(2, 4))
