"""A report for a notebook. It brings its own colours, since the page's style sheet is not ours."""

import html
import itertools
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._report import Result

# For the digits of an error map, as in report.html.
_SWATCHES = {
    "0": ("#cfe3f5", "up to ¼ of the limit"),
    "1": ("#8fbde6", "½"),
    "2": ("#3d87c9", "all of it"),
    "3": ("#f5b14c", "wrong: up to 4×"),
    "4": ("#dd6b10", "64×"),
    "5": ("#8a2b00", "more, or NaN"),
}


def _figure(result: "Result") -> str:
    picture = result.error_map
    runs = []
    for y, line in enumerate(picture.cells):
        x = 0
        for digit, run in itertools.groupby(line):
            width = len(list(run))
            runs.append(f"<rect x='{x}' y='{y}' width='{width}' height='1' fill='{_SWATCHES[digit][0]}'/>")
            x += width
    caption = html.escape(
        f"rank {result.rank}, {result.output}: ↓ {picture.row_axes or 'one row'} ({picture.rows}), "
        f"→ {picture.column_axes} ({picture.columns})"
    )
    return (
        f"<figure style='margin:8px 0'><svg width='480' height='200' role='img' aria-label='{caption}' "
        f"viewBox='0 0 {len(picture.cells[0])} {len(picture.cells)}' preserveAspectRatio='none' "
        f"shape-rendering='crispEdges'>{''.join(runs)}</svg><figcaption>{caption}</figcaption></figure>"
    )


def error_maps(results: Iterable["Result"]) -> str:
    figures = "".join(_figure(each) for each in results if each.error_map.cells)
    key = " ".join(f"<span style='color:{colour}'>■</span> {meaning}" for colour, meaning in _SWATCHES.values())
    return f"{figures}<p>{key}</p>" if figures else ""


def show_in_notebook(markup: str) -> None:
    """A notebook shows an exception as text alone, so a picture that goes with one is displayed before it."""
    ipython = sys.modules.get("IPython")
    if markup and ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        ipython.display.display(ipython.display.HTML(markup))
