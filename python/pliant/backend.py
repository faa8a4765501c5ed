"""The backend of `torch.compile(model, backend="pliant")`, which PyTorch finds by its entry point."""

from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.export import ExportedProgram, ExportGraphSignature, ModuleCallEntry, ModuleCallSignature
from torch.export import graph_signature as signature
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils import _pytree as pytree

import pliant
from pliant.exported import decompositions, ops_in

ARGUMENT_KINDS = {
    torch.Tensor: signature.TensorArgument,
    torch.SymInt: signature.SymIntArgument,
    torch.SymFloat: signature.SymFloatArgument,
    torch.SymBool: signature.SymBoolArgument,
}


def traced(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, torch.fx.Node) else node


def argument_of(node: Any) -> Any:
    for kind, argument in ARGUMENT_KINDS.items():
        if isinstance(traced(node), kind):
            return argument(node.name)
    return signature.ConstantArgument(getattr(node, "name", ""), traced(node))


def lift_constants(module: Any) -> dict[str, Any]:
    """Turns the tensors that a graph holds into its first inputs, and returns them by name."""
    constants = {}
    for node in module.graph.find_nodes(op="get_attr"):
        value = getattr(module, node.target)
        if isinstance(value, torch.Tensor):
            with module.graph.inserting_before():
                lifted = module.graph.placeholder(f"lifted_{node.name}")
            lifted.meta["val"] = node.meta["val"]
            node.replace_all_uses_with(lifted)
            module.graph.erase_node(node)
            constants[lifted.name] = value
    return constants


def as_program(module: Any) -> Any:
    """One of AOTAutograd's functional graphs as an exported program. It has no guards: Dynamo checks them."""
    constants = lift_constants(module)
    for node in module.graph.nodes:
        node.meta.pop("nn_module_stack", None)  # Dynamo's has classes, which cannot be saved
    inputs = [
        signature.InputSpec(signature.InputKind.CONSTANT_TENSOR, argument_of(node), node.name)
        if node.name in constants
        else signature.InputSpec(signature.InputKind.USER_INPUT, argument_of(node), None)
        for node in module.graph.find_nodes(op="placeholder")
    ]
    results = module.graph.output_node().args[0]
    outputs = [signature.OutputSpec(signature.OutputKind.USER_OUTPUT, argument_of(x), None) for x in results]
    in_spec = pytree.tree_structure(((0,) * (len(inputs) - len(constants)), {}))
    call = ModuleCallEntry(
        "", ModuleCallSignature([], [], in_spec, pytree.tree_structure([0] * len(outputs)))
    )
    program = ExportedProgram(
        module, module.graph, ExportGraphSignature(inputs, outputs), {}, {}, [call], constants=constants
    )
    program._guards_code = []
    return program


def traced_order(value: Any) -> list[int] | None:
    """The axes from the outermost in memory to the innermost, if that is not their own order."""
    if not isinstance(value, torch.Tensor):
        return None
    order = sorted(range(value.dim()), key=lambda axis: -optimization_hint(value.stride(axis)))
    return None if order == sorted(order) else order


def in_order(value: Any, order: list[int] | None) -> Any:
    """What runs after a graph was traced with the strides of its results, and may view them by those."""
    if order is None:
        return value
    return torch.empty_permuted(value.shape, order, dtype=value.dtype, device=value.device).copy_(value)


def backend(module: Any, example_inputs: list[Any], *, options: dict[str, Any] | None = None) -> Any:
    """Compiles the graphs that Dynamo captures. `options` are the keywords of `pliant.compile`."""

    def compile_graph(graph: Any, _: list[Any]) -> Any:
        if draws := [str(op) for op in ops_in(graph) if op.name().startswith("aten::rand")]:
            raise pliant.CompileError(
                f"{draws[0]} would ignore PyTorch's generator: keep it outside torch.compile"
            )
        orders = [traced_order(traced(result)) for result in graph.graph.output_node().args[0]]
        with unset_fake_temporarily():
            model: Callable[..., Any] = pliant.compile(as_program(graph), **(options or {}))
        return make_boxed_func(lambda *inputs: list(map(in_order, model(*inputs), orders)))

    return aot_autograd(fw_compiler=compile_graph, decompositions=decompositions())(module, example_inputs)
