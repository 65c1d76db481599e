"""The built-in suites, as parameters of other people's tests."""

import fnmatch
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

from . import _core
from ._golden import Golden, golden
from ._operators import find_operator, operators
from ._problem import CASE_TYPES, Problem
from ._tensors import FRAMEWORKS, HELD_TYPES, to_framework
from ._values import integer_of, plain_value, text_of, unknown

_USUAL_RANKS = 4  # of an operator that communicates


class Keys(dict[str, Any]):
    """The keys that a case sets. Indexing also gives any other's default, or None for a feature that is not in use."""

    def __init__(self, given: dict[str, Any], defaults: dict[str, Any]) -> None:
        super().__init__(given)
        self._defaults = defaults

    def __missing__(self, key: str) -> Any:
        return self._defaults[key]


class Case:
    """`rankcheck.cases` makes these. Nothing is generated or computed until it is asked for."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._resolved = problem.plan().resolved
        self.name = self.__name__ = problem.name  # pytest takes the second for a parameter's id
        self.op = problem.operator.name
        self.ranks: int = self._resolved["ranks"]
        given = {key: value for key, value in problem.keys.items() if key != "ranks"}
        self.keys = Keys(given, dict.fromkeys(problem.operator.keys) | self._resolved)
        # What a kernel must be told besides its tensors, such as causal=True.
        self.options = {key: value for key, value in given.items() if key not in problem.operator.tensor_keys}

    def __repr__(self) -> str:
        return f"<rankcheck.Case {self.name}: {self.op} with {dict(self.keys)}>"

    def inputs(self, framework: str = "numpy", *, device: Any = None, rank: int | None = None) -> dict[str, Any]:
        """New tensors by name, for "numpy", "torch" or "jax". With several ranks and no `rank`, each is a list."""
        if text_of("framework", framework) not in FRAMEWORKS:
            raise ValueError(unknown("framework", framework, FRAMEWORKS))
        if device is not None and framework == "numpy":
            raise ValueError("NumPy has no devices; choose the framework 'torch' or 'jax'")
        if rank is not None and integer_of("rank", rank, least=0) >= self.ranks:
            raise ValueError(f"rank is {rank}, but the case has ranks 0 to {self.ranks - 1}")
        plan = self._problem.plan()
        by_rank = [
            {name: to_framework(tensor, framework, device) for name, tensor in plan.inputs_of(each, HELD_TYPES).items()}
            for each in (range(self.ranks) if rank is None else [int(rank)])
        ]
        return by_rank[0] if len(by_rank) == 1 else {name: [own[name] for own in by_rank] for name in by_rank[0]}

    def golden(self, *, arithmetic: dict[str, Any] | None = None, group: Any = None) -> Golden:
        """The golden of those inputs. `arithmetic` takes the place of the case's own."""
        problem = self._problem
        declared = problem.arithmetic if arithmetic is None else arithmetic
        return golden(
            self.op, process_group=group, name=self.name, seed=problem.seed, arithmetic=declared, **problem.keys
        )

    def _uses(self, key: str) -> bool:
        """Whether the key makes the case another one than it is by default."""
        if key not in self.keys:
            return False
        rest = {name: value for name, value in self._problem.keys.items() if name != key}
        try:
            return replace(self._problem, keys=rest).plan().resolved != self._resolved
        except ValueError:
            return True


def _texts(name: str, value: object) -> list[str]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [text_of(name, value)]
    return [text_of(name, each) for each in value]


def _test_of(key: str, allowed: Any) -> Callable[[Any], Any]:
    if callable(allowed) and not isinstance(allowed, type):
        return lambda value: value is not None and allowed(value)
    if isinstance(allowed, range):
        return lambda value: isinstance(value, int) and value in allowed
    several = isinstance(allowed, Collection) and not isinstance(allowed, str)
    values = [None if each is None else plain_value(key, each) for each in (allowed if several else [allowed])]
    for each in [each for each in values if isinstance(each, str)]:
        if key == "dtype" and _core.dtype_named(each) not in CASE_TYPES:
            raise ValueError(unknown(key, each, CASE_TYPES))
        values.append(_core.dtype_named(each) or each)
    return lambda value: value in values or (value is None and False in values)


def cases(
    *suites: str,
    op: str | None = None,
    only: str | Iterable[str] = "*",
    without: str | Iterable[str] = (),
    ranks: int | None = None,
    seed: int = 1,
    set: dict[str, Any] | None = None,
    **allowed: Any,
) -> list[Case]:
    """The cases of built-in suites (by default "acceptance"), for pytest.mark.parametrize.

    `op` keeps one operator's, and `only` those whose names match a glob.
    `without` names keys whose features the kernel lacks, as in without=["softcap", "mask", "kv_heads"].
    Any other key gives the values that the kernel takes, or a test of them, as in dtype=["fp16", "bf16"].
    `set` then changes keys in the cases that are left, as in set={"axes": "bhsd"}.
    `ranks` is the number for an operator that communicates (4), and leaves out the cases that need another.

    It raises ValueError if no case is left, since a test of nothing would pass.
    """
    names = [text_of("a suite", each) for each in suites] or ["acceptance"]
    chosen = list(operators().values()) if op is None else [find_operator(op)]
    globs, lacking = _texts("only", only), _texts("without", without)
    known = list(dict.fromkeys(key for operator in chosen for key in operator.keys))
    settings = plain_value("set", {} if set is None else set)
    if not isinstance(settings, dict):
        raise TypeError(f"set must be a dict, not {type(set).__name__}")
    for key in [*lacking, *allowed, *settings]:
        if key not in known:
            raise ValueError(unknown("key", key, known))
    tests = {key: _test_of(key, each) for key, each in allowed.items()}
    count = _USUAL_RANKS if ranks is None else integer_of("ranks", ranks, least=1)
    found: list[Case] = []
    for name, op_name, keys, arithmetic in (each for suite in names for each in _core.cases_of_suite(suite)):
        operator = find_operator(op_name)
        if operator not in chosen or not any(fnmatch.fnmatchcase(name, glob) for glob in globs):
            continue
        if operator.communicates and ranks is not None and keys.get("ranks", count) != count:
            continue
        keys = {"ranks": count if operator.communicates else 1} | keys
        keys = {key: value for key, value in keys.items() if key not in ("name", "op")}
        case = Case(Problem(name, operator, keys, arithmetic, {}, integer_of("seed", seed, least=0)))
        fits = all(test(case.keys[key]) for key, test in tests.items() if key in operator.keys)
        if fits and not any(map(case._uses, lacking)):
            problem = case._problem.with_keys(**{key: settings[key] for key in settings if key in operator.keys})
            if problem not in (each._problem for each in found):
                found.append(Case(problem))
    if not found:
        raise ValueError(f"no case of {', '.join(names)} is left by this selection; `set` changes a key")
    return found
