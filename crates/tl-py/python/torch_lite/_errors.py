"""Exceptions that the native module raises."""


class OutOfRangeError(IndexError, RuntimeError):
    """An index, a label or a dimension is out of range. PyTorch raises one base or the other."""
