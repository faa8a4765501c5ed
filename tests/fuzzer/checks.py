"""What must hold of a case. Each check raises a Fault if it does not."""

import random
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fuzzer.builder import is_float
from fuzzer.engines import Fault, interpret, isolated, run_compiled, run_sanitized
from onnx_testing import frozen

# A transformed convolution spreads a NaN over its tile, and attention may skip what a mask hides.
MAY_MOVE_NAN = {"Conv", "ConvTranspose", "Attention", "Softmax", "Exp"}


@dataclass(frozen=True)
class Setup:
    interpreter: Path
    sanitized_command: Path | None = None
    compilers: tuple[str, ...] = ("cc",)
    cpus: tuple[str, ...] = ()
    options: dict[str, str] = field(default_factory=dict)  # keywords of pliant.compile
    least_tolerance: float = 0


def compare(what, actual, expected, case, setup):
    if isinstance(actual, str) or isinstance(expected, str):
        if isinstance(actual, str) != isinstance(expected, str) or "internal error" in actual:
            messages = [result if isinstance(result, str) else "outputs" for result in (actual, expected)]
            raise Fault("{}: got {}, expected {}".format(what, *messages))
        return
    for got, want, tensor in zip(actual, expected, case.outputs, strict=True):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise Fault(f"{what}: {tensor.name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}")
        if is_float(want.dtype):
            got, want = got.astype("f8"), want.astype("f8")
            scale = np.abs(want[np.abs(want) < 1e4]).max(initial=1)
            tolerance = max(tensor.tolerance, setup.least_tolerance)
            wrong = ~np.isclose(got, want, tolerance, tolerance * scale, equal_nan=True)
        else:
            wrong = got != want
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            raise Fault(
                f"{what}: {tensor.name}{list(at)} is {got[at]}, not {want[at]}; "
                f"{wrong.sum()} of {want.shape} are wrong"
            )


def compare_runs(what, actual, expected, case, setup):
    for number, (got, want) in enumerate(zip(actual, expected, strict=True)):
        compare(f"{what}, run {number}", got, want, case, setup)


def oracle_results(case):
    return [[tensor.values[run] for tensor in case.outputs] for run in case.runs]


def hostile_feeds(case, seed):
    """Feeds that the oracles cannot judge: one with indices out of range, and one with NaN and infinity."""
    numbers, feed = np.random.default_rng(seed), case.feeds()[0]

    def planted(value, choices):
        strange = numbers.choice(choices, value.shape).astype(value.dtype)
        return np.where(numbers.random(value.shape) < 0.05, strange, value).astype(value.dtype)

    ops = {tensor.node.op_type for tensor in case.tensors() if case.is_computed(tensor)}
    special = [np.nan, np.inf, -np.inf]
    feeds = [
        {
            name: planted(x, [-70, 70]) if x.dtype.kind == "i" and x.size > 10 else x
            for name, x in feed.items()
        }
    ]
    if not ops & MAY_MOVE_NAN and not any(tensor.tolerance for tensor in case.tensors()):
        feeds.append({name: planted(x, special) if is_float(x.dtype) else x for name, x in feed.items()})
    return [hostile for hostile in feeds if any(hostile[name] is not feed[name] for name in feed)]


def check_graphs(case, setup, seed):
    """The interpreter agrees with the oracles on the graph as imported, and after the passes and printing."""
    for stage in ("imported", "reparsed"):
        _, results = interpret(setup.interpreter, case.model(), stage, case.feeds())
        compare_runs(f"the {stage} graph", results, oracle_results(case), case, setup)


def freeze(case, seed, share):
    """One run of the case, the model with about this share of its inputs made constant, and the rest."""
    choices = random.Random(seed)
    case = replace(case, runs=(choices.choice(case.runs),))
    feed = case.feeds()[0]
    constants = {name: value for name, value in feed.items() if choices.random() < share}
    return case, frozen(case.model(), constants), {name: feed[name] for name in feed if name not in constants}


def check_folding(case, setup, seed):
    case, model, feed = freeze(case, seed, share=1)
    _, results = interpret(setup.interpreter, model, "optimized", [feed])
    compare_runs("folded", results, oracle_results(case), case, setup)


def build_and_run(source, feeds, setup, seed, **options):
    choices = random.Random(seed)
    compiler = choices.choice(setup.compilers)
    if setup.cpus:
        options["cpu"] = choices.choice(setup.cpus)
    options |= setup.options
    return f"built by {compiler} with {options}", isolated(run_compiled, source, feeds, compiler, options)


def check_compiled(case, setup, seed):
    """The compiled model agrees with both. One in three is told the ranges of its dimensions."""
    model, hostile = case.model(), hostile_feeds(case, seed)
    ranges = {name: (min(size), max(size)) for name, size in case.dimensions().items() if seed % 3 == 0}
    what, results = build_and_run(model, case.feeds() + hostile, setup, seed, dim=ranges)
    expected = oracle_results(case)
    if hostile:
        expected += interpret(setup.interpreter, model, "imported", hostile)[1]
    compare_runs(what, results, expected, case, setup)


def check_frozen(case, setup, seed):
    case, model, feed = freeze(case, seed, share=random.Random(seed).choice([0.5, 0.5, 1]))
    what, results = build_and_run(model, [feed], setup, seed)
    compare_runs(f"frozen and {what}", results, oracle_results(case), case, setup)


def check_text(case, setup, seed):
    text, _ = interpret(setup.interpreter, case.model(), "reparsed", [])
    what, results = build_and_run(text.encode(), case.feeds(), setup, seed)
    compare_runs(f"printed and {what}", results, oracle_results(case), case, setup)


def check_sanitized(case, setup, seed):
    results = run_sanitized(setup.sanitized_command, case.model(), case.feeds())
    compare_runs("sanitized", results, oracle_results(case), case, setup)


def checks_for(seed, setup):
    """Building code takes most of the time, so a graph is built once, in a way that its seed picks."""
    builds = [check_compiled] * 7 + [check_frozen, check_text]
    builds.append(check_sanitized if setup.sanitized_command else check_compiled)
    return [check_graphs, check_folding, builds[seed % len(builds)]]
