"""Compiles PyTorch's exported programs. This is imported only once one is given."""

import copy
import functools
import io
from collections.abc import Callable, Iterator
from typing import Any, Unpack

import torch
from torch._decomp import decomposition_table
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument
from torch.utils import _pytree as pytree

from pliant import _native
from pliant.errors import CompileError, InputError
from pliant.model import Model, RunOptions

UPDATED = ".updated"  # ends the name of the output that holds the new value of a mutated input


@functools.cache
def is_supported(op: Any) -> bool:
    return _native.supports_torch_op(f"torch.ops.{op}").text() == "yes"


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's own, for each op that the importer lacks."""
    known = {**decomposition_table, **torch.export.default_decompositions().materialize()}
    return {
        op: rule
        for op, rule in known.items()
        if isinstance(op, torch._ops.OpOverload) and not is_supported(op)
    }


def ops_in(graph_module: Any) -> Iterator[Any]:
    for module in graph_module.modules():
        yield from (
            node.target for node in module.graph.nodes if isinstance(node.target, torch._ops.OpOverload)
        )


def decomposed(program: Any) -> Any:
    try:
        result = program.run_decompositions(decompositions())
    except Exception as error:
        missing = ", ".join(sorted({str(op) for op in ops_in(program.graph_module) if not is_supported(op)}))
        raise CompileError(
            f"the model needs ops that PyTorch failed to decompose: {missing}: {error}"
        ) from error
    result._guards_code = program._guards_code  # which a program that was loaded from a file would lose
    return result


def archive_of(program: Any) -> bytes:
    """The bytes of a .pt2 file, in which whatever the importer lacks is decomposed."""
    program = (
        copy.copy(program) if all(map(is_supported, ops_in(program.graph_module))) else decomposed(program)
    )
    program.example_inputs = None  # they would be pickled
    file = io.BytesIO()
    try:
        torch.export.save(program, file)
    except Exception as error:
        raise CompileError(f"torch.export.save cannot write this program: {error}") from error
    return file.getvalue()


def as_tensor(value: Any) -> Any:
    if isinstance(value, bool | int | float):
        return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    return value.detach() if isinstance(value, torch.Tensor) else value


class ExportedModel(Model):
    """A model that is called like `program.module()`: its arguments and results keep their structure, and it
    writes to the inputs and buffers that the program mutates. `run` takes and gives flat tensors.
    """

    def __init__(self, file: _native.Result, program: Any, **options: Unpack[RunOptions]) -> None:
        super().__init__(file, **options)
        signature = program.graph_signature
        self._in_spec, self._out_spec = program.call_spec
        self._parameter_names = program.module_call_graph[0].signature.forward_arg_names or []
        self._arguments = [spec.arg for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT]
        self._results = [spec.arg for spec in signature.output_specs if spec.kind == OutputKind.USER_OUTPUT]
        stored = {**program.state_dict, **program.constants}
        given = {argument.name for argument in self._arguments}
        self._state = {port.name: stored[port.name] for port in self.inputs if port.name not in given}

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        feed = dict(self._state)
        for argument, leaf in zip(self._arguments, self._leaves(values, named), strict=True):
            if not isinstance(argument, ConstantArgument):
                feed[argument.name] = leaf
            elif type(leaf) is not type(argument.value) or repr(leaf) != repr(argument.value):
                raise InputError(
                    f"input {argument.name!r} was exported as {argument.value!r}, but is {leaf!r:.80}"
                )
        outputs = self.run({name: as_tensor(value) for name, value in feed.items()})
        outputs = [torch.as_tensor(output) for output in outputs]
        for port, output in zip(self.outputs, outputs, strict=True):
            if port.name.endswith(UPDATED):
                torch.as_tensor(feed[port.name.removesuffix(UPDATED)]).detach().copy_(output)
        return pytree.tree_unflatten(self._result_leaves(iter(outputs)), self._out_spec)

    def _leaves(self, values: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        """The flat inputs. An argument may come by position or by name, whichever way it was exported."""
        count, names = self._in_spec.child(0).num_children, self._parameter_names
        try:
            values += tuple(named.pop(name) for name in names[len(values) : count])
            named |= zip(names[count : len(values)], values[count:], strict=True)
            leaves: list[Any] = self._in_spec.flatten_up_to((values[:count], named))
        except (KeyError, ValueError) as error:
            raise InputError(f"the arguments do not have the structure that was exported: {error}") from None
        return leaves

    def _result_leaves(self, outputs: Iterator[Any]) -> Iterator[Any]:
        for result in self._results:
            if isinstance(result, ConstantArgument) and not isinstance(result.value, bool | int | float):
                yield result.value
            else:
                yield next(outputs) if isinstance(result, TensorArgument) else next(outputs).item()
