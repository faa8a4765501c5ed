"""The models that the benchmarks time, and the requests that they are sent.

Weights are a published checkpoint's unless the workload's note says that they are seeded.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

import zoo
from measures import Feed

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M"
Random = np.random.Generator
Sizes = Mapping[str, int]
Fill = Callable[[Random, tuple[int, ...], Sizes], Any]


def normal(random: Random, shape: tuple[int, ...], sizes: Sizes) -> Any:
    return random.standard_normal(shape, np.float32)


def below(limit: int | str) -> Fill:
    return lambda random, shape, sizes: random.integers(
        sizes[limit] if isinstance(limit, str) else limit, size=shape
    )


def ones(random: Random, shape: tuple[int, ...], sizes: Sizes) -> Any:
    return np.ones(shape, np.int64)


@dataclass
class Input:
    shape: tuple[int | str, ...]  # a string names a free size
    fill: Fill = normal


@dataclass
class Workload:
    name: str
    build: Callable[[], nn.Module]  # it takes the inputs by position
    inputs: Mapping[str, Input]
    note: str = ""
    published: Callable[[], Path] | None = None  # an ONNX file to use in place of an export
    example_sizes: Sizes = field(default_factory=dict)

    def module(self) -> nn.Module:
        torch.manual_seed(0)
        return self.build().eval().requires_grad_(False)

    def request(self, random: Random, sizes: Sizes) -> Feed:
        return {
            name: port.fill(random, tuple(sizes[n] if isinstance(n, str) else n for n in port.shape), sizes)
            for name, port in self.inputs.items()
        }

    def program(self, device: str = "cpu") -> Any:
        """The model as an ExportedProgram with its sizes free."""
        names = dict.fromkeys(n for port in self.inputs.values() for n in port.shape if isinstance(n, str))
        # Export takes sizes below 2, and equal ones, for special cases.
        sizes = {name: 2 + 7 * k for k, name in enumerate(names)} | dict(self.example_sizes)
        feed = self.request(np.random.default_rng(0), sizes)
        example = tuple(torch.from_numpy(array).to(device) for array in feed.values())
        free = torch.export.ShapesCollection()
        for tensor, port in zip(example, self.inputs.values(), strict=True):
            free[tensor] = {
                k: torch.export.Dim.DYNAMIC for k, n in enumerate(port.shape) if isinstance(n, str)
            }
        return torch.export.export(self.module().to(device), example, dynamic_shapes=free)

    def onnx_file(self) -> Path:
        return self.published() if self.published else zoo.cached(f"bench/{self.name}.onnx", self.export)

    def export(self, path: Path) -> None:
        exported = torch.onnx.export(self.program(), input_names=list(self.inputs), verbose=False)
        ports = zip(exported.model.graph.inputs, self.inputs.values(), strict=True)
        sizes = [pair for value, port in ports for pair in zip(value.shape, port.shape, strict=True)]
        exported.rename_axes({size: name for size, name in sizes if isinstance(name, str)})
        exported.save(path, external_data=False)


class Call(nn.Module):
    """A function of some modules and then of the inputs."""

    def __init__(self, function: Callable[..., Any], *parts: nn.Module) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*self.parts, *inputs)


def embed(encoder: nn.Module, ids: Tensor, mask: Tensor) -> Tensor:
    tokens = encoder(input_ids=ids, attention_mask=mask).last_hidden_state
    live = mask[..., None].to(tokens.dtype)
    return functional.normalize((tokens * live).sum(1) / live.sum(1).clamp(min=1e-9), dim=1)


def decode(model: nn.Module, token: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
    cache = transformers.DynamicCache()
    for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(keys, values, layer)
    # Older versions of transformers have another name for it, and would ignore this one.
    keyword = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    logits = model(input_ids=token, **{keyword: cache}).logits
    assert cache.layers[0].keys.shape[2] == past[0].shape[2] + token.shape[1], "the cache was not used"
    return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def pass_messages(layers: nn.ModuleList, x: Tensor, source: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    places = target[:, None].expand(-1, x.shape[1])
    for layer in layers:
        x = torch.relu(x + torch.zeros_like(x).scatter_add(0, places, layer(x)[source] * weight[:, None]))
    return x


class Experts(nn.Module):
    """Each token goes to two of eight gated experts, so an expert's rows depend on data and may be none."""

    def __init__(self, width: int = 256, inner: int = 512, count: int = 8) -> None:
        super().__init__()
        self.router = nn.Linear(width, count)
        self.gates, self.ups, self.downs = (
            nn.ModuleList(nn.Linear(*shape, bias=False) for _ in range(count))
            for shape in ((width, inner), (width, inner), (inner, width))
        )

    def forward(self, x: Tensor) -> Tensor:
        weights, chosen = self.router(x).softmax(-1).topk(2)
        total = torch.zeros_like(x)
        for expert, (gate, up, down) in enumerate(zip(self.gates, self.ups, self.downs, strict=True)):
            tokens, ranks = torch.nonzero(chosen == expert).unbind(1)
            rows = x[tokens]
            rows = down(functional.silu(gate(rows)) * up(rows)) * weights[tokens, ranks][:, None]
            total = total.scatter_add(0, tokens[:, None].expand_as(rows), rows)
        return total


