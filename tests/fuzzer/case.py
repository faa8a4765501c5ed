"""A generated graph, with the value that each of its tensors should have in each of a few runs."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 23
RUNS = 3

# A size is a tuple with one number for each run.
Size = tuple[int, ...]


def fixed(number):
    return (number,) * RUNS


def is_fixed(size):
    return len(set(size)) == 1


@dataclass(eq=False)
class Tensor:
    name: str
    values: list[np.ndarray]
    tolerance: float = 0  # 0 if every correct implementation gives the same numbers
    node: onnx.NodeProto | None = None
    operands: list["Tensor"] = field(default_factory=list)
    constant: bool = False
    nameless: bool = False  # as an input, it does not tell that its free sizes equal any others

    @property
    def dtype(self):
        return self.values[0].dtype

    @property
    def rank(self):
        return self.values[0].ndim

    @property
    def shape(self) -> list[Size]:
        return list(zip(*(value.shape for value in self.values), strict=True))


def dimension_name(size):
    return "n" + "_".join(map(str, size))


def model_of(nodes, inputs, outputs, constants=()):
    graph = helper.make_graph(nodes, "case", inputs, list(map(helper.make_empty_tensor_value_info, outputs)))
    graph.initializer.extend(constants)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])


def port(tensor, sizes):
    return helper.make_tensor_value_info(tensor.name, helper.np_dtype_to_tensor_dtype(tensor.dtype), sizes)


@dataclass(frozen=True)
class Case:
    outputs: tuple[Tensor, ...]
    runs: tuple[int, ...] = tuple(range(RUNS))
    cut: frozenset[Tensor] = frozenset()  # these are inputs, though a node could compute them

    def is_computed(self, tensor):
        return tensor.node is not None and tensor not in self.cut

    def tensors(self):
        """All that the outputs need, operands first."""
        order = {}

        def visit(tensor):
            if tensor not in order:
                for operand in tensor.operands if self.is_computed(tensor) else ():
                    visit(operand)
                order[tensor] = None

        for output in self.outputs:
            visit(output)
        return list(order)

    def inputs(self):
        return [tensor for tensor in self.tensors() if not self.is_computed(tensor) and not tensor.constant]

    def feeds(self):
        return [{tensor.name: tensor.values[run] for tensor in self.inputs()} for run in self.runs]

    def dimensions(self):
        """The named free sizes, by name."""
        named = (tensor for tensor in self.inputs() if not tensor.nameless)
        return {dimension_name(size): size for tensor in named for size in tensor.shape if not is_fixed(size)}

    def model(self):
        def declared(tensor, size):
            return size[0] if is_fixed(size) else None if tensor.nameless else dimension_name(size)

        tensors = self.tensors()
        nodes = {id(tensor.node): onnx.NodeProto() for tensor in tensors if self.is_computed(tensor)}
        for tensor in filter(self.is_computed, tensors):
            nodes[id(tensor.node)].CopyFrom(tensor.node)
        # A node that stays for another of its outputs must not define a name that an input now has.
        cut = {tensor.name for tensor in self.cut}
        for node in nodes.values():
            node.output[:] = [f"{name}_unused" if name in cut else name for name in node.output]
        return model_of(
            nodes.values(),
            [port(tensor, [declared(tensor, size) for size in tensor.shape]) for tensor in self.inputs()],
            [tensor.name for tensor in self.outputs],
            [numpy_helper.from_array(tensor.values[0], tensor.name) for tensor in tensors if tensor.constant],
        )
