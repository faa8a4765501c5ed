"""Times two ranks: sharded models against one process with two threads, and the ragged all-to-all against
Gloo and against MPI by hand. docs/ranks.md has the method.

It starts itself under mpirun, with --job, to do the timing.
"""

import argparse
import functools
import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import pliant
from measures import Feed, relative_error, speedup

ROOT = Path(__file__).parent.parent
MPIRUN = ["mpirun", "--allow-run-as-root", "-n", "2"]
MODELS = ("gpt2", "smollm2", "smollm2-state", "experts", "experts-large")
ROUNDS, CALLS = 15, 12
ROW_BYTES = 256
PEER_BYTES = [1 << bits for bits in range(10, 23, 2)]
RAGGED = f"""
    input x: u8[n, {ROW_BYTES}]  input base: u8[m, {ROW_BYTES}]
    input input_offsets: i64[k]  input send_sizes: i64[k]
    input output_offsets: i64[k]  input recv_sizes: i64[k]
    y = ragged_all_to_all(x, base, input_offsets, send_sizes, output_offsets, recv_sizes)
    output y"""


def seconds_for(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def wait_asleep(world: Any) -> None:
    """MPI's own barrier spins, which would take a core from the process that is being timed."""
    barrier = world.Ibarrier()
    while not barrier.Test():
        time.sleep(0.01)
    world.Barrier()


def resident_bytes(path: Path) -> int:
    mappings = Path("/proc/self/smaps").read_text()
    return sum(map(int, re.findall(rf"{re.escape(str(path))}\n.*?\nRss: +(\d+)", mappings, re.DOTALL))) << 10


def serve(model: pliant.Model, feeds: Sequence[Feed], keeps_state: bool) -> Any:
    """With a state, each request gets the cache that the one before it gave."""
    outputs: list[Any] = []
    for feed in feeds:
        cache = dict(zip(list(feed)[1:], outputs[1:], strict=False)) if keeps_state else {}
        outputs = model.run(feed | cache)
    return outputs[0]


def time_model(world: Any, folder: Path, name: str) -> None:
    feeds = pickle.loads((folder / f"{name}.feeds").read_bytes())
    paths = [folder / f"{name}-{ranks}.pliant" for ranks in (1, 2)]
    sharded = functools.partial(serve, pliant.load(paths[1], threads=1), feeds, name.endswith("state"))
    result = sharded()
    held = world.allreduce(resident_bytes(paths[1]), max)
    if world.rank:
        for _ in range(ROUNDS):
            wait_asleep(world)
            sharded()
        return wait_asleep(world)
    alone = functools.partial(serve, pliant.load(paths[0], threads=2), feeds, name.endswith("state"))
    error, ours, theirs = relative_error(result, alone()), [], []
    for _ in range(ROUNDS):
        wait_asleep(world)
        ours.append(seconds_for(sharded) / len(feeds))
        theirs.append(seconds_for(alone) / len(feeds))
    wait_asleep(world)
    times = " | ".join(f"{statistics.median(each) * 1e3:.3g} ms" for each in (ours, theirs))
    share = held / resident_bytes(paths[0])
    print(f"| {name} | {times} | {1 / speedup(ours, theirs) - 1:+.0%} | {share:.0%} | {error:.0e} |")


def time_gloo(world: Any, folder: Path) -> None:
    import torch
    import torch.distributed as dist

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=world.rank, world_size=2)
    model = pliant.load(folder / "ragged.pliant", threads=1)
    for size in PEER_BYTES:
        rows = size // ROW_BYTES
        x = np.random.default_rng(world.rank).integers(256, size=(2 * rows, ROW_BYTES), dtype=np.uint8)
        sizes, result = np.full(2, rows), torch.empty(x.shape, dtype=torch.uint8)
        ours = functools.partial(model, x, x, np.arange(2) * rows, sizes, sizes * world.rank, sizes)
        theirs = functools.partial(
            dist.all_to_all_single, result, torch.from_numpy(x), [rows] * 2, [rows] * 2
        )
        theirs()
        assert np.array_equal(ours(), result.numpy())
        # The median call, since a few of Gloo's take ten times as long as the rest.
        rounds = [
            [[seconds_for(work) for _ in range(CALLS)] for work in (ours, theirs)] for _ in range(ROUNDS)
        ]
        if not world.rank:
            print(*np.median(rounds, (0, 2)) * 1e6)
    dist.destroy_process_group()


