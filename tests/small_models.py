"""Small ONNX models for the tests of the command, the Python package and the file format."""

import onnx
import onnx.parser
from onnx import helper

AFFINE = """(float[n,3] x, float[n,1] shift) => (float[n,3] y, float total) <float two = {2}> {
    doubled = Mul(x, two)  y = Add(doubled, shift)  total = ReduceSum<keepdims = 0>(x) }"""
GATHER = "(float[n] table, int64[k] index) => (float[k] y) { y = Gather(table, index) }"
WEIGHTED = "(float[n,2] x) => (float[n,3] y) <float[2,3] w = {1, 2, 3, 4, 5, 6}> { y = MatMul(x, w) }"


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> model {graph}')


def identities(examples):
    """Returns the inputs in0, in1, ... under the given names. Each has its example's type and rank."""
    inputs, outputs, nodes = [], [], []
    for i, (name, array) in enumerate(examples.items()):
        kind = helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
        inputs.append(helper.make_tensor_value_info(f"in{i}", kind, [None] * array.ndim))
        outputs.append(helper.make_tensor_value_info(name, kind, [None] * array.ndim))
        nodes.append(helper.make_node("Identity", [f"in{i}"], [name]))
    graph = helper.make_graph(nodes, "identities", inputs, outputs)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
