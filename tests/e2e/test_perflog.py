"""`perflog` and `diff` on logs of nccl-tests and rccl-tests. Every log and binary here is made up."""

import csv
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

MIB = 1 << 20
OPENING = """\
# nccl-tests version 2.17.6 nccl-headers=22807 nccl-library=22807
# Collective test starting: all_reduce_perf
# nThread 1 nGpus 1 minBytes 8 maxBytes 64 step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: 1
#
# Using devices
#  Rank  0 Group  0 Pid     70 on     node-1 device  0 [0000:05:00] Card X 80GB
#  Rank  1 Group  0 Pid     71 on     7f3a9c device  1 [0000:06:00] Karte Ü/2 [𝒳]
#
#                                     out-of-place                       in-place
#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong
#   (B)  (elements)                (us) (GB/s) (GB/s)         (us) (GB/s) (GB/s)
"""
FOOTER = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 12.5 \n#\n"
LEAD, FIRST, SECOND = "  4000  1000  float  sum  -1", "  20.00  0.20  0.30  0", "  25.00  0.16  0.24  0"
ROW = LEAD + FIRST + SECOND + "\n"
LOG = OPENING + ROW + FOOTER


def half(time=20.0, alg_bw=0.2, bus_bw=0.3, wrong=0, **more):
    return dict(time=time, alg_bw=alg_bw, bus_bw=bus_bw, wrong=wrong, **more)


def row(**changes):
    plain = dict(size=4000, count=1000, type="float", redop="sum", root=-1)
    return plain | dict(out_of_place=half(), in_place=half(25.0, 0.16, 0.24)) | changes


def sweep(speeds, opening=OPENING, footer=FOOTER, wrong=0):
    """A log with a row for each size, at that bandwidth or pair of them."""
    text = opening
    for size, speed in speeds.items():
        pair = speed if isinstance(speed, tuple) else (speed, speed)
        halves = "".join(f"  {size / each / 1e3:.2f}  {each:.2f}  {each:.2f}  {wrong}" for each in pair)
        text += f"{size}  {size // 4}  float  sum  -1{halves}\n"
    return text + footer


def written(rc, text):
    path = rc.folder / f"{next(rc.numbers)}.log"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def parse(rc, text, *flags, code=0):
    result = rc("perflog", "parse", written(rc, text), *flags, out=False).expect(code)
    assert code == 0 or "rankcheck: " in result.stderr
    return json.loads(result.stdout)


def test_a_whole_run(rc):
    run = parse(rc, LOG)
    assert (run["test_version"], run["collective"], run["status"]) == ("2.17.6", "all_reduce", "pass")
    assert run["use_device"] == ["Card X 80GB", "Karte Ü/2 [𝒳]"]
    assert run["devices"][0] == dict(
        rank=0, host="node-1", name="Card X 80GB", group=0, pid=70, device=0, bus_id="0000:05:00"
    )
    assert run["results"] == [row()]
    assert (run["failed_checks"], run["avg_bus_bw"], run["versions"]["nccl_library"]) == (0, 12.5, "22807")
    assert (run["parameters"]["step_factor"], run["parameters"]["iters"], run["parameters"]["agg_iters"]) == (2, 20, 1)


