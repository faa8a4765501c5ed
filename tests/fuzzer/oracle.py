"""What a node should compute: ONNX Runtime's answer, or where it has none, that of ONNX's reference."""

import warnings

import numpy as np
import onnx.reference.ops  # noqa: F401 (slow, so it is done before any fork)
import onnxruntime
from onnx.reference import ReferenceEvaluator

from fuzzer.case import RUNS, is_fixed, model_of, port

SLOW_IN_REFERENCE = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool", "Resize", "LRN"}
# On an empty tensor ONNX Runtime leaves these results unwritten, or ignores a negative axis.
WRONG_WHEN_EMPTY = ("Reduce", "Arg", "MatMul", "Gemm", "Einsum")

onnxruntime.set_default_logger_severity(4)


class Rejected(Exception):
    """What was about to be built is invalid, too large or ill-conditioned, or no oracle can compute it."""


def start_runtime(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options)
    except Exception:
        return None


def ask_reference(model, feed):
    try:
        with warnings.catch_warnings(action="ignore"):
            return [np.asarray(value) for value in ReferenceEvaluator(model).run(None, feed)]
    except Exception as error:
        raise Rejected from error


def evaluate(node, operands):
    """For each output of the node, its value in each run."""
    operands = list(dict.fromkeys(operands))
    ports = [port(x, [size[0] if is_fixed(size) else None for size in x.shape]) for x in operands]
    model = model_of([node], ports, node.output)
    session = start_runtime(model)

    def run(feed):
        empty = any(value.size == 0 for value in feed.values())
        if session and not (empty and node.op_type.startswith(WRONG_WHEN_EMPTY)):
            try:
                return session.run(None, feed)
            except Exception:
                pass
        if node.op_type in SLOW_IN_REFERENCE:
            raise Rejected
        name, x = next(iter(feed.items()), (None, None))
        if node.op_type.startswith("Reduce") and x.dtype.name == "bfloat16":
            # NumPy would round at each step, so that a sum of ones stops at 256.
            return [y.astype(x.dtype) for y in ask_reference(model, feed | {name: x.astype(np.float32)})]
        return ask_reference(model, feed)

    runs = [run({tensor.name: tensor.values[k] for tensor in operands}) for k in range(RUNS)]
    return [list(values) for values in zip(*runs, strict=True)]
