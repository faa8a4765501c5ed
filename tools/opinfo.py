"""Runs the samples of PyTorch's OpInfo database through Pliant, and counts the ops that match eager PyTorch.

usage: opinfo.py [--samples N] [OP ...]
"""

import argparse
import collections
import logging
import random
import re
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any, NamedTuple

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import pliant

TYPES = (torch.float32, torch.int64, torch.bool)
LEFT_OUT = {
    "factorisations": r"linalg\.(cholesky|cond|det|eig|householder|inv|ldl|lstsq|lu|matrix_rank|matrix_sqrth"
    r"|pinv|polar|qr|slogdet|solve|svd|tensorinv|tensorsolve).*|cholesky.*|geqrf|logdet|lu.*|ormqr"
    r"|pca_lowrank|pinverse|svd.*|triangular_solve|norm\.nuc",
    "sparse": r"sparse\..*|to_sparse",
    "complex": r"fft\.(i?|r|ih)fft[2n]?|i?stft|c(omplex|double|float|half)|polar|imag|view_as_(real|complex)",
    "random": r"bernoulli|cauchy|exponential|geometric|log_normal|multinomial|normal.*|rand.*|uniform"
    r"|.*(dropout([23]d)?|with_train|rrelu|fractional_max_pool[23]d)",
}
# PyTorch leaves these open: the elements of what is uninitialised, and which of equal elements is picked.
UNINITIALISED = r"(new_)?empty.*|resize_.*"
ANY_OF_EQUALS = r"topk|kthvalue|mode|(nan)?median|sort"

OPS = {
    op.full_name: op
    for op in op_db
    if not any(re.fullmatch(names, op.full_name) for names in LEFT_OUT.values())
}


class Verdict(NamedTuple):
    kind: str  # "matches", "refused", "wrong" or "does not export"
    detail: str = ""


class Case:
    """A call, with its tensors taken out."""

    def __init__(self, op: Any, sample: Any) -> None:
        self.op = op
        self.leaves, self.structure = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
        self.tensors = [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    def __call__(self, tensors: Sequence[Any]) -> list[Any]:
        given = iter(tensors)
        leaves = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in self.leaves]
        values, named = pytree.tree_unflatten(leaves, self.structure)
        results: list[Any] = pytree.tree_leaves(self.op(*values, **named))
        return results

    def inputs(self) -> list[Any]:
        return [tensor.detach().clone() for tensor in self.tensors]


class Together(torch.nn.Module):
    """Many cases in one graph, since each export and each compile has a fixed cost."""

    def __init__(self, cases: Sequence[Case]) -> None:
        super().__init__()
        self.cases = cases

    def forward(self, inputs: list[list[Any]]) -> list[list[Any]]:
        return [case(tensors) for case, tensors in zip(self.cases, inputs, strict=True)]

    def inputs(self) -> list[list[Any]]:
        return [case.inputs() for case in self.cases]


def is_plain(value: Any) -> bool:
    return not isinstance(value, complex) and not (
        isinstance(value, torch.Tensor) and (value.is_complex() or value.layout != torch.strided)
    )


def runs_eagerly(case: Case) -> bool:
    try:
        return all(map(is_plain, [*case.leaves, *case(case.inputs())]))
    except Exception:
        return False


def cases_of(op: Any, most: int) -> Iterator[Case]:
    for dtype in TYPES:
        if op.supports_dtype(dtype, "cpu"):
            cases = [Case(op, sample) for sample in op.sample_inputs("cpu", dtype)]
            yield from filter(runs_eagerly, random.Random(0).sample(cases, min(most, len(cases))))


def exported(cases: Sequence[Case]) -> Iterator[tuple[Together, Any]]:
    """Programs for all the cases that export."""
    if not cases:
        return
    module = Together(cases)
    try:
        program = torch.export.export(module, (module.inputs(),))
    except Exception:
        for case in cases if len(cases) > 1 else ():
            yield from exported([case])
    else:
        yield module, program


def compare(name: str, got: list[Any], want: list[Any]) -> None:
    if re.fullmatch(UNINITIALISED, name):
        got, want = ([torch.zeros_like(x) for x in results] for results in (got, want))
    if re.fullmatch(ANY_OF_EQUALS, name) and len(want) > 1:
        got, want = ([values, torch.zeros_like(positions)] for values, positions in (got, want))
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4, equal_nan=True)


def judge(name: str, most: int) -> Verdict:
    """An op matches only if every sample that exports does. `most` samples of each type are drawn."""
    verdict = Verdict("does not export")
    for module, program in exported(list(cases_of(OPS[name], most))):
        try:
            results = pliant.compile(program, threads=1)(module.inputs())
        except pliant.Error as error:
            verdict = Verdict("refused", str(error))
            continue
        for case, got in zip(module.cases, results, strict=True):
            try:
                compare(name, got, case(case.inputs()))
            except AssertionError as error:
                shown = [list(x.shape) if isinstance(x, torch.Tensor) else x for x in case.leaves]
                return Verdict("wrong", f"{error} for {shown}")
        verdict = verdict if verdict.kind == "refused" else Verdict("matches")
    return verdict


def quiet() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)


def judge_all(names: Sequence[str], most: int) -> Iterator[tuple[str, Verdict]]:
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=quiet) as pool:
        yield from zip(names, pool.map(partial(judge, most=most), names), strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", default=list(OPS))
    parser.add_argument("--samples", type=int, default=3, help="the most of each op and type")
    arguments = parser.parse_args()
    counts: collections.Counter[str] = collections.Counter()
    for name, verdict in judge_all(arguments.ops, arguments.samples):
        counts[verdict.kind] += 1
        print(f"{verdict.kind}: {name}: {' '.join(verdict.detail.split()):.400}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