OLD = half(wrong=None, error=2e-07)
OLD_HALVES = dict(out_of_place=OLD, in_place=OLD)
IN_MS = half(2001.0, wrong=None, error=0.0)
STATS = dict(i_min=19.0, i_max=23.0, i_p99=22.0, i_cv_percent=4.1)
A, B, C = " time algbw busbw res", " time algbw busbw error", " time algbw busbw #wrong"
A_HALF, B_HALF = " 2.001 0.20 0.30 0e+00", " 20.00 0.20 0.30 2e-07"
NAMES = "size count type redop root"
LAYOUTS = [
    ("bytes N type op" + 2 * A, "sum" + 2 * A_HALF, row(root=None, out_of_place=IN_MS, in_place=IN_MS)),
    ("bytes N type" + 2 * A, 2 * A_HALF, row(redop=None, root=None, out_of_place=IN_MS, in_place=IN_MS)),
    ("bytes N type op root" + 2 * A, "sum 1" + 2 * A_HALF, row(root=1, out_of_place=IN_MS, in_place=IN_MS)),
    ("bytes N type root" + A, "0" + A_HALF, row(redop=None, root=0, out_of_place=IN_MS, in_place=None)),
    ("size count type redop" + 2 * B, "sum" + 2 * B_HALF, row(root=None, **OLD_HALVES)),
    ("size count type root" + 2 * B, "0" + 2 * B_HALF, row(redop=None, root=0, **OLD_HALVES)),
    (NAMES + 2 * B, "sum 3" + 2 * B_HALF, row(root=3, **OLD_HALVES)),
    (
        "size count type redop" + 2 * B,
        "33508 0.20 0.30 N/A" + B_HALF,
        row(redop=None, root=None, out_of_place=half(33508.0, wrong=None), in_place=OLD),
    ),
    (NAMES + 2 * C, "-1" + FIRST + SECOND, row(redop=None)),
    (
        NAMES + 2 * C,
        "none -1" + FIRST + " 1.2e+07 1e+06 inf N/A",
        row(redop="none", in_place=half(1.2e7, 1e6, "inf", None)),
    ),
    (
        NAMES + 2 * C + " timestamp",
        "sum -1" + FIRST + SECOND + " 2026-01-02 03:04:05",
        row(timestamp="2026-01-02 03:04:05"),
    ),
    (
        NAMES + 2 * (C + " i_min i_max i_p99 i_cv%"),
        "sum -1" + 2 * (FIRST + " 19.00 23.00 22.00 4.10"),
        row(out_of_place=half(**STATS), in_place=half(**STATS)),
    ),
    (NAMES + C, "sum -1" + FIRST, row(out_of_place=None, in_place=half())),
    (
        NAMES + 2 * C + " algo proto nchannels",
        "sum -1" + FIRST + SECOND + "COLLNET_DIRECT SIMPLE 32",
        row(algo="COLLNET_DIRECT", proto="SIMPLE", nchannels=32),
    ),
    (NAMES + 2 * C + " algo proto nchannels", "sum -1" + FIRST + SECOND + " N/A N/A N/A", row()),
]


@pytest.mark.sanitized
@pytest.mark.parametrize("names, cells, expected", LAYOUTS)
def test_each_layout_with_and_without_its_header(rc, names, cells, expected):
    for header in (f"# {names}\n", ""):
        assert parse(rc, header + 2 * f"4000 1000 float {cells}\n" + FOOTER)["results"] == [expected, expected]


def test_other_spellings_around_the_table(rc):
    run = parse(
        rc,
        "RCCL version : 2.27.7-develop:29e1567\nLibrccl path : /opt/dtk-24.04/rccl/lib/librccl.so.1\n"
        "# nThreads: 1 nGpus: 4 nRanks: 1 minBytes: 8 maxBytes: 8 step: 4(bytes) warmupIters: 5 iters: 20\n"
        "rccl-tests: Version develop:abc1234+\n# Using devices\n"
        "# Rank 1 on h1 device 1 [0x05] Card A\n# Rank 0 Pid 7 on h1 device 0 [0000:05:00.0] \n"
        f"# {NAMES}{2 * C.replace('time', 'cputime')}\n# Rank 2 on h2 device 0 [0x05] Card B\n"
        f"{ROW.replace('float', 'fp8_e4m3')}# Testing 2 cycle.\n{ROW.replace('float', 'new4')}"
        f"# Errors with asterisks indicate errors that have exceeded the maximum threshold.\n{FOOTER}"
        f"# error: a warning from before\n+ grep 'Out of bounds values' log\n{FOOTER}",
    )
    assert (run["test_version"], run["use_device"]) == ("develop:abc1234+", ["", "Card A", "Card B"])
    assert (run["versions"], run["dtk_path"]) == ({"rccl": "2.27.7-develop:29e1567"}, "/opt/dtk-24.04")
    assert (run["parameters"]["warmup_iters"], run["parameters"]["step_bytes"], run["cpu_time"]) == (5, 4, True)
    assert run["results"] == [row(type="fp8_e4m3"), row(type="new4")]
    assert run["notes"] == ["# error: a warning from before"]


