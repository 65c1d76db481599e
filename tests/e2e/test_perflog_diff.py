"""`diff` on made-up logs of nccl-tests."""

import pytest

from made_up_logs import FOOTER, LOG, MIB, OPENING, ROW, prefixed, sweep, written

HEALTHY = {8: 0.0002, 1024: 0.03, 65536: 2, MIB: 20, 16 * MIB: 100, 256 * MIB: 200}


def diff(rc, before, after, *flags):
    return rc("diff", written(rc, before), written(rc, after), *flags, out=False)


def test_diff_takes_any_mix_of_sources(rc):
    def forms(text):
        log = written(rc, text)
        printed = rc("perflog", "parse", log, out=False).stdout
        folder = rc.folder / f"bench{next(rc.numbers)}"
        folder.mkdir()
        (folder / "bench.json").write_text(printed)
        return [written(rc, prefixed(text, "[0] ")), written(rc, printed.encode("utf-16")), folder]

    healthy, slow = forms(sweep(HEALTHY)), forms(sweep(HEALTHY | {256 * MIB: (200, 150)}))
    finding = "WORSE   all_reduce: 268435456 bytes of float sum, in place: bus bandwidth 200.00 -> 150.00 GB/s (-25.0%)"
    for before in healthy:
        for same, after in zip(healthy, slow):
            assert (
                rc("diff", before, same, out=False).expect(0).stdout == "0 worse or gone, 0 changed, 6 rows the same\n"
            )
            assert rc("diff", before, after, out=False).expect(1).stdout.startswith(finding)


@pytest.mark.parametrize(
    "after, code, part",
    [
        (sweep(HEALTHY | {1024: 0.003, MIB: (20, 5), 256 * MIB: 181}), 0, "0 worse"),
        (sweep(HEALTHY | {256 * MIB: 300}), 0, "+50.0%"),
        (sweep(HEALTHY | {512 * MIB: 1}), 0, "new"),
        (sweep(HEALTHY, wrong="N/A"), 0, "no longer checked"),
        (sweep(HEALTHY).replace("2.17.6", "2.18.0"), 0, "test_version: 2.17.6 -> 2.18.0"),
        (sweep(HEALTHY).replace("Card X", "Card Y"), 0, "-> 1 x Card Y 80GB"),
        (sweep(HEALTHY | {16 * MIB: 89}), 1, "-11.0%"),
        (sweep({size: speed / (3 if size <= MIB else 1) for size, speed in HEALTHY.items()}), 1, "small sizes"),
        (sweep(HEALTHY, wrong=3), 1, "8 bytes of float sum, in place: wrong data"),
        (sweep(HEALTHY).replace("0 OK", "1 FAILED"), 1, "pass -> fail"),
        (sweep({size: speed for size, speed in HEALTHY.items() if size != 1024}), 1, "1024 bytes of float sum: gone"),
        (sweep(HEALTHY, footer=""), 1, "no longer ends"),
        (sweep(HEALTHY).replace("all_reduce", "gather"), 1, "the run is gone"),
        (sweep(HEALTHY) + OPENING, 1, "a new run that does not pass"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_what_diff_counts_as_worse(rc, after, code, part):
    assert part in diff(rc, sweep(HEALTHY), after).expect(code).stdout


def test_diff_tolerance_one_rank_and_order(rc):
    diff(rc, sweep({MIB: 100}), sweep({MIB: 80}), "--tolerance", "21").expect(0)
    diff(rc, sweep({MIB: 100}), sweep({MIB: 96}), "--tolerance", "3").expect(1)
    over_mpi = OPENING.replace("#\n", "# rankcheck 0.1.0: backend cpu, transport mpi\n", 1)
    for speed, flags, code in ((26, [], 0), (24, [], 1), (80, ["--tolerance", "10"], 1)):
        diff(rc, sweep({MIB: 100}, over_mpi), sweep({MIB: speed}, over_mpi), *flags).expect(code)
    alone = "67108864 16777216 float sum -1 80.00 {} 0.00 0 0.10 {} 0.00 0\n" + FOOTER
    diff(rc, alone.format("800.00", "1e+06"), alone.format("800.00", "656643")).expect(0)
    assert "algorithm" in diff(rc, alone.format("800.00", "1e+06"), alone.format("400.00", "1e+06")).expect(1).stdout
    runs = [sweep({MIB: 100}), sweep({MIB: 5}).replace("node-1", "node-2"), LOG.replace("all_reduce", "gather")]
    diff(rc, "".join(runs), "".join(reversed(runs))).expect(0)


def test_diff_refuses_what_it_cannot_compare(rc):
    diff(rc, LOG, "nothing").refused("holds no run")
    diff(rc, OPENING, LOG).refused("no rows")
    diff(rc, LOG, '{"results": [{"size": 8}]}').refused("count is missing")
    diff(rc, OPENING + ROW, OPENING + ROW).refused("did not end")
    diff(rc, LOG, LOG, "--tolerance", "100").refused("--tolerance")
    rc("diff", written(rc, LOG), ".", out=False).refused("bench.json")
