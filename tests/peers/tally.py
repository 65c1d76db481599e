"""Counts each peer's verdicts, for the table in docs/own-kernel.md."""

from collections import defaultdict

RATIOS = ("bound_ratio", "peak_ratio", "spread_ratio", "bias_ratio")


def share_of_limit(row):
    return max(float(row[name]) for name in RATIOS if row[name])


class Tally:
    def __init__(self):
        self.rows = defaultdict(list)

    def add(self, peer, run):
        self.rows[peer] += run.rows
        return run

    def lines(self):
        yield f"{'peer':<52}{'outputs':>8}{'failed':>8}{'unchecked':>11}  share of the limit"
        for peer, rows in self.rows.items():
            shares = [share_of_limit(row) for row in rows]
            failed, unchecked = (sum(row["status"] == status for row in rows) for status in ("fail", "unchecked"))
            yield f"{peer:<52}{len(rows):>8}{failed:>8}{unchecked:>11}  {min(shares):.3g} to {max(shares):.3g}"