def test_the_format_that_bench_prints_under_a_row(rc):
    run = parse(
        rc, OPENING + ROW + "# int8: speed-up 1.25x over the plain all-reduce, error rel_l2 6.00e-03\n" + FOOTER
    )
    assert run["results"] == [row(format="int8", speed_up=1.25, rel_l2=0.006)]


def prefixed(text, prefix):
    return "".join(prefix.format(i) + line for i, line in enumerate(text.splitlines(keepends=True)))


BROKEN_UP = OPENING + LEAD + "node-1:70:70 [0] NCCL INFO Connected\n" + FIRST + SECOND + "\n" + FOOTER
PREFIXES = [
    "[1,0]<stdout>:",
    " 0: ",
    "[0] ",
    "(head, rank=0, pid=9) ",
    "\x1b[36m(head, rank=0, pid=9)\x1b[0m [1,0]<stdout>: 0: ",
    "2026-01-02T03:04:05.{:09d}Z ",
    "2026-01-02T03:04:05.{:09d}+01:00 stdout F ",
    "[pod/launcher/main] 2026-01-02T03:04:05.{:09d}Z ",
    "[{:5d}.25] ",
    "node-1: ",
    "launcher-1  | ",
    "some logger {}> ",
]
DISGUISES = [
    BROKEN_UP.replace("\n", "\r\n"),
    *(BROKEN_UP.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
    ("\ufeff" + BROKEN_UP).encode("utf-16-be"),
    BROKEN_UP.replace("float", "\x1b[1;32mfloat\x1b(B\x1b[m").replace("\n", "\x1b[K\n"),
    "x" * 3_000_000 + "\n" + "\0" * 5000 + BROKEN_UP,
    *(prefixed(BROKEN_UP, prefix) for prefix in PREFIXES),
]


@pytest.mark.sanitized
def test_encodings_and_prefixes_change_nothing(rc):
    expected = parse(rc, LOG)
    for text in DISGUISES:
        assert parse(rc, text) == expected, text[:100]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "inside",
    [
        "node-1:70:70 [0] NCCL INFO Channel 00 : 0 1 2 3\nnode-1:70:70 [0] NCCL INFO 4 coll channels\n",
        "7f3a9c:71:71 [1] NCCL INFO a host that begins with a digit\n",
        "stranger:1:2 [0] NCCL INFO a host with no rank line\n",
        "[2026-01-02 03:04:05] 99a:1:2 [0] NCCL INFO with a time\n",
        "\nnode-1:70:70 [0] graph/search.cc:890 NCCL WARN falling back\n",
        "NCCL version 2.20.5+cuda12.4\n",
        "libibverbs: Warning: no config directory\n2 more processes have sent this\n",
        "[0]",
        "[1,0]<stdout>:",
        "(head, rank=0, pid=9) ",
    ],
)
def test_text_inside_a_row(rc, inside):
    text = OPENING + LEAD + inside + FIRST + inside + SECOND + inside + "\n" + FOOTER
    assert parse(rc, text)["results"] == [row()]


def test_text_that_touches_a_name_or_hides_a_row(rc):
    debug = "node-1:70:70 [0] NCCL INFO Ring 00 : 0 -> 1"
    run = parse(rc, f"4000 1000 float sum{debug}\n{2 * B_HALF}\n4000 1000 float{debug}\n{2 * B_HALF}\n{FOOTER}")
    assert run["results"] == [row(root=None, **OLD_HALVES), row(redop=None, root=None, **OLD_HALVES)]
    assert parse(rc, OPENING + debug + ROW + FOOTER)["results"] == [row()]
    assert parse(rc, prefixed(OPENING + LEAD + "0: " + FIRST + "0: " + SECOND + "\n" + FOOTER, "0: "))["results"] == [
        row()
    ]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "line",
    [
        LEAD,
        LEAD + FIRST,
        LEAD + FIRST + SECOND[:-3],
        LEAD + FIRST + SECOND + "x",
        LEAD + FIRST + SECOND + " 7",
        LEAD.replace("4000", "40?0") + FIRST + SECOND,
        LEAD + FIRST.replace("0.30", "0,30") + SECOND,
        LEAD + FIRST + SECOND[:-1] + "-4",
        LEAD + FIRST + SECOND[:-1] + "1e+99",
        FIRST + SECOND,
    ],
)
def test_a_row_that_cannot_be_read_is_reported(rc, line):
    run = parse(rc, OPENING + ROW + line + "\n" + ROW + FOOTER, code=3)
    assert (run["results"], run["unread_lines"]) == ([row(), row()], [" ".join(line.split())])


