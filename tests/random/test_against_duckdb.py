"""Random queries, with the rules eager and tasks stopped at random rows.

UNSKEW_RANDOM_QUERIES and UNSKEW_RANDOM_SEED choose a longer or another run.
"""

import os
import re
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext

import duckdb
import pytest
from generator import TABLES, Generator, write_tables
from product import BINARY, await_port, free_port, running

QUERIES = int(os.environ.get("UNSKEW_RANDOM_QUERIES", 200))
SEED = int(os.environ.get("UNSKEW_RANDOM_SEED", 0))
QUERIES_FOR_EACH_DATA_SET = 25


def statements(seed):
    """The settings of a seed, and its query."""
    generator = Generator(seed)
    sql = generator.query()
    settings = generator.settings() | {"unskew.balance.timeSlices.seed": seed}
    return "".join(f"SET {key}={value};\n" for key, value in settings.items()), sql


def run_script(folder, seeds, flags):
    """The rows of each query up to the first that fails, and what was said on standard error."""
    script = "".join(f"{settings}{sql};\nSELECT true AS ends;\n" for settings, sql in map(statements, seeds))
    command = [BINARY, "sql", f"--data={folder}", "--format=csv", "--explain", "--file=-", *flags]
    done = subprocess.run(command, input=script, capture_output=True, text=True, timeout=600)
    results = done.stdout.split("ends\ntrue\n")[:-1]
    # The caller reports a query that has no result, but would miss a failure after the last.
    assert done.returncode == 0 or len(results) < len(seeds), done.stderr
    return [Counter(result.splitlines()[1:]) for result in results], done.stderr


def expected_rows(peer, sql):
    """As lines of CSV."""
    text = """CASE WHEN s = '' THEN '""' ELSE s END"""
    cells = " || ',' || ".join(f"coalesce(CAST({cell} AS TEXT), '')" for cell in ["k", text, "a", "b"])
    return Counter(line for (line,) in peer.execute(f"SELECT {cells} FROM ({sql})").fetchall())


def compare(folders, seeds, *flags, around=nullcontext, queries_for_each_process=QUERIES_FOR_EACH_DATA_SET):
    """Returns how often each rule acted."""
    acted, wrong = Counter(), []
    for start in range(0, len(seeds), QUERIES_FOR_EACH_DATA_SET):
        left = list(seeds[start : start + QUERIES_FOR_EACH_DATA_SET])
        folder, peer = folders.mktemp("tables"), duckdb.connect(config={"threads": 1})
        write_tables(folder, left[0])
        for name in TABLES:
            peer.sql(f"CREATE TABLE {name} AS FROM '{folder}/{name}/*.parquet'")
        while left:
            asked = left[:queries_for_each_process]
            with around():
                results, said = run_script(folder, asked, flags)
            acted.update(re.findall(r"^  (\w+) applied:", said, re.MULTILINE))
            for seed, rows in zip(asked, [*results, None], strict=False):
                settings, sql = statements(left.pop(0))
                if rows is None or rows != expected_rows(peer, sql):
                    fault = said[-500:] if rows is None else "other rows"
                    wrong.append(f"seed {seed} on {folder}: {fault}\n{settings}{sql}")
                    print(wrong[-1], flush=True)
    print(acted)
    assert not wrong, "\n\n".join(wrong)
    return acted


def test_embedded(tmp_path_factory):
    acted = compare(tmp_path_factory, range(SEED, SEED + QUERIES))
    rules = "split_join isolate_keys null_keys range_join broadcast_join spread_by_value split_window top_per_key"
    assert {*rules.split(), "time_slice"} <= set(acted)


@pytest.fixture
def failing_cluster(tmp_path):
    """Of three executors, the oldest is killed and replaced half a second into each query."""
    address, killed = f"127.0.0.1:{(port := free_port())}", []
    with ExitStack() as processes:
        await_port(port, processes.enter_context(running("scheduler", "--bind", address)))

        def executor():
            flags = [f"--scheduler=http://{address}", f"--bind=127.0.0.1:{(port := free_port())}", "--slots=1"]
            return await_port(port, processes.enter_context(running("executor", *flags, f"--work-dir={tmp_path}")))

        def kill():
            killed.append(executors.pop(0).kill())
            executors.append(executor())

        @contextmanager
        def losing_one():
            (killer := threading.Timer(0.5, kill)).start()
            yield
            killer.join()

        executors = [executor() for _ in range(3)]
        time.sleep(1)
        yield f"http://{address}", losing_one
    assert killed


def test_on_a_cluster_that_loses_executors(tmp_path_factory, failing_cluster):
    url, losing_one = failing_cluster
    seeds = range(SEED + 10**6, SEED + 10**6 + QUERIES // 20)
    acted = compare(tmp_path_factory, seeds, "--cluster", url, around=losing_one, queries_for_each_process=1)
    assert "run_again" in acted
