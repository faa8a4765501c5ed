"""The prover and the simplifier, on known claims and against Z3."""

import ast
import functools
import itertools
import operator
import random
from pathlib import Path

import pytest
import z3

import pliant

STANDING_FACTS = [f"{name} >= 0" for name in "nmkijorf"] + [f"{name} >= 1" for name in "cds"]
Z3_EFFORT = 30_000  # counts steps, not time, so every run gives the same answers


def read_claims():
    for line in (Path(__file__).parent / "claims.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            verdict, facts, claim = (part.strip() for part in line.split("|"))
            given = STANDING_FACTS + [fact for fact in facts.split(";") if fact]
            yield pytest.param(verdict == "true", given, claim, id=f"{facts} | {claim}")


@pytest.mark.parametrize(("is_true", "given", "claim"), list(read_claims()))
def test_claim(is_true, given, claim):
    # The order of the facts decides the order in which variables are eliminated.
    for seed in range(50):
        assert (pliant.prove(claim, given=given) == "proved") == is_true, given
        given = random.Random(seed).sample(given, len(given))


def test_refuted_means_false_everywhere():
    assert pliant.prove("n < 0", given=["n >= 0"]) == "refuted"
    assert pliant.prove("i*m + j >= n*m", given=["0 <= i < n", "0 <= j < m"]) == "refuted"
    assert pliant.prove("n >= 1", given=["n >= 0"]) == "unknown"


def floor_div(x, y):
    return z3.If(y > 0, x / y, z3.If(y < 0, -x / -y, 0))


def as_number(condition):
    return z3.If(condition, 1, 0)


OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: floor_div,
    ast.Mod: lambda x, y: x - y * floor_div(x, y),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.And: z3.And,
    ast.Or: z3.Or,
}
FUNCTIONS = {"min": lambda x, y: z3.If(x < y, x, y), "max": lambda x, y: z3.If(x > y, x, y)}


def translate(node):
    """Python's own parser reads the text, so Pliant's parser and printer are checked as well."""
    match node:
        case ast.Constant(value):
            return z3.IntVal(value)
        case ast.Name(name):
            return z3.Int(name)
        case ast.UnaryOp(ast.USub(), x):
            return -translate(x)
        case ast.UnaryOp(ast.Not(), x):
            return as_number(translate(x) == 0)
        case ast.BinOp(x, op, y):
            return OPERATORS[type(op)](translate(x), translate(y))
        case ast.BoolOp(op, values):
            return as_number(OPERATORS[type(op)]([translate(x) != 0 for x in values]))
        case ast.Compare(first, ops, rest):
            links = zip(ops, itertools.pairwise(map(translate, [first, *rest])), strict=True)
            return as_number(z3.And([OPERATORS[type(op)](x, y) for op, (x, y) in links]))
        case ast.IfExp(condition, yes, no):
            return z3.If(translate(condition) != 0, translate(yes), translate(no))
        case ast.Call(ast.Name(name), arguments):
            return functools.reduce(FUNCTIONS[name], map(translate, arguments))
    raise ValueError(ast.dump(node))


def satisfiable(*conditions):
    solver = z3.Solver()
    solver.set(rlimit=Z3_EFFORT)
    solver.add([translate(ast.parse(text.strip(), mode="eval").body) != 0 for text in conditions])
    return solver.check()


class Writer(random.Random):
    """Random text over two sizes, two indices and any integer."""

    def leaf(self):
        return self.choice(["n", "m", "i", "j", "x"] * 3 + ["0", "1", "2", "3", "4", "8", "-1", "-3"])

    def number(self, depth):
        if depth <= 0:
            return self.leaf()
        forms = [
            "{0} + {1}",
            "{0} - {1}",
            "{0} * {2}",
            "{0} // {2}",
            "{0} % {2}",
            "min({0}, {1})",
            "max({0}, {1})",
        ]
        forms += ["({0}*{2} + {3}) // {2}", "({0}*{2} + {3}) % {2}", "{0} if {2} < {3} else {1}"]
        operands = self.number(depth - 1), self.number(depth - self.randint(1, 2)), self.leaf(), self.leaf()
        return f"({self.choice(forms).format(*operands)})"

    def condition(self, depth):
        if self.random() < 0.15:
            junction = self.choice(["and", "or", "or not"])
            return f"({self.condition(depth - 1)} {junction} {self.condition(depth - 1)})"
        return f"{self.number(depth)} {self.choice(['<', '<=', '<=', '==', '!='])} {self.number(depth - 1)}"

    def facts(self):
        loops = [
            f"0 <= i < {self.choice(['n', 'n*m', 'n // 2', '4'])}",
            f"0 <= j < {self.choice(['m', '8'])}",
        ]
        return ["n >= 0", "m >= 0", *loops, *(self.condition(1) for _ in range(self.randint(0, 2)))]


def test_verdicts_agree_with_z3():
    proved_by_z3 = proved_by_both = 0
    for seed in range(400):
        writer = Writer(seed)
        given, claim = writer.facts(), writer.condition(2)
        if satisfiable(*given) != z3.sat:
            continue
        verdict = pliant.prove(claim, given=given)
        for answer, opposite in [("proved", f"not ({claim})"), ("refuted", claim)]:
            counterexample = satisfiable(*given, opposite)
            assert not (verdict == answer and counterexample == z3.sat), (claim, given, verdict)
            proved_by_z3 += counterexample == z3.unsat
            proved_by_both += counterexample == z3.unsat and verdict == answer
    assert proved_by_z3 > 50
    assert proved_by_both >= 0.98 * proved_by_z3


def test_simplifying_keeps_the_value():
    confirmed = 0
    for seed in range(200):
        writer = Writer(seed)
        given, text = writer.facts(), writer.number(3)
        simple = pliant.simplify(text, given=given)
        difference = satisfiable(*given, f"({text}) != ({simple})")
        assert difference != z3.sat, (text, simple, given)
        confirmed += difference == z3.unsat
    assert confirmed > 100  # Z3 gives up on some products