def test_numbers_outside_the_table_are_no_rows(rc):
    other = "     0      1      2      3\n 0 1290.1  250.3  251.0  249.8\n"
    assert parse(rc, other + LOG.replace(ROW, ROW + "#" + ROW) + other) == parse(rc, LOG)


def test_no_cut_of_a_log_passes_or_changes_a_row(rc):
    start = len(OPENING)
    for end in range(start, LOG.index(" OK") + 2):
        assert parse(rc, LOG[:end], code=3)["results"] == ([row()] if end >= start + len(ROW) - 1 else [])


def test_wrong_data_and_failed_footers(rc):
    for cell, count in (("96", 96), ("1.04858e+06", 1048580), ("2e+06", 2000000)):
        for opening, footer in ((OPENING, FOOTER), ("", "")):
            run = parse(rc, opening + LEAD + FIRST + SECOND[:-1] + cell + "\n" + footer, code=1)
            assert (run["results"][0]["in_place"]["wrong"], run["status"]) == (count, "fail")
    assert parse(rc, LOG.replace("0 OK", "4 FAILED"), code=1)["failed_checks"] == 4
    assert parse(rc, LOG.replace("12.5 ", "12.5 FAILED"), code=1)["footer_failed"]
    ranks = OPENING[: OPENING.index("#   ")]
    for lead, first, second, code in (
        ("float sum", "1e+00*", "0e+00", 1),
        ("float sum", "0e+00", "3e-05", 1),
        ("half sum", "0e+00", "8e-03", 3),
        ("uint8", "0e+00", "3e+02", 3),
    ):
        parse(rc, f"{ranks}4000 1000 {lead} 20.00 0.20 0.30 {first} 20.00 0.20 0.30 {second}\n", code=code)


@pytest.mark.parametrize(
    "failure",
    [
        "node-1: Test NCCL failure f.cu:10 'text'",
        "7f3a9c: Test timeout (30s) f.cu:30",
        ".. h1 pid 7: Test failure f.cu:20",
    ],
)
def test_a_crash(rc, failure):
    run = parse(rc, OPENING + ROW + LEAD + (" " if failure[0] == "." else "") + failure + "\n", code=3)
    assert (run["results"], run["errors"], run["unread_lines"]) == ([row()], [failure], ["4000 1000 float sum -1"])
    assert parse(rc, failure, code=3)["errors"] == [failure]
    assert parse(rc, LOG + failure, code=3)["status"] == "error"


def test_several_runs(rc):
    runs = parse(rc, OPENING + LOG.replace("all_reduce", "gather") + OPENING + ROW + LOG, code=3)
    assert [(run["collective"], len(run["results"]), run["status"]) for run in runs] == [
        ("all_reduce", 0, "error"),
        ("gather", 1, "pass"),
        ("all_reduce", 1, "error"),
        ("all_reduce", 1, "pass"),
    ]
    parse(rc, LOG.replace("0 OK", "1 FAILED") + OPENING, code=1)


@pytest.mark.sanitized
@pytest.mark.parametrize("labels", [("", ""), ("0: ", "1: ")])
@pytest.mark.parametrize("lag", range(14))
def test_copies_that_print_at_once(rc, labels, lag):
    first, second = (prefixed(sweep({MIB: 1, 2 * MIB: 2}), label).splitlines(keepends=True) for label in labels)
    runs = parse(rc, "".join(a + b for a, b in zip(first + [""] * lag, [""] * lag + second)))
    for run in runs:
        assert ([each["size"] for each in run["results"]], len(run["devices"])) == ([MIB, 2 * MIB], 2)
        # At the longest lag, the first table has ended before the second copy begins.
        assert (run["avg_bus_bw"], run.get("interleaved", False)) == (12.5, not labels[0] and lag < 13)
    assert len(runs) == 2


