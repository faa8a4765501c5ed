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


EXPORTED: dict[str, Callable[[Path], None]] = {
    "distilgpt2": export_distilgpt2,
    "resnet18": export_resnet18,
    "vit": export_vit,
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
    if name == "minilm":
        return Path(hf_hub_download(MINILM, "onnx/model.onnx"))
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
