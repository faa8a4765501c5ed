"""Pliant compiles a model once, and runs it at every size."""

from pliant._native import version as __version__
from pliant.compiler import compile, prove, simplify
from pliant.errors import CompileError, Error, FileError, InputError, RunError, UsageError
from pliant.model import Model, Port, load

__all__ = [
    "CompileError",
    "Error",
    "FileError",
    "InputError",
    "Model",
    "Port",
    "RunError",
    "UsageError",
    "__version__",
    "compile",
    "load",
    "prove",
    "simplify",
]
