"""The real models that the full tests and the benchmarks use, fetched or exported on first use."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pliant-zoo"
MINILM = "Xenova/all-MiniLM-L6-v2"
WHISPER = "openai/whisper-tiny"
TEXT_AXES = {0: "batch", 1: "seq"}
IMAGE_AXES = {0: "batch"}


def export(
    module: Any,
    inputs: Mapping[str, Any],
    axes: Mapping[int, str],
    path: Path,
    *,
    dynamo: bool = False,
    opset: int = 18,
) -> Path:
    """Writes `module` as ONNX, with `axes` free on every input."""
    import torch

    free: dict[str, Any]
    if dynamo:
        free = {"dynamic_shapes": (tuple(dict(axes) for _ in inputs),), "verbose": False}
    else:
        free = {"dynamic_axes": {name: dict(axes) for name in inputs}}
    with torch.no_grad():
        torch.onnx.export(
            first_output(module, list(inputs)),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["output"],
            opset_version=opset,
            dynamo=dynamo,
            external_data=False,
            **free,
        )
    return path


def first_output(module: Any, names: Sequence[str]) -> Any:
    """Wraps `module` so that it takes `names` by position and returns one tensor."""
    import torch

    class FirstOutput(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.inner = module

        def forward(self, *values: Any) -> Any:
            result = self.inner(**dict(zip(names, values, strict=True)))
            return result if isinstance(result, torch.Tensor) else result[0]

    return FirstOutput().eval()


def text_example() -> dict[str, Any]:
    import torch

    mask = torch.ones(2, 9, dtype=torch.int64)
    mask[1, 6:] = 0
    return {"input_ids": torch.arange(18).reshape(2, 9), "attention_mask": mask}


def export_distilgpt2(path: Path) -> None:
    from transformers import AutoModelForCausalLM

    module = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False)
    export(module, text_example(), TEXT_AXES, path, dynamo=True)


def export_resnet18(path: Path) -> None:
    import timm
    import torch

    module = timm.create_model("resnet18.a1_in1k", pretrained=True)
    export(module, {"x": torch.rand(2, 3, 224, 224)}, IMAGE_AXES, path, dynamo=True)


def export_vit(path: Path) -> None:
    import torch
    from transformers import AutoModelForImageClassification

    module = AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export(module, {"pixel_values": torch.rand(2, 3, 224, 224)}, IMAGE_AXES, path, dynamo=True)


def export_detr(path: Path) -> None:
    import torch
    from transformers import AutoModelForObjectDetection

    module = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    export(module, {"pixel_values": torch.rand(2, 3, 200, 264)}, {0: "batch", 2: "height", 3: "width"}, path)


def export_whisper_encoder(path: Path) -> None:
    import torch
    from transformers import AutoModel

    module = AutoModel.from_pretrained(WHISPER).encoder
    export(module, {"input_features": torch.rand(2, 80, 3000)}, IMAGE_AXES, path)


def export_whisper_decoder(path: Path) -> None:
    """One file for the first step and the later ones, as Optimum merges them: an If over two exports."""
    import onnx
    import torch
    from transformers import AutoModelForSpeechSeq2Seq, DynamicCache, EncoderDecoderCache

    whisper = AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER, attn_implementation="eager")
    parts = [
        f"{k}.{side}.{part}" for k in range(4) for side in ("decoder", "encoder") for part in ("key", "value")
    ]

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.whisper = whisper

        def forward(self, ids: Any, heard: Any, *past: Any) -> Any:
            own, cross = (
                DynamicCache(zip(past[k::4], past[k + 1 :: 4], strict=True)) if past else DynamicCache()
                for k in (0, 2)
            )
            states = whisper.model.decoder(
                ids,
                encoder_hidden_states=heard,
                past_key_values=EncoderDecoderCache(own, cross),
                use_cache=True,
            )
            layers = zip(own.layers, cross.layers, strict=True)
            return whisper.proj_out(states[0]), *(
                x for pair in layers for layer in pair for x in (layer.keys, layer.values)
            )

    axes = {"input_ids": {0: "batch", 1: "new"}, "encoder_hidden_states": {0: "batch", 1: "heard"}}
    axes |= {f"past.{part}": {0: "batch", 2: "old" if "decoder" in part else "cached"} for part in parts}
    examples = [torch.ones(2, 3, dtype=torch.int64), torch.rand(2, 7, 384)]
    examples += [torch.rand(2, 6, 5 if "decoder" in part else 7, 64) for part in parts]
    outputs = ["logits", *(f"present.{part}" for part in parts)]
    branches, weights = {}, {}
    ports: dict[Any, Any] = {}
    for branch, count in (("else_branch", 2), ("then_branch", len(axes))):
        names = list(axes)[:count]
        with torch.no_grad():
            torch.onnx.export(
                Step().eval(),
                tuple(examples[:count]),
                path,
                input_names=names,
                output_names=outputs,
                dynamic_axes={name: axes[name] for name in names},
                opset_version=17,
                dynamo=False,
            )
        graph = onnx.load(path).graph
        ports |= {port.name: port for port in graph.input}
        graph = onnx.compose.add_prefix_graph(graph, branch, rename_inputs=False, rename_initializers=False)
        # Weights that both branches have move out of them.
        for tensor in [tensor for tensor in graph.initializer if tensor.name.startswith("whisper.")]:
            weights[tensor.name] = tensor
            graph.initializer.remove(tensor)
        del graph.input[:]
        branches[branch] = graph
    switch = onnx.helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    results = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
    node = onnx.helper.make_node("If", [switch.name], outputs, **branches)
    graph = onnx.helper.make_graph(
        [node], "merged", [*ports.values(), switch], results, list(weights.values())
    )
    onnx.save(
        onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8), path
    )


PUBLISHED = {
    "minilm": (MINILM, "onnx/model.onnx"),
    "minilm-quantized": (MINILM, "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
EXPORTED: dict[str, Callable[[Path], None]] = {
    "distilgpt2": export_distilgpt2,
    "resnet18": export_resnet18,
    "vit": export_vit,
    "detr": export_detr,
    "whisper-encoder": export_whisper_encoder,
    "whisper-decoder": export_whisper_decoder,
}


def cached(name: str, write: Callable[[Path], None]) -> Path:
    path = CACHE / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}{path.suffix}")
        write(partial)
        partial.rename(path)
    return path


def onnx_file(name: str) -> Path:
    if name in PUBLISHED:
        return Path(hf_hub_download(*PUBLISHED[name]))
    return cached(f"{name}.onnx", EXPORTED[name])


def request(
    model: Any,
    batch: int,
    length: int,
    random: np.random.Generator,
    *,
    vocabulary: int = 30000,
    padded: bool = False,
) -> dict[str, Any]:
    """Random inputs for a compiled text or image model. With `padded`, texts differ in length."""
    feed: dict[str, Any] = {}
    for port in model.inputs:
        if len(port.shape) == 4:
            feed[port.name] = random.standard_normal((batch, *port.shape[1:]), np.float32)
        elif "mask" in port.name:
            lengths = random.integers(1 if padded else length, length + 1, (batch, 1))
            feed[port.name] = (np.arange(length) < lengths).astype(np.int64)
        else:
            feed[port.name] = random.integers(2 if "type" in port.name else vocabulary, size=(batch, length))
    return feed


if __name__ == "__main__":
    for model in sys.argv[1:]:
        print(onnx_file(model))
