"""A sharded model gives every rank what it gives on one."""

import base64
import re

import numpy as np
import pytest

import pliant
from measures import relative_error
from ranks_testing import outcome
from small_models import parse

WIDTH, HEAD = 48, 16


def const(name, *shape):
    values = np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32) / shape[0] ** 0.5
    return f'const {name}: f32{list(shape)} = base64 "{base64.b64encode(values.astype("f4")).decode()}"\n'


def linear(y, x, weight, depth, columns, rows="n", after="{}"):
    product = after.format(f"sum(r < {depth}: {x}[t, r] * {weight}[r, c])")
    return const(weight, depth, columns) + f"{y}[t < {rows}, c < {columns}] = {product}\n"


def norm(y, x):
    return f"{y}[t < n, c < {WIDTH}] = {x}[t, c] / sqrt(sum(r < {WIDTH}: {x}[t, r] ** 2) + 1)\n"


def attention(query, key, value, keys="n", reach="t"):
    score = f"s <= {reach} ? sum(d < {HEAD}: {query} * {key}) : -inf"
    return f"""heads[t < n, h < {WIDTH // HEAD}, e < {HEAD}] = attend(s < {keys}: {score}, {value})
        seen[t < n, c < {WIDTH}] = heads[t, c // {HEAD}, c % {HEAD}]\n"""


MLP = (
    linear("gate", "normal", "w_gate", WIDTH, 70)
    + linear("inner", "normal", "w_up", WIDTH, 70, after="{} * gelu(gate[t, c])")
    + linear("out", "inner", "w_down", 70, WIDTH, after="{} + normal[t, c]")
)
# Three heads in one fused projection, and a table of 101 words that is also the last weight.
TRANSFORMER = (
    f"input ids: i64[n] {const('table', 101, WIDTH)} x[t < n, c < {WIDTH}] = table[ids[t], c]\n"
    + norm("first", "x")
    + linear("qkv", "first", "w_qkv", WIDTH, 3 * WIDTH)
    + attention("qkv[t, 16*h + d]", "qkv[s, 48 + 16*h + d]", "qkv[s, 96 + 16*h + e]")
    + linear("mixed", "seen", "w_out", WIDTH, WIDTH, after="{} + x[t, c]")
    + norm("normal", "mixed")
    + MLP
    + f"logits[t < n, v < 101] = sum(r < {WIDTH}: out[t, r] * table[v, r]) output logits"
)
# It returns its keys and values, after those that it was given.
DECODER = (
    f"input x: f32[n, {WIDTH}] input past: f32[old, {2 * WIDTH}]\n"
    + linear("q", "x", "w_q", WIDTH, WIDTH)
    + linear("kv", "x", "w_kv", WIDTH, 2 * WIDTH)
    + f"present[s < old + n, c < {2 * WIDTH}] = s < old ? past[s, c] : kv[s - old, c]\n"
    + attention("q[t, 16*h + d]", "present[s, 16*h + d]", "present[s, 48 + 16*h + e]", "old + n", "old + t")
    + linear("y", "seen", "w_out", WIDTH, WIDTH)
    + "output y, present"
)
PLAIN_MLP = f"input normal: f32[n, {WIDTH}]\n{MLP} output out"


def mixture(count):
    text = "input x: f32[n, 8] input chosen: i64[n, 2] total0[t < n, c < 8] = x[t, c]\n"
    for e in range(count):
        text += f"""takes{e}[t < n] = chosen[t, 0] == {e} || chosen[t, 1] == {e}
            size n{e} = sum(t < n: i64(takes{e}[t])) where 0 <= n{e} <= n
            tokens{e}[t < n{e}] = argsort(s < n: i64(!takes{e}[s]))\n"""
    for e in range(count):
        text += f"rows{e}[t < n{e}, c < 8] = x[tokens{e}[t], c]\n"
        text += linear(f"inner{e}", f"rows{e}", f"up{e}", 8, 24, f"n{e}", "tanh({})")
        text += linear(f"result{e}", f"inner{e}", f"down{e}", 24, 8, f"n{e}")
        text += f"total{e + 1} = scatter(t < n{e}, c < 8: total{e}[tokens{e}[t], c] += result{e}[t, c])\n"
    return text + f"output total{count}"


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def check_sharded(ranks, source, count, feeds, alone=None, tolerance=1e-5, **options):
    """Returns the compiled file."""
    source = source.encode() if isinstance(source, str) else source
    options = {"shard": "auto"} | options
    alone = alone or pliant.compile(source)
    path = ranks.compile(source, count, **options)
    for feed, results in zip(
        feeds, ranks.serve([path] * count, [[feed] * count for feed in feeds]), strict=True
    ):
        assert not isinstance(results[0], str), results[0]
        for got, expected in zip(results[0], alone.run(feed), strict=True):
            assert got.shape == expected.shape and (not got.size or relative_error(got, expected) < tolerance)
        for outputs in results[1:]:
            assert all(map(np.array_equal, outputs, results[0]))
    return path


