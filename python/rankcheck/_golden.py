"""A case's fp64 golden, which judges outputs."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from . import _core
from ._group import Group, is_process_group
from ._operators import operators
from ._problem import Problem, Tensors, join_problems, join_ranks, read_problem, read_tensors
from ._report import Evidence, Report, Result, Suspect
from ._values import text_of, unknown


class RoundedInputWarning(UserWarning):
    """Rounding to `dtype` changed an input, and the golden is for the rounded values."""


class Golden:
    """`rankcheck.golden` makes one. It judges any number of outputs, from any thread."""

    def __init__(self, problem: Problem, group: Group) -> None:
        self._problem, self._group = problem, group
        self._with_outputs: dict[tuple[str, ...], Golden] = {}
        self._notes = group.together(self._compute)[0]

    def _compute(self) -> list[str]:
        self._plan = self._problem.plan()
        ranks = list(range(self._plan.ranks))
        if self._group.is_distributed and not self._problem.operator.same_on_all_ranks:
            ranks = [self._group.rank]
        elif self._group.rank > 0:
            ranks = []  # one golden serves all ranks, and their bits are compared in one place
        self._golden = _core.Golden(self._plan, ranks)
        return self._golden.notes

    @property
    def keys(self) -> dict[str, Any]:
        """Every key with its value, the defaults and the shapes included."""
        return self._plan.resolved

    @property
    def outputs(self) -> list[str]:
        """Their names, in the operator's order."""
        return list(self._plan.outputs)

    def __repr__(self) -> str:
        keys = ", ".join(f"{key}={value!r}" for key, value in self.keys.items())
        return f"<rankcheck.Golden of {self._problem.operator.name}: {keys}>"

    def check(self, /, *outputs: Any, **named: Any) -> Report:
        """Judges `check(out)`, or several outputs as `check(out=out, lse=lse)`.

        Each is a tensor, or a list with one for each rank. With a group it is this process's own tensor.
        What a kernel returns may be passed as it is: a dict by name, or for one rank a tuple in the order of `outputs`.
        """
        own = self._group.together(lambda: read_tensors(self._by_name(outputs, named), self._group.is_distributed))
        tensors = join_ranks(own, "outputs")
        # An output that a key of its name turns on, such as lse, need not have been asked for.
        further = tuple(sorted(name for name in tensors if name not in self._plan.outputs))
        if further and further not in self._with_outputs:
            self._with_outputs[further] = Golden(self._problem.with_keys(**dict.fromkeys(further, True)), self._group)
        return (self._with_outputs[further] if further else self)._judge(tensors)

    def assert_right(self, /, *outputs: Any, **named: Any) -> Report:
        """The same, but raises an AssertionError that holds the report unless it passed."""
        __tracebackhide__ = True
        return self.check(*outputs, **named).assert_right()

    def _by_name(self, outputs: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        names = self.outputs
        if len(outputs) == 1 and isinstance(outputs[0], Mapping):
            given = {text_of("the name of an output", name): value for name, value in outputs[0].items()}
        else:
            one_rank = self._plan.ranks == 1 or self._group.is_distributed
            if len(outputs) == 1 and isinstance(outputs[0], tuple) and one_rank:
                outputs = outputs[0]
            if len(outputs) > len(names):
                names += [key for key in self._problem.operator.keys if key not in names and self._turns_on(key)]
            if len(outputs) > len(names):
                raise TypeError(f"{len(outputs)} outputs were given without names, but the operator has {names}")
            given = dict(zip(names, outputs))
        for name in given.keys() & named.keys():
            raise TypeError(f"the output '{name}' is given twice")
        given = {name: value for name, value in (given | named).items() if value is not None}
        for name in given:
            if name not in names and not self._turns_on(name):
                raise ValueError(unknown("output", name, names))
        for name, required in self._plan.outputs.items():
            if required and name not in given:
                raise ValueError(f"the output '{name}' is missing; give a tensor for each of {names}")
        return given

    def _turns_on(self, name: str) -> bool:
        try:
            return (
                name in self._problem.operator.keys and name in self._problem.with_keys(**{name: True}).plan().outputs
            )
        except ValueError:
            return False

    def _judge(self, outputs: Tensors) -> Report:
        # A complaint about an output says whose it is, and may come from another rank.
        verdicts = self._group.together(lambda: self._golden.check(outputs), name_rank=False)
        results = [Result.from_record(row) for verdict in verdicts for row in verdict["rows"]]
        suspects = verdicts[0]["suspects"]
        if self._group.size > 1 and not self._problem.operator.same_on_all_ranks:
            failed = [each for each in reversed(results) if each.status == "fail"]
            suspects = self._plan.suspects({each.rank: (each.looks_like, each.named_rank) for each in failed})
        notes = self._notes
        layout = self._problem.operator.keys.get("axes")
        if layout and "axes" not in self._problem.keys and all(each.rel_l2 > 0.5 for each in results):
            notes = [*notes, f"the output is nothing like the answer; is the default of `axes` right? {layout}"]
        evidence = Evidence(self._problem, outputs)
        return Report(self._problem.name, results, [Suspect(*each) for each in suspects], notes, evidence)


def golden(op: str, /, *, process_group: Any = None, **inputs_and_keys: Any) -> Golden:
    """Computes the fp64 golden of an operator, from its inputs and keys by their names.

    An input is a tensor, or a list with one for each rank. It is copied, so a kernel may overwrite it afterwards.
    Without inputs, they are generated from `seed`. `dtype` is that of the first input unless it is given.
    `arithmetic` declares where the kernel rounds more than usual, as in {"like": "flash-attention-2"}.
    `name` is what reports call the case.

    With `group`, a ProcessGroup of torch.distributed, every process calls this and `check` with its own tensors.
    A number is the quantizer's key of that name, and the processes may then be given as `process_group`.

    Bad input raises ValueError or TypeError.
    """
    if process_group is None and is_process_group(inputs_and_keys.get("group")):
        process_group = inputs_and_keys.pop("group")
    processes = Group(process_group)
    problems = processes.together(lambda: read_problem(op, inputs_and_keys, processes.is_distributed))
    made = Golden(join_problems(problems) if processes.is_distributed else problems[0], processes)
    for note in made._notes:
        warnings.warn(note, RoundedInputWarning, stacklevel=2)
    return made


golden.__doc__ = "\n\n".join([inspect.getdoc(golden) or "", *map(str, operators().values())])
