"""Real models with their real weights. One compiled file serves every size."""

import numpy as np
import onnxruntime
import pytest

import pliant
import zoo
from measures import relative_error

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore")]
LENGTHS = {"minilm": (1, 7, 128, 509), "distilgpt2": (1, 7, 128, 509), "resnet18": (0,), "vit": (0,)}


@pytest.mark.parametrize("name", LENGTHS)
def test_matches_onnx_runtime(name, tmp_path):
    source = zoo.onnx_file(name)
    pliant.compile(source).save(tmp_path / "model.pliant")
    model, oracle = pliant.load(tmp_path / "model.pliant"), onnxruntime.InferenceSession(source)
    random = np.random.default_rng(0)
    for length in LENGTHS[name]:
        for batch in (1, 3, 32):
            feed = zoo.request(model, batch, length, random, padded=True)
            got = model.run(feed)[0]
            # A few rows at a time, since the oracle needs several times the memory of its output.
            for first in range(0, batch, 4):
                rows = slice(first, first + 4)
                want = oracle.run(None, {key: value[rows] for key, value in feed.items()})[0]
                assert relative_error(got[rows], want) < 1e-4, (batch, length)
        assert model.run(zoo.request(model, 0, length, random))[0].shape == (0, *got.shape[1:])


@pytest.mark.parametrize("name", ["minilm", "resnet18"])
@pytest.mark.parametrize("cpu", ["native", "avx2", "portable"])
def test_every_vector_width_gives_the_same_bits_on_any_number_of_threads(name, cpu, tmp_path):
    source = zoo.onnx_file(name)
    model = pliant.compile(source, cpu=cpu, threads=1)
    model.save(tmp_path / "model.pliant")
    feed = zoo.request(model, 3, 77, np.random.default_rng(0), padded=True)
    alone = model.run(feed)[0]
    assert relative_error(alone, onnxruntime.InferenceSession(source).run(None, feed)[0]) < 1e-4
    for threads in (2, 5):
        assert np.array_equal(pliant.load(tmp_path / "model.pliant", threads=threads).run(feed)[0], alone)
