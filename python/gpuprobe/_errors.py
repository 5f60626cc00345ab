"""The package's exception."""


class Error(ValueError):
    """An invalid expression, option or file. A fault of the machine is a verdict, never an exception."""

    __module__ = "gpuprobe"
