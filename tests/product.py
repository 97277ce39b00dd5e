"""The binary under test."""

import json
import os
import random
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parent.parent
BINARY = os.environ.get("UNSKEW_TEST_BINARY", str(ROOT / "target/debug/unskew"))


def unskew(*arguments, status=0):
    done = subprocess.run([BINARY, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def answer(*arguments, status=0):
    return json.loads(unskew(*arguments, "--format", "json", status=status).stdout)


def free_port():
    """One whose successor is free too, below those that the system hands to clients."""
    while True:
        port = random.randrange(10_000, 20_000, 2)
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", port)),
            socket.create_server(("127.0.0.1", port + 1)),
        ):
            return port


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([BINARY, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def await_port(port, process):
    while process.poll() is None:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return process
        time.sleep(0.05)
    raise AssertionError(f"{process.args} has ended")
