"""`unskew serve`, and the stock client in a Python that has no Spark."""

import os
import subprocess
from contextlib import contextmanager

import pytest
from product import ROOT, await_port, free_port, running

CLIENT_PYTHON = ROOT / "target/tools/client/bin/python"
PRELUDE = """
from pyspark.sql import SparkSession, functions as F
from pyspark.errors import *
spark = SparkSession.builder.getOrCreate()
"""


class Server:
    def __init__(self, port, folder, process):
        self.port, self.folder, self.process = port, folder, process

    def python(self, *arguments, url_options="", **options):
        environment = os.environ | {"SPARK_REMOTE": f"sc://127.0.0.1:{self.port}/{url_options}", "TZ": "UTC"}
        command = [CLIENT_PYTHON, *arguments]
        done = subprocess.run(command, env=environment, cwd=self.folder, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    def run(self, script, url_options=""):
        """What a script prints. It starts with `spark`, `F` and PySpark's errors."""
        return self.python("-", input=PRELUDE + script, url_options=url_options, timeout=90).strip()


@contextmanager
def serving(folder, *flags, python=CLIENT_PYTHON):
    port, environment = free_port(), os.environ | {"TZ": "UTC", "PYSPARK_PYTHON": str(python)}
    with running("serve", f"--bind=127.0.0.1:{port}", "--temp-dir=.", *flags, cwd=folder, env=environment) as process:
        await_port(port, process)
        yield Server(port, folder, process)


@pytest.fixture(scope="session")
def serve():
    return serving


@pytest.fixture(scope="session")
def client_python():
    return CLIENT_PYTHON
