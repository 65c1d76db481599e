"""A case with its inputs, read from the arguments of `golden`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from . import _core
from ._operators import Operator, find_operator
from ._tensors import copies_by_rank, copy_of
from ._values import integer_of, plain_value, text_of, unknown

Tensors = dict[str, list[_core.Tensor]]

CASE_TYPES = ("bf16", "fp16", "fp32")


@dataclass(frozen=True)
class Problem:
    name: str
    operator: Operator
    keys: dict[str, Any]
    arithmetic: dict[str, Any]
    inputs: Tensors
    seed: int

    def plan(self) -> _core.Plan:
        return _core.Plan(self.name, self.operator.name, self.keys, self.arithmetic, self.inputs, self.seed)

    def with_keys(self, **keys: Any) -> "Problem":
        return replace(self, keys=self.keys | keys)


def read_tensors(given: Mapping[str, object], own_only: bool) -> Tensors:
    """With `own_only`, each value is one process's tensor."""
    return {name: [copy_of(name, each)] if own_only else copies_by_rank(name, each) for name, each in given.items()}


def join_ranks(by_rank: list[Tensors], what: str) -> Tensors:
    for rank, own in enumerate(by_rank):
        if own.keys() != by_rank[0].keys():
            raise ValueError(f"rank {rank} gives the {what} {sorted(own)}, but rank 0 gives {sorted(by_rank[0])}")
    return {name: [tensor for own in by_rank for tensor in own[name]] for name in by_rank[0]}


def _implied_types(operator: Operator, keys: dict[str, Any], inputs: Tensors) -> dict[str, Any]:
    """`dtype` is the first input's. A float input with a key NAME_dtype keeps its own, as far as fp32 holds it."""
    first = operator.inputs[0]
    implied = {}
    if "dtype" not in keys and first in inputs:
        implied["dtype"] = dtype = inputs[first][0].dtype
        if dtype not in CASE_TYPES:
            raise TypeError(f"{first} is {dtype}, so give the type of the output: dtype='bf16', 'fp16' or 'fp32'")
    named = (keys | implied).get("dtype", CASE_TYPES[0])
    own_type = _core.dtype_named(named) if isinstance(named, str) else None
    for name, tensors in inputs.items():
        if f"{name}_dtype" in operator.keys and any(each.is_float and each.dtype != own_type for each in tensors):
            implied[f"{name}_dtype"] = "fp32"
    return implied


def read_problem(op: object, arguments: Mapping[str, Any], own_only: bool) -> Problem:
    operator = find_operator(op)
    rest = {name: value for name, value in arguments.items() if value is not None}
    name = text_of("name", rest.pop("name", operator.name))
    seed = integer_of("seed", rest.pop("seed", 1), least=0)
    arithmetic = plain_value("arithmetic", rest.pop("arithmetic", {}))
    if not isinstance(arithmetic, dict):
        raise TypeError(f"arithmetic must be a dict, such as {{'like': 'flash-attention-2'}}, not {arithmetic!r}")
    input_names = operator.inputs + operator.optional_inputs
    for each in rest:
        if each not in input_names and each not in operator.keys:
            raise TypeError(f"{operator.name}: " + unknown("input or key", each, [*input_names, *operator.keys]))
    # A name may be both: `mask` is a tensor, or the kind of mask to generate.
    keys = {
        each: plain_value(each, value)
        for each, value in rest.items()
        if each not in input_names or (each in operator.keys and isinstance(value, (str, bool)))
    }
    inputs = read_tensors({each: value for each, value in rest.items() if each not in keys}, own_only)
    return Problem(
        name or operator.name, operator, _implied_types(operator, keys, inputs) | keys, arithmetic, inputs, seed
    )


def join_problems(by_rank: list[Problem]) -> Problem:
    """The one case of a group's processes."""

    def described(problem: Problem) -> dict[str, Any]:
        return {"op": problem.operator.name, "seed": problem.seed, "arithmetic": problem.arithmetic, **problem.keys}

    first = described(by_rank[0])
    for rank, own in enumerate(map(described, by_rank)):
        for key in sorted(own | first):
            if repr(own.get(key)) != repr(first.get(key)):
                raise ValueError(f"{key} is {own.get(key)!r} on rank {rank}, but {first.get(key)!r} on rank 0")
    if first.get("ranks", len(by_rank)) != len(by_rank):
        raise ValueError(f"ranks is {first['ranks']!r}, but the group has {len(by_rank)}")
    inputs = join_ranks([each.inputs for each in by_rank], "inputs")
    return replace(by_rank[0], inputs=inputs).with_keys(ranks=len(by_rank))
