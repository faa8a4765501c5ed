"""The errors that Pliant raises."""


class Error(Exception):
    """The base of them all."""


class UsageError(Error, ValueError):
    """An option or argument makes no sense, whatever the model."""


class CompileError(Error):
    """The compiler refused a model or an expression."""


class FileError(Error):
    """A compiled model could not be loaded or saved."""


class InputError(Error, ValueError):
    """An input does not fit the model's signature."""


class RunError(Error):
    """The model refused its inputs, as for an index out of range, or ran out of memory."""
