"""Compiled models."""

import contextlib
import difflib
import functools
import operator
import os
import sys
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypedDict, Unpack

from pliant import _native, tensors
from pliant.errors import InputError, UsageError

FilePath: TypeAlias = str | os.PathLike[str]


class RunOptions(TypedDict, total=False):
    threads: int | None
    seed: int
    memory_limit: int | None
    device: int | None
    communicator: Any


class Port(NamedTuple):
    """An input or an output. A size is a number, a dimension's name, or for an output an expression."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]


class Model:
    """A compiled model, from `compile` or `load`. Any number of threads may run it at once."""

    inputs: list[Port]
    outputs: list[Port]
    dimensions: dict[str, tuple[int, int]]
    """The inclusive range of each free dimension."""
    ranks: int
    """How many processes run it together."""

    def __init__(
        self,
        file: bytes | _native.Result,
        *,
        threads: int | None = None,
        seed: int = 0,
        memory_limit: int | None = None,
        device: int | None = None,
        communicator: Any = None,
    ) -> None:
        self._device = -1 if device is None else unsigned("device", device, 31)
        self._communicator = communicator
        self._new_runner = functools.partial(
            _native.Runner,
            file,
            unsigned("threads", threads, 31),
            unsigned("seed", seed, 64),
            unsigned("memory_limit", memory_limit, 63),
            address_of(communicator),
        )
        # What was just compiled may be meant for another job, so it joins its ranks only when it has to.
        self._must_join = isinstance(file, _native.Result) and file.ranks() > 1
        self._runner = self._new_runner(self._must_join)
        self.ranks = self._runner.ranks()[1]
        inputs, outputs, dimensions = self._runner.signature()
        self.dimensions = dict(dimensions)
        self.inputs = [Port(*port) for port in inputs]
        self.outputs = [Port(*port) for port in outputs]
        self._positions = {port.name: position for position, port in enumerate(self.inputs)}

    @property
    def rank(self) -> int:
        """This process's place among them."""
        self._join()
        return self._runner.ranks()[0]

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        """Runs on inputs given by name, and returns the outputs in the model's order."""
        try:
            exact = inputs.keys() == self._positions.keys()
        except AttributeError:
            raise UsageError(f"expected a dict of inputs by name, got {type(inputs).__name__}") from None
        return self._run(tuple(map(inputs.get, self._positions)) if exact else self._arrange((), inputs))

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        """Runs on inputs given by position or name. Returns the only output, or a tuple of them all."""
        outputs = self._run(self._arrange(values, named) if named else values)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def save(self, path: FilePath) -> None:
        """Writes a .pliant file. After a failure the file is as it was."""
        self._runner.save(encode_path(path))

    def describe(self, *, html: bool = False) -> str:
        """What `pliant show` prints: the signature, run-time checks, kernels and memory."""
        return self._runner.explain() if html else self._runner.describe()

    def trim(self) -> None:
        """Gives back the memory that is kept between runs."""
        self._runner.trim()

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(port.name for port in ports) for ports in (self.inputs, self.outputs))
        return f"<pliant.Model ({inputs}) -> ({outputs})>"

    def _join(self) -> None:
        if self._must_join:
            self._runner, self._must_join = self._new_runner(False), False

    def _refuse(self, error: InputError) -> NoReturn:
        """The other ranks are in their run by now. One without inputs fails theirs too."""
        if self.ranks > 1:
            with contextlib.suppress(InputError):
                self._run(())
        raise error

    def _run(self, values: tuple[Any, ...]) -> list[Any]:
        if self._must_join:
            self._join()
        outputs = self._runner.run(values, False, self._device, 0)
        if outputs is not None:
            return outputs
        # Something is not a plain NumPy array.
        try:
            if len(values) > len(self.inputs):
                raise InputError(f"too many inputs: expected {len(self.inputs)}, got {len(values)}")
            torch = tensors.torch_if_among(values)
            converted = tuple(map(tensors.convert, values, self.inputs))
            device, stream = tensors.device_and_stream(torch, values) or (self._device, 0)
        except InputError as error:
            self._refuse(error)
        outputs = self._runner.run(converted, torch is not None, device, stream)
        assert outputs is not None
        return [torch.from_dlpack(output) for output in outputs] if torch else outputs

    def _arrange(self, values: tuple[Any, ...], named: Mapping[str, Any]) -> tuple[Any, ...]:
        """All the inputs by position, with None for those that are missing."""
        arranged = [*values, *[None] * (len(self.inputs) - len(values))]
        for name, value in named.items():
            position = self._positions.get(name)
            if position is None:
                self._refuse(
                    InputError(f"the model has no input {name!r}; {hint(name, self._positions, 'inputs')}")
                )
            if position < len(values):
                self._refuse(InputError(f"input {name!r} is given both by position and by name"))
            arranged[position] = value
        return tuple(arranged)


def load(path: FilePath, **options: Unpack[RunOptions]) -> Model:
    """Loads a .pliant file, which is native code: trust it as you would a shared library.

    `threads` is the most that a run uses, by default one for each available CPU. Random ops follow `seed`.
    `memory_limit` caps the bytes that one run may use. A model for CUDA runs on the GPU that its inputs are
    on, or else on the one that `device` numbers. All the ranks of a model load it together: those of
    `communicator`, which is one of mpi4py's, or else all that mpirun started.
    """
    check_keywords(options, RunOptions.__annotations__)
    return Model(encode_path(path), **options)


def address_of(communicator: Any) -> int:
    if communicator is None:
        return 0
    mpi = sys.modules.get("mpi4py.MPI")
    if not mpi or not isinstance(communicator, mpi.Intracomm):
        raise UsageError(f"communicator must be an mpi4py.MPI.Intracomm, but is {communicator!r:.80}")
    return int(mpi._addressof(communicator))


def hint(mistyped: object, choices: Collection[str], kind: str) -> str:
    near = difflib.get_close_matches(str(mistyped), choices, n=1)
    return f"did you mean {near[0]!r}?" if near else f"its {kind} are {list(choices)}"


def check_keywords(given: Collection[str], known: Collection[str]) -> None:
    for keyword in given:
        if keyword not in known:
            raise UsageError(f"the call has no keyword {keyword!r}; {hint(keyword, known, 'keywords')}")


def encode_path(path: FilePath) -> bytes:
    if not isinstance(path, str | os.PathLike) or b"\0" in os.fsencode(path):
        raise UsageError(f"expected a path, got {path!r:.80}")
    return os.fsencode(path)


def unsigned(keyword: str, value: int | None, bits: int) -> int:
    """None becomes 0, which the runtime takes as the default."""
    number = 0 if value is None else operator.index(value)
    if not 0 <= number < 2**bits:
        raise UsageError(f"{keyword} must be at least 0 and less than 2**{bits}, but is {number}")
    return number
