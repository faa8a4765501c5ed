"""Times compiling and loading. Each is measured in a new process, after its imports, with empty caches."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import pliant
import zoo

Work = Callable[[], object]
QUERY = {name: np.ones((1, 12), np.int64) for name in ("input_ids", "attention_mask", "token_type_ids")}


def pliant_compile(source: str, folder: Path) -> Work:
    return lambda: pliant.compile(source).save(folder / "model.pliant")


def inductor_compile(source: str, folder: Path) -> Work:
    import torch
    import torch._inductor
    from transformers import AutoModel

    example = zoo.text_example()
    module = zoo.first_output(AutoModel.from_pretrained(source), list(example))
    free = {0: torch.export.Dim("batch"), 1: torch.export.Dim("seq", max=512)}
    with torch.no_grad():
        program = torch.export.export(module, tuple(example.values()), dynamic_shapes=((free, free),))
    return lambda: torch._inductor.aoti_compile_and_package(program, package_path=str(folder / "model.pt2"))


def pliant_load(source: str, folder: Path) -> Work:
    return lambda: pliant.load(source, threads=2).run(QUERY)


def onnx_runtime_load(source: str, folder: Path) -> Work:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    kept = []  # so that tearing the session down is not timed

    def load() -> None:
        kept.append(onnxruntime.InferenceSession(source, options))
        kept[0].run(None, QUERY)

    return load


def seconds_for(prepare: Callable[[str, Path], Work], source: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        # Only the models that were downloaded stay cached.
        hub = os.environ.get("HF_HOME", str(zoo.CACHE.parent / "huggingface"))
        empty = {
            "XDG_CACHE_HOME": folder,
            "TORCHINDUCTOR_CACHE_DIR": folder,
            "TMPDIR": folder,
            "HF_HOME": hub,
        }
        command = [sys.executable, __file__, prepare.__name__, str(source), folder]
        done = subprocess.run(command, env=os.environ | empty, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return float(done.stdout.split()[-1])


def time_compiles() -> None:
    import onnx.parser

    ours = statistics.median(seconds_for(pliant_compile, zoo.onnx_file("minilm")) for _ in range(3))
    theirs = seconds_for(inductor_compile, "sentence-transformers/all-MiniLM-L6-v2")
    print(f"compile MiniLM: Pliant {ours:.2f} s, AOTInductor {theirs:.1f} s, {theirs / ours:.0f}x")
    for op in ("Add", "MatMul"):
        graph = f"one (float[n, n] a, float[n, n] b) => (float[n, n] y) {{ y = {op}(a, b) }}"
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {graph}'), file.name)
            seconds = statistics.median(seconds_for(pliant_compile, file.name) for _ in range(5))
        print(f"compile one {op}: Pliant {seconds:.3f} s")


def time_loads() -> None:
    source = zoo.onnx_file("minilm")
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder) / "model.pliant"
        pliant.compile(source).save(compiled)
        pairs = [
            (seconds_for(pliant_load, compiled), seconds_for(onnx_runtime_load, source)) for _ in range(7)
        ]
    ours, theirs = (1e3 * statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"load MiniLM and answer a query: Pliant {ours:.1f} ms, ORT {theirs:.1f} ms, {theirs / ours:.1f}x")


if __name__ == "__main__":
    work = globals()[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
    start = time.perf_counter()
    work()
    print(time.perf_counter() - start)
