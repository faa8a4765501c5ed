"""The three lowerings of the ragged all-to-all, against a plain model."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import pliant

VECTORS = ("input_offsets", "send_sizes", "output_offsets", "recv_sizes")
DIRECT, DENSE = {"ragged": "direct"}, {"ragged": "dense"}


def two_level(per_host):
    return {"ragged": "two-level", "ranks_per_host": per_host}


def text_of(groups, slots="k", row=", width"):
    vectors = "\n".join(f"input {name}: i64[{slots}]" for name in VECTORS)
    return f"""
        input x: f32[n{row}]
        input base: f32[m{row}]
        {vectors}
        y = ragged_all_to_all(x, base, {", ".join(VECTORS)}, groups={groups})
        output y"""


def random_group(random, count, updates, width):
    """A feed for each peer. Slices may be empty, overlap in the input, and land in any order with gaps."""
    sizes = random.integers(0, 4, (count, count, updates)) * (
        random.random() < 0.9
    )  # sender, receiver, update
    destinations, feeds = np.zeros_like(sizes), []
    for peer in range(count):
        rows = 0
        for slot in random.permutation(count * updates):
            sender, update = divmod(slot, updates)
            rows += random.integers(2)
            destinations[sender, peer, update] = rows
            rows += sizes[sender, peer, update]
        length = sizes[peer].max(initial=0) + random.integers(3)
        feeds.append(
            {
                "x": random.standard_normal((length, width), np.float32),
                "base": random.standard_normal((rows + random.integers(2), width), np.float32),
                "input_offsets": random.integers(length - sizes[peer] + 1).ravel(),
                "send_sizes": sizes[peer].ravel(),
                "recv_sizes": sizes[:, peer].ravel(),
            }
        )
    return [feed | {"output_offsets": destinations[peer].ravel()} for peer, feed in enumerate(feeds)]


def random_feeds(random, groups, updates):
    """Only the first group is sure to have that many updates."""
    feeds = {}
    for group in groups:
        width = random.choice([0, 1, 3, 50], p=[0.1, 0.3, 0.4, 0.2])
        feeds |= zip(group, random_group(random, len(group), updates, width), strict=True)
        updates = random.integers(3)
    return [feeds[rank] for rank in sorted(feeds)]


def plain(groups, feeds):
    results = [feed["base"].copy() for feed in feeds]
    for group in groups:
        for feed in (feeds[rank] for rank in group):
            updates = len(feed["send_sizes"]) // len(group)
            for slot, size in enumerate(feed["send_sizes"]):
                start, place = feed["input_offsets"][slot], feed["output_offsets"][slot]
                results[group[slot // updates]][place : place + size] = feed["x"][start : start + size]
    return results


# With the number of exchanges that have rows to move, which shows that the lowering was not passed over.
CASES = [
    *(([[0]], lowering, 0) for lowering in (DIRECT, two_level(1))),
    *(
        (groups, lowering, ragged)
        for groups in ([[0, 1]], [[0, 1, 2]], [[0, 2], [3, 1]], [[5, 0, 3, 1, 4, 2]])
        for lowering, ragged in ((DIRECT, 1), (DENSE, 0))
    ),
    ([[4, 0, 2], [1, 3, 5]], DIRECT, 1),
    ([[0], [1]], DENSE, 0),
    ([[0, 1]], two_level(1), 1),
    ([[0, 1, 2]], two_level(2), 1),
    ([[0, 2], [3, 1]], two_level(2), 1),
    ([[0, 1, 2, 3]], two_level(2), 2),
    ([[5, 0, 3, 1, 4, 2]], two_level(2), 2),
    ([[5, 0, 3, 1, 4, 2]], two_level(3), 2),
]


@pytest.mark.parametrize(("groups", "lowering", "ragged"), CASES, ids=str)
def test_lowerings_agree_with_a_plain_model(ranks, groups, lowering, ragged):
    random = np.random.default_rng(0)
    # So many updates outgrow the first notes.
    runs = [random_feeds(random, groups, updates) for updates in [0, 1, 2, 3] * 6 + [70, 1]]
    for feeds, results in zip(runs, ranks.run(text_of(groups), runs, **lowering), strict=True):
        for outputs, expected in zip(results, plain(groups, feeds), strict=True):
            assert not isinstance(outputs, str), outputs
            np.testing.assert_array_equal(outputs[0], expected, strict=True)
    graph = pliant.compile(text_of(groups).encode(), ranks=len(runs[0]), emit="graph", **lowering)
    assert graph.count("ragged_all_to_all(") == ragged


def test_two_levels_cross_hosts_only_between_equal_positions():
    groups = [[0, 2, 4, 6], [7, 5, 3, 1]]
    graph = pliant.compile(text_of(groups).encode(), ranks=8, emit="graph", **two_level(4))
    outer, inner = (
        line.partition("groups=")[2] for line in graph.splitlines() if "ragged_all_to_all(" in line
    )
    assert outer.startswith("[[0, 4], [2, 6], [3, 7], [1, 5]]")
    assert inner.startswith("[[0, 2], [4, 6], [3, 1], [7, 5]]")


@pytest.mark.parametrize("lowering", [DIRECT, DENSE, two_level(2)], ids=str)
def test_no_slots_at_compile_time(lowering):
    graph = pliant.compile(text_of([[0, 1, 2, 3]], slots=0).encode(), ranks=4, emit="graph", **lowering)
    assert graph.endswith('output base as "y"\n') and "all_to_all" not in graph


def test_the_example_of_the_manual_in_onnx(ranks):
    names = ["x", "base", *VECTORS]
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT32, [6 if name == "base" else 4]) for name in names
    ]
    node = helper.make_node("RaggedAllToAll", names, ["y"], domain="ai.pliant")
    graph = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid("ai.pliant", 1)]
    )
    tables = [
        [[10, 11, 12, 13], [-1] * 6, [0, 0, 1, 3], [1, 0, 2, 1], [0, 0, 3, 0], [1, 0, 1, 1]],
        [[20, 21, 22, 23], [-1] * 6, [0, 2, 2, 0], [1, 1, 1, 0], [2, 5, 1, 0], [2, 1, 1, 0]],
    ]
    feeds = [
        {name: np.array(row, np.int32) for name, row in zip(names, table, strict=True)} for table in tables
    ]
    (results,) = ranks.run(model, [feeds])
    assert [y.tolist() for (y,) in results] == [[10, -1, 20, -1, -1, 22], [13, 22, -1, 11, 12, -1]]


def sound_feeds():
    """Four ranks send each other one row."""
    rows = np.zeros((4, 2), np.float32)
    vectors = [[range(4), [1] * 4, [rank] * 4, [1] * 4] for rank in range(4)]
    return [{"x": rows, "base": rows} | dict(zip(VECTORS, np.array(own), strict=True)) for own in vectors]


def changed(*changes):
    feeds = sound_feeds()
    for rank, name, value in changes:
        for vector in VECTORS if name == "vectors" else [name]:
            feeds[rank][vector] = np.asarray(value, feeds[rank][vector].dtype)
    return feeds


HUGE = 2**63 - 1
FAULTS = [
    (
        changed((2, "send_sizes", [1, 1, 1, 2])),
        "rank 2: ",
        "slot 3 sends 2 rows from row 3, but the input has 4 rows",
    ),
    (
        changed((2, "send_sizes", [1, -1, 1, 1])),
        "rank 2: ",
        "slot 1 sends -1 rows from row 1, but the input has 4 rows",
    ),
    (
        changed((1, "input_offsets", [0, HUGE, 0, 0])),
        "rank 1: ",
        f"from row {HUGE}, but the input has 4 rows",
    ),
    (
        changed((3, "x", np.zeros((0, 2)))),
        "rank 3: ",
        "slot 0 sends 1 rows from row 0, but the input has 0 rows",
    ),
    (changed((1, "recv_sizes", [1, 1, 0, 1])), "rank 1: ", "slot 2 expects 0 rows, but its peer sends 1"),
    (changed((0, "send_sizes", [1, 1, 0, 0])), "rank 2: ", "slot 0 expects 1 rows, but its peer sends 0"),
    (
        changed((0, "output_offsets", [0, 0, 0, 4])),
        "rank 3: ",
        "slot 0 gets 1 rows at row 4, but the output has 4 rows",
    ),
    (
        changed((0, "output_offsets", [0, -HUGE, 0, 0])),
        "rank 1: ",
        f"at row {-HUGE}, but the output has 4 rows",
    ),
    (
        changed((2, "base", np.zeros((0, 2)))),
        "rank 2: ",
        "slot 0 gets 1 rows at row 0, but the output has 0 rows",
    ),
    (
        changed((3, "output_offsets", [3, 3, 1, 3])),
        "rank 2: ",
        "the rows that slots 1 and 3 get overlap in the output",
    ),
    (
        changed((1, "vectors", [])),
        "node",
        "sizes disagree between ranks: rank 0 has [4, 2], but rank 1 has [0, 2]",
    ),
    (
        changed((1, "vectors", [0] * 5)),
        "rank 1: ",
        "the vectors have 5 slots, which cannot be split among 4 ranks",
    ),
    (changed((2, "x", np.zeros((4, 1))), (2, "base", np.zeros((4, 1)))), "node", "but rank 2 has [4, 1]"),
]


def test_the_lowerings_give_the_same_errors(ranks):
    runs = [feeds for feeds, _, _ in FAULTS] + [sound_feeds()]
    text = text_of([[0, 1, 2, 3]])
    outcomes = [ranks.run(text, runs, **lowering) for lowering in (DIRECT, DENSE, two_level(2))]
    for k, (_, start, end) in enumerate(FAULTS):
        (error,) = {error for results in outcomes for error in results[k]}
        assert error.startswith(start) and error.endswith(end), error
    assert not any(isinstance(outputs, str) for results in outcomes for outputs in results[-1])


def test_one_rank_on_any_target(target):
    model, random = pliant.compile(text_of([[0]]).encode(), target=target), np.random.default_rng(1)
    for updates in (0, 1, 3, 3):
        feeds = random_feeds(random, [[0]], updates)
        np.testing.assert_array_equal(model.run(feeds[0])[0], plain([[0]], feeds)[0])