def pretrained(kind: str, name: str, **options: Any) -> nn.Module:
    return getattr(transformers, kind).from_pretrained(name, dtype=torch.float32, **options)


def seeded_vision(name: str, **options: Any) -> nn.Module:
    """Its batch norms see some images first, or the activations would fade away through the layers."""
    module = timm.create_model(name, **options)
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        module(torch.randn(4, 3, 224, 224))
    return module


def first_output(module: nn.Module, *names: str) -> nn.Module:
    return Call(lambda inner, *inputs: inner(**dict(zip(names, inputs, strict=True)))[0], module)


SEEDED = "seeded weights"
TEXT = {"input_ids": Input(("batch", "seq"), below(30000)), "attention_mask": Input(("batch", "seq"), ones)}
TYPED_TEXT = TEXT | {"token_type_ids": Input(("batch", "seq"), below(2))}
IMAGES = {"x": Input(("batch", 3, 224, 224))}
PAST = {f"past_{layer}_{part}": Input((1, 3, "past", 64)) for layer in range(30) for part in ("key", "value")}
GRAPH = {
    "x": Input(("nodes", 64)),
    "source": Input(("edges",), below("nodes")),
    "target": Input(("edges",), below("nodes")),
    "weight": Input(("edges",)),
}

MODELS = [
    Workload("embedder", lambda: Call(embed, pretrained("BertModel", MINILM, add_pooling_layer=False)), TEXT),
    Workload(
        "resnet18",
        lambda: timm.create_model("resnet18.a1_in1k", pretrained=True),
        IMAGES,
        published=lambda: zoo.onnx_file("resnet18"),
    ),
    Workload("vit-s", lambda: timm.create_model("vit_small_patch16_224"), IMAGES, SEEDED),
    Workload(
        "smollm2",
        lambda: Call(decode, pretrained("AutoModelForCausalLM", SMOLLM)),
        {"token": Input((1, 1), below(49152))} | PAST,
        example_sizes={"past": 9},
    ),
    Workload(
        "graph",
        lambda: Call(pass_messages, nn.ModuleList(nn.Linear(64, 64) for _ in range(3))),
        GRAPH,
        SEEDED,
    ),
    Workload("experts", Experts, {"x": Input(("tokens", 256))}, SEEDED, example_sizes={"tokens": 40}),
    Workload(
        "minilm",
        lambda: first_output(pretrained("BertModel", MINILM, add_pooling_layer=False), *TYPED_TEXT),
        TYPED_TEXT,
        published=lambda: zoo.onnx_file("minilm"),
    ),
    Workload(
        "distilgpt2",
        lambda: first_output(
            pretrained("AutoModelForCausalLM", "distilbert/distilgpt2", use_cache=False), *TEXT
        ),
        TEXT,
        published=lambda: zoo.onnx_file("distilgpt2"),
    ),
    Workload(
        "vit-b",
        lambda: first_output(
            pretrained("AutoModelForImageClassification", "google/vit-base-patch16-224"), "pixel_values"
        ),
        {"pixel_values": IMAGES["x"]},
        published=lambda: zoo.onnx_file("vit"),
    ),
    Workload("mobilenet-v2", lambda: seeded_vision("mobilenetv2_100"), IMAGES, SEEDED),
    Workload("efficientnet-b0", lambda: seeded_vision("efficientnet_b0"), IMAGES, SEEDED),
    Workload("convnext-t", lambda: timm.create_model("convnext_tiny", ls_init_value=0.1), IMAGES, SEEDED),
    Workload(
        "resnet50",
        lambda: first_output(
            pretrained("AutoModelForImageClassification", "microsoft/resnet-50"), "pixel_values"
        ),
        IMAGES,
    ),
    Workload(
        "t5-small",
        lambda: first_output(
            pretrained("AutoModelForSeq2SeqLM", "google-t5/t5-small", use_cache=False),
            *TEXT,
            "decoder_input_ids",
        ),
        TEXT | {"decoder_input_ids": Input(("batch", "decoded"), below(30000))},
    ),
    Workload(
        "whisper-encoder",
        lambda: first_output(pretrained("WhisperModel", "openai/whisper-tiny").encoder, "input_features"),
        {"features": Input(("batch", 80, 3000))},
    ),
    Workload(
        "lstm",
        lambda: Call(lambda lstm, x: lstm(x)[0], nn.LSTM(128, 256, 2)),
        {"x": Input((64, "batch", 128))},
        SEEDED,
    ),
    Workload(
        "tiny-mlp",
        lambda: nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4)),
        {"x": Input(("batch", 16))},
        SEEDED,
    ),
]