def plan_of(command, path):
    return command("show", path).stdout


def weights_in(plan):
    return [int(count) for count in re.findall(r"weights of rank \d+: (\d+)", plan)]


def exchanges_in(source, count=2, **options):
    graph = pliant.compile(source.encode(), ranks=count, emit="graph", **options).partition("# rank 1")[0]
    return re.findall(r"= (\w*all_\w+)\(.*# node '(\w+)'", graph)


@pytest.mark.parametrize(("count", "heads"), [(2, "2 + 1"), (4, "1 + 1 + 1 + 0")])
def test_a_transformer_is_split_by_heads_columns_and_rows(ranks, command, count, heads):
    feeds = [{"ids": np.arange(n) * 7 % 101} for n in (0, 1, 9, 130)]
    plan = plan_of(command, check_sharded(ranks, TRANSFORMER, count, feeds))
    assert re.search(rf"'qkv'.*: axis 1 as 3 x \({re.escape(heads)}\) x 16\n", plan)
    assert re.search(rf"'mixed'.*: partial over \({re.escape(heads)}\) x 16, then all-reduced\n", plan)
    assert re.search(r"'logits'.*, then gathered\n", plan)
    assert len(weights_in(plan)) == count


def test_a_block_needs_one_exchange():
    names = [name for _, name in exchanges_in(TRANSFORMER, shard="auto")]
    assert names == ["x", "mixed", "out", "logits"]


def test_a_state_stays_whole_and_only_new_rows_are_gathered(ranks):
    feeds = [{"x": normal(n, WIDTH), "past": normal(old, 2 * WIDTH)} for n, old in ((3, 0), (1, 20), (0, 2))]
    check_sharded(ranks, DECODER, 3, feeds, state={"present": "past"})
    assert [name for _, name in exchanges_in(DECODER, shard="auto")] == ["kv", "y"]


@pytest.mark.parametrize(
    ("experts", "count", "options"),
    [(4, 2, {}), (4, 3, {"ragged": "dense"}), (3, 4, {"ragged": "two-level", "ranks_per_host": 2})],
)
def test_experts_are_dealt_to_ranks(ranks, command, experts, count, options):
    random = np.random.default_rng(0)
    routes = [random.integers(experts, size=(n, 2)) for n in (0, 1, 2, 50)] + [np.zeros((5, 2), np.int64)]
    feeds = [{"x": normal(len(chosen), 8), "chosen": chosen} for chosen in routes]
    plan = plan_of(command, check_sharded(ranks, mixture(experts), count, feeds, **options))
    assert f"a mixture of {experts} experts" in plan
    assert weights_in(plan)[-1] < 1024 if count > 2 else plan.count(": ragged_all_to_all into") == 2


def test_an_expert_may_read_what_is_gathered(ranks):
    shifts = "".join(linear(f"shift{e}", "x", f"w_shift{e}", 8, 600) for e in range(2))
    text = mixture(2).replace("rows0[t <", shifts + "rows0[t <")
    for e in range(2):
        text = text.replace(f"down{e}[r, c])", f"down{e}[r, c]) + shift{e}[tokens{e}[t], c]")
    check_sharded(ranks, text, 2, [{"x": normal(4, 8), "chosen": np.array([[0, 1], [1, 1], [0, 0], [1, 0]])}])
    assert [kind for kind, _ in exchanges_in(text, shard="auto")] == ["all_gather"] * 2 + [
        "ragged_all_to_all"
    ] * 2


@pytest.mark.parametrize(
    ("shard", "exchanged"),
    [
        ({"w_up": 1}, ["out"]),  # the rest of the block follows
        ({"w_down": -1}, ["out"]),
        ({"w_gate": 0}, ["gate"]),  # a partial sum
        ({"normal": 0}, ["out"]),  # the rows of an input, of any number
        ({"gate": 0}, ["out"]),
    ],
    ids=str,
)
def test_named_axes_spread(ranks, shard, exchanged):
    feeds = [{"normal": normal(n, WIDTH)} for n in (0, 1, 2, 7)]
    check_sharded(ranks, PLAIN_MLP, 3, feeds, shard=shard)
    assert [name for _, name in exchanges_in(PLAIN_MLP, shard=shard)] == exchanged


def test_naming_one_weight_of_an_attention_keeps_heads_whole():
    assert [name for _, name in exchanges_in(TRANSFORMER, shard="w_qkv=1")] == ["mixed"]


