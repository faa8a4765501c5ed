"""Makes a failing case small."""

from dataclasses import replace


def smaller_cases(case):
    computed = list(filter(case.is_computed, case.tensors()))
    if len(case.outputs) > 1:
        for output in case.outputs:
            yield replace(case, outputs=(output,))
        for output in case.outputs:
            yield replace(case, outputs=tuple(other for other in case.outputs if other is not output))
    for output in case.outputs:
        for operand in filter(case.is_computed, output.operands if case.is_computed(output) else ()):
            if operand not in case.outputs:
                yield replace(case, outputs=tuple(operand if x is output else x for x in case.outputs))
    for tensor in reversed(computed):
        if tensor not in case.outputs:
            yield replace(case, cut=case.cut | {tensor})
    if len(case.runs) > 1:
        for run in case.runs:
            yield replace(case, runs=(run,))


def shrink(case, fault, fault_of):
    """A case that still fails, with its fault. It has lost outputs and runs, and nodes have become inputs."""
    while True:
        for smaller in smaller_cases(case):
            if smaller_fault := fault_of(smaller):
                case, fault = smaller, smaller_fault
                break
        else:
            return case, fault
