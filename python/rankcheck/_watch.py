"""Judges the attention of a running PyTorch model."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from . import _core
from ._interception import in_backward_pass, intercepting
from ._operators import find_operator
from ._problem import read_problem
from ._report import Report
from ._sdpa import Call, read_call
from ._tap import Tap
from ._values import integer_of


class Unjudged(NamedTuple):
    layer: str
    reason: str


def _for_forward(options: dict[str, Any]) -> dict[str, Any]:
    """Without the declarations that only gradients have."""
    declared = options["arithmetic"]
    if not isinstance(declared, dict):
        return options
    own = set(find_operator("attention_backward").arithmetic) - set(find_operator("attention").arithmetic)
    return options | {"arithmetic": {key: value for key, value in declared.items() if key not in own}}


class Watch:
    """What `rankcheck.watch` has seen. It is true if it passed."""

    def __init__(self, options: dict[str, Any], backward: bool = False) -> None:
        self.backward = backward
        self.reports: list[Report] = []  # one for each judged call, named after its layer
        self.unjudged: list[Unjudged] = []
        self._options = options
        self._layers: dict[str, tuple[list[Report], list[str]]] = {}
        self._awaited: dict[object, str] = {}  # the backward passes that have a graph, and have not come
        self._is_open = True

    @property
    def passed(self) -> bool:
        """False too if there was no call, or one that could not be judged."""
        return bool(self.reports) and all(self.reports) and not self.unjudged

    @property
    def failed_layers(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.reports if each.status == "fail"))

    def __bool__(self) -> bool:
        return self.passed

    def assert_right(self) -> None:
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(str(self))

    def miss(self, layer: str, reason: str) -> None:
        """Notes a call that could not be judged."""
        self._layers.setdefault(layer, ([], []))[1].append(reason)
        self.unjudged.append(Unjudged(layer, reason))

    def hear(self, layer: str, out: Any, arguments: tuple[Any, ...], named: dict[str, Any], tap: Tap | None) -> None:
        """Judges a call now, and its gradients when they come."""
        with self._missing(layer):
            call = read_call(out, *arguments, **named)
            self._judge(layer, lambda options: call.judge(layer, _for_forward(options), out))
            if tap is not None and tap.is_needed:
                self._await(f"{layer} (backward)", call, out, tap)

    def close(self) -> None:
        """A backward pass that has not come by now is not judged."""
        self._is_open = False
        for name in self._awaited.values():
            self.miss(name, "no gradient reached it; call backward() inside the block")
        if self.backward and self._layers and not any(name.endswith("(backward)") for name in self._layers):
            self.miss("(backward)", "no call's arguments required a gradient")

    def _await(self, name: str, call: Call, out: Any, tap: Tap) -> None:
        ticket = object()
        call = call.with_own_mask()

        def judge(steps: set[str], dout: Any, gradients: tuple[Any, ...], second_order: bool) -> None:
            if not self._is_open:
                return
            self._awaited.pop(ticket, None)
            if second_order:
                self.miss(name, "after create_graph=True its gradients may be of the second order")
            else:
                self._judge(name, lambda options: call.judge_gradients(name, options, steps, dout, gradients))

        with self._missing(name):
            tap.connect(out, functools.partial(judge, tap.steps_of(out)))
            # A checkpoint may make a call again only for what it saves.
            if not in_backward_pass():
                self._awaited[ticket] = name

    @contextlib.contextmanager
    def _missing(self, layer: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever keeps a call from being judged, the model must go on
            self.miss(layer, str(error) or type(error).__name__)

    def _judge(self, layer: str, judge: Callable[[dict[str, Any]], Report]) -> None:
        """Each call samples other rows."""
        with self._missing(layer):
            self._keep(layer, judge(self._options | {"seed": len(self.reports) + 1}))

    def _keep(self, layer: str, report: Report) -> None:
        reports = self._layers.setdefault(layer, ([], []))[0]
        # A long run would otherwise keep every activation.
        if report.passed or not all(reports):
            report = replace(report, _evidence=None)
        reports.append(report)
        self.reports.append(report)

    def __str__(self) -> str:
        if not self._layers:
            return "UNCHECKED: no call of scaled_dot_product_attention was seen"
        table = [["layer", "calls", "dtype", "limit", "coverage", "verdict"]]
        details = []
        for layer, (reports, reasons) in self._layers.items():
            failed = [each for each in reports if each.status == "fail"]
            doubtful = failed or [each for each in reports if not each.passed]
            verdict = "FAIL" if failed else "UNCHECKED" if doubtful or reasons else "pass"
            figures = ["-", "-", "-"]
            if reports:
                dtypes = ", ".join(sorted({each.results[0].dtype for each in reports}))
                limit, coverage = max(each.limit for each in reports), min(each.coverage for each in reports)
                figures = [dtypes, f"{limit:.2f}" if limit < 100 else ">100", f"{100 * coverage:.3g}%"]
            table.append([layer, str(len(reports) + len(reasons)), *figures, verdict])
            details += [str(each) for each in doubtful[:1]]
            details += [_core.printable(f"NOT JUDGED {layer}: {reason}") for reason in dict.fromkeys(reasons)]
        word = "FAIL" if self.failed_layers else "PASS" if self.passed else "UNCHECKED"
        ending = f"{word}: {sum(map(bool, self.reports))} of {len(self.reports) + len(self.unjudged)} calls passed"
        if self.failed_layers:
            ending += _core.printable(". Wrong: " + ", ".join(self.failed_layers))
        return "\n\n".join([_core.aligned_columns(table).rstrip(), *details, ending])

    __repr__ = __str__


@contextlib.contextmanager
def watch(
    *,
    sample_rows: int | None = 256,
    arithmetic: dict[str, Any] | None = None,
    quiet: bool = False,
    backward: bool = False,
) -> Iterator[Watch]:
    """Judges every call of scaled_dot_product_attention in its block, and then prints a table by layer.

    Of a call with more queries than `sample_rows`, that many are held to the golden, and the others must be finite.
    None checks them all. `arithmetic` is as for `golden`. The model's results do not change.

    With `backward`, each call's dq, dk and dv are judged too, when the block's backward pass makes them.
    """
    if not isinstance(backward, bool):
        raise TypeError(f"backward must be True or False, not {backward!r}")
    options = {"sample_rows": None if sample_rows is None else integer_of("sample_rows", sample_rows, least=1)}
    seen = Watch(options | {"arithmetic": arithmetic}, backward)
    # A bad option is refused before the model runs.
    read_problem("attention", _for_forward(seen._options) if backward else seen._options, own_only=False).plan()
    if backward:
        read_problem("attention_backward", seen._options, own_only=False).plan()
    try:
        with intercepting(seen):
            yield seen
    finally:
        seen.close()
        if not quiet:
            print(seen)
