"""Keys as Python programs spell them, turned into the values of a case file."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from . import _core

_DEEPEST = 8
_MOST_ITEMS = 1 << 22


def text_of(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    if "\0" in value or any("\ud800" <= character <= "\udfff" for character in value):
        raise ValueError(f"{name} holds a NUL or a lone surrogate: {value!a}")
    return "".join(value)


def integer_of(name: str, value: object, least: int = -(2**63)) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {type(value).__name__}")
    if not least <= int(value) < 2**63:
        raise ValueError(f"{name} must lie between {least} and 2**63 - 1")
    return int(value)


def unknown(what: str, word: str, known: Iterable[str]) -> str:
    word = text_of(f"the name of a {what}", word)
    return f"unknown {what} '{_core.printable(word)}'; {_core.suggest(word, list(known))}"


def _type_name(value: object) -> str | None:
    """For torch.bfloat16, numpy.dtype("float16"), numpy.float16 and their like."""
    if isinstance(value, type):
        return _core.dtype_named(value.__name__) if value.__module__ != "builtins" else None
    return _core.dtype_named(str(value)) if "dtype" in type(value).__name__.lower() else None


def plain_value(name: str, value: Any, depth: int = 0) -> Any:
    """A tensor, such as FlashAttention's cu_seqlens, counts as its list."""
    if depth > _DEEPEST:
        raise ValueError(f"{name} is nested more than {_DEEPEST} deep")
    if isinstance(value, bool):
        return value
    if isinstance(value, str):
        return text_of(name, value)
    if isinstance(value, numbers.Integral):
        return integer_of(name, value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, Mapping):
        return {text_of(f"a key of {name}", key): plain_value(name, item, depth + 1) for key, item in value.items()}
    if dtype := _type_name(value):
        return dtype
    if isinstance(value, (list, tuple)):
        return [plain_value(name, item, depth + 1) for item in value]
    if not isinstance(value, type) and hasattr(value, "tolist") and len(shape := getattr(value, "shape", ())) <= 1:
        if sum(shape) > _MOST_ITEMS:
            raise ValueError(f"{name} has {sum(shape)} entries; the limit is {_MOST_ITEMS}")
        try:
            return plain_value(name, value.tolist(), depth + 1)
        except RuntimeError as error:
            raise TypeError(f"{name} cannot be read: {error}") from error
    raise TypeError(f"{name} must be a number, a bool, a str or a list, not {type(value).__name__}")
