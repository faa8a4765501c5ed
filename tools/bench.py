"""Times Pliant beside its peers, at fp32 on two threads: bench.py [STREAM | compile | load ...]"""

import statistics
import sys
from dataclasses import dataclass

import numpy as np
import onnxruntime

import pliant
import startup
import zoo
from measures import Runner, relative_error, speedup, time_in_turns

THREADS = 2
ROUNDS = 7


@dataclass
class Stream:
    """Requests whose shapes change on every call, within these inclusive ranges."""

    model: str
    batches: tuple[int, int]
    lengths: tuple[int, int]
    requests: int

    def shapes(self, random: np.random.Generator) -> list[tuple[int, int]]:
        shapes = [(-1, -1)]
        while len(shapes) <= self.requests:
            batch, length = (
                int(random.integers(low, high + 1)) for low, high in (self.batches, self.lengths)
            )
            if (batch, length) != shapes[-1]:
                shapes.append((batch, length))
        return shapes[1:]


STREAMS = {
    "minilm-query": Stream("minilm", (1, 1), (4, 32), 200),
    "minilm-text": Stream("minilm", (1, 1), (300, 512), 16),
    "distilgpt2": Stream("distilgpt2", (1, 2), (4, 128), 10),
    "resnet18": Stream("resnet18", (1, 4), (0, 0), 16),
    "vit": Stream("vit", (1, 2), (0, 0), 4),
}


def onnx_runtime(model: str) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(zoo.onnx_file(model), options)
    return lambda feed: session.run(None, feed)


def time_stream(name: str, stream: Stream) -> None:
    model = pliant.compile(zoo.onnx_file(stream.model), threads=THREADS)
    peer = onnx_runtime(stream.model)
    random = np.random.default_rng(0)
    feeds = [zoo.request(model, batch, length, random) for batch, length in stream.shapes(random)]
    error = max(relative_error(model.run(feed)[0], peer(feed)[0]) for feed in feeds[:4])
    ours, theirs = time_in_turns({"pliant": model.run, "peer": peer}, feeds, ROUNDS).values()
    milliseconds = "".join(f"{1e3 * statistics.median(times):14.2f}" for times in (ours, theirs))
    print(f"{name:14}{milliseconds}{speedup(ours, theirs):9.2f}x{error:12.1e}", flush=True)


def main(chosen: list[str]) -> None:
    sections = {"compile": startup.time_compiles, "load": startup.time_loads}
    unknown = set(chosen) - STREAMS.keys() - sections.keys()
    if unknown:
        sys.exit(f"no such benchmark: {', '.join(unknown)}; choose from {', '.join([*STREAMS, *sections])}")
    streams = [name for name in STREAMS if name in chosen or not chosen]
    if streams:
        print(f"{'stream':14}{'Pliant, ms':>14}{'ORT, ms':>14}{'speedup':>10}{'difference':>12}")
    for name in streams:
        time_stream(name, STREAMS[name])
    for name, section in sections.items():
        if name in chosen or not chosen:
            section()


if __name__ == "__main__":
    main(sys.argv[1:])
