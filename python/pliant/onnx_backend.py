"""The `onnx.backend` interface, which needs the onnx package.

It promises more than a compiled model can: any input may decide a rank or an axis, and inputs and outputs
may be sequences or optionals. So where it has to, it compiles a variant of the model for the inputs at hand.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.backend.base
from onnx import helper, numpy_helper

import pliant

NEEDS_A_VALUE = re.compile("has to be constant|the rank depends on|must have one type and one rank")


class Variant:
    """A copy of a model with only tensors at its boundary, and the inputs that it takes."""

    def __init__(self, model: onnx.ModelProto, feed: Mapping[str, Any], fix_values: bool) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(model)
        self.graph = self.model.graph
        self.feed: dict[str, Any] = {}
        self.fix_values = fix_values
        kept = [tensor for tensor in self.graph.initializer if tensor.name not in feed]
        if len(kept) < len(self.graph.initializer):
            del self.graph.initializer[:]
            self.graph.initializer.extend(kept)
        del self.graph.input[:]
        del self.graph.output[:]
        for port in model.graph.input:
            if port.name in feed:
                self.add_input(port.name, port.type, feed[port.name])

    def add_node(self, op: str, inputs: Sequence[str], output: str = "", **attributes: Any) -> str:
        output = output or f"{inputs[0]}/{op}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def add_input(self, name: str, declared: onnx.TypeProto, value: Any) -> str:
        if declared.HasField("optional_type"):
            element = declared.optional_type.elem_type
            if value is None:
                return self.add_node("Optional", [], name, type=element)
            return self.add_node("Optional", [self.add_input(f"{name}/element", element, value)], name)
        if declared.HasField("sequence_type"):
            element = declared.sequence_type.elem_type
            if not len(value):
                return self.add_node("SequenceEmpty", [], name, dtype=element.tensor_type.elem_type)
            # The items need not agree on what the name of a size means.
            element = helper.make_tensor_type_proto(element.tensor_type.elem_type, None)
            items = [self.add_input(f"{name}/{k}", element, item) for k, item in enumerate(value)]
            return self.add_node("SequenceConstruct", items, name)

        array = np.asarray(as_array(value))
        if self.fix_values and (array.dtype.kind in "bi" or not array.shape):
            self.graph.initializer.append(numpy_helper.from_array(array, name))
            return name
        if self.fix_values or not declared.tensor_type.HasField("shape"):
            declared = helper.make_tensor_type_proto(declared.tensor_type.elem_type, array.shape)
        self.graph.input.append(helper.make_value_info(name, declared))
        self.feed[name] = array
        return name

    def element_at(self, sequence: str, position: int) -> str:
        index = self.add_node(
            "Constant", [], f"{sequence}/index{position}", value=numpy_helper.from_array(np.array(position))
        )
        return self.add_node("SequenceAt", [sequence, index])


class Prepared(onnx.backend.base.BackendRep):
    """A model that is ready to run. Each variant is compiled once."""

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self.model = model
        self.options = options
        self.fix_values = False
        self.compiled: dict[bytes, pliant.Model] = {}
        constants = {tensor.name for tensor in model.graph.initializer}
        self.names = [port.name for port in model.graph.input if port.name not in constants]
        self.plain: pliant.Model | None = None
        if all(port.type.tensor_type.HasField("shape") for port in model.graph.input) and not any(
            is_container(port.type) for port in model.graph.output
        ):
            try:
                self.plain = pliant.compile(model, **options)
            except pliant.CompileError as error:
                self.fix_values_after(error)

    def fix_values_after(self, error: pliant.CompileError) -> None:
        if self.fix_values or not NEEDS_A_VALUE.search(str(error)):
            raise error
        self.fix_values = True

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict by name, or one array. A sequence is a list, and an empty optional None."""
        if not isinstance(inputs, Mapping):
            inputs = [inputs] if isinstance(inputs, np.ndarray) else inputs
            if len(inputs) != len(self.names):
                raise pliant.InputError(f"expected {len(self.names)} inputs, {self.names}, got {len(inputs)}")
            inputs = dict(zip(self.names, inputs, strict=True))
        ports = self.model.graph.output
        result = onnx.backend.base.namedtupledict("Outputs", [port.name for port in ports])
        if self.plain and inputs.keys() <= set(self.names):
            return result(*self.plain.run({name: as_array(value) for name, value in inputs.items()}))
        while True:
            try:
                variant = Variant(self.model, inputs, self.fix_values)
                return result(*self.fetch(variant, [(port.name, port.type) for port in ports]))
            except pliant.CompileError as error:
                self.fix_values_after(error)

    def fetch(self, variant: Variant, outputs: Sequence[tuple[str, onnx.TypeProto]]) -> list[Any]:
        """A first run tells how many elements each container has, and a second one fetches them."""
        probes = [
            variant.add_node(probe_for(declared), [name]) if is_container(declared) else name
            for name, declared in outputs
        ]
        results = self.evaluate(variant, probes)
        for k, (name, declared) in enumerate(outputs):
            if declared.HasField("sequence_type"):
                results[k] = self.evaluate(
                    variant, [variant.element_at(name, at) for at in range(results[k])]
                )
            elif declared.HasField("optional_type") and results[k]:
                element = variant.add_node("OptionalGetElement", [name])
                results[k] = self.fetch(variant, [(element, declared.optional_type.elem_type)])[0]
            elif declared.HasField("optional_type"):
                results[k] = None
        return results

    def evaluate(self, variant: Variant, names: Sequence[str]) -> list[Any]:
        if not names:
            return []
        del variant.graph.output[:]
        variant.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        source = variant.model.SerializeToString()
        if source not in self.compiled:
            self.compiled[source] = pliant.compile(source, **self.options)
        return self.compiled[source].run(variant.feed)


def as_array(value: Any) -> Any:
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_container(declared: onnx.TypeProto) -> bool:
    return declared.WhichOneof("value") in ("sequence_type", "optional_type")


def probe_for(declared: onnx.TypeProto) -> str:
    return "SequenceLength" if declared.HasField("sequence_type") else "OptionalHasElement"


class Backend(onnx.backend.base.Backend):
    """Keyword arguments are those of `pliant.compile`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        if not cls.supports_device(device):
            raise pliant.UsageError(
                f"the backend runs on 'CPU', not {device!r}; see pliant.compile's `target`"
            )
        # onnx's test runner passes on its tolerances.
        return Prepared(
            model, **{name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        )

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node on tensors, at `opset_version` or else the newest opset."""
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feed.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        model = helper.make_model(helper.make_graph([node], "node", ports, results), opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
