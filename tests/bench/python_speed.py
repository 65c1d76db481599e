"""The Python package beside the test that people write without it."""

import os
import time
from pathlib import Path

from measures import best_seconds, seconds_of


def kernel_and_check(shape):
    import rankcheck
    import torch

    q, k, v = torch.randn(3, *shape).bfloat16()
    sdpa = torch.nn.functional.scaled_dot_product_attention
    right, wrong = sdpa(q, k, v), sdpa(q, k, v, scale=1.05 * shape[-1] ** -0.5)

    def check(passes):
        report = rankcheck.golden("attention", q=q, k=k, v=v, axes="bhsd").check(right if passes else wrong)
        assert report.passed == passes

    def peer():
        torch.testing.assert_close(right.double(), sdpa(q.double(), k.double(), v.double()), atol=0.02, rtol=0.02)

    return check, peer


def check_seconds(shape):
    """Of a pass, a failure, and the peer."""
    check, peer = kernel_and_check(shape)
    calls = (lambda: check(True), lambda: check(False), peer)
    rounds = 1 if seconds_of(peer) > 0.1 else 20
    return [min(best_seconds(call) for _ in range(rounds)) for call in calls]


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def many_checks(count):
    """Seconds, and the MiB by which the process grew. Every tenth check fails."""
    check, _ = kernel_and_check((1, 2, 32, 32))
    for index in range(200):
        check(index % 10 > 0)
    before, start = resident_mib(), time.perf_counter()
    for index in range(count):
        check(index % 10 > 0)
    return time.perf_counter() - start, resident_mib() - before
