"""Times the int8 all-reduce beside the plain one over TCP, on a link that is held to a rate. It takes root."""

import json
import os
import tempfile
from pathlib import Path

from hosts import Host
from measures import CORES, CouldNotRun, several
from pair import ADDRESSES, Pair


def all_reduce_seconds(gbit, between_hosts):
    """Ours, then the plain one's. A loopback has the rate for both directions together, and a veth pair for each."""
    if os.geteuid() != 0:
        raise CouldNotRun("network namespaces take root")
    with tempfile.TemporaryDirectory() as folder, Host("left", ADDRESSES) as left, Host("right", ADDRESSES) as right:
        pair = Pair(left, right, Path(folder))
        device = "wire" if between_hosts else "lo"
        for host in (left, right):
            host.shell(f"tc qdisc add dev {device} root tbf rate {gbit}gbit burst 256kb latency 100ms")
        # Both hosts see all the cores, so each is told its half.
        threads = f"OMP_NUM_THREADS={max(1, CORES // 2)}"
        launch = ("mpirun", "-x", threads, "--host", "left,right" if between_hosts else "left:2")
        tcp = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": device}

        def once():
            out = tempfile.mkdtemp(dir=folder)
            sweep = ("bench", "quant_allreduce", "--backend=cpu", "--set=format=int8", "-b32M", "-e32M", "-c0", "-w3")
            if (done := pair.start(*launch, "rankcheck", *sweep, "--out", out, env=tcp).result()).code != 0:
                raise CouldNotRun(done.stderr.strip().rpartition("\n")[2])
            (row,) = json.loads(Path(out, "bench.json").read_text())["results"]
            return row["out_of_place"]["time"] / 1e6, row["out_of_place"]["time"] / 1e6 * row["speed_up"]

        return map(min, zip(*several(once)))
