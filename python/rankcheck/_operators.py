"""The operators, as the library's registry describes them."""

import textwrap
from dataclasses import dataclass

from . import _core
from ._values import text_of, unknown


@dataclass(frozen=True)
class Operator:
    name: str
    summary: str
    communicates: bool
    same_on_all_ranks: bool
    inputs: list[str]
    optional_inputs: list[str]
    keys: dict[str, str]  # each with its help
    tensor_keys: list[str]  # those that tell a kernel nothing which its tensors do not
    arithmetic: list[str]

    def __str__(self) -> str:
        inputs = self.inputs + [f"{name} (optional)" for name in self.optional_inputs]
        lines = {"inputs": ", ".join(inputs), **self.keys}
        if self.arithmetic:
            lines["arithmetic"] = ", ".join(self.arithmetic)
        listed = (textwrap.fill(f"  {key:<17}{text}", 110, subsequent_indent=" " * 19) for key, text in lines.items())
        return "\n".join([f"{self.name}: {self.summary}", *listed])


_OPERATORS = {record["name"]: Operator(**record) for record in _core.operators()}


def operators() -> dict[str, Operator]:
    """Every operator by its name. Printing one shows its inputs and keys."""
    return dict(_OPERATORS)


def find_operator(name: object) -> Operator:
    word = text_of("op", name)
    if word.lower() not in _OPERATORS:
        raise ValueError(unknown("op", word, _OPERATORS))
    return _OPERATORS[word.lower()]