def prepare_model(folder: Path, name: str) -> None:
    from streams import STREAMS, Stream, uniform

    stream = {
        "gpt2": replace(STREAMS["distilgpt2"], model="gpt2", length=6),
        "smollm2": replace(STREAMS["smollm2"], length=24),
        "smollm2-state": Stream("smollm2", 48, uniform(past=(100, 101))),
        "experts": STREAMS["experts"],
        "experts-large": Stream("experts", 24, uniform(tokens=(256, 1024))),
    }[name]
    source, feeds = stream.workload.onnx_file(), stream.requests()
    (folder / f"{name}.feeds").write_bytes(pickle.dumps(feeds))
    state = None
    if name.endswith("state"):
        ports = pliant.compile(source)
        state = {new.name: old.name for new, old in zip(ports.outputs[1:], ports.inputs[1:], strict=True)}
    for ranks in (1, 2):
        pliant.compile(source, ranks=ranks, shard="auto", state=state).save(folder / f"{name}-{ranks}.pliant")


def prepare_ragged(folder: Path) -> None:
    pliant.compile(RAGGED.encode(), ranks=2).save(folder / "ragged.pliant")
    runtime = Path(os.environ.get("PLIANT_BUILD", ROOT / "build")) / "libpliant_runtime.a"
    sources = [ROOT / "tools/bench_ragged.c", runtime]
    subprocess.run(
        ["mpicc", "-O2", f"-I{ROOT}/include", *sources, "-lm", "-o", folder / "by_hand"], check=True
    )


def on_two_ranks(*command: Any) -> str:
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.check_output([*MPIRUN, *map(str, command)], text=True, env=environment)


def in_a_job(folder: Path, name: str) -> str:
    return on_two_ranks("--bind-to", "none", sys.executable, __file__, name, "--folder", folder, "--job")


def report_models(folder: Path, names: Sequence[str]) -> None:
    if names:
        print("| Model | Two ranks | Two threads | Difference | Weights held | Error |")
    for name in names:
        print(in_a_job(folder, name), end="", flush=True)


def report_ragged(folder: Path) -> None:
    in_c = on_two_ranks(folder / "by_hand", folder / "ragged.pliant", *PEER_BYTES)
    in_python = in_a_job(folder, "ragged")
    print("| Bytes a peer | Pliant in C | MPI by hand | Difference | Pliant in Python | Gloo | Ratio |")
    for size, *lines in zip(PEER_BYTES, in_c.splitlines(), in_python.splitlines(), strict=True):
        ours, by_hand, in_py, gloo = map(float, " ".join(lines).split())
        difference = f"{ours - by_hand:+.2f} µs, {ours / by_hand - 1:+.0%}"
        print(f"| {size >> 10} KB | {ours:.3g} µs | {by_hand:.3g} µs | {difference} ", end="")
        print(f"| {in_py:.3g} µs | {gloo:.0f} µs | {gloo / in_py:.1f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=[*MODELS, "ragged"], help=f"of {', '.join(MODELS)}, ragged"
    )
    parser.add_argument("--folder", type=Path, help="keep the compiled files here")
    parser.add_argument("--only", choices=["compile", "time"], help="one of the two steps, with --folder")
    parser.add_argument("--job", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        from mpi4py import MPI

        (name,), world = options.names, MPI.COMM_WORLD
        time_gloo(world, options.folder) if name == "ragged" else time_model(world, options.folder, name)
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        for name in options.names if options.only != "time" else ():
            prepare_ragged(folder) if name == "ragged" else prepare_model(folder, name)
        if options.only != "compile":
            report_models(folder, [name for name in options.names if name != "ragged"])
            if "ragged" in options.names:
                report_ragged(folder)


if __name__ == "__main__":
    main()
