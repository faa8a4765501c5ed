"""Runs the node tests of the onnx package through pliant.onnx_backend, and writes docs/onnx-coverage.md."""

import functools
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.node import collect_testcases

import pliant
from pliant import onnx_backend

PAGE = Path(__file__).parent.parent / "docs/onnx-coverage.md"
PASSED = "passed"
# The refusals that are expected, by what their messages say. Any other error is a fault.
REFUSALS = {
    r"ai\.onnx\.ml": "Refused: `ai.onnx.ml`",
    "string tensors|String|Regex|TfIdf": "Refused: strings and text features",
    "ImageDecoder": "Refused: image decoding",
    "training": "Refused: training",
    "DequantizePacked": "Refused: GGUF's block formats",
    "differ in rank": "Refused: a loop grows a sequence whose tensors differ in rank",
}
RANDOM = "Not comparable: the test expects NumPy's random numbers. Types and shapes agree"
ROUNDED = "Differs by rounding: outside the test's tolerance, but within 4 machine epsilons of it"
# It has no padding, so by the op's text `count_include_pad` cannot matter. The test expects it to.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
DISPUTE = "Differs: the test counts what a window overhangs as padding. Pliant agrees with ONNX Runtime"


@functools.cache
def all_cases() -> list[Any]:
    with warnings.catch_warnings(action="ignore"):
        return sorted(collect_testcases(), key=lambda case: case.name)


def assert_close(actual: Any, expected: Any, rtol: float, atol: float) -> None:
    """As onnx's own runner compares, which gives bfloat16 two units in the last place."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, rtol, atol)
    else:
        expected = np.asarray(onnx_backend.as_array(expected))
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
        else:
            rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
            np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), rtol, atol)


def judge(case: Any, inputs: Any, actual: Any, expected: Any) -> str:
    if any(re.match("Random|Bernoulli", node.op_type) for node in case.model.graph.node):
        assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
        return RANDOM
    if case.name == DISPUTED:
        oracle = onnxruntime.InferenceSession(case.model.SerializeToString())
        assert_close(actual, oracle.run(None, {"x": inputs[0]}), case.rtol, 1e-6)
        return DISPUTE
    try:
        assert_close(actual, expected, case.rtol, case.atol)
    except AssertionError:
        rounding = 4 * float(ml_dtypes.finfo(actual[0].dtype).eps)
        assert_close(actual, expected, case.rtol + rounding, case.atol + rounding)
        return ROUNDED
    return PASSED


def outcome(case: Any) -> str:
    """PASSED or a reason why not. A wrong answer or an unknown refusal raises."""
    try:
        prepared = onnx_backend.prepare(case.model)
        results = {judge(case, inputs, prepared.run(inputs), outputs) for inputs, outputs in case.data_sets}
    except Exception as error:
        for pattern, reason in REFUSALS.items():
            if isinstance(error, pliant.CompileError) and re.search(pattern, str(error)):
                return reason
        error.add_note(f"in {case.name}")
        raise
    return min(results - {PASSED}, default=PASSED)


def outcomes(cases: Iterable[Any]) -> dict[str, list[str]]:
    """The names of the cases with each outcome."""
    names = defaultdict(list)
    with ThreadPoolExecutor(2) as pool:
        for name, result in pool.map(lambda case: (case.name, outcome(case)), cases):
            names[result].append(name.removeprefix("test_"))
    return names


def page() -> str:
    names, total = outcomes(all_cases()), len(all_cases())
    passed = len(names.pop(PASSED))
    lines = [
        "# ONNX coverage\n",
        f"Pliant passes {passed} of the {total} node tests of onnx {onnx.__version__}: {passed / total:.1%}.",
        "`tools/onnx_coverage.py` runs them through `pliant.onnx_backend`, and writes this page.\n",
        "| The others | Count | Tests |",
        "|---|---|---|",
        *(f"| {reason} | {len(names[reason])} | {', '.join(names[reason])} |" for reason in sorted(names)),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
