"""Compiling models, and asking the prover."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Literal, Protocol, TypeAlias, Unpack, overload

from pliant import _native
from pliant.errors import UsageError
from pliant.model import FilePath, Model, RunOptions, check_keywords, encode_path, unsigned


class Message(Protocol):
    """An onnx.ModelProto, without needing the onnx package."""

    def SerializeToString(self) -> bytes: ...


class Program(Protocol):
    """A torch.export.ExportedProgram, without needing PyTorch."""

    def run_decompositions(self) -> "Program": ...


Source: TypeAlias = FilePath | bytes | bytearray | memoryview | Message | Program
Names: TypeAlias = str | Iterable[str]
# A size, inclusive bounds in which None leaves an end open, or the command's syntax.
Range: TypeAlias = int | tuple[int | None, int | None] | str


class CompileOptions(RunOptions, total=False):
    target: str | None
    cpu: Names | None
    dim: Mapping[str, Range] | Names | None
    output: Names | None
    precision: str | None
    state: Mapping[str, str] | Names | None
    padding: str | None
    name: str | None
    ranks: int | None
    shard: Mapping[str, int] | Names | None
    ragged: str | None
    ranks_per_host: int | None
    group: Mapping[str, Iterable[Iterable[int]]] | Names | None


@overload
def compile(source: Source, *, emit: None = None, **options: Unpack[CompileOptions]) -> Model: ...
@overload
def compile(source: Source, *, emit: Literal["file"], **options: Unpack[CompileOptions]) -> bytes: ...  # type: ignore[overload-overlap]
@overload
def compile(source: Source, *, emit: str, **options: Unpack[CompileOptions]) -> str: ...
def compile(
    source: Source,
    *,
    emit: str | None = None,
    target: str | None = None,
    cpu: Names | None = None,
    dim: Mapping[str, Range] | Names | None = None,
    output: Names | None = None,
    precision: str | None = None,
    state: Mapping[str, str] | Names | None = None,
    padding: str | None = None,
    name: str | None = None,
    ranks: int | None = None,
    shard: Mapping[str, int] | Names | None = None,
    ragged: str | None = None,
    ranks_per_host: int | None = None,
    group: Mapping[str, Iterable[Iterable[int]]] | Names | None = None,
    **options: Unpack[RunOptions],
) -> Model | str | bytes:
    """Compiles a model: a path, an onnx.ModelProto, an ExportedProgram, or the bytes of a model file.

    The keywords are the options of `pliant compile`, and those of `load`. With `emit`, the result is the
    text of that stage: "graph", "loops", "source", "c" or "header". With "file" it is the bytes of the
    .pliant file, which is not loaded, and so may be for another machine.
    """
    check_keywords(options, ["emit", *CompileOptions.__annotations__])
    if isinstance(dim, Mapping):
        dim = [f"{name}={range_text(sizes)}" for name, sizes in dim.items()]
    if isinstance(state, Mapping):
        state = [f"{output}={extended}" for output, extended in state.items()]
    if isinstance(shard, Mapping):
        shard = [f"{name}={axis}" for name, axis in shard.items()]
    if isinstance(group, Mapping):
        group = [f"{name}={groups_text(groups)}" for name, groups in group.items()]
    is_path = isinstance(source, str | os.PathLike)
    result = _native.compile(
        source_bytes(source),
        is_path,
        target,
        words(cpu),
        words(dim),
        words(output),
        precision,
        emit,
        words(state),
        padding,
        name,
        unsigned("ranks", ranks, 31),
        unsigned("ranks_per_host", ranks_per_host, 31),
        ragged,
        words(group),
        words(shard),
    )
    if emit is not None:
        return result.data() if emit == "file" else result.text()
    if is_exported_program(source) and not output and not state:
        from pliant.exported import ExportedModel

        return ExportedModel(result, source, **options)
    return Model(result, **options)


def prove(claim: str, given: Names = ()) -> Literal["proved", "refuted", "unknown"]:
    """Decides a claim about integers, written in Python's syntax, where the `given` facts hold."""
    return _native.prove(claim, words(given)).text()  # type: ignore[return-value]


def simplify(expression: str, given: Names = ()) -> str:
    """The simplest expression found that equals `expression` wherever the `given` facts hold."""
    return _native.simplify(expression, words(given)).text()


def is_exported_program(source: Source) -> bool:
    export = sys.modules.get("torch.export")
    return export is not None and isinstance(source, export.ExportedProgram)


def source_bytes(source: Source) -> bytes:
    if isinstance(source, str | os.PathLike):
        return encode_path(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if hasattr(source, "SerializeToString"):
        return source.SerializeToString()
    if is_exported_program(source):
        from pliant.exported import archive_of

        return archive_of(source)
    kind = type(source).__name__
    raise UsageError(
        f"expected a path, an onnx.ModelProto, an ExportedProgram or bytes to compile, got {kind}"
    )


def range_text(sizes: Range) -> str:
    if isinstance(sizes, tuple | list):
        return "..".join("" if end is None else str(end) for end in sizes)
    return str(sizes)


def groups_text(groups: Iterable[Iterable[int]]) -> str:
    return "/".join(",".join(map(str, ranks)) for ranks in groups)


def words(names: Names | None) -> tuple[bytes, ...]:
    listed = [names] if isinstance(names, str) else list(names or ())
    for name in listed:
        if not isinstance(name, str) or "\0" in name:
            raise UsageError(f"expected a string without null characters, got {name!r}")
    return tuple(name.encode(errors="surrogateescape") for name in listed)
