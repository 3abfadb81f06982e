"""The one exception, and the one warning."""

import operator


class Error(RuntimeError):
    """Anything that Revenant refuses.

    `kind` is one of "argument", "fake", "symbolic", "guard", "unsupported", "format", "io", "device" and "limit".
    """

    __module__ = "revenant"

    def __init__(self, message: str, kind: str = "argument") -> None:
        super().__init__(message)
        self.kind = kind


class ExportWarning(UserWarning):
    """Something that `export` did, or could not check, and that you may not expect."""

    __module__ = "revenant"


def expect(name: str, value: object, kind: type | tuple[type, ...], description: str) -> None:
    if not isinstance(value, kind):
        raise Error(f"{name}: expected {description}, but got {type(value).__name__}")


def integer(name: str, value: object, least: int = 0, most: int = 2**62) -> int:
    """`value` as an int within the bounds."""
    number = operator.index(value) if hasattr(value, "__index__") else None
    if number is None or not least <= number <= most:
        bounds = f"from {least} to {most}" if most < 2**62 else f"of at least {least}"
        raise Error(f"{name}: expected an integer {bounds}, but got {value!r}")
    return number
