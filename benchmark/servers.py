"""Starts a scheduler and one-slot executors, or a Spark Connect server, on this machine."""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

Process = subprocess.Popen[bytes]


def free_address() -> str:
    """An executor also needs the next port."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first:
            port = first.getsockname()[1]
            try:
                socket.create_server(("127.0.0.1", port + 1)).close()
            except (OSError, OverflowError):
                continue
            return f"127.0.0.1:{port}"


def wait_for_executors(url: str, count: int) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(300):
        time.sleep(0.1)
        try:
            with direct.open(f"{url}/api/executors") as answer:
                if len(json.load(answer)) == count:
                    return
        except OSError:
            continue
    sys.exit("the cluster did not start")


@contextmanager
def cluster(binary: Path, work: Path, size: int) -> Iterator[tuple[str, Process]]:
    """Gives the scheduler's URL and the last executor."""
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=work))

        def start(*arguments: str) -> Process:
            process = stack.enter_context(subprocess.Popen([binary, *arguments], stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        address = free_address()
        url = f"http://{address}"
        start("scheduler", "--bind", address)
        for count in range(size):
            wait_for_executors(url, count)
            executor = start(
                "executor", "--scheduler", url, "--bind", free_address(), "--slots=1", "--work-dir", scratch
            )
        wait_for_executors(url, size)
        yield url, executor


@contextmanager
def connect_server(binary: Path, *flags: str | Path) -> Iterator[str]:
    """Gives its URL. Clients retry until it listens."""
    address = free_address()
    with subprocess.Popen([binary, "serve", "--bind", address, *flags], stderr=subprocess.DEVNULL) as server:
        try:
            yield f"sc://{address}"
        finally:
            server.terminate()
