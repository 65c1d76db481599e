"""Judges the attention of a running PyTorch model."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from . import _core
from ._interception import intercepting
from ._problem import read_problem
from ._report import Report
from ._sdpa import judge_call
from ._values import integer_of


class Unjudged(NamedTuple):
    layer: str
    reason: str


class Watch:
    """What `rankcheck.watch` has seen. It is true if it passed."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.reports: list[Report] = []  # one for each judged call, named after its layer
        self.unjudged: list[Unjudged] = []
        self._options = options
        self._layers: dict[str, tuple[list[Report], list[str]]] = {}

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

    def hear(self, layer: str, out: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        """Judges a call. Each one samples other rows."""
        try:
            report = judge_call(layer, self._options | {"seed": len(self.reports) + 1}, out, *arguments, **named)
        except Exception as error:  # whatever keeps a call from being judged, the model must go on
            return self.miss(layer, str(error) or type(error).__name__)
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
    *, sample_rows: int | None = 256, arithmetic: dict[str, Any] | None = None, quiet: bool = False
) -> Iterator[Watch]:
    """Judges every call of scaled_dot_product_attention in its block, and then prints a table by layer.

    Of a call with more queries than `sample_rows`, that many are held to the golden, and the others must be finite.
    None checks them all. `arithmetic` is as for `golden`. The model's results do not change.
    """
    options = {"sample_rows": None if sample_rows is None else integer_of("sample_rows", sample_rows, least=1)}
    seen = Watch(options | {"arithmetic": arithmetic})
    read_problem("attention", seen._options, own_only=False).plan()  # a bad option is refused before the model runs
    try:
        with intercepting(seen):
            yield seen
    finally:
        if not quiet:
            print(seen)