def test_no_run_and_bad_usage(rc):
    for text in ("", "Test failure rates of 3 in-place tools\n1 2 3 4 5 6\n", bytes(range(256))):
        assert parse(rc, text, code=2)["results"] == []
    for words, part in (
        (["parse", "missing.log"], "missing.log"),
        (["parse", "."], "directory"),
        (["prase", "x"], "'parse'"),
        (["parse"], "FILE"),
        (["parse", "-", "--min-busbw", "fast"], "--min-busbw"),
        (["run", ".", "all_reduc"], "'all_reduce'"),
        (["run", ".", "reduce", "extra"], "after --"),
    ):
        rc("perflog", *words, out=False).refused(part)


def test_what_is_kept_is_bounded(rc):
    run = parse(rc, OPENING + 250 * (LEAD + "\nh: Test CUDA failure f.cu:1 " + "x" * 900 + "\n"), code=3)
    assert (len(run["errors"]), run["errors_left_out"], run["unread_lines_left_out"]) == (100, 150, 150)
    assert len(run["errors"][0]) == 503


def test_the_floor_is_for_each_half_at_each_sweeps_largest_size(rc):
    log = sweep({8: 0.01, 64 * MIB: (100, 90), MIB: 5})
    parse(rc, log, "--min-busbw", "90")
    (reason,) = parse(rc, log, "--min-busbw", "90.5", code=1)["reasons"]
    assert "67108864 bytes of float sum, in place, is 90 GB/s" in reason
    parse(rc, log.replace(f"{MIB // 4}  float", f"{MIB // 4}  half"), "--min-busbw", "90", code=1)
    parse(rc, OPENING, "--min-busbw", "1", code=3)


def test_a_crash_after_the_footer_is_no_pass(rc):
    death = "mpirun noticed that process rank 1 with PID 7 on node h1 exited on signal 11 (Segmentation fault)."
    assert parse(rc, f"{LOG}{death}\n", code=3)["errors"] == [death]


def test_csv_from_standard_input(rc):
    text = LOG.replace("2.17.6", "=1+1") + LOG
    done = subprocess.run(rc.words("perflog", "parse", "-", "--csv"), input=text, text=True, capture_output=True)
    first, second = csv.DictReader(done.stdout.splitlines())
    assert (done.returncode, first["test_version"], second["run"], second["root"]) == (0, "'=1+1", "2", "-1")
    assert (first["in_place_bus_bw"], first["in_place_wrong"], first["in_place_error"]) == ("0.24", "0", "")


def fake(rc, script, name="all_reduce_perf"):
    path = rc.folder / "site tests" / name
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def run_site(rc, *words, collective="all_reduce", code=0, env=None):
    return json.loads(rc("perflog", "run", "site tests", collective, *words, out=False, env=env).expect(code).stdout)


@pytest.mark.parametrize("name", ["sendrecv_perf", "send_recv_perf", "send_recv_perf_mpi", "build/sendrecv_perf_mpi"])
def test_run_finds_the_binary_and_passes_arguments_as_they_are(rc, name):
    fake(rc, f'cat {written(rc, ROW + FOOTER)}; printf "<%s>" "$@"', name)
    arguments = ["-b", "8; touch x", "$HOME", "", "--help", "--", "--csv"]
    run = run_site(rc, "--", *arguments, collective="sendrecv")
    assert (run["args"], run["results"], run["collective"]) == (arguments, [row()], "sendrecv")
    assert run["raw_output"] == ROW + FOOTER + "".join(f"<{each}>" for each in arguments)
    assert (run["library"], run["dtk_path"], run["exit_status"]) == (None, None, 0)


