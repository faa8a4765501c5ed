"""Detection, speech and quantised models with their real weights, against ONNX Runtime."""

import pytest

import onnx_models
import pliant
import zoo
from measures import relative_error

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("name", onnx_models.FEEDS)
def test_matches_onnx_runtime(name):
    model, oracle = pliant.compile(zoo.onnx_file(name)), onnx_models.oracle_for(name)
    for feed in onnx_models.FEEDS[name]():
        for actual, expected in zip(model.run(feed), oracle.run(None, feed), strict=True):
            assert actual.shape == expected.shape
            assert relative_error(actual, expected) < 1e-4
