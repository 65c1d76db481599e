"""A host made of namespaces. Its processes, links and mounts end with it, and it ends with the test's process."""

import os
import subprocess
import time
from pathlib import Path

from harness import BUILD, ROOT

JOBS = ROOT / "scripts" / "jobs"
UNSHARE = ["unshare", "--net", "--uts", "--ipc", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]

# Nothing else is inherited, so that the variables of a real cluster cannot lead a test there.
ENVIRONMENT = {
    "PATH": f"{BUILD}/bin:{JOBS}:{os.environ['PATH']}:/usr/sbin:/sbin",
    "HOME": "/run",
    "TMPDIR": "/run",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
}


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return value


class Host:
    def __init__(self, name, addresses):
        """`addresses` maps host names to what /etc/hosts says of them."""
        self.name = name
        self.keeper = subprocess.Popen(
            [*UNSHARE, "bash", "-c", "echo; cat; exit"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.keeper.stdout.readline()
        self.pid = int(Path(f"/proc/{self.keeper.pid}/task/{self.keeper.pid}/children").read_text())
        self.enter = ["nsenter", f"--target={self.pid}", "--net", "--uts", "--ipc", "--mount", "--pid"]
        known = "".join(f"{address} {host}\n" for host, address in ({"localhost": "127.0.0.1"} | addresses).items())
        self.shell(
            f"""hostname {name}
            ip link set lo up
            mount -t tmpfs none /run
            mount -t tmpfs none /dev/shm
            printf '{known}' >/run/hosts
            mount --bind /run/hosts /etc/hosts"""
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.keeper.communicate()

    def start(self, *words, folder="/", env=None, **streams):
        command = [str(word) for word in [*self.enter, "env", f"--chdir={folder}", *words]]
        return subprocess.Popen(command, env=ENVIRONMENT | (env or {}), stdin=subprocess.DEVNULL, text=True, **streams)

    def output(self, *words, **options):
        process = self.start(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        stdout, stderr = process.communicate(timeout=120)
        assert process.returncode == 0, stderr
        return stdout

    def shell(self, script):
        return self.output("bash", "-ec", script)

    def path(self, inside):
        """Where a file of this host is seen from outside."""
        return Path(f"/proc/{self.pid}/root{inside}")
