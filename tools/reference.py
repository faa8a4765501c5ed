"""What a stream should compute, and how long the machine's ceilings say that it has to take."""

import ctypes
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from contenders import Settings, first, tensors
from streams import STREAMS

CHECKED_REQUESTS = 2
TOOLS = Path(__file__).parent


@dataclass
class Reference:
    outputs: list[Any]  # of the first requests, in float64
    # Of the mean request, as the model is written: dense, direct and in fp32.
    operations: float
    bytes_read: float  # its inputs, and the weights of the layers that it uses


def compute_reference(name: str) -> Reference:
    module, feeds = STREAMS[name].workload.module(), STREAMS[name].requests()
    read = [array.nbytes for feed in feeds for array in feed.values()]

    def count_weights(layer: Any, inputs: Any, output: Any) -> None:
        if not isinstance(layer, torch.nn.Embedding) and all(x.numel() for x in inputs if torch.is_tensor(x)):
            read.extend(weight.nbytes for weight in layer.parameters(recurse=False))

    # The counter knows attention only when it is spelled out.
    with (
        torch.nn.modules.module.register_module_forward_hook(count_weights),
        torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        for feed in feeds:
            module(*tensors(feed))
    module.double()
    outputs = [
        first(module(*(x.double() if x.is_floating_point() else x for x in tensors(feed)))).numpy()
        for feed in feeds[:CHECKED_REQUESTS]
    ]
    return Reference(outputs, counter.get_total_flops() / len(feeds), sum(read) / len(feeds))


class Ceilings:
    def __init__(self, settings: Settings) -> None:
        path = settings.folder / "ceilings.so"
        flags = ["-O2", "-march=native", "-shared", "-fPIC", f"-I{TOOLS.parent / 'src'}"]
        subprocess.run(["cc", *flags, str(TOOLS / "ceilings.c"), "-o", str(path)], check=True)
        self.library, self.threads = ctypes.CDLL(str(path)), settings.threads
        self.library.multiply_add.restype = self.library.read_through.restype = ctypes.c_int64

    def best_rate(self, work: Callable[[int], int]) -> float:
        rates = []
        with ThreadPoolExecutor(self.threads) as pool:
            for _ in range(5):
                start = time.perf_counter()
                rates.append(sum(pool.map(work, range(self.threads))) / (time.perf_counter() - start))
        return max(rates)

    def operations_per_second(self) -> float:
        steps = ctypes.c_int64(10**7)
        return self.best_rate(lambda _: self.library.multiply_add(steps, ctypes.byref(ctypes.c_float(0.5))))

    def bytes_per_second(self, size: float) -> float:
        """When so many bytes are read again and again, from whichever cache they fit."""
        parts = np.ones((self.threads, max(int(size) // 4 // self.threads, 1024)), np.float32)
        count, passes = ctypes.c_int64(parts.shape[1]), ctypes.c_int64(2 + 2 * 10**9 // parts.nbytes)
        return self.best_rate(
            lambda k: self.library.read_through(
                parts[k].ctypes, count, passes, ctypes.byref(ctypes.c_float())
            )
        )

    def describe(self, reference: Reference, seconds: float) -> str:
        """The share that a request of so many seconds takes of the ceiling that binds it."""
        peak, bandwidth = self.operations_per_second(), self.bytes_per_second(reference.bytes_read)
        if reference.operations / peak > reference.bytes_read / bandwidth:
            return f"{reference.operations / peak / seconds:.0%} of {peak / 1e9:.0f} GFLOP/s"
        return f"{reference.bytes_read / bandwidth / seconds:.0%} of {bandwidth / 1e9:.0f} GB/s"
