"""The seven dense collectives, from each format, against a plain model in NumPy."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import pliant

REDUCTIONS = {"sum": np.sum, "prod": np.prod, "min": np.min, "max": np.max, "avg": np.mean}
# The ranks, and how they are grouped.
WORLDS = [[[0]], [[0, 1]], [[2, 0, 1]], [[0, 2], [3, 1]], [[4, 0, 2], [1, 3, 5]]]


def plain(name, xs, peer, op="sum", axis=0, split_axis=0, concat_axis=0):
    """What a peer gets, given the inputs of its group."""
    count = len(xs)
    if name in ("all_reduce", "reduce_scatter"):
        total = REDUCTIONS[op](np.stack(xs), axis=0).astype(xs[0].dtype)
        return total if name == "all_reduce" else np.split(total, count, axis)[peer]
    if name in ("all_gather", "gather_to_root"):
        whole = np.concatenate(xs, axis)
        return np.zeros_like(whole) if name == "gather_to_root" and peer else whole
    if name == "all_to_all":
        return np.concatenate([np.split(x, count, split_axis)[peer] for x in xs], concat_axis)
    return xs[0] if name == "broadcast_from_root" else np.split(xs[0], count, axis)[peer]


CALLS = [
    *(("all_reduce", {"op": op}) for op in REDUCTIONS),
    ("broadcast_from_root", {}),
    ("reduce_scatter", {}),
    ("reduce_scatter", {"op": "max", "axis": -1}),
    *((name, {"axis": k}) for name in ("all_gather", "gather_to_root", "scatter_from_root") for k in (0, -1)),
    *(("all_to_all", {"split_axis": s, "concat_axis": c}) for s, c in [(0, 0), (0, 1), (1, 0), (-1, 1)]),
]


def text_of(calls, groups, signature="f32[m, n]"):
    lines = [f"input x: {signature}"]
    for k, (name, options) in enumerate(calls):
        listed = "".join(f", {key}={value}" for key, value in (options | {"groups": groups}).items())
        lines += [f"y{k} = {name}(x{listed})", f"output y{k}"]
    return "\n".join(lines)


def onnx_of(calls, groups):
    grouping = {"groups": np.ravel(groups).tolist(), "group_size": len(groups[0])}
    nodes = [
        helper.make_node(
            name.title().replace("_", ""), ["x"], [f"y{k}"], domain="ai.pliant", **options, **grouping
        )
        for k, (name, options) in enumerate(calls)
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["m", "n"])
    graph = helper.make_graph(
        nodes, "g", [x], [helper.make_empty_tensor_value_info(n.output[0]) for n in nodes]
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.pliant", 1)])


def feeds_of(groups, shapes, dtype=np.float32):
    """Small whole numbers, so that every order of a sum gives the same. Each group has a shape of its own."""
    random = np.random.default_rng(0)
    feeds = {
        rank: {"x": random.integers(-4, 5, shape).astype(dtype)}
        for group, shape in zip(groups, shapes, strict=False)
        for rank in group
    }
    return [feeds[rank] for rank in sorted(feeds)]


def assert_plain(calls, groups, runs, results):
    for feeds, outputs in zip(runs, results, strict=True):
        for group in groups:
            for peer, rank in enumerate(group):
                assert not isinstance(outputs[rank], str), outputs[rank]
                for (name, options), got in zip(calls, outputs[rank], strict=True):
                    expected = plain(name, [feeds[r]["x"] for r in group], peer, **options)
                    np.testing.assert_array_equal(got, expected, f"{name} {options} on {rank}", strict=True)


@pytest.mark.parametrize(
    ("write", "groups"), [*((text_of, groups) for groups in WORLDS), (onnx_of, WORLDS[3])]
)
def test_collectives_agree_with_a_plain_model(ranks, write, groups):
    shapes = [[(6, 12), (18, 6)], [(0, 6), (6, 0)], [(0, 0), (6, 6)], [(96, 600), (6, 6)]]
    runs = [feeds_of(groups, pair) for pair in shapes]
    assert_plain(CALLS, groups, runs, ranks.run(write(CALLS, groups), runs))


@pytest.mark.parametrize(
    ("name", "dtype"), [("i8", np.int8), ("f64", np.float64), ("bf16", ml_dtypes.bfloat16)]
)
def test_types_and_sizes_that_do_not_divide(ranks, name, dtype):
    calls, groups = [("all_reduce", {}), ("all_reduce", {"op": "min"}), ("all_gather", {})], [[0, 1, 2]]
    runs = [feeds_of(groups, [(size,)], dtype) for size in (0, 1, 2, 7, 10001)]
    assert_plain(calls, groups, runs, ranks.run(text_of(calls, groups, f"{name}[n]"), runs))


def test_a_sum_has_the_same_bits_on_every_rank_and_run(ranks):
    random = np.random.default_rng(0)
    feeds = [{"x": random.standard_normal(1001, np.float32) * 10**rank} for rank in range(4)]
    first, second = ranks.run("input x: f32[n] y = all_reduce(x) output y", [feeds, feeds])
    assert len({outputs[0].tobytes() for outputs in first + second}) == 1
    np.testing.assert_allclose(first[0][0], sum(feed["x"] for feed in feeds), atol=1e-3)


def test_the_rank_is_a_size_and_collectives_run_in_loops(ranks):
    text = """
        rank me of all
        input x: f32[n]
        own[i < me + 1] = me * 10 + all
        loop t < n carry y: f32[n] = x join tops: f32[1] {
            total = all_reduce(y)
            next[i < n] = total[i] + f32(me)
            first[i < 1] = next[0]
            top = all_reduce(first, op=max)
            yield next, top
        }
        output own, y, tops"""
    (outputs,) = ranks.run(text, [[{"x": np.ones(2, np.float32)}] * 3])
    for rank, (own, y, tops) in enumerate(outputs):
        assert own.tolist() == [rank * 10 + 3] * (rank + 1)
        assert (y.tolist(), tops.tolist()) == ([12 + rank] * 2, [5, 14])


def graph_of(text, count, **options):
    return pliant.compile(text.encode(), ranks=count, emit="graph", **options)


def without_comments(graph):
    return [line.partition("  #")[0] for line in graph.splitlines()]


def test_a_printed_graph_parses_back():
    graph = graph_of(text_of(CALLS, WORLDS[4], "f32[m, 12]"), 6)
    exchanges = [line.partition("(")[0].split()[-1] for line in graph.splitlines() if "groups=" in line]
    again = graph_of(graph, 6)
    assert len(exchanges) == len(CALLS) + len(REDUCTIONS)
    assert [
        line.partition("(")[0].split()[-1] for line in again.splitlines() if "groups=" in line
    ] == exchanges
    assert again.count("agree=") == graph.count("agree=") > 0


def test_no_collective_is_dropped_merged_or_reordered():
    text = "input x: f32[n] a = all_gather(x) b = broadcast_from_root(x) c = all_gather(x) output c, b"
    assert without_comments(graph_of(text, 2))[2:5] == [
        "t0 = all_gather(x)",
        "t1 = broadcast_from_root(x)",
        "t2 = all_gather(x)",
    ]


def splitting(rows, columns):
    return f"input v: f32[n] x[i < {rows}, j < {columns}] = i + j y = scatter_from_root(x, axis=1) output y"


@pytest.mark.parametrize(("columns", "checks"), [("8", 0), ("4*n", 0), ("0", 0), ("n", 1)])
def test_only_unknown_divisibility_is_checked(columns, checks):
    assert graph_of(splitting(3, columns), 4).count("check ") == checks


@pytest.mark.parametrize(("columns", "shown"), [("6", "6"), ("4*n+2", r"4\*n \+ 2")])
def test_refuted_divisibility_is_a_compile_error(columns, shown):
    with pytest.raises(
        pliant.CompileError, match=f"axis 1 has size {shown}, which cannot be split among 4 ranks"
    ):
        graph_of(splitting(8, columns), 4)


def test_unknown_divisibility_fails_the_run(ranks):
    bad, good = ranks.run(splitting(3, "n"), [[{"v": np.zeros(n, np.float32)}] * 4 for n in (6, 8)])
    assert all(error.endswith("axis 1 has size 6, which cannot be split among 4 ranks") for error in bad)
    assert [y[0].tolist() for (y,) in good] == [[0, 1], [2, 3], [4, 5], [6, 7]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("all_reduce(x, groups=[[0, 1]])", "the groups list 2 ranks, but the model is compiled for 4"),
        ("all_reduce(x, groups=[[0, 1], [1, 2]])", "each rank from 0 to 3 once, but 1 is not"),
        ("all_reduce(x, groups=[[0, 1], [2, 4]])", "each rank from 0 to 3 once, but 4 is not"),
        ("all_reduce(x, groups=[[0, 1, 2], [3]])", "must have 3 ranks"),
        ("all_reduce(x, op=mean)", "sum prod min max avg"),
        ("all_reduce(x, axis=0)", "one of: groups op"),
        ("all_gather(x, axis=1)", "axis 1 is outside rank 1"),
    ],
)
def test_bad_collectives_are_refused(call, message):
    with pytest.raises(pliant.CompileError, match=message):
        graph_of(f"input x: f32[n] y = {call} output y", 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranks": 5000}, "from 1 to 4096 ranks"),
        ({"ranks": 2, "ragged": "sparse"}, "direct, dense, two-level"),
        ({"ranks": 2, "ragged": "two-level"}, "needs the number of ranks per host"),
        ({"ranks": 2, "ranks_per_host": 2}, "only for the two-level"),
        *(
            ({"ranks": 4, "group": text}, "equal groups of ranks")
            for text in ("1", "1=", "1=0,1/2/3", "1=0,,1")
        ),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(pliant.UsageError, match=message):
        pliant.compile(b"input x: f32[n] output x", **options)


def test_one_rank_needs_no_mpi(target, monkeypatch):
    monkeypatch.setenv("MPICC", "/no/mpicc")
    text = text_of(CALLS, [[0]]).encode()
    runs = [feeds_of([[0]], [(2, 3)])]
    assert_plain(CALLS, [[0]], runs, [[pliant.compile(text, target=target).run(runs[0][0])]])
    with pytest.raises(pliant.CompileError, match="needs MPI, but '/no/mpicc' cannot be run"):
        pliant.compile(b"input x: f32[n] output x", ranks=2)


@pytest.fixture
def functional():
    """PyTorch's collectives, as rank 1 of 4 sees them while it exports."""
    import torch.distributed as dist
    from torch.distributed import _functional_collectives
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", rank=1, world_size=4, store=FakeStore())
    yield _functional_collectives
    dist.destroy_process_group()