def single_op(
    name: str, function: Callable[..., Any], *shapes: tuple[str, ...], fill: Fill = normal
) -> Workload:
    inputs = {f"x{k}": Input(shape, fill) for k, shape in enumerate(shapes)}
    return Workload(name, lambda: Call(function), inputs, example_sizes={"m": 23, "n": 29})


MATRIX = ("m", "n")
OPS = [
    single_op("matmul", torch.matmul, ("m", "k"), ("k", "n")),
    single_op("matmul-transposed", lambda x, y: x @ y.T, ("m", "k"), ("n", "k")),
    single_op(
        "matmul-f64", torch.matmul, ("m", "k"), ("k", "n"), fill=lambda r, shape, _: r.normal(size=shape)
    ),
    single_op("matmul-i64", torch.matmul, ("m", "k"), ("k", "n"), fill=below(100)),
    single_op("matrix-vector", torch.matmul, MATRIX, ("n",)),
    single_op("vector-matrix", torch.matmul, ("m",), MATRIX),
    single_op("sum-rows", lambda x: x.sum(1), MATRIX),
    single_op("sum-columns", lambda x: x.sum(0), MATRIX),
    single_op("max-middle", lambda x: x.amax(1), ("k", "m", "n")),
    single_op("argmax", lambda x: x.argmax(1), MATRIX),
    single_op("softmax", lambda x: x.softmax(1), MATRIX),
    single_op("transpose", lambda x: x.T.contiguous(), MATRIX),
    single_op("sort", lambda x: x.sort(1).values, MATRIX),
    single_op("top-k", lambda x: x.topk(10).values, MATRIX),
    single_op("cumsum-rows", lambda x: x.cumsum(1), MATRIX),
    single_op("cumsum-columns", lambda x: x.cumsum(0), MATRIX),
]


def scatter_add(name: str, *row: int) -> Workload:
    def add(x: Tensor, places: Tensor, updates: Tensor) -> Tensor:
        return x.scatter_add(0, places[:, None].expand_as(updates) if row else places, updates)

    places = Input(("updates",), below("places"))
    inputs = {"x": Input(("places", *row)), "places": places, "updates": Input(("updates", *row))}
    return Workload(name, lambda: Call(add), inputs)


SCATTERS = [scatter_add("scatter"), scatter_add("scatter-rows", 64)]
WORKLOADS = {workload.name: workload for workload in MODELS + OPS + SCATTERS}
WORKLOADS["minilm-quantized"] = replace(
    WORKLOADS["minilm"],
    name="minilm-quantized",
    note="dynamically quantised; the error is from the float model",
    published=lambda: zoo.onnx_file("minilm-quantized"),
)

WORKLOADS["gpt2"] = Workload(
    "gpt2",
    lambda: first_output(
        pretrained("AutoModelForCausalLM", "openai-community/gpt2", use_cache=False), "input_ids"
    ),
    {"input_ids": TEXT["input_ids"]},
)


def minilm_shaped() -> nn.Module:
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    return Call(embed, transformers.BertModel(config, add_pooling_layer=False))


def smollm_shaped() -> nn.Module:
    """Like the checkpoint's, its weights are exactly bf16 values."""
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    model = transformers.LlamaForCausalLM(config)
    for weight in model.parameters():
        weight.data = weight.data.bfloat16().float()
    return Call(decode, model)


def seeded(workload: Workload) -> Workload:
    """The same architecture without its checkpoint, for a machine that has no network."""
    builds = {
        "embedder": minilm_shaped,
        "smollm2": smollm_shaped,
        "resnet18": lambda: seeded_vision("resnet18", zero_init_last=False),
    }
    return replace(workload, build=builds.get(workload.name, workload.build), note=SEEDED, published=None)
