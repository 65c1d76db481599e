"""Two hosts that a veth pair joins."""

import os
import subprocess

from harness import Result
from hosts import ENVIRONMENT, wait_for

ADDRESSES = {"left": "192.0.2.1", "right": "192.0.2.2"}


class Pair:
    """Jobs are launched on the left."""

    def __init__(self, left, right, folder):
        self.left, self.right, self.folder = left, right, folder
        self.out = folder / "disk" / "run"
        self.out.parent.mkdir()
        link = f"ip link add wire netns {left.pid} type veth peer wire netns {right.pid}"
        subprocess.run(link.split(), env=ENVIRONMENT, check=True)
        for host in (left, right):
            host.shell(f"ip address add {ADDRESSES[host.name]}/24 dev wire; ip link set wire up")

        # In place of ssh. It only carries the command, so that a cut link leaves no other way between the hosts.
        os.mkfifo(folder / "commands")
        (folder / "agent").write_text(f'#!/bin/bash\necho "${{*:2}}" >{folder}/commands\n')
        (folder / "agent").chmod(0o755)
        right.start("bash", "-c", 'while read -r line; do bash -c "$line" & done <>commands &>right.log', folder=folder)
        (folder / "hostfile").write_text("left slots=2\nright slots=2\n")
        self.env = {"OMPI_MCA_plm_rsh_agent": str(folder / "agent")}

    def start(self, *words, env=None):
        with (self.folder / "log").open("w") as log:
            self.job = self.left.start(*words, folder=self.folder, env=self.env | (env or {}), stdout=log, stderr=log)
        return self

    def run(self, *arguments, program="rankcheck"):
        return self.start("rankcheck-mpirun", "--hostfile", "hostfile", program, "run", *arguments, "--out", self.out)

    def wait_for_a_case(self):
        wait_for(lambda: (self.out / "results.csv").exists() or self.job.poll() is not None, "the first case")

    def result(self):
        return Result(self.job.wait(120), "", (self.folder / "log").read_text(), self.out)

    def take_away_the_shared_disk(self):
        self.right.shell(f"mount -t tmpfs none {self.out.parent}")
