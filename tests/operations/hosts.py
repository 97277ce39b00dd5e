"""Machines as network namespaces around a router. Nothing of them touches this machine's own network."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

# Without root, a namespace of users gives the right to make the others.
IS_ROOT = os.geteuid() == 0
ENVIRONMENT = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}


class Host:
    def __init__(self, launcher, address=None):
        self.address = address
        # The namespace lasts as long as this process, which ends when its input does.
        self.holder = subprocess.Popen(
            [*launcher, "sh", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.holder.stdout.readline(), "these tests need network namespaces"
        users = [] if IS_ROOT else ["--user", "--preserve-credentials"]
        self.enter = ["nsenter", f"--target={self.holder.pid}", "--net", *users]
        self.ip("link set lo up")

    def run(self, *command, status=0):
        command = [*self.enter, *map(str, command)]
        done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT, timeout=180)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def ip(self, words):
        self.run("ip", *words.split())

    def listeners(self):
        """The address and port of each TCP socket that listens."""
        rows = [row.split() for row in self.run("ss", "-Hltn").stdout.splitlines()]
        return sorted((address, int(port)) for address, _, port in (row[3].rpartition(":") for row in rows))

    def close(self):
        """Also ends whatever a failed test has left running here."""
        own = os.readlink(f"/proc/{self.holder.pid}/ns/net")
        assert own != os.readlink("/proc/self/ns/net")
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(process / "ns/net") == own:
                    os.kill(int(process.name), signal.SIGKILL)
        self.holder.communicate()


class Network:
    def __init__(self):
        self.router = Host(["unshare", "--net", *([] if IS_ROOT else ["--map-root-user"])])
        self.router.run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
        self.hosts = []

    def add_host(self):
        number = len(self.hosts) + 1
        host = Host([*self.router.enter, "unshare", "--net"], f"10.77.{number}.2")
        self.hosts.append(host)
        self.router.ip(f"link add to{number} up type veth peer name eth0 netns {host.holder.pid}")
        self.router.ip(f"address add 10.77.{number}.1/24 dev to{number}")
        host.ip(f"address add {host.address}/24 dev eth0")
        host.ip("link set eth0 up")
        host.ip(f"route add default via 10.77.{number}.1")
        return host

    @contextmanager
    def without(self, host):
        """Packets for the host vanish, and nobody is told."""
        self.router.ip(f"route add blackhole {host.address}/32")
        self.router.ip(f"rule add from {host.address} blackhole")
        yield
        self.router.ip(f"rule delete from {host.address} blackhole")
        self.router.ip(f"route delete blackhole {host.address}/32")

    def close(self):
        for host in [*self.hosts, self.router]:
            host.close()
