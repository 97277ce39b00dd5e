"""Servers whose logs are kept, and what a user does with them."""

import json
import os
import re
import subprocess
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from product import ROOT, await_port, free_port, running

CLIENT_PYTHON = ROOT / "target/tools/client/bin/python"
PRELUDE = "from pyspark.sql import SparkSession\nspark = SparkSession.builder.appName('nightly').getOrCreate()\n"
# Its first tasks have a row each, and the last has no end.
ENDLESS = "SELECT max(hash(id)) FROM ({} UNION ALL SELECT * FROM range(1000000000000000))".format(
    " UNION ALL ".join(["SELECT * FROM range(1)"] * 3)
)
SKEW = [
    "--conf=unskew.slots=8",
    "--conf=spark.sql.shuffle.partitions=16",
    "--conf=unskew.balance.minTaskRows=100",
    "--conf=spark.sql.autoBroadcastJoinThreshold=-1",
]


def skewed_join(key):
    facts = f"SELECT if(id % 2 = 0, '{key}', string(id % 500)) AS k FROM range(20000)"
    names = f"SELECT if(id = 0, '{key}', string(id)) AS k FROM range(500)"
    return f"SELECT f.k FROM ({facts}) f JOIN ({names}) n ON f.k = n.k ORDER BY 1 LIMIT 1"


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return outcome


def request(port, path, method="GET", **headers):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        return response.status, response.read().decode()


def metrics(port, **headers):
    status, text = request(port, "/metrics", **headers)
    assert status == 200 and text.endswith("# EOF\n")
    return {name: float(value) for name, value in re.findall(r"^(unskew\S+) (\S+)$", text, re.MULTILINE)}


@dataclass
class Server:
    port: int
    log: Path
    process: subprocess.Popen

    @property
    def page_port(self):
        return self.port + 1

    @property
    def url(self):
        return f"http://127.0.0.1:{self.page_port}"

    def events(self, message):
        """From a log in JSON, of which every whole line must be an object."""
        lines = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [line for line in lines if line["message"] == message]

    @contextmanager
    def client(self, script, url_options=""):
        environment = os.environ | {"SPARK_REMOTE": f"sc://127.0.0.1:{self.port}/{url_options}"}
        file = self.log.with_suffix(".py")
        file.write_text(PRELUDE + script)
        command = [CLIENT_PYTHON, file]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def attempt(self, *statements, url_options=""):
        """Runs each, and gives the conditions of those that failed."""
        script = f"""
for sql in {statements!r}:
    try:
        spark.sql(sql).collect()
    except Exception as error:
        print(error.getCondition())
"""
        with self.client(script, url_options) as client:
            printed = client.communicate(timeout=120)[0]
            assert client.returncode == 0
            return printed.split()


@contextmanager
def started(folder, command, *flags, port=None):
    port = port or free_port()
    log = folder / f"{command}-{port}.log"
    if command == "serve" and "--no-ui" not in flags:
        flags = (*flags, f"--ui=127.0.0.1:{port + 1}")
    with (
        log.open("w") as file,
        running(command, f"--bind=127.0.0.1:{port}", *flags, stderr=file, cwd=folder) as process,
    ):
        yield Server(port, log, await_port(port, process))
