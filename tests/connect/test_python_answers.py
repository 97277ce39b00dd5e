"""Each kind of Python function gives the real Spark's rows, types and errors, on both backends."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from product import running_cluster

HERE = Path(__file__).parent


def by_step(path):
    return {(line.pop("case"), line.pop("step")): line for line in map(json.loads, path.read_text().splitlines())}


SPARK = by_step(HERE / "python_answers.jsonl")


@pytest.fixture(scope="module")
def answers(serve, client_python, tmp_path_factory):
    """On the cluster, tasks also stop at random rows."""

    def run(folder, *flags):
        with serve(folder, *flags) as server:
            server.python(HERE / "python_cases.py", "ours.jsonl", timeout=300)
        return by_step(folder / "ours.jsonl")

    environment = os.environ | {"TZ": "UTC", "PYSPARK_PYTHON": str(client_python)}
    with running_cluster(tmp_path_factory.mktemp("work"), env=environment) as url, ThreadPoolExecutor() as threads:
        on_cluster = ["--conf=unskew.balance.timeSlices.seed=1", "--conf=spark.sql.shuffle.partitions=3"]
        backends = {"embedded": [], "cluster": [f"--cluster={url}", *on_cluster]}
        runs = {name: threads.submit(run, tmp_path_factory.mktemp(name), *flags) for name, flags in backends.items()}
        return {name: run.result() for name, run in runs.items()}


@pytest.mark.parametrize("backend", ["embedded", "cluster"])
@pytest.mark.parametrize("step", SPARK, ids=lambda step: f"{step[0]}-{step[1]}")
def test_same_answer(answers, backend, step):
    assert answers[backend][step] == SPARK[step]


def test_every_case_has_been_recorded(answers):
    assert list(answers["embedded"]) == list(SPARK)
