"""Turns what is not a plain NumPy array into something that the extension takes."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from pliant.errors import InputError, RunError

if TYPE_CHECKING:
    from pliant.model import Port


def torch_if_among(values: Iterable[Any]) -> Any:
    """The torch module if a value is one of its tensors. This never imports it."""
    torch = sys.modules.get("torch")
    if torch:
        for value in values:
            if isinstance(value, torch.Tensor):
                return torch
    return None


def device_and_stream(torch: Any, values: Iterable[Any]) -> tuple[int, int] | None:
    """The GPU of the first torch tensor that is on one, and torch's current stream there."""
    if torch:
        for value in values:
            if isinstance(value, torch.Tensor) and value.is_cuda:
                device = value.get_device()
                # torch.cuda.current_stream would take as long as launching a small model.
                return device, torch._C._cuda_getCurrentRawStream(device)
    return None


def dtype_named(name: str) -> np.dtype[Any]:
    if hasattr(np, name):
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise RunError(f"NumPy has no {name}: install ml_dtypes, or pass torch tensors") from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def convert(value: Any, port: "Port") -> Any:
    """A plain array, a DLPack capsule, or None for an input that is missing."""
    if value is None:
        return None
    try:
        if torch := torch_if_among([value]):
            return torch.utils.dlpack.to_dlpack(value.resolve_neg() if value.is_neg() else value)
        array = as_array(value, port.dtype)
    except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as error:
        raise InputError(
            f"input {port.name!r} cannot be read as a tensor of {port.dtype}: {error}"
        ) from error
    if array.dtype.kind not in "biuf" and array.dtype.type.__module__ != "ml_dtypes":
        raise InputError(f"input {port.name!r} has the wrong type: expected {port.dtype}, got {array.dtype}")
    if array.dtype.isnative and all(stride % array.itemsize == 0 for stride in array.strides):
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


def as_array(value: Any, dtype_name: str) -> np.ndarray[Any, Any]:
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    array = np.asarray(value)
    if isinstance(value, np.generic) or not isinstance(value, bool | int | float | list | tuple):
        return array
    # Python's numbers have no width, so they take the input's type, unless that would drop a fraction.
    dtype = dtype_named(dtype_name)
    allowed_kinds = {"b": "b", "i": "biu", "u": "biu"}.get(dtype.kind, "biuf")
    return np.asarray(value, dtype) if array.dtype.kind in allowed_kinds or array.size == 0 else array
