#!/usr/bin/env python3
"""Measures how compile time and memory grow with the size of a graph, for graphs of several shapes.

scale.py [--nodes 10000 100000] [--native] [SHAPE ...]
"""

import argparse
import os
import resource
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Graph:
    def __init__(self) -> None:
        self.proto = helper.make_graph([], "scale", [], [])

    def input(self, *sizes: int | str, dtype: int = TensorProto.FLOAT) -> str:
        self.proto.input.append(helper.make_tensor_value_info(f"x{len(self.proto.input)}", dtype, sizes))
        return str(self.proto.input[-1].name)

    def constant(self, value: Any, dtype: str = "f4") -> str:
        name = f"c{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def op(self, name: str, *operands: str, **attributes: Any) -> str:
        self.proto.node.append(helper.make_node(name, operands, [f"t{len(self.proto.node)}"], **attributes))
        return str(self.proto.node[-1].output[0])

    def model(self, outputs: Sequence[str]) -> onnx.ModelProto:
        self.proto.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        return helper.make_model(self.proto, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])


def chain(g: Graph, nodes: int) -> list[str]:
    x = g.input("n", 8)
    for k in range(nodes):
        x = g.op("Tanh" if k % 2 else "Neg", x)
    return [x]


def diamonds(g: Graph, nodes: int) -> list[str]:
    x = g.input("n", 8)
    for _ in range(nodes // 3):
        x = g.op("Add", g.op("Tanh", x), g.op("Abs", x))
    return [x]


def layers(g: Graph, nodes: int) -> list[str]:
    x, numbers = g.input("n", 8), np.random.default_rng(0)
    for _ in range(nodes // 3):
        x = g.op("Add", x, g.op("Softmax", g.op("MatMul", x, g.constant(numbers.random((8, 8))))))
    return [x]


def distinct_layers(g: Graph, nodes: int) -> list[str]:
    """No two share a kernel."""
    x, numbers = g.input("n", 8), np.random.default_rng(0)
    for k in range(nodes // 3):
        x = g.op("Tanh", g.op("Add", g.op("MatMul", x, g.constant(numbers.random((8, 8)))), g.constant(k)))
    return [x]


def choice(g: Graph, x: str, limit: int) -> str:
    sides = {
        side: helper.make_graph([helper.make_node(op, [x], ["y"])], side, [], [onnx.ValueInfoProto(name="y")])
        for side, op in [("then_branch", "Tanh"), ("else_branch", "Neg")]
    }
    return g.op("If", g.op("Greater", x, g.constant(limit)), **sides)


def choices(g: Graph, nodes: int) -> list[str]:
    x = g.input(1)
    for k in range(nodes // 4):
        x = choice(g, x, k)
    return [x]


def same_choices(g: Graph, nodes: int) -> list[str]:
    """Each computes what those before it did."""
    x = g.input(1)
    return [choice(g, x, k) for k in range(nodes // 4)]


def views(g: Graph, nodes: int) -> list[str]:
    x, target = g.input("n", 4, 6), g.constant([-1, 4, 6], "i8")
    for _ in range(nodes // 2):
        x = g.op("Reshape", g.op("Transpose", x, perm=[0, 2, 1]), target)
    return [x]


def shifts(g: Graph, nodes: int) -> list[str]:
    x, pads = g.input("n", 8), g.constant([0, 1, 0, 0], "i8")
    bounds = [g.constant([number], "i8") for number in (0, 8, 1)]
    for _ in range(nodes // 3):
        x = g.op("Add", x, g.op("Slice", g.op("Pad", x, pads), *bounds))
    return [x]


def slices(g: Graph, nodes: int) -> list[str]:
    x, bounds = g.input("n"), [g.constant([number], "i8") for number in (1, -1)]
    for _ in range(nodes // 2):
        x = g.op("Tanh", g.op("Slice", x, *bounds))
    return [x]


def appends(g: Graph, nodes: int) -> list[str]:
    x = row = g.input("n", 1)
    for _ in range(nodes // 2):
        row = g.op("Tanh", row)
        x = g.op("Concat", x, row, axis=1)
    return [x]


def branches(g: Graph, nodes: int) -> list[str]:
    """Many outputs."""
    x = g.input("n", 8)
    return [g.op("Add", x, g.constant(k)) for k in range(nodes)]


def wide_sum(g: Graph, nodes: int) -> list[str]:
    return [g.op("Sum", *branches(g, nodes))]


def wide_concat(g: Graph, nodes: int) -> list[str]:
    return [g.op("Concat", *branches(g, nodes), axis=1)]


def inputs(g: Graph, nodes: int) -> list[str]:
    return [g.op("Sum", *(g.input("n", 8) for _ in range(nodes)))]


def dimensions(g: Graph, nodes: int) -> list[str]:
    return [g.op("Tanh", g.input(f"n{k}", 8)) for k in range(nodes)]


def ragged_concat(g: Graph, nodes: int) -> list[str]:
    return [g.op("Concat", *(g.input(f"n{k}", 8) for k in range(nodes)), axis=0)]


def size_checks(g: Graph, nodes: int) -> list[str]:
    x = g.input("n", "k")
    return [g.op("MatMul", x, g.input(f"k{k}", 8)) for k in range(nodes)]


def broadcasts(g: Graph, nodes: int) -> list[str]:
    return [g.op("Sum", *(g.input(f"n{k}", 8) for k in range(nodes)))]


def data_checks(g: Graph, nodes: int) -> list[str]:
    table = g.input("m", dtype=TensorProto.INT64)
    x = g.input("n", dtype=TensorProto.INT64)
    for _ in range(nodes):
        x = g.op("Gather", table, x)
    return [x]


def data_sizes(g: Graph, nodes: int) -> list[str]:
    x = g.input("n")
    for k in range(nodes // 2):
        x = g.op("Compress", x, g.op("Greater", x, g.constant(k)), axis=0)
    return [x]


SHAPES: dict[str, Callable[[Graph, int], list[str]]] = {
    shape.__name__: shape
    for shape in (
        chain, diamonds, layers, distinct_layers, choices, same_choices, views, shifts, slices, appends,
        branches, wide_sum, wide_concat, inputs, dimensions, ragged_concat, size_checks, broadcasts,
        data_checks, data_sizes,
    )
}  # fmt: skip


def build(shape: str, nodes: int) -> onnx.ModelProto:
    g = Graph()
    return g.model(SHAPES[shape](g, nodes))


def measure(command: Sequence[str | Path], seconds: int) -> str:
    """Processor time and peak memory."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_AS, (12 << 30, 12 << 30))

    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=limit)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    ending = f", ended with {process.returncode}" if status else ""
    return f"{usage.ru_utime + usage.ru_stime:6.2f} s {usage.ru_maxrss >> 10:5} MB{ending}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--nodes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--native", action="store_true", help="run the C compiler too")
    parser.add_argument("--seconds", type=int, default=120, help="the most for one compile")
    parser.add_argument("--command", default="build/pliant")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        goal = ["-o", f"{folder}/model.pliant"] if arguments.native else ["--emit", "source"]
        for shape in arguments.shapes:
            print(f"{shape:14}", end="")
            for nodes in arguments.nodes:
                onnx.save(build(shape, nodes), path)
                print(" |", measure([arguments.command, "compile", path, *goal], arguments.seconds), end="")
            print(flush=True)


if __name__ == "__main__":
    main()
