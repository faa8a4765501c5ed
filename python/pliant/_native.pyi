from typing import Any

version: str

# Name, NumPy's name for the type, shape.
_Port = tuple[str, str, tuple[int | str, ...]]
_Words = tuple[bytes, ...]

class Result:
    def text(self) -> str: ...
    def data(self) -> bytes: ...
    def ranks(self) -> int: ...

class Runner:
    def __new__(
        cls,
        file: bytes | Result,
        threads: int,
        seed: int,
        memory_limit: int,
        communicator: int,
        only_inspects: bool,
        /,
    ) -> Runner: ...
    def run(
        self, values: tuple[Any, ...], as_capsules: bool, device: int, stream: int, /
    ) -> list[Any] | None: ...
    def signature(self) -> tuple[list[_Port], list[_Port], list[tuple[str, tuple[int, int]]]]: ...
    def ranks(self) -> tuple[int, int]: ...
    def describe(self) -> str: ...
    def explain(self) -> str: ...
    def save(self, path: bytes, /) -> None: ...
    def trim(self) -> None: ...

def compile(
    source: bytes,
    is_path: bool,
    target: str | None,
    cpus: _Words,
    dims: _Words,
    outputs: _Words,
    precision: str | None,
    emit: str | None,
    states: _Words,
    padding: str | None,
    name: str | None,
    ranks: int,
    ranks_per_host: int,
    ragged: str | None,
    groups: _Words,
    shards: _Words,
    /,
) -> Result: ...
def supports_torch_op(target: str, /) -> Result: ...
def prove(claim: str, facts: _Words, /) -> Result: ...
def simplify(expression: str, facts: _Words, /) -> Result: ...
