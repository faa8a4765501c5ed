"""Streams of requests whose shapes change on every call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from measures import Feed
from workloads import WORKLOADS, Random, Workload

Draw = Callable[[Workload, Random], Feed]


@dataclass
class Stream:
    model: str
    length: int
    draw: Draw
    precision: str = "fp32"
    tolerance: float = 1e-4  # of the error, past which a time does not count
    peers: tuple[str, ...] = ()  # if not all can take part

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.model]

    def requests(self) -> list[Feed]:
        random = np.random.default_rng(0)
        feeds = [self.draw(self.workload, random)]
        while len(feeds) < self.length:
            feed = self.draw(self.workload, random)
            if shapes_of(feed) != shapes_of(feeds[-1]):
                feeds.append(feed)
        return feeds


def shapes_of(feed: Feed) -> tuple[tuple[int, ...], ...]:
    return tuple(array.shape for array in feed.values())


def uniform(**ranges: tuple[int, int]) -> Draw:
    """Each size lies in its inclusive range. The batch is 1 unless it has one."""
    return lambda workload, random: workload.request(
        random,
        {"batch": 1} | {name: int(random.integers(low, high + 1)) for name, (low, high) in ranges.items()},
    )


def padded_texts(workload: Workload, random: Random) -> Feed:
    lengths = random.lognormal(np.log(32), 0.6, (32, 1)).round().clip(1, 512)
    longest = int(lengths.max())
    mask = (np.arange(longest) < lengths).astype(np.int64)
    return workload.request(random, {"batch": 32, "seq": longest}) | {"attention_mask": mask}


def random_graph(workload: Workload, random: Random) -> Feed:
    nodes = int(random.integers(2000, 20001))
    return workload.request(random, {"nodes": nodes, "edges": 12 * nodes})


def scattered(updates: int, repeated: bool) -> Draw:
    """About ten updates for each place. If `repeated`, nine in ten go to the same 16 places."""

    def draw(workload: Workload, random: Random) -> Feed:
        count = int(random.integers(updates // 2, updates * 3 // 2))
        feed = workload.request(random, {"places": count // 10, "updates": count})
        if repeated:
            crowded = random.choice(feed["places"][:16], count)
            feed["places"] = np.where(random.random(count) < 0.9, crowded, feed["places"])
        return feed

    return draw


def by_model(*streams: Stream) -> dict[str, Stream]:
    return {stream.model: stream for stream in streams}


PRODUCTS = uniform(m=(33, 700), k=(33, 700), n=(33, 700))
SMALL_PRODUCTS = uniform(m=(33, 300), k=(33, 300), n=(33, 300))
MATRICES = uniform(m=(100, 1500), n=(100, 1500))
ON_MATRICES = ["matrix-vector", "vector-matrix", "sum-rows", "sum-columns", "argmax", "softmax", "transpose"]

SECTIONS: dict[str, Mapping[str, Stream]] = {
    "main": {
        "embed-query": Stream("embedder", 100, uniform(seq=(4, 32))),
        "embed-batch": Stream("embedder", 8, padded_texts),
        "embed-text": Stream("embedder", 8, uniform(seq=(300, 512))),
    }
    | by_model(
        Stream("resnet18", 8, uniform(batch=(1, 4))),
        Stream("vit-s", 4, uniform(batch=(1, 2))),
        Stream("smollm2", 12, uniform(past=(0, 256))),
        Stream("graph", 6, random_graph),
        Stream("experts", 200, uniform(tokens=(1, 64))),
    ),
    "published": {
        "minilm-query": Stream("minilm", 100, uniform(seq=(4, 32))),
        "minilm-text": Stream("minilm", 8, uniform(seq=(300, 512))),
    }
    | by_model(
        Stream("distilgpt2", 6, uniform(batch=(1, 2), seq=(4, 128))),
        Stream("vit-b", 2, uniform(batch=(1, 2))),
    ),
    "width": by_model(
        Stream("mobilenet-v2", 12, uniform(batch=(1, 4))),
        Stream("efficientnet-b0", 8, uniform(batch=(1, 4))),
        Stream("convnext-t", 4, uniform(batch=(1, 2))),
        Stream("resnet50", 4, uniform(batch=(1, 2))),
        Stream("t5-small", 8, uniform(seq=(8, 128), decoded=(2, 32))),
        Stream("whisper-encoder", 2, uniform(batch=(1, 2))),
        Stream("lstm", 16, uniform(batch=(1, 8))),
        Stream("tiny-mlp", 2000, uniform(batch=(1, 4))),
    ),
    "ops": by_model(
        *(Stream(name, 40, PRODUCTS) for name in ("matmul", "matmul-transposed")),
        *(Stream(name, 20, SMALL_PRODUCTS) for name in ("matmul-f64", "matmul-i64")),
        *(Stream(name, 40, MATRICES) for name in ON_MATRICES),
        Stream("max-middle", 40, uniform(k=(2, 40), m=(10, 300), n=(10, 300))),
        *(Stream(name, 10, MATRICES) for name in ("sort", "top-k", "cumsum-rows", "cumsum-columns")),
    ),
}
FULL_PRECISION = {name: stream for section in SECTIONS.values() for name, stream in section.items()}
SECTIONS["bf16"] = {
    f"{name}-bf16": replace(FULL_PRECISION[name], precision="bf16", tolerance=0.05, peers=("openvino",))
    for name in ("minilm-query", "minilm-text", "vit-s", "resnet18")
}
SECTIONS["quantized"] = {
    f"{name}-int8": replace(FULL_PRECISION[name], model="minilm-quantized", tolerance=0.3, peers=("ort",))
    for name in ("minilm-query", "minilm-text")
}
STREAMS = {name: stream for section in SECTIONS.values() for name, stream in section.items()}
# A GPU takes more requests to keep busy for a while.
GPU_STREAMS = {
    name: replace(stream, length=max(stream.length, 40)) for name, stream in SECTIONS["main"].items()
} | {
    f"{model}-{kind}": Stream(model, 10, scattered(updates, kind == "repeated"))
    for model, updates in (("scatter", 1_000_000), ("scatter-rows", 200_000))
    for kind in ("uniform", "repeated")
}
# These reach cuDNN and cuBLASLt.
GPU_STREAMS["resnet18-large"] = Stream("resnet18", 4, uniform(batch=(24, 48)))
GPU_STREAMS["matmul-large"] = Stream("matmul", 8, uniform(m=(1024, 4096), k=(1024, 4096), n=(1024, 4096)))
