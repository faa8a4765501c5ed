"""One seed, from generating its graph to describing what went wrong."""

import onnx

from fuzzer.case import Case
from fuzzer.checks import checks_for
from fuzzer.engines import Fault, isolated
from fuzzer.generate import generate
from fuzzer.shrink import shrink


def describe(case: Case):
    lines = []
    for x in case.tensors():
        shapes = " ".join(str(list(x.values[run].shape)) for run in case.runs)
        if case.is_computed(x):
            attributes = [f"{a.name}={onnx.helper.get_attribute_value(a)}" for a in x.node.attribute]
            definition = f"{x.node.op_type}({', '.join([*x.node.input, *attributes])})"
        else:
            values = [x.values[run].tolist() for run in case.runs if x.values[run].size <= 10]
            definition = f"constant {values[:1]}" if x.constant else f"input {values}"
        lines.append(f"  {x.name}: {x.dtype} {shapes} = {definition}")
    return "\n".join([*lines, f"  outputs: {', '.join(x.name for x in case.outputs)}"])


def fault_in(check, case, setup, seed):
    try:
        check(case, setup, seed)
    except Fault as fault:
        return fault
    return None


def make_case(seed):
    """ONNX Runtime now and then crashes on an empty tensor. The seed then gets another graph."""
    for attempt in range(seed, 2**63, 2**32):
        try:
            return isolated(generate, attempt)
        except Fault:
            continue


def fuzz(seed, setup, shrinks=True, builds=True):
    """None if all is well. Otherwise the case and a report."""
    case = make_case(seed)
    for check in checks_for(seed, setup)[: None if builds else -1]:
        if fault := fault_in(check, case, setup, seed):
            if shrinks:
                case, fault = shrink(
                    case, fault, lambda smaller, check=check: fault_in(check, smaller, setup, seed)
                )
            return case, f"seed {seed}: {fault}\n{describe(case)}"
    return None
