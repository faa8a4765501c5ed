"""Whole models from .pt2 files, against eager PyTorch. One compiled file serves every size."""

import collections
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from torch.export import Dim

import pliant
import workloads
from measures import relative_error
from workloads import Call, Input, Workload, below, first_output, pretrained

pytestmark = pytest.mark.filterwarnings("ignore")
full = pytest.mark.full

WORKLOADS = {workload.name: workload for workload in workloads.MODELS}
WORKLOADS["whisper"] = Workload(
    "whisper",
    lambda: first_output(
        pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny", use_cache=False),
        "input_features",
        "decoder_input_ids",
    ),
    {"features": Input(("batch", 80, 3000)), "ids": Input(("batch", "seq"), below(50000))},
)
SMALL_BERT = transformers.BertConfig(
    hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=96
)
WORKLOADS["small-bert"] = replace(
    WORKLOADS["embedder"],
    build=lambda: Call(workloads.embed, transformers.BertModel(SMALL_BERT, add_pooling_layer=False)),
)
TEXTS = [{"batch": 1, "seq": 1}, {"batch": 3, "seq": 7}, {"batch": 2, "seq": 130}]
IMAGES = [{"batch": 1}, {"batch": 3}]


def from_file(program, folder):
    torch.export.save(program, folder / "model.pt2")
    pliant.compile(folder / "model.pt2").save(folder / "model.pliant")
    return pliant.load(folder / "model.pliant")


@pytest.mark.parametrize(
    ("name", "requests"),
    [
        ("experts", [{"tokens": tokens} for tokens in (0, 1, 2, 50)]),  # most experts get no tokens at first
        ("graph", [{"nodes": nodes, "edges": edges} for nodes, edges in ((0, 0), (4, 0), (1, 1), (30, 200))]),
        ("small-bert", TEXTS),
        pytest.param("minilm", TEXTS, marks=full),
        pytest.param("resnet50", IMAGES, marks=full),
        pytest.param("vit-b", IMAGES, marks=full),
        pytest.param("t5-small", [sizes | {"decoded": sizes["batch"] ** 3} for sizes in TEXTS], marks=full),
        pytest.param("whisper", [{"batch": 1, "seq": 1}, {"batch": 2, "seq": 20}], marks=full),
    ],
    ids=lambda value: value if isinstance(value, str) else "sizes",
)
def test_matches_eager(name, requests, tmp_path):
    workload = WORKLOADS[name]
    model, module = from_file(workload.program(), tmp_path), workload.module()
    for sizes in requests:
        feed = workload.request(np.random.default_rng(0), sizes)
        if "attention_mask" in feed:
            feed["attention_mask"][1:, 4:] = 0
        got, want = model(*feed.values()), module(*map(torch.from_numpy, feed.values())).numpy()
        assert got.shape == want.shape
        assert not want.size or relative_error(got, want) < 1e-4, sizes


def test_attention_norms_and_gelu_are_fused():
    graph = pliant.compile(WORKLOADS["small-bert"].program(), emit="loops")
    kernels = collections.Counter(re.findall(r"^kernel (\w+):", graph, re.MULTILINE))
    assert [kernels[name] for name in ("attention", "matmul_add_gelu", "layer_norm")] == [2, 2, 5]
    assert kernels["select"] < 2  # the mask may take one, but no layer does


def past_of(config, length):
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    shape = 1, heads, length, config.hidden_size // config.num_attention_heads
    return [torch.randn(shape) for _ in range(2 * config.num_hidden_layers)]


def small_llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 8000, "initializer_range": 0.2}
    config = transformers.LlamaConfig(
        num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2, **sizes
    )
    return transformers.LlamaForCausalLM(config).eval()


@pytest.mark.parametrize(
    "name",
    [None, pytest.param("openai-community/gpt2", marks=full), pytest.param(workloads.SMOLLM, marks=full)],
)
@torch.no_grad()
def test_greedy_text_is_eagers_from_a_cache_that_starts_empty(name, tmp_path):
    language = pretrained("AutoModelForCausalLM", name) if name else small_llama()
    prompt, past = torch.tensor([[464, 3139, 286, 4881, 318]]), past_of(language.config, 9)
    sizes = ({1: Dim.DYNAMIC}, *[{2: Dim.DYNAMIC}] * len(past))
    program = torch.export.export(Call(workloads.decode, language), (prompt, *past), dynamic_shapes=(sizes,))
    model = from_file(program, tmp_path)

    want = language.generate(prompt, max_new_tokens=12, do_sample=False)[0, prompt.shape[1] :].tolist()
    got, tokens, past = [], prompt, past_of(language.config, 0)
    for _ in want:
        logits, *past = model(tokens, *past)
        tokens = logits[:, -1:].argmax(-1)
        got.append(tokens.item())
    assert got == want
    assert len(set(want)) > 3
