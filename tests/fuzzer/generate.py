"""From a seed to a case."""

from fuzzer.arithmetic import ARITHMETIC
from fuzzer.builder import Builder
from fuzzer.case import Case, Tensor
from fuzzer.layers import LAYERS
from fuzzer.moves import MOVES
from fuzzer.oracle import Rejected
from fuzzer.specialties import SPECIALTIES

RECIPES = MOVES | ARITHMETIC | LAYERS | SPECIALTIES


def generate(seed):
    b = Builder(seed)
    # Leaving out half of the recipes makes those that remain meet each other more often.
    weights = [weight * b.randint(0, 1) + 1e-3 for weight in RECIPES.values()]
    steps = b.choice([2, 3, 4, 5, 6, 8, 12])
    while steps:
        try:
            made = b.choices(list(RECIPES), weights)[0](b)
        except Rejected:
            weights = [weight + 0.1 for weight in weights]
            continue
        b.results += [made] if isinstance(made, Tensor) else made
        steps -= 1

    used = {operand for x in Case(tuple(b.results)).tensors() for operand in x.operands}
    outputs = [x for x in b.results if x not in used or b.chance(0.1)]
    if b.inputs and b.chance(0.05):
        outputs.append(b.choice(b.inputs))
    if b.chance(0.05):
        outputs.append(b.op("Identity", b.choice(outputs)))
    return Case(tuple(dict.fromkeys(outputs)))
