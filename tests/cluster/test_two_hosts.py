"""Jobs on two hosts that a veth pair joins, with two ranks on each."""

import time

import pytest
import yaml

from hosts import JOBS, Host, wait_for
from pair import ADDRESSES, Pair

HOSTS = ["left", "left", "right", "right"]
SMALL = ("--op", "quant_allreduce")
TIMEOUT = 3


@pytest.fixture
def pair(tmp_path):
    with Host("left", ADDRESSES) as left, Host("right", ADDRESSES) as right:
        yield Pair(left, right, tmp_path)


def test_a_run_spans_both_hosts(pair):
    run = pair.run("smoke", "--backend", "cpu").result().expect(0)
    assert run.summary["status"] == "pass" and run.column("host") == HOSTS * 7


@pytest.mark.emulator
def test_each_host_gives_its_ranks_its_own_gpus(pair):
    run = pair.run(*SMALL, program="rankcheck-sim").result().expect(0)
    assert [(each["host"], each["gpu"]) for each in run.summary["devices"]] == list(zip(HOSTS, [0, 1, 0, 1]))
    assert len(set(run.column("gpu_uuid"))) == 4 and run.column("transport") == ["nccl"] * 4


def test_the_verdict_needs_no_shared_folder(pair):
    pair.take_away_the_shared_disk()
    run = pair.run(*SMALL, "--backend", "cpu", "--inject", "group-lost@3").result().expect(1)
    assert run.column("host") == HOSTS and run.summary["suspect_ranks"] == [3]
    for folder, ranks in ((pair.out, (0, 1)), (pair.right.path(pair.out), (2, 3))):
        assert sorted(path.name for path in folder.glob("*/*.h5")) == [f"rank{rank}.h5" for rank in ranks]


@pytest.mark.parametrize(
    "program, shared", [("rankcheck", True), pytest.param("rankcheck-sim", False, marks=pytest.mark.emulator)]
)
def test_a_cut_link_ends_the_job_and_names_the_far_ranks(pair, program, shared):
    if not shared:
        pair.take_away_the_shared_disk()
    backend = "cpu" if program == "rankcheck" else "cuda"
    pair.run(*SMALL, "--backend", backend, "--duration", "10m", "--timeout", TIMEOUT, program=program).wait_for_a_case()
    pair.right.shell("ip link set wire down")
    cut = time.monotonic()
    run = pair.result()
    assert time.monotonic() - cut < TIMEOUT + 10, run.stderr
    run.refused("ranks 2", "on right", code=3)
    # The far ranks end by themselves, and must not put their view in place of rank 0's.
    wait_for(lambda: program not in pair.right.shell("cat /proc/[0-9]*/comm || true"), "the far ranks to end", 15)
    assert run.summary["status"] == "error" and run.column("host") == HOSTS
    assert [(each["rank"], each["host"]) for each in run.summary["stuck"]] == [(2, "right"), (3, "right")]


def mpijob_command():
    launcher = yaml.safe_load((JOBS / "mpijob.yaml").read_text())["spec"]["mpiReplicaSpecs"]["Launcher"]
    container = launcher["template"]["spec"]["containers"][0]
    return container["command"] + container["args"]


@pytest.mark.parametrize("scheduler", ["pbs", "lsf", "kubernetes"])
def test_the_other_templates_stop_and_resume_without_their_scheduler(pair, scheduler):
    """Their commands run as the scheduler would start them. Their directives are not read."""
    slots = pair.folder / "the slots"
    slots.write_text("".join(f"{host}\n" for host in HOSTS))
    pbs = {"PBS_JOBID": "7.server", "PBS_O_WORKDIR": str(pair.folder), "PBS_NODEFILE": str(slots)}
    # The MPI Operator is the only one of the three that tells Open MPI the hosts.
    operator = {"RANKCHECK_JOB_ID": "7.server", "OMPI_MCA_orte_default_hostfile": str(pair.folder / "hostfile")}
    command, env = {
        "pbs": ([JOBS / "pbs-job.sh"], pbs),
        "lsf": ([JOBS / "lsf-job.sh"], {"LSB_JOBID": "7.server", "LSB_DJOB_HOSTFILE": str(slots)}),
        "kubernetes": (mpijob_command(), operator),
    }[scheduler]

    def start(length, stop_after):
        arguments = f"--op quant_allreduce --backend cpu {length}"
        variables = {
            "RANKCHECK_ARGUMENTS": arguments,
            "RANKCHECK_STOP_AFTER": stop_after,
            "RANKCHECK_OUT": str(pair.out),
        }
        return pair.start(*command, env=env | variables)

    start("--duration 10m", "5s").wait_for_a_case()
    stopped = pair.result().refused("ended by SIGUSR1", code=3).summary
    rounds = stopped["cases"][0]["rounds"] + 2
    run = start(f"--repeat {rounds}", "10m").result().expect(0)
    assert run.summary["started"] == stopped["started"] and run.summary["cases"][0]["rounds"] == rounds
    assert run.summary["job_id"] == "7.server" and run.column("host") == HOSTS
    assert run.summary["warnings"] == []
