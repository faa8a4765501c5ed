"""Times Pliant beside PyTorch on a GPU, with TF32 off, on streams whose shapes change on every call.

Weights are seeded, so it needs no network. Inputs and outputs stay on the device, and each request is waited
for. All contenders compile at once, each in a process of its own, and then they take turns.
"""

import argparse
import dataclasses
import multiprocessing
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
import torch

import pliant
from measures import relative_error, speedup
from streams import GPU_STREAMS
from workloads import Workload, seeded

CHECKED_REQUESTS = 2
TOLERANCES = {"fp32": 1e-4, "bf16": 0.05}
Function = Callable[..., Any]


def load_pliant(workload: Workload, folder: Path) -> Function:
    workload.export(folder / "model.onnx")
    model = pliant.compile(folder / "model.onnx", target="cuda", precision=Server.precision)
    model.save(folder / "model.pliant")
    return model


def load_own_kernels(workload: Workload, folder: Path) -> Function:
    os.environ |= {"PLIANT_CUBLASLT": "", "PLIANT_CUDNN": ""}
    (folder / "own").mkdir(exist_ok=True)
    return load_pliant(workload, folder / "own")


def load_eager(workload: Workload, folder: Path) -> Function:
    return workload.module().cuda()  # type: ignore[no-any-return]


def load_deterministic(workload: Workload, folder: Path) -> Function:
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    return load_eager(workload, folder)


def load_compiled(workload: Workload, folder: Path) -> Function:
    torch._dynamo.config.capture_dynamic_output_shape_ops = True
    return torch.compile(load_eager(workload, folder), dynamic=True)  # type: ignore[no-any-return]


def load_inductor(workload: Workload, folder: Path) -> Function:
    path = torch._inductor.aoti_compile_and_package(
        workload.program("cuda"), package_path=str(folder / "model.pt2")
    )
    return torch._inductor.aoti_load_package(path)  # type: ignore[no-any-return]


def load_reference(workload: Workload, folder: Path) -> Function:
    module = workload.module().double().cuda()
    return lambda *inputs: module(*(x.double() if x.is_floating_point() else x for x in inputs))


PEERS = {
    "eager": load_eager,
    "compile": load_compiled,
    "inductor": load_inductor,
    "deterministic": load_deterministic,
    "own": load_own_kernels,
}
CONTENDERS = {"pliant": load_pliant, "reference": load_reference} | PEERS
TITLES = {"pliant": "Pliant", "eager": "PyTorch eager", "compile": "torch.compile", "inductor": "AOTInductor",
          "deterministic": "deterministic", "own": "no libraries"}  # fmt: skip


class Server:
    """What the process for one contender and one model holds."""

    precision: str
    function: Function
    requests: dict[str, list[list[Any]]]

    @classmethod
    @torch.no_grad()  # type: ignore[untyped-decorator]
    def start(cls, contender: str, names: list[str], precision: str, folder: Path) -> dict[str, list[Any]]:
        """Returns the first output of each stream's first requests."""
        torch.set_num_threads(2)
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        cls.precision = precision
        if precision == "bf16" and contender in ("eager", "compile", "inductor"):
            torch.autocast("cuda", torch.bfloat16).__enter__()  # for the life of the process
        workload = seeded(GPU_STREAMS[names[0]].workload)
        folder = folder / workload.name
        folder.mkdir(exist_ok=True)
        cls.function = CONTENDERS[contender](workload, folder)
        cls.requests, outputs = {}, {}
        for name in names:
            feeds = GPU_STREAMS[name].requests()[: CHECKED_REQUESTS if contender == "reference" else None]
            cls.requests[name] = [[torch.from_numpy(x).cuda() for x in feed.values()] for feed in feeds]
            results = [cls.function(*inputs) for inputs in cls.requests[name][:CHECKED_REQUESTS]]
            outputs[name] = [(y if torch.is_tensor(y) else y[0]).double().cpu().numpy() for y in results]
            for _ in range(2):
                cls.take_turn(name)
        return outputs

    @classmethod
    @torch.no_grad()  # type: ignore[untyped-decorator]
    def take_turn(cls, name: str) -> float:
        """The seconds that a request takes, on average."""
        function, requests, finish = cls.function, cls.requests[name], torch.cuda.current_stream().synchronize
        function(*requests[-1])
        finish()
        start = time.perf_counter()
        for inputs in requests:
            function(*inputs)
            finish()
        return (time.perf_counter() - start) / len(requests)


