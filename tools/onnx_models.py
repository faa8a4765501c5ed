"""Times ONNX files of detection and speech models beside ONNX Runtime, in turns, on two threads."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime

import pliant
import zoo
from measures import relative_error

Feed = dict[str, Any]
THREADS, TURNS = 2, 3


def floats(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def ids(vocabulary: int, *shape: int) -> Any:
    return np.random.default_rng(0).integers(1, vocabulary, shape)


def decoder_step(batch: int, new: int, old: int) -> Feed:
    feed = {"input_ids": ids(50000, batch, new), "encoder_hidden_states": floats(batch, 1500, 384)}
    for side, length in (("decoder", old), ("encoder", 1500 if old else 0)):
        past = floats(batch, 6, length, 64)
        feed |= {f"past.{layer}.{side}.{part}": past for layer in range(4) for part in ("key", "value")}
    return feed | {"use_cache_branch": np.array([old > 0])}


def piper_text(length: int) -> Feed:
    """Both scales of noise are 0, so the result does not depend on the random numbers."""
    return {
        "input": ids(100, 1, length),
        "input_lengths": np.array([length]),
        "scales": np.array([0, 1, 0], "f4"),
    }


def kokoro_text(length: int) -> Feed:
    return {"input_ids": ids(150, 1, length), "style": floats(1, 256) / 8, "speed": np.ones(1, "f4")}


# The last of each is timed.
FEEDS: dict[str, Callable[[], list[Feed]]] = {
    "detr": lambda: [{"pixel_values": floats(2, 3, 97, 130)}, {"pixel_values": floats(1, 3, 480, 640)}],
    "whisper-encoder": lambda: [{"input_features": floats(1, 80, 3000)}],
    "whisper-decoder": lambda: [decoder_step(2, 4, 0), decoder_step(1, 1, 30)],
    "piper": lambda: [piper_text(3), piper_text(60)],
    "kokoro": lambda: [kokoro_text(4), kokoro_text(12)],
}


def oracle_for(name: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    # Its idle threads would otherwise spin through Pliant's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(zoo.onnx_file(name), options)


def compare(name: str, model: pliant.Model) -> str:
    oracle, feed = oracle_for(name), FEEDS[name]()[-1]
    runs: list[Callable[[], Any]] = [lambda: model.run(feed), lambda: oracle.run(None, feed)]
    error = relative_error(*(run()[0] for run in runs))
    times: list[list[float]] = [[], []]
    for _ in range(TURNS):
        for run, seconds in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            seconds.append(time.perf_counter() - start)
    ours, theirs = (1000 * statistics.median(seconds) for seconds in times)
    return f"{name}: {ours:.1f} ms, ONNX Runtime {theirs:.1f} ms, {theirs / ours:.2f}x, error {error:.1e}"


if __name__ == "__main__":
    for chosen in sys.argv[1:] or FEEDS:
        print(compare(chosen, pliant.compile(zoo.onnx_file(chosen), threads=THREADS)), flush=True)
