"""Pliant and its peers. Each gives a function from a request to the model's first output."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import openvino
import torch

import pliant
import zoo
from measures import Feed, Runner
from streams import Stream, shapes_of
from workloads import Workload

MOST_XLA_SHAPES = 48


@dataclass
class Settings:
    threads: int
    cpu: str
    folder: Path  # for files that last as long as the run
    precision: str = "fp32"


@dataclass
class Contender:
    title: str
    # Makes the file that `load` takes, in a process of its own, since compiling is not part of serving.
    prepare: Callable[[Workload, Settings], Path | None]
    load: Callable[[Any, Stream, Settings], Runner]


def tensors(feed: Feed) -> list[Any]:
    return [torch.from_numpy(array) for array in feed.values()]


def first(outputs: Any) -> Any:
    return outputs[0] if isinstance(outputs, tuple | list) else outputs


def onnx_file(workload: Workload, settings: Settings) -> Path:
    return workload.onnx_file()


def no_file(workload: Workload, settings: Settings) -> None:
    return None


def compile_pliant(workload: Workload, settings: Settings) -> Path:
    path = settings.folder / "model.pliant"
    pliant.compile(workload.onnx_file(), cpu=settings.cpu, precision=settings.precision).save(path)
    return path


def load_pliant(path: Path, stream: Stream, settings: Settings) -> Runner:
    model = pliant.load(path, threads=settings.threads)
    return lambda feed: model.run(feed)[0]


def load_onnx_runtime(path: Path, stream: Stream, settings: Settings) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    return lambda feed: session.run(None, feed)[0]


def load_openvino(path: Path, stream: Stream, settings: Settings) -> Runner:
    # Left alone it computes in bf16 where the CPU has that, and quantises a key-value cache.
    options = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY"}
    if settings.precision == "bf16":
        options = {"INFERENCE_PRECISION_HINT": "bf16"}
    options |= {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": str(settings.threads)}
    request = openvino.Core().compile_model(path, "CPU", options).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True)[0]


def with_torch(function: Any, settings: Settings) -> Runner:
    torch.set_num_threads(settings.threads)
    return torch.inference_mode()(lambda feed: first(function(*tensors(feed))))  # type: ignore[no-any-return]


def load_eager(path: None, stream: Stream, settings: Settings) -> Runner:
    return with_torch(stream.workload.module(), settings)


def compile_inductor(workload: Workload, settings: Settings) -> Path:
    def package(path: Path) -> None:
        torch.set_num_threads(settings.threads)
        with torch.no_grad():
            torch._inductor.aoti_compile_and_package(
                workload.program(), package_path=str(path), inductor_configs={"freezing": True}
            )

    return zoo.cached(f"bench/{workload.name}-{torch.__version__}-{settings.threads}.pt2", package)


def load_inductor(path: Path, stream: Stream, settings: Settings) -> Runner:
    return with_torch(torch._inductor.aoti_load_package(path), settings)


def compile_tvm(workload: Workload, settings: Settings) -> Path:
    """With Relax's default pipeline for the CPU. Its tuner needs fixed shapes and hours, and is not run."""
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    def build(path: Path) -> None:
        target = tvm.target.Target.from_device("cpu")
        pipeline = tvm.relax.get_default_pipeline(target)
        module = from_onnx(onnx.load(workload.onnx_file()))
        tvm.compile(module, target, relax_pipeline=pipeline).export_library(str(path))

    return zoo.cached(f"bench/{workload.name}-tvm-{tvm.__version__}.so", build)


def load_tvm(path: Path, stream: Stream, settings: Settings) -> Runner:
    os.environ["TVM_NUM_THREADS"] = str(settings.threads)
    import tvm

    main = tvm.relax.VirtualMachine(tvm.runtime.load_module(str(path)), tvm.cpu())["main"]

    def run(feed: Feed) -> Any:
        outputs = main(*map(tvm.runtime.tensor, feed.values()))
        return (outputs if hasattr(outputs, "numpy") else outputs[0]).numpy()

    return run


def load_xla(path: Path, stream: Stream, settings: Settings) -> Runner:
    """XLA compiles again for each shape. That happens while it warms up, and is not timed."""
    shapes = len(set(map(shapes_of, stream.requests())))
    if shapes > MOST_XLA_SHAPES:
        raise ValueError(f"it would compile for each of {shapes} shapes")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: settings.threads])
    import jax
    import jaxonnxruntime.call_onnx

    jaxonnxruntime.config.update("jaxort_only_allow_initializers_as_static_args", False)
    example = list(stream.requests()[0].values())
    function, weights = jaxonnxruntime.call_onnx.call_onnx_model(onnx.load(path), example)
    compiled, weights = jax.jit(function), jax.device_put(weights)
    return lambda feed: np.asarray(compiled(weights, list(feed.values()))[0])


CONTENDERS = {
    "pliant": Contender("Pliant", compile_pliant, load_pliant),
    "ort": Contender("ONNX Runtime", onnx_file, load_onnx_runtime),
    "openvino": Contender("OpenVINO", onnx_file, load_openvino),
    "eager": Contender("PyTorch eager", no_file, load_eager),
    "inductor": Contender("AOTInductor", compile_inductor, load_inductor),
    "tvm": Contender("TVM", compile_tvm, load_tvm),
    "xla": Contender("XLA", onnx_file, load_xla),
}