def test_what_cannot_follow_is_gathered(ranks):
    model = parse("""(float[n,m] x) => (float[n,m] y, float[m] top, float[n,m] sums)
        <int64 axis = {0}, int64[1] one = {1}> {
        e = Exp(x)  y = Softmax<axis = 0>(e)  t = Transpose(e)  z = ReduceMax<keepdims = 0>(t, one)
        top = Neg(z)  sums = CumSum(e, axis) }""")
    check_sharded(ranks, model, 4, [{"x": normal(n, 5)} for n in (1, 6)], shard="e=0")


def test_shares_of_other_forms_leave_the_same_bits(ranks):
    """Two channels are a convolution, which wants its input in another layout. One channel is not."""
    text = f"""input x: f32[64, n, n] {const("w", 3, 64, 5, 5)}
        e[c < 64, i < n, j < n] = tanh(x[c, i, j])
        y[o < 3, i < n - 4, j < n - 4] = sum(c < 64, k < 5, l < 5: e[c, i + k, j + l] * w[o, c, k, l])
        total = sum(c < 64, i < n, j < n: e[c, i, j] ** 2)
        output y, total"""
    check_sharded(ranks, text, 2, [{"x": normal(64, n, n)} for n in (9, 10, 11, 40)])


def test_products_in_a_loop(ranks):
    text = f"""input x: f32[n, {WIDTH}]
        loop step < n carry normal: f32[n, {WIDTH}] = x {{ {MLP} yield out }} output normal"""
    check_sharded(ranks, text, 2, [{"x": normal(n, WIDTH)} for n in (0, 3)])
    assert len(exchanges_in(text, shard="auto")) == 1


def test_one_rank_is_not_sharded():
    source = TRANSFORMER.encode()
    assert pliant.compile(source, shard="auto", emit="graph") == pliant.compile(source, emit="graph")


@pytest.mark.parametrize(
    ("source", "shard", "message"),
    [
        (PLAIN_MLP, "w_up", "expected auto, or a tensor and an axis"),
        (PLAIN_MLP, "w_upp=0", "the model has no tensor 'w_upp'"),
        (PLAIN_MLP, "w_up=2", r"along axis 2, since it has the shape \[48, 70\]"),
        (PLAIN_MLP, ["w_up=0", "w_up=1"], "sharded twice"),
        (TRANSFORMER.replace("output logits", "output x"), "table=0", "nothing reads it in order along that"),
        (TRANSFORMER.replace("output logits", "output x"), "w_up=0", "it is unused or was folded"),
        ("input x: f32[n] y = all_reduce(x) output y", "auto", "already tells its ranks apart"),
    ],
    ids=range(7),
)
def test_bad_requests_are_refused(source, shard, message):
    with pytest.raises(pliant.Error, match=message):
        pliant.compile(source.encode(), ranks=2, shard=shard, emit="graph")


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_with_random_cuts(ranks, seed):
    from fuzzer.checks import Setup, compare_runs
    from fuzzer.generate import generate

    case, random = generate(seed), np.random.default_rng(seed)
    source, count = case.model(), int(random.integers(2, 4))
    shard = ["auto"]
    for tensor in filter(lambda tensor: tensor.rank and random.random() < 0.5, case.tensors()):
        wider = [*shard, f"{tensor.name}={random.integers(tensor.rank)}"]
        refusal = outcome(pliant.compile, source, ranks=count, shard=wider, emit="graph")
        shard = shard if "cannot be sharded" in refusal else wider
    results = ranks.run(source, [[feed] * count for feed in case.feeds()], shard=shard)
    expected = [[tensor.values[run] for tensor in case.outputs] for run in case.runs]
    for rank in range(count):
        compare_runs(f"{shard} on {rank}", [run[rank] for run in results], expected, case, Setup(None))


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "counts", "sizes"),
    [
        ("gpt2", (2, 3, 4), [{"batch": 2, "seq": 9}, {"batch": 1, "seq": 1}, {"batch": 0, "seq": 3}]),
        ("smollm2", (2, 3, 4), [{"past": 0}, {"past": 33}]),
        ("experts", (2, 3, 4), [{"tokens": tokens} for tokens in (0, 1, 64)]),
        ("minilm", (2,), [{"batch": 2, "seq": 9}]),
        ("resnet18", (2,), [{"batch": 1}]),
    ],
    ids=lambda name: name if isinstance(name, str) else "",
)
def test_real_models(ranks, command, name, counts, sizes):
    from workloads import WORKLOADS

    workload = WORKLOADS[name]
    source, feeds = workload.onnx_file(), [workload.request(np.random.default_rng(0), each) for each in sizes]
    alone = pliant.compile(source)
    whole = int(re.search(r"weights: (\d+)", alone.describe())[1])
    for count in counts:
        path = check_sharded(ranks, source, count, feeds, alone=alone, tolerance=1e-4)
        assert max(weights_in(plan_of(command, path))) <= 0.6 * whole
        path.unlink()
