"""bench: nccl-tests' sizes, formulas and layout, exact checks, and who is named."""

import json
import re

import pytest

from harness import under_timeouts

# The bus factor for n ranks, whether a size is cut into n blocks, and the row's redop and root.
COLLECTIVES = {
    "all_reduce": (lambda n: 2 * (n - 1) / n, False, "sum", -1),
    "all_gather": (lambda n: (n - 1) / n, True, "none", -1),
    "reduce_scatter": (lambda n: (n - 1) / n, True, "sum", -1),
    "broadcast": (lambda n: 1, False, "none", 0),
    "reduce": (lambda n: 1, False, "sum", 0),
    "gather": (lambda n: (n - 1) / n, True, "none", 0),
    "scatter": (lambda n: (n - 1) / n, True, "none", 0),
    "alltoall": (lambda n: (n - 1) / n, True, "none", -1),
    "sendrecv": (lambda n: 1, False, "sum", -1),
}
SMALL = ("-b", "4K", "-e", "4K", "-n", 5)


def bench(rc, backend, *words, ranks=4, **options):
    return rc.on(backend, "bench", *words, ranks=ranks, **options)


def saved(run):
    return json.loads((run.out / "bench.json").read_text())


def parsed(rc, run, code=0):
    (rc.folder / "bench.log").write_text(run.stdout)
    return json.loads(rc("perflog", "parse", "bench.log", out=None).expect(code).stdout)


def halves(sweep):
    return [row[half] for row in sweep["results"] for half in ("out_of_place", "in_place") if row[half]]


