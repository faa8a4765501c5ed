"""A decoder with and without a cache, joined by one If over shared weights, as Optimum writes it."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper

import pliant
from measures import relative_error
from onnx_testing import session_of


def export(module, path, with_past):
    import torch
    from transformers import DynamicCache

    config = module.config
    layers = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]

    class Decoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = module

        def forward(self, ids, mask, positions, *past):
            cache = DynamicCache()
            for layer in range(len(past) // 2):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            result = self.inner(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
            return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    def integers(length):
        return torch.ones(2, length, dtype=torch.int64)

    inputs = {
        "input_ids": integers(3),
        "attention_mask": integers(3 + 4 * with_past),
        "position_ids": integers(3),
    }
    axes = {name: {0: "batch", 1: "total" if "mask" in name else "seq"} for name in inputs}
    for name in layers * with_past:
        inputs[f"past.{name}"] = torch.rand(2, config.n_head, 4, config.n_embd // config.n_head)
        axes[f"past.{name}"] = {0: "batch", 2: "past"}
    outputs = ["logits", *(f"present.{name}" for name in layers)]
    with torch.no_grad():
        torch.onnx.export(
            Decoder().eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=14,
            dynamo=False,
        )
    return onnx.load(path)


def merge(first_step, later_steps):
    weights = {}
    for model in first_step, later_steps:
        names = {}
        for tensor in model.graph.initializer:
            name, tensor.name = tensor.name, ""
            names[name] = weights.setdefault(tensor.SerializeToString(), (f"weight{len(weights)}", tensor))[0]
            tensor.name = names[name]
        for node in model.graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
    branches = {
        side: helper.make_graph(model.graph.node, side, [], model.graph.output)
        for side, model in [("then_branch", later_steps), ("else_branch", first_step)]
    }
    outputs = [port.name for port in first_step.graph.output]
    graph = helper.make_graph(
        [helper.make_node("If", ["use_cache_branch"], outputs, **branches)],
        "merged",
        [
            *later_steps.graph.input,
            helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1]),
        ],
        first_step.graph.output,
        [tensor for _, tensor in weights.values()],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=first_step.opset_import)


def feed_for(model, ids, past, config):
    """`past` is what the last step gave after its logits, if there was one."""
    batch, length = ids.shape
    empty = np.zeros((batch, config.n_head, 0, config.n_embd // config.n_head), np.float32)
    cache = past or [empty] * 2 * config.n_layer
    seen = cache[0].shape[2]
    positions = np.broadcast_to(np.arange(seen, seen + length), ids.shape).copy()
    values = [ids, np.ones((batch, seen + length), np.int64), positions, *cache, np.array([bool(past)])]
    return {port.name: x for port, x in zip(model.graph.input, values, strict=True)}


def weight_bytes(compiled):
    return int(re.search(r"weights: (\d+) bytes", compiled.describe())[1])


@pytest.mark.filterwarnings("ignore")
def test_a_merged_decoder(tmp_path):
    import torch
    import transformers as hf

    torch.manual_seed(0)
    config = hf.GPT2Config(
        vocab_size=99, n_embd=48, n_layer=2, n_head=2, n_positions=32, initializer_range=0.2
    )
    module = hf.GPT2LMHeadModel(config)
    first_step, later_steps = (
        export(module, tmp_path / "model.onnx", with_past) for with_past in (False, True)
    )
    alone = pliant.compile(later_steps)
    model = merge(first_step, later_steps)
    compiled, oracle = pliant.compile(model), session_of(model)
    assert weight_bytes(compiled) < 1.05 * weight_bytes(alone)
    assert "softmax" not in compiled.describe()

    for batch in [1, 3]:
        past = None
        for length in [5, 1, 1, 2]:
            feed = feed_for(
                model, np.random.default_rng(length).integers(0, 99, (batch, length)), past, config
            )
            _, *past = outputs = compiled.run(feed)
            for actual, expected in zip(outputs, oracle.run(None, feed), strict=True):
                assert actual.shape == expected.shape
                assert relative_error(actual, expected) < 1e-4
