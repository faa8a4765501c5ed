"""Small transformers with seeded weights, from both of PyTorch's exporters: right, and fused alike."""

import re

import numpy as np
import onnxruntime
import pytest

import pliant
import zoo
from measures import relative_error

EXPORTS = [
    (attention, dynamo, opset)
    for attention in ("eager", "sdpa")
    for dynamo, opsets in ((False, range(11, 21)), (True, range(18, 21)))
    for opset in opsets
    if attention == "eager" or opset >= 14  # PyTorch cannot write SDPA before that
]
QUICK = {
    ("bert", "eager", False, 11),
    ("bert", "sdpa", False, 14),
    ("bert", "sdpa", True, 20),
    ("gpt2", "eager", False, 13),
    ("gpt2", "sdpa", False, 17),
    ("gpt2", "sdpa", True, 18),
    ("vit", "eager", True, 19),
    ("vit", "sdpa", False, 20),
}
CASES = [
    pytest.param(kind, *export, marks=() if (kind, *export) in QUICK else pytest.mark.full)
    for kind in ("bert", "gpt2", "vit")
    for export in EXPORTS
]
LAYERS = 2


def small_model(kind, attention):
    import torch
    import transformers as hf

    torch.manual_seed(0)
    common = {"attn_implementation": attention, "initializer_range": 0.2}
    sizes = {"hidden_size": 48, "num_hidden_layers": LAYERS, "num_attention_heads": 2, **common}
    if kind == "bert":
        config = hf.BertConfig(vocab_size=99, intermediate_size=80, **sizes)
        return hf.BertModel(config, add_pooling_layer=False), zoo.text_example(), zoo.TEXT_AXES
    if kind == "gpt2":
        config = hf.GPT2Config(vocab_size=99, use_cache=False, **sizes)
        return hf.GPT2LMHeadModel(config), zoo.text_example(), zoo.TEXT_AXES
    config = hf.ViTConfig(intermediate_size=80, image_size=32, patch_size=8, **sizes)
    return hf.ViTForImageClassification(config), {"pixel_values": torch.rand(2, 3, 32, 32)}, zoo.IMAGE_AXES


def count_kernels(model, word):
    return sum(int(uses) for uses, name in re.findall(r"(\d+) x (\w+)", model.describe()) if word in name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "attention", "dynamo", "opset"), CASES)
def test_export(kind, attention, dynamo, opset, target, tmp_path):
    path = zoo.export(*small_model(kind, attention), tmp_path / "model.onnx", dynamo=dynamo, opset=opset)
    model, oracle = pliant.compile(path, target=target), onnxruntime.InferenceSession(path)

    if target == "cpu":  # CUDA has kernels for several ranges of sizes
        assert count_kernels(model, "attention") == LAYERS
        assert count_kernels(model, "layer_norm") == 2 * LAYERS + 1
        assert count_kernels(model, "gelu") == LAYERS
    assert count_kernels(model, "softmax") == 0
    assert "sizes read at run time" not in model.describe()

    random = np.random.default_rng(0)
    for batch, length in [(1, 1), (3, 7), (2, 130), (1, 300)]:
        feed = zoo.request(model, batch, length, random, vocabulary=99, padded=True)
        assert relative_error(model.run(feed)[0], oracle.run(None, feed)[0]) < 1e-4
    assert model.run(zoo.request(model, 0, 5, random))[0].shape[0] == 0