@pytest.mark.parametrize("ranks", [1, 3, 4])
@pytest.mark.parametrize("name", COLLECTIVES)
def test_each_collective_passes_and_its_text_reads_back(rc, backend, name, ranks):
    factor, in_blocks, redop, root = COLLECTIVES[name]
    run = bench(rc, backend, name, "-b", 2, "-e", "3M", "-f", 100, "-n", 2, "-g", 1, "-t", 1, ranks=ranks).expect(0)
    sweep, log = saved(run), parsed(rc, run)
    assert (sweep["status"], sweep["transport"]) == ("pass", "nccl" if backend == "cuda" else "mpi")
    assert log["use_device"] == ["emulated" if backend == "cuda" else "cpu"] * ranks
    counts = [size // 4 // ranks // 4 * 4 if in_blocks else size // 4 for size in (2, 200, 20_000, 2_000_000)]
    leads = [[count * 4 * (ranks if in_blocks else 1), count, "float", redop, root] for count in counts]
    for source in (sweep, log):
        assert [[row[key] for key in ("size", "count", "type", "redop", "root")] for row in source["results"]] == leads
    for index, (half, printed) in enumerate(zip(halves(sweep), halves(log), strict=True)):
        assert half["wrong"] == printed["wrong"] == 0
        assert half["alg_bw"] == pytest.approx(leads[index // 2][0] / half["time"] / 1e3)
        assert half["bus_bw"] == pytest.approx(half["alg_bw"] * factor(ranks))
        assert printed["time"] == pytest.approx(half["time"], rel=1e-5, abs=0.006)
        assert half["time"] == pytest.approx(sum(times["mean"] for times in half["rank_times"]) / ranks)
    assert len(run.table("bench.csv")) == 4


@pytest.mark.parametrize(
    "name, ranks",
    [
        ("all_reduce", 1),
        ("all_reduce", 7),
        pytest.param("reduce_scatter", 3, marks=pytest.mark.sanitized),
        ("reduce", 2),
    ],
)
def test_every_type_and_operator_is_exact(rc, backend, name, ranks):
    words = ("-d", "all", "-o", "all", "-r", "all", "-b", "3K", "-e", "3K", "-n", 1, "-w", 0)
    rows = saved(bench(rc, backend, name, *words, env={"RANKCHECK_SIM_CARD": "h100"}, ranks=ranks).expect(0))["results"]
    assert len({(row["type"], row["redop"], row["root"]) for row in rows}) == 12 * 6 * (
        ranks if name == "reduce" else 1
    )


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["broadcast", "gather", "scatter", "alltoall"])
def test_every_root_with_aggregated_calls(rc, backend, name):
    bench(rc, backend, name, *SMALL, "-r", "all", "-m", 3, "-d", "int8", "-c", 2, ranks=3).expect(0)


def test_the_layout_is_that_of_nccl_tests(rc):
    lines = (
        bench(rc, "cpu", "all_reduce", "-b", "1K", "-e", "2K", "-i", "0.5k", "-a", 3, "-T", 0)
        .expect(0)
        .stdout.split("\n")
    )
    assert "# nThread 1 nGpus 1 minBytes 1024 maxBytes 2048 step: 512(bytes) warmup iters: 1 iters: 20" in lines[2]
    header = next(line for line in lines if "busbw" in line)
    rows = [line for line in lines if line and not line.startswith("#")]
    assert [row.split()[0] for row in rows] == ["1024", "1536", "2048"]
    assert [word.end() for word in re.finditer(r"\S+", rows[0])] == [
        word.end() for word in re.finditer(r"\S+", header)
    ][1:]
    assert "# Out of bounds values : 0 OK" in lines


@pytest.mark.parametrize("name", COLLECTIVES)
def test_a_corrupted_rank_is_named(rc, backend, name):
    run = bench(rc, backend, name, *SMALL, "-r", 2, "--inject", "bit-flip@2").expect(1)
    assert saved(run)["suspect_ranks"] == [2] and "# suspect: rank 2," in run.stdout
    assert all(half["wrong"] > 0 for half in halves(parsed(rc, run, 1)))


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "name, fault, suspects, wrong",
    [
        ("all_reduce", "output-bit-flip", [1], [(1, 512)]),
        ("all_reduce", "link-bit-flip", [], [(rank, 512) for rank in range(4)]),
        ("reduce_scatter", "output-bit-flip", [], [(1, 128)]),
        ("alltoall", "link-bit-flip", [1], [(rank, 384) for rank in range(4)]),
        ("sendrecv", "link-bit-flip", [1, 2], [(2, 512)]),
    ],
)
def test_wrong_data_has_its_rank_and_first_index(rc, name, fault, suspects, wrong):
    run = bench(rc, "cpu", name, *SMALL, "--inject", f"{fault}@1").expect(1)
    sweep = saved(run)
    assert sweep["suspect_ranks"] == suspects
    assert [(each["rank"], each["index"]) for each in halves(sweep)[0]["wrong_data"]] == wrong
    assert (
        f"# wrong data on rank {wrong[0][0]}, out of place: 1 element, the first at index {wrong[0][1]}:" in run.stdout
    )


def test_pairs_find_the_source_of_a_wrong_sum(rc, backend):
    sweep = saved(bench(rc, backend, "all_reduce", *SMALL, "--pairs", "--inject", "link-bit-flip@3", ranks=5).expect(1))
    assert sweep["suspect_ranks"] == [3]
    assert [pair["ranks"] for pair in sweep["pairs"]] == [[a, b] for a in range(5) for b in range(a + 1, 5)]


@pytest.mark.parametrize("ranks, flags", [(2, []), (3, ["--pairs"]), (4, ["--pairs"])])
def test_a_slowed_rank_is_named(rc, backend, ranks, flags, virtual_clock):
    words = ("sendrecv", *SMALL, *flags, "--inject", "slow@1")
    run = bench(rc, backend, *words, ranks=ranks, env=virtual_clock).expect(0)
    assert [(each["rank"], each["link_from"]) for each in saved(run)["slow"]] == [(1, None)]
    assert "# slow: rank 1," in run.stdout
    assert ("Bus bandwidth of pairs" in run.stdout) == bool(flags)
    assert len(parsed(rc, run)["results"]) == 1


def test_floors(rc):
    bench(rc, "cpu", "all_reduce", *SMALL, "--min-busbw", 1e-9, "--min-pair-busbw", 1e-9).expect(0)
    for flags, env in ((["--min-busbw", 1e6], {}), (["--min-pair-busbw", 1e6], {}), ([], {"NCCL_TESTS_MIN_BW": "1e6"})):
        run = bench(rc, "cpu", "all_reduce", *SMALL, *flags, env=env).expect(1)
        assert "# too slow: " in run.stdout and saved(run)["status"] == "fail"
        parsed(rc, run, 1)


def test_one_rank_says_that_nothing_crossed_a_link(rc):
    run = bench(rc, "cpu", "all_reduce", *SMALL, ranks=None).expect(0)
    (warning,) = saved(run)["warnings"]
    assert "nothing crossed a link" in warning and re.search("-n RANKS .*rankcheck.* bench all_reduce", warning)
    assert re.search(f"# Avg bus bandwidth.*\n# WARNING: {re.escape(warning)}\n", run.stdout)
    assert "nothing crossed a link" in (run.out / "report.html").read_text()
    assert "WARNING" not in bench(rc, "cpu", "all_reduce", *SMALL, ranks=2).expect(0).stdout
    # A broadcast to oneself is a copy, whose speed says nothing about any link.
    floored = bench(rc, "cpu", "broadcast", *SMALL, "--min-busbw", 1e-9, ranks=None).expect(1)
    assert "one rank has no bus bandwidth" in saved(floored)["error"]


def test_without_checks_nothing_is_called_right(rc):
    run = bench(rc, "cpu", "all_reduce", *SMALL, "-c", 0).expect(0)
    assert [half["wrong"] for half in halves(parsed(rc, run))] == [None, None]
    bench(rc, "cpu", "all_reduce", *SMALL, "-c", 0, "--inject", "bit-flip").refused("nothing to act on")


def test_a_sweep_and_its_log_can_be_compared(rc):
    good, bad = (bench(rc, "cpu", "all_reduce", *SMALL, *flags) for flags in ([], ["--inject", "bit-flip"]))
    (rc.folder / "good.log").write_text(good.stdout)
    rc("diff", good.out, "good.log", out=None).expect(0)
    rc("diff", "good.log", bad.out, out=None).expect(1)


@pytest.mark.sanitized
def test_quantized_formats_show_speed_up_beside_error(rc, backend):
    run = bench(rc, backend, "quant_allreduce", "-b", "32K", "-e", "32K", "-n", 2, ranks=3).expect(0)
    rows = {row["format"]: row for row in saved(run)["results"]}
    errors = {"int8": 0.0065, "int4": 0.117, "fp8_e4m3": 0.026, "fp8_e5m2": 0.051, "fp4_e2m1": 0.11}
    assert {name: row["rel_l2"] for name, row in rows.items()} == pytest.approx(errors, rel=0.1)
    plain = [row["speed_up"] * row["out_of_place"]["time"] for row in rows.values()]
    assert plain == pytest.approx(plain[:1] * 5)
    assert re.search(r"# int4 +float +32.0 KiB +[\d.]+x +1.\d\de-01", run.stdout)
    assert len(parsed(rc, run)["results"]) == 5


@pytest.mark.parametrize("words", [("quant_allreduce", "--set", "format=int8"), ("ulysses_exchange", "-d", "bf16")])
def test_an_operators_sweep_names_a_rank_too(rc, backend, words, virtual_clock):
    words = (*words, "-b", 1, "-e", "16K", "-f", 128, "-n", 3)
    assert saved(bench(rc, backend, *words).expect(0))["results"][-1]["size"] == 16384
    run = bench(rc, backend, *words, "--inject", "bit-flip@2").expect(1)
    assert saved(run)["suspect_ranks"] == [2] and "the first at index" in run.stdout
    assert saved(bench(rc, backend, *words, "--inject", "slow@2", env=virtual_clock).expect(0))["slow_ranks"] == [2]


@pytest.mark.parametrize("words", [["sendrecv"], ["reduce", "-r", "all"], ["reduce_scatter"]])
def test_pairs_clear_the_neighbours_of_a_wrong_rank(rc, words):
    run = bench(rc, "cpu", *words, *SMALL, "--pairs", "--inject", "output-bit-flip@2").expect(1)
    assert saved(run)["suspect_ranks"] == [2]


def test_a_sweep_of_empty_sizes_is_no_pass(rc):
    assert saved(bench(rc, "cpu", "all_gather", "-b", 8, "-e", 32, "-f", 2).refused("0 bytes"))["status"] == "error"


@pytest.mark.emulator
def test_a_sweep_without_its_gpu_leaves_a_report(rc):
    run = bench(rc, "cuda", "all_reduce", *SMALL, env={"CUDA_VISIBLE_DEVICES": ""}).refused("cannot use", code=3)
    assert saved(run)["status"] == "error" and (run.out / "junit.xml").exists()


def test_a_hang_ends_the_sweep_and_names_its_rank(rc, backend):
    def check(seconds):
        run = bench(rc, backend, "all_reduce", *SMALL, "-T", seconds, "--inject", "hang@2")
        run.refused("rank 2 on", "all_reduce of 4096 bytes", code=3)
        assert (saved(run)["status"], saved(run)["suspect_ranks"]) == ("error", [2])
        parsed(rc, run, 3)

    under_timeouts(check)


@pytest.mark.parametrize(
    "words, message",
    [
        (["all_reduse"], "did you mean 'all_reduce'"),
        (["all_reduce", "-g", 4, "-e", "1G"], "mpirun -n 8 "),
        (["all_reduce", "-b", "64M"], "each is 32M unless"),
        (["all_reduce", "-b", "8X"], "must be a size"),
        (["all_reduce", "-b", "9000G", "-e", "9000G"], "cannot fit in memory"),
        (["all_reduce", "-i", 0], "pass -f 2"),
        (["reduce", "-r", 2], "--root must be a whole number from 0 to 1"),
        (["all_reduce", "-G", 1], "taken only as 0"),
        (["all_reduce", "--inject", "gain"], "needs an operator"),
        (["quant_allreduce", "-d", "int8"], "has no type"),
        (["quant_allreduce", "--set", "bs=3"], "bench chooses that"),
        (["ulysses_exchange", "-b", 8, "-e", 8], "less than one row or token"),
    ],
)
def test_bad_flags(rc, words, message):
    assert not bench(rc, "cpu", *words, ranks=2).refused(message).out.exists()
