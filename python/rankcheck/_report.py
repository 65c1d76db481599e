"""The verdict on a case's outputs."""

import html
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from . import _core
from ._html import error_maps, show_in_notebook
from ._problem import Problem, Tensors

Status = Literal["pass", "unchecked", "fail"]

_BY_SEVERITY = ("pass", "unchecked", "fail")
_MOST_RANKS_EXPLAINED = 2


class ErrorMap(NamedTuple):
    """The output as a matrix of cells. A cell's digit grows with the share of its limit that its worst element uses."""

    cells: list[str]  # empty unless the output failed
    row_axes: str
    rows: int
    column_axes: str
    columns: int


class Suspect(NamedTuple):
    rank: int
    stage: str
    detail: str


@dataclass(frozen=True)
class Result:
    """One output of one rank. The figures are those of results.csv."""

    rank: int
    output: str
    dtype: str
    status: Status
    limit: float  # the largest of the five ratios; above 1 the output fails
    coverage: float
    mae: float
    max_ae: float
    mse: float
    rmse: float
    cos_sim: float
    rel_l2: float
    table_pass: bool
    bound_ratio: float
    peak_ratio: float | None
    spread_ratio: float | None
    bias_ratio: float | None
    local_ratio: float | None
    reasons: list[str]
    looks_like: str
    named_rank: int  # whose share `looks_like` finds missing or doubled, or -1
    hint: str
    remarks: list[str]
    figures: str = field(repr=False)  # its line of the table
    explanation: list[str] = field(repr=False)
    error_map: ErrorMap = field(repr=False)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Result":
        fields: dict[str, Any] = {**record, "error_map": ErrorMap(*record["error_map"])}
        return cls(**fields)


class Evidence(NamedTuple):
    problem: Problem
    outputs: Tensors


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """It is true if it passed."""

    name: str
    results: list[Result]  # by rank, and within a rank by output
    suspects: list[Suspect]
    notes: list[str]
    _evidence: Evidence | None

    @property
    def status(self) -> Status:
        return max((each.status for each in self.results), key=_BY_SEVERITY.index)

    @property
    def passed(self) -> bool:
        """False for "unchecked" too."""
        return self.status == "pass"

    @property
    def limit(self) -> float:
        """The error divided by its derived limit, at the worst place."""
        return max(each.limit for each in self.results)

    @property
    def coverage(self) -> float:
        """The least share of an output's elements that was held to a useful limit."""
        return min(each.coverage for each in self.results)

    @property
    def failed_ranks(self) -> list[int]:
        return self._ranks_with("fail")

    def __bool__(self) -> bool:
        return self.passed

    def assert_right(self) -> "Report":
        __tracebackhide__ = True
        if not self.passed:
            show_in_notebook(error_maps(self._explained()))
            raise WrongResult(self)
        return self

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the case and its tensors into a new or empty folder, which `rankcheck compare FOLDER` judges again."""
        if self._evidence is None:
            raise ValueError(
                "this report has no tensors: watch() keeps those of a layer's first call that did not pass"
            )
        files = self._evidence.problem.plan().saved_files(self._evidence.outputs)
        path = Path(folder)
        path.mkdir(parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise FileExistsError(f"{path} is not empty; choose a new folder")
        for name, content in files.items():
            with (path / name).open("xb") as file:
                file.write(content)
        return path

    def _ranks_with(self, status: Status) -> list[int]:
        return sorted({each.rank for each in self.results if each.status == status})

    def _explained(self) -> list[Result]:
        """Those of the first few ranks that did not pass, suspects first."""
        suspects = {each.rank for each in self.suspects}
        ranks = sorted(self._ranks_with(self.status), key=lambda rank: rank not in suspects)[:_MOST_RANKS_EXPLAINED]
        return [each for rank in ranks for each in self.results if each.rank == rank and each.status != "pass"]

    def __str__(self) -> str:
        ranks = self._ranks_with(self.status)
        lines = [f"{self.status.upper()} {self.name} on {_core.ranks_text(ranks)}"]
        lines += [f"  suspect: rank {each.rank}, stage {each.stage}: {each.detail}" for each in self.suspects]
        if self.status == "fail" and not self.suspects:
            lines.append("  suspect: nobody; the outputs alone do not decide where the error began")
        lines += [f"  {line}" for each in self._explained() for line in each.explanation]
        if not self.passed and len(ranks) > _MOST_RANKS_EXPLAINED:
            lines.append(f"  report.results has the same for {len(ranks) - _MOST_RANKS_EXPLAINED} more")
        remarks = (remark for each in self.results for remark in each.remarks)
        lines += [f"  note: {note}" for note in dict.fromkeys([*self.notes, *remarks])]
        if self.passed and self.coverage < 1:
            lines.append(f"  coverage: {100 * self.coverage:.3g}% of the elements were held to a limit")
        lines += ["", f"output rank dtype {_core.FIGURE_HEADS}"]
        lines += [f"{each.output:<6} {each.rank:>4} {each.dtype:>5} {each.figures}" for each in self.results]
        return "\n".join(map(_core.printable, lines))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>{error_maps(self._explained())}"


class WrongResult(AssertionError):
    """An output failed, or could not be checked."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