@dataclasses.dataclass
class Entrant:
    process: ProcessPoolExecutor
    process_id: Future[int]
    outputs: Future[dict[str, list[Any]]]

    def failure(self) -> str | None:
        error = self.outputs.exception()
        return None if error is None else " ".join(f"{type(error).__name__}: {error}".split())[:200]


def takes_part(contender: str, served: list[str]) -> bool:
    if contender == "own":
        return any(name.endswith("-large") for name in served)
    return contender != "deterministic" or served[0].startswith("scatter")


def start_entrants(arguments: argparse.Namespace, folder: Path) -> dict[str, dict[str, Entrant]]:
    names, peers = arguments.names, arguments.peers
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["streams", "torch._inductor", "transformers.modeling_utils"])
    entrants: dict[str, dict[str, Entrant]] = {GPU_STREAMS[name].model: {} for name in names}
    for model, of_model in entrants.items():
        served = [name for name in names if GPU_STREAMS[name].model == model]
        for contender in ("pliant", "reference", *peers):
            if takes_part(contender, served):
                process = ProcessPoolExecutor(1, processes)
                process_id = process.submit(os.getpid)
                of_model[contender] = Entrant(
                    process,
                    process_id,
                    process.submit(Server.start, contender, served, arguments.precision, folder),
                )
    return entrants


def time_stream(name: str, entrants: dict[str, Entrant], rounds: int, tolerance: float) -> None:
    print(f"\n{name}")
    for contender, entrant in entrants.items():
        if failure := entrant.failure():
            print(f"  {TITLES.get(contender, contender):14} does not take it: {failure}")
    ready = [contender for contender, entrant in entrants.items() if not entrant.failure()]
    if "pliant" not in ready or "reference" not in ready:
        return
    seconds: dict[str, list[float]] = {contender: [] for contender in ready if contender != "reference"}
    for turn in range(rounds):
        for contender in list(seconds)[:: -1 if turn % 2 else 1]:
            seconds[contender].append(entrants[contender].process.submit(Server.take_turn, name).result())
    expected = entrants["reference"].outputs.result()[name]
    for contender, times in seconds.items():
        error = float(np.max(list(map(relative_error, entrants[contender].outputs.result()[name], expected))))
        cells = f"{1e3 * statistics.median(times):10.4g} ms{speedup(seconds['pliant'], times):8.2f}x"
        verdict = "" if error < tolerance else "   inaccurate"
        print(f"  {TITLES[contender]:14}{cells}   error {error:7.1e}{verdict}", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(GPU_STREAMS), help=", ".join(GPU_STREAMS))
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--precision", choices=list(TOLERANCES), default="fp32")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--patience", type=float, default=420, help="seconds, after which compiles are ended")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the exported and compiled models")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(GPU_STREAMS):
        parser.error(f"no such stream: {', '.join(unknown)}; choose from {', '.join(GPU_STREAMS)}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, seeded weights", flush=True)
    os.environ |= {
        "TRANSFORMERS_VERBOSITY": "error",
        "TORCHINDUCTOR_COMPILE_THREADS": "4",
        "PYTHONWARNINGS": "ignore",
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        entrants = start_entrants(arguments, folder)
        everyone = {(model, name): entrant for model in entrants for name, entrant in entrants[model].items()}
        wait([entrant.outputs for entrant in everyone.values()], arguments.patience)
        for (model, contender), entrant in everyone.items():
            if not entrant.outputs.done():
                print(
                    f"{contender} was still compiling {model} after {arguments.patience:.0f} s, and was ended"
                )
                os.kill(entrant.process_id.result(), signal.SIGKILL)
        for name in arguments.names:
            time_stream(
                name, entrants[GPU_STREAMS[name].model], arguments.rounds, TOLERANCES[arguments.precision]
            )


if __name__ == "__main__":
    main()