def test_run_refuses_what_is_no_executable_file(rc):
    fake(rc, "").chmod(0o644)
    (rc.folder / "site tests" / "reduce_perf").mkdir()
    for collective, part in (
        ("all_reduce", "not an executable"),
        ("reduce", "not an executable"),
        ("gather", "has no"),
    ):
        rc("perflog", "run", "site tests", collective, out=False).refused(part, collective + "_perf")
    fake(rc, "").write_text("touch ran\n")
    assert "Exec format error" in run_site(rc, code=3)["errors"][0]
    assert not (rc.folder / "ran").exists()


@pytest.mark.parametrize(
    "ending, code, reason",
    [
        ("exit 3", 3, "status 3"),
        ("kill -KILL $$", 3, "signal 9"),
        ("echo '# Out of bounds values : 2 FAILED'; exit 7", 1, "2 failed"),
    ],
)
def test_a_failed_run_gives_its_rows(rc, ending, code, reason):
    fake(rc, f"cat {written(rc, OPENING + ROW)}; {ending}")
    run = run_site(rc, code=code)
    assert run["results"] == [row()] and reason in run["reasons"][0]


def test_run_without_output_with_much_and_with_a_floor(rc):
    fake(rc, "true")
    run_site(rc, code=2)
    fake(rc, "echo no library >&2; exit 127")
    assert run_site(rc, code=3)["raw_output"] == "no library\n"
    fake(rc, f"yes noise of a long log | head -c 6000000; echo; cat {written(rc, LOG)}")
    run = run_site(rc, "--min-busbw", "1", code=1)
    assert run["raw_output"].endswith(LOG) and run["raw_output_left_out"] == 6000001 + len(LOG.encode()) - 4 * MIB


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it did not happen")


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize("stop", [None, signal.SIGTERM, signal.SIGINT])
def test_the_deadline_and_signals_end_the_whole_group(rc, stop):
    deaf = "" if stop else "trap '' TERM;"
    fake(rc, f"{deaf} cat {written(rc, OPENING + ROW)}; sleep 100 & echo $! >pid.part; mv pid.part pid; wait")
    words = rc.words("perflog", "run", "site tests", "all_reduce", "--timeout", "100" if stop else "0.5")
    with subprocess.Popen(
        words, cwd=rc.folder, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_for((rc.folder / "pid").exists)
        if stop:
            os.kill(process.pid, stop)
        run = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, run["results"], run["timed_out"]) == (3, [row()], not stop)
    assert run["signal"] == (stop or signal.SIGKILL)
    wait_for(lambda: has_ended(int((rc.folder / "pid").read_text())))


def test_run_names_the_library_that_the_loader_takes(rc):
    own, dtk = rc.folder.resolve() / "dtk-user" / "lib", rc.folder.resolve() / "dtk-24.04" / "rccl" / "lib"
    (rc.folder / "library.c").write_text("int version(void) { return 0; }")
    (rc.folder / "main.c").write_text(
        "int puts(const char*), version(void);"
        + f"int main(void) {{ puts({json.dumps(ROW + FOOTER)}); return version(); }}"
    )
    for folder in (own, dtk):
        folder.mkdir(parents=True)
        rc.start(
            ["cc", "-shared", "-fPIC", "-Wl,-soname,librccl.so.1", "library.c", "-o", folder / "librccl.so.1"]
        ).expect(0)
    rc.start(["cc", "main.c", own / "librccl.so.1", f"-Wl,--enable-new-dtags,-rpath,{own}", "-o", fake(rc, "")]).expect(
        0
    )
    run = run_site(rc)
    assert (run["library"], run["dtk_path"]) == (str(own / "librccl.so.1"), None)
    (rc.folder / "current").symlink_to(dtk)
    run = run_site(rc, env={"LD_LIBRARY_PATH": str(rc.folder / "current")})
    assert (run["library"], run["dtk_path"]) == (str(dtk / "librccl.so.1"), str(dtk.parents[1]))
    fake(rc, f"echo 'Librccl path : /no/dtk/lib/librccl.so.1' >&2; cat {written(rc, LOG)}")
    assert run_site(rc)["dtk_path"] == "/no/dtk"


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