def exported(function, *inputs, **options):
    import torch

    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})
    return torch.export.export(module(), inputs, **options)


def test_pytorchs_functional_collectives(ranks, functional):
    import torch
    import torch.distributed as dist

    world, pair = dist.group.WORLD, dist.new_group([1, 3])

    def forward(x):
        total = x + 1
        dist.all_reduce(total)
        return (
            total,
            *functional.all_reduce_coalesced([x, x[0]], "product", pair),
            functional.all_gather_single(x, 1, pair),
            functional.reduce_scatter_single(x, "avg", 0, world),
            functional.all_to_all_single(x, None, None, world),
            functional.broadcast(x, 1, pair),
            functional.reduce(x, 2, "max", world),
            functional.gather(x, 3, world),
            functional.scatter(x, 1, world),
        )

    program = exported(forward, torch.ones(8, 5), dynamic_shapes=[{1: torch.export.Dim.DYNAMIC}])
    feeds = feeds_of([range(4)], [(8, 3)])
    xs = [feed["x"] for feed in feeds]
    with pytest.raises(pliant.CompileError, match=f"--group {pair.group_name}=0,2/1,3"):
        pliant.compile(program, ranks=4)
    with pytest.raises(pliant.CompileError, match="exported for a group of 2 ranks, not of 4"):
        pliant.compile(program, ranks=4, group={pair.group_name: [range(4)]})
    (results,) = ranks.run(program, [feeds], group={pair.group_name: [[0, 2], [1, 3]]})
    for rank, outputs in enumerate(results):
        two = xs[rank % 2 :: 2]
        expected = [
            sum(xs) + 4,
            two[0] * two[1],
            two[0][0] * two[1][0],
            np.concatenate(two, 1),
            plain("reduce_scatter", xs, rank, "avg"),
            plain("all_to_all", xs, rank),
            two[1],
            np.max(xs, 0) * (rank == 2),
            np.concatenate(xs) * (rank == 3),
            np.split(xs[1], 4)[rank],
        ]
        for got, want in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(got, want)


def test_pytorchs_all_to_all_with_splits_from_data(ranks, functional):
    import torch

    world = torch.distributed.group.WORLD

    def route(x):
        sent = (x[:, None] == torch.arange(4)).sum(0)
        received = functional.all_to_all_single(sent, None, None, world)
        return functional.all_to_all_single(
            x * 10 + torch.arange(x.shape[0]), received.tolist(), sent.tolist(), world
        )

    program = exported(route, torch.arange(4), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    xs = [np.array(x) for x in ([0, 1, 1], [1, 3, 3, 3, 3], [0, 0], [1, 3])]
    (results,) = ranks.run(program, [[{"x": x} for x in xs]])
    assert [y.tolist() for (y,) in results] == [[0, 0, 1], [11, 12, 10, 10], [], [31, 32, 33, 34, 31]]
