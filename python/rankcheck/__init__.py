"""Judges a kernel's output against an fp64 golden, with limits that are derived and not guessed.

    rankcheck.golden("attention", q=q, k=k, v=v, causal=True).assert_right(out)

`help(rankcheck.golden)` lists the operators with their inputs and keys.
"""

from ._cases import Case, cases
from ._core import VERSION as __version__
from ._golden import Golden, RoundedInputWarning, golden
from ._operators import Operator, operators
from ._report import ErrorMap, Report, Result, Suspect, WrongResult
from ._watch import Unjudged, Watch, watch

__all__ = [
    "Case",
    "ErrorMap",
    "Golden",
    "Operator",
    "Report",
    "Result",
    "RoundedInputWarning",
    "Suspect",
    "Unjudged",
    "Watch",
    "WrongResult",
    "__version__",
    "cases",
    "golden",
    "operators",
    "watch",
]
