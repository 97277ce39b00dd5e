"""A cluster with TLS on machines of its own, which the start script starts."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hosts import Network
from product import BINARY, ROOT
from watched import SKEW, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has network namespaces")

PORT = 17050
# Key 0 has 10,000 rows, and each odd key below 500 has 40.
JOIN = "SELECT count(*), sum(n.id) FROM range(20000) f JOIN range(500) n ON if(f.id % 2 = 0, 0, f.id % 500) = n.id"
ROWS = f"20000,{40 * sum(range(1, 500, 2))}"
# Ballista's call LaunchMultiTask, with one task whose plan is empty, as it would come from a scheduler.
LAUNCH = r"""
import sys, grpc
def field(number, value):
    return bytes([number << 3 | 2, len(value)]) + value
plan = field(3, field(1, b""))
task = field(1, b"") + field(2, b"job") + field(5, plan) + field(7, b"session")
call = grpc.insecure_channel(sys.argv[1]).unary_unary("/ballista.protobuf.ExecutorGrpc/LaunchMultiTask")
call(field(1, task) + field(2, b"127.0.0.1:1"))
"""


@dataclass
class Cluster:
    network: Network
    folder: Path
    authority: object

    def __post_init__(self):
        self.scheduler, *self.executors, self.client = (self.network.add_host() for _ in range(4))
        # It stands for ssh. Each host has a home folder of its own.
        cases = "".join(f'{host.address}) exec {shlex.join(host.enter)} "$2" ;;\n' for host in self.network.hosts)
        ssh = self.folder / "ssh"
        ssh.write_text(f"#!/bin/sh\nexport HOME={shlex.quote(str(self.folder))}/$1\ncase $1 in\n{cases}esac\nexit 255")
        ssh.chmod(0o700)

    def script(self, action, *more_hosts):
        variables = {"UNSKEW": BINARY, "SSH": self.folder / "ssh", "TLS_DIR": self.authority.folder, "PORT": PORT}
        variables |= {"EXECUTOR_FLAGS": "--slots 1", "TMPDIR": "/tmp"}
        hosts = [self.scheduler.address, *more_hosts, *(host.address for host in self.executors)]
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        command = [ROOT / "examples/cluster/cluster.sh", action, *hosts]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)

    def log(self, host):
        return next((self.folder / host.address / ".unskew").glob("*.log")).read_text()

    def flags(self):
        return [f"--cluster=http://{self.scheduler.address}:{PORT}", *self.authority.flags(self.client.address)]

    def join(self):
        """Checks the rows, and gives the hosts that ran tasks."""
        profile = self.folder / "profile.json"
        done = self.client.run(BINARY, "sql", JOIN, *SKEW, *self.flags(), "--format=csv", "--profile", profile)
        assert done.stdout.splitlines()[1:] == [ROWS]
        tasks = [task for stage in json.loads(profile.read_text())["stages"] for task in stage["tasks"]]
        return {task["executor"].partition(":")[0] for task in tasks}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, authority):
    network = Network()
    try:
        cluster = Cluster(network, tmp_path_factory.mktemp("hosts"), authority)
        started = cluster.script("start")
        assert started.returncode == 0, started.stderr
        yield cluster
        assert cluster.script("stop").returncode == 0
        assert [host.listeners() for host in network.hosts] == [[]] * 4
    finally:
        network.close()


def test_without_the_clusters_certificate_no_port_gives_anything(cluster, other_authority):
    def answered(host, port, *pair):
        probe = Path(__file__).with_name("probe.py")
        return set(cluster.client.run(sys.executable, probe, host.address, port, *pair).stdout.split())

    for host in [cluster.scheduler, *cluster.executors]:
        [port] = [port for address, port in host.listeners() if address != "127.0.0.1"]
        assert answered(host, port) == set()
        assert answered(host, port, *other_authority.pair("127.0.0.1")) == set()
        assert answered(host, port, *cluster.authority.pair(cluster.client.address)) == {"h2:tls", "http/1.1:tls"}
        assert f'TLS handshake failed peer="{cluster.client.address}:' in cluster.log(host)


def test_a_user_of_an_executors_machine_cannot_have_it_run_a_task(cluster):
    host = cluster.executors[0]
    [port] = [port for address, port in host.listeners() if address == "127.0.0.1"]
    host.run(sys.executable, "-c", LAUNCH, f"127.0.0.1:{port}")
    eventually(lambda: "refused a task that did not come through the TLS port" in cluster.log(host))


def test_a_partition_loses_no_row_and_heals(cluster):
    near, far = cluster.executors
    eventually(lambda: cluster.join() == {near.address, far.address})
    with cluster.network.without(far):
        assert cluster.join() == {near.address}
        eventually(lambda: "does not answer, and is set aside" in cluster.log(cluster.scheduler))
    eventually(lambda: cluster.join() == {near.address, far.address})


def test_starting_again_leaves_what_runs_and_names_a_host_that_is_down(cluster):
    before = [host.listeners() for host in cluster.executors]
    again = cluster.script("start", "10.77.9.2")
    assert (again.returncode, again.stderr) == (1, "could not start the executor on 10.77.9.2\n")
    assert [host.listeners() for host in cluster.executors] == before


def test_the_nightly_job_can_be_run_again(cluster, tmp_path):
    def night(day, status=0):
        job = ROOT / "examples/nightly/run.sh"
        cluster.client.run("env", f"UNSKEW={BINARY}", job, tmp_path, day, *cluster.flags(), status=status)

    (tmp_path / "raw").mkdir()
    events = tmp_path / "raw/events.csv"
    events.write_text("day,account_id,amount\n2024-01-30,1,5\n2024-01-31,1,7\n2024-01-31,1,8\n")
    for day in ["2024-01-30", "2024-01-31", "2024-01-31"]:
        night(day)
    events.unlink()
    night("2024-01-31", status=1)
    night("2024-01-31' OR '1", status=2)
    totals = "SELECT string(day), events, amount FROM daily ORDER BY 1"
    done = cluster.client.run(BINARY, "sql", f"--table=daily={tmp_path / 'daily'}", "--format=csv", totals)
    assert done.stdout.splitlines()[1:] == ["2024-01-30,1,5", "2024-01-31,2,15"]
