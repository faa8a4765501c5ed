#!/usr/bin/env python3
"""Records the questions that compiling some models asks of the prover, and puts them to Z3 and to TVM.

Needs z3-solver and apache-tvm, and the build's `pliant_questions` target.
"""

import argparse
import ast
import contextlib
import functools
import operator
import random
import re
import subprocess
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import tvm
import z3

NAME = re.compile(r"\b(?!(?:min|max|if|else|and|or|not)\b)[A-Za-z_]\w*")
Z3_EFFORT = 3_000_000  # in Z3's own units of work, so the verdicts do not depend on the machine

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.USub: operator.neg,
}  # fmt: skip


class Question(NamedTuple):
    claim: str
    facts: tuple[str, ...]


def canonical(claim: str, facts: list[str]) -> Question:
    """Keeps the facts that variables link to the claim, and numbers those, so that twins are equal."""
    names = dict.fromkeys(NAME.findall(claim))
    kept: dict[str, None] = {}
    while linked := [fact for fact in facts if fact not in kept and names.keys() & NAME.findall(fact)]:
        kept |= dict.fromkeys(linked)
        names |= dict.fromkeys(NAME.findall(" ".join(linked)))
    numbers = {name: f"v{number}" for number, name in enumerate(names)}
    texts = [
        NAME.sub(lambda name: numbers[name[0]], text) for text in [claim, *filter(kept.__contains__, facts)]
    ]
    return Question(texts[0], tuple(dict.fromkeys(texts[1:])))


def record(command: str, models: list[str]) -> dict[Question, bool]:
    """Each distinct question, and whether Pliant proved it every time that it was asked."""
    questions: dict[Question, bool] = {}
    for model in models:
        process = subprocess.run(
            [command, "compile", model, "--emit", "source"], capture_output=True, check=True
        )
        for line in dict.fromkeys(process.stderr.decode().replace("$", "_").splitlines()):
            proved, claim, *facts = line.split("\t")
            question = canonical(claim, facts)
            questions[question] = questions.get(question, True) and proved == "1"
    return questions


def parse(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


class Reader:
    """Reads Pliant's expressions, given how a prover spells what Python's operators do not cover."""

    def __init__(self, **words: Callable[..., Any]) -> None:
        self.words = words | {"variable": functools.cache(words["variable"])}

    def condition(self, node: ast.expr) -> Any:
        words = self.words
        if isinstance(node, ast.BoolOp):
            return functools.reduce(words[type(node.op).__name__], map(self.condition, node.values))
        if isinstance(node, ast.Compare):
            return words[type(node.ops[0]).__name__](self.number(node.left), self.number(node.comparators[0]))
        return words["NotEq"](self.number(node), words["constant"](0))

    def number(self, node: ast.expr) -> Any:
        words = self.words
        match node:
            case ast.Constant(value):
                return words["constant"](value)
            case ast.Name(name):
                return words["variable"](name)
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self.number(operand))
            case ast.BinOp(left, op, right):
                return (OPERATORS.get(type(op)) or words[type(op).__name__])(
                    self.number(left), self.number(right)
                )
            case ast.Call(ast.Name(name), arguments):
                return words[name](*map(self.number, arguments))
            case ast.IfExp(test, yes, no):
                return words["select"](self.condition(test), self.number(yes), self.number(no))
        return words["select"](self.condition(node), words["constant"](1), words["constant"](0))

    def read(self, text: str) -> Any:
        return self.condition(parse(text))


def z3_divide(x: Any, y: Any) -> Any:
    return z3.If(y > 0, x / y, z3.If(y < 0, -x / -y, 0))


def z3_proves(question: Question) -> bool | None:
    """None if it gives up."""
    reader = Reader(
        variable=z3.Int, constant=z3.IntVal, select=z3.If, And=z3.And, Or=z3.Or,
        Eq=operator.eq, NotEq=operator.ne, Lt=operator.lt, LtE=operator.le, Gt=operator.gt, GtE=operator.ge,
        FloorDiv=z3_divide, Mod=lambda x, y: z3.If(y > 0, x % y, z3.If(y < 0, -(-x % -y), x)),
        min=lambda x, y: z3.If(x < y, x, y), max=lambda x, y: z3.If(x > y, x, y),
    )  # fmt: skip
    solver = z3.Solver()
    solver.set(rlimit=Z3_EFFORT, timeout=10_000)
    solver.add(*map(reader.read, question.facts), z3.Not(reader.read(question.claim)))
    answer = solver.check()
    return None if answer == z3.unknown else bool(answer == z3.unsat)


def tvm_proves(question: Question, strength: Any, binds: bool) -> bool:
    """`binds` also gives it ranges, as it has for its own loops. It is spared the case of a zero divisor."""
    t = tvm.tirx
    reader = Reader(
        variable=lambda name: t.Var(name, "int64"), constant=lambda value: t.IntImm("int64", value),
        select=t.Select, And=t.And, Or=t.Or, Eq=t.EQ, NotEq=t.NE, Lt=t.LT, LtE=t.LE, Gt=t.GT, GtE=t.GE,
        FloorDiv=t.floordiv, Mod=t.floormod, min=t.min, max=t.max,
    )  # fmt: skip
    analyzer = tvm.sym.Analyzer()
    # Its Z3 back end is allowed no work, so that it is the analyzer that is measured.
    analyzer.set_z3_rlimit(1)
    with contextlib.suppress(tvm.error.InternalError, ValueError), contextlib.ExitStack() as scopes:
        bound = set()
        for fact in question.facts:
            limit = re.fullmatch(r"(v\d+) (<=?) ([^<=>]*)", fact)
            if binds and limit and limit[1] not in bound and f"{limit[1]} >= 0" in question.facts:
                bound |= {limit[1], *NAME.findall(limit[3])}
                variable, end = (reader.number(parse(text)) for text in (limit[1], limit[3]))
                analyzer.bind(variable, tvm.ir.Range(t.IntImm("int64", 0), end + int(limit[2] == "<=")))
            scopes.enter_context(analyzer.constraint_scope(reader.read(fact)))
        return bool(analyzer.can_prove(reader.read(question.claim), strength))
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--command", default="build/pliant_questions")
    parser.add_argument("--sample", type=int, help="ask only this many of the questions")
    arguments = parser.parse_args()
    questions = list(record(arguments.command, arguments.models).items())
    counts = Counter({"distinct questions": len(questions)})
    if arguments.sample:
        questions = random.Random(0).sample(questions, min(arguments.sample, len(questions)))
    for question, proved in questions:
        verdict = z3_proves(question)
        counts["asked"] += 1
        counts["Z3 gives up"] += verdict is None
        counts["Z3 gives up, and Pliant proves"] += verdict is None and proved
        counts["Z3 has a counterexample, and Pliant proves"] += verdict is False and proved
        if verdict:
            counts["Z3 proves"] += 1
            counts["Z3 proves, and so does Pliant"] += proved
            counts["Z3 proves, and so does TVM"] += any(
                tvm_proves(question, strength, binds)
                for strength in tvm.sym.ProofStrength
                for binds in (False, True)
            )
        if verdict is not None and verdict != proved:
            print(
                "missed" if verdict else "UNSOUND",
                question.claim,
                "given",
                "; ".join(question.facts),
                flush=True,
            )
    for name, count in sorted(counts.items()):
        print(f"{count:6} {name}")


if __name__ == "__main__":
    main()
