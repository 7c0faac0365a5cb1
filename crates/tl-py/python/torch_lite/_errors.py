"""The package's exceptions. The native module raises the first two."""


class OutOfRangeError(IndexError, RuntimeError):
    """An index, a label or a dimension is out of range. PyTorch raises one base or the other."""


class FreedStorageError(RuntimeError):
    """A tensor reaches past its storage. PyTorch mustn't try it either, since it would crash."""


class Declined(Exception):
    """A call is left to PyTorch. The message says why."""


class Untraceable(BaseException):
    """A trace wouldn't do what the `forward` does. No `except Exception` may swallow this."""
