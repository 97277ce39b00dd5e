"""How Python functions are spread, and what becomes of their workers."""

import json
import os
import subprocess
import sys
import time
import zipfile

import pytest
from product import await_port, free_port, running, running_cluster

HELPERS = """
import os, random, signal, sys, time, uuid
from pathlib import Path
import pandas as pd
def failure(work):
    try: work()
    except PySparkException as error: return f"{type(error).__name__} {error}"
def call(function, session=spark, **options):
    return session.range(1).select(F.udf(function, **options)("id")).first()[0]
"""


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("python"), "--threads=2", "--history=runs") as server:
        yield server


def run(server, script):
    return server.run(HELPERS + script)


def stages(server, count=1):
    """Those of each of the last queries."""
    runs = [json.loads(file.read_text()) for file in (server.folder / "runs").rglob("*.json")]
    return [run["profile"]["stages"] for run in sorted(runs, key=lambda run: run["time_ms"])[-count:]]


def decisions(stages, rule):
    return [decision for stage in stages for decision in stage["decisions"] if decision["rule"] == rule]


def has_ended(process_id):
    for _ in range(200):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(process_id)], capture_output=True, text=True).stdout
        if not state.strip() or state.strip().startswith("Z"):
            return True
        time.sleep(0.05)
    return False


def test_slow_rows_are_spread_and_each_is_run_once(server):
    script = """
def slow(id):
    time.sleep(0.01 if 400 <= id < 500 else 0)
    with open("calls", "a") as calls: calls.write(f"{id}\\n")
    return str(uuid.uuid4())
call(str)
drawn = spark.range(10000).select("id", F.udf(slow).asNondeterministic()("id").alias("a"))
rows = drawn.withColumn("b", F.lower("a")).where("a = b AND length(a) > 0").collect()
print([row.id for row in rows] == list(range(10000)) == sorted(map(int, open("calls"))))
"""
    assert run(server, script) == "True"
    [[stage]] = stages(server)
    assert decisions([stage], "time_slice") and len(stage["tasks"]) > 2


def test_the_largest_group_starts_first_and_is_named(server):
    script = """
rows = spark.range(30000).select(F.expr("if(id % 3 > 0, 'giant', string(id % 20))").alias("k"))
sizes = rows.groupBy("k").applyInPandas(lambda frame: frame[:1].assign(n=len(frame)), "k string, n long").collect()
print(len(sizes), sizes[0].k, sizes[0].n, sum(row.n for row in sizes))
"""
    assert run(server, script) == "21 giant 20000 30000"
    [[_, stage]] = stages(server)
    assert stage["hot_keys"][0]["key"] == "giant" and len(stage["tasks"]) > 2
    assert [decision["applied"] for decision in decisions([stage], "split_group")] == [False]


def test_groups_that_span_batches_stay_whole(server):
    script = """
from pyspark.sql import Window
rows = spark.range(20000).selectExpr("id", "if(id % 2 = 0, 0, id % 6) k")
total = F.pandas_udf(lambda ids: ids.sum(), "long", F.PandasUDFType.GROUPED_AGG)
for query in [lambda f: rows.groupBy("k").agg(f), lambda f: rows.select("id", f.over(Window.partitionBy("k")))]:
    print(query(total("id")).count(), query(total("id")).subtract(query(F.sum("id"))).count())
"""
    assert run(server, script).split() == ["4", "0", "20000", "0"]


def test_rows_without_columns_are_counted(server):
    script = """
import pyarrow as pa
rows = spark.range(9).select()
for counts in [
    rows.mapInPandas(lambda frames: (pd.DataFrame([len(frame)]) for frame in frames), "n long"),
    rows.mapInArrow(lambda batches: (pa.record_batch({"n": [len(batch)]}) for batch in batches), "n long"),
    rows.groupBy().applyInArrow(lambda table: pa.table({"n": [len(table)]}), "n long"),
]:
    print(sum(row.n for row in counts.collect()))
"""
    assert run(server, script).split() == ["9"] * 3


def test_workers_are_reused_within_a_session_only(server):
    script = """
def workers(session):
    pid = F.udf(lambda _: os.getpid(), "int")
    return {row[0] for row in session.range(1000).select(pid(pid("id"))).distinct().collect()}
first = workers(spark)
spark.range(10**9).mapInArrow(lambda batches: batches, "id long").take(1)
failure(lambda: call(lambda _: 1 // 0))
other = SparkSession.builder.create()
again, others = workers(spark), workers(other)
print(len(first) <= 2, bool(first & again), bool(others & (first | again)), *others)
other.stop()
"""
    *verdicts, worker = run(server, script).split()[:4]
    assert verdicts == ["True", "True", "False"]
    assert has_ended(worker)


def test_failures_name_their_cause_and_the_session_lives_on(server):
    attempts = {
        "call(broken)": ["PythonException", "in broken", "KeyError: 'no 0'"],
        "call(lambda _: next(iter([])))": ["PythonException", "StopIteration"],
        "call(lambda _: sys.exit(3))": ["PythonException", "SystemExit: 3"],
        "call(lambda _: os._exit(7))": ["PythonException", "<lambda>", "exited with status 7"],
        "call(lambda _: os.kill(os.getpid(), signal.SIGKILL))": ["PythonException", "signal 9"],
        "call(lambda _: __import__('absent'))": ["PythonException", "No module named 'absent'"],
        "call(lambda _: pd.Series([1]).sum(), useArrow=False)": ["PythonException", "numpy.int64"],
        "call(lambda _: (1,), returnType='a int, b int', useArrow=False)": ["PythonException", "struct of 2"],
        "mapped(lambda _: [pd.DataFrame({'a': [None]})], 'a int NOT NULL')": ["PythonException", "None in `a`"],
        "spark.range(1).select(twice('id')).collect()": ["PythonException", "more values"],
        "of_version('2.7')": ["PythonException", "PYTHON_VERSION_MISMATCH", "client has Python 2.7", "PYSPARK_PYTHON"],
        "with_large_types()": ["UNSUPPORTED_FEATURE", "useLargeVarTypes"],
    }
    script = """
from collections.abc import Iterator
def broken(id): raise KeyError(f"no {id}")
def mapped(function, schema): return spark.range(1).mapInPandas(function, schema).collect()
@F.pandas_udf("long")
def twice(batches: Iterator[pd.Series]) -> Iterator[pd.Series]: return (pd.concat([it, it]) for it in batches)
def of_version(version):
    column = F.udf(str)("id")
    column._expr._function._python_ver = version
    spark.range(1).select(column).collect()
def with_large_types():
    other = SparkSession.builder.config("spark.sql.execution.arrow.useLargeVarTypes", "true").create()
    call(str, other)
"""
    script += "".join(f"print(repr(failure(lambda: {code})))\n" for code in attempts)
    script += "print(call(lambda id: print('noise', flush=True) or os.write(1, b'more') + len(sys.stdin.read()) + id))"
    *errors, result = run(server, script).splitlines()
    for words, error in zip(attempts.values(), errors, strict=True):
        assert all(word in error.replace("\\'", "'") for word in words) and "unskew_worker" not in error, error
    assert result == "4"


HANG = """
import re, subprocess, threading
def hang(_):
    Path("starting").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}")
    os.rename("starting", "hanging")
    # This keeps the interpreter's lock.
    re.match("(a*)*b", "a" * 99)
def once_it_hangs(work):
    def wait():
        while not os.path.exists("hanging"): time.sleep(0.02)
        work()
    threading.Thread(target=wait, daemon=True).start()
"""


def test_an_interrupt_ends_a_function_that_hangs(server):
    script = 'once_it_hangs(spark.interruptAll)\nprint("OPERATION_CANCELED" in failure(lambda: call(hang)))\n'
    assert run(server, HANG + script) == "True"
    assert all(map(has_ended, (server.folder / "hanging").read_text().split()))


def test_no_worker_outlives_a_killed_server(serve, tmp_path):
    with serve(tmp_path) as server:
        run(server, HANG + "once_it_hangs(lambda: os._exit(0))\ncall(hang)")
        server.process.kill()
        assert all(map(has_ended, (tmp_path / "hanging").read_text().split()))


def test_python_is_needed_only_by_a_function(serve, tmp_path):
    bare = tmp_path / "bare"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)
    for python, cause in [(tmp_path / "absent", "cannot start"), (bare, "cannot import pyspark")]:
        with serve(tmp_path, python=python) as server:
            count, error = run(server, "print(spark.range(3).count(), failure(lambda: call(str)))").split(" ", 1)
        assert count == "3" and cause in error and "PYSPARK_PYTHON" in error and "Traceback" not in error


def test_settings_reach_the_worker(server):
    script = """
spark.conf.set("spark.executorEnv.GREETING", "hello")
spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 7)
from pyspark import TaskContext
def sizes(frames):
    most = max(map(len, frames))
    yield pd.DataFrame([(TaskContext.get().partitionId(), most, os.environ["GREETING"])])
print(*map(tuple, spark.range(100).repartition(2).mapInPandas(sizes, "a int, b int, c string").collect()))
"""
    assert run(server, script) == "(0, 7, 'hello') (1, 7, 'hello')"


def test_artifacts_reach_executors_once_and_stay_in_their_session(serve, client_python, tmp_path):
    (tmp_path / "client").mkdir()
    (tmp_path / "client/rates.py").write_text("RATE = 3")
    (tmp_path / "client/large.bin").write_bytes(os.urandom(3 << 20))
    with zipfile.ZipFile(tmp_path / "client/more.zip", "w") as archive:
        archive.writestr("zipped/__init__.py", "NAME = 'zipped'")
    script = """
spark.addArtifacts("client/rates.py", "client/more.zip", pyfile=True)
spark.addArtifacts("client/large.bin", file=True)
spark.addArtifacts("client/more.zip#unpacked", archive=True)
def read(_):
    import rates, zipped
    return f"{rates.RATE} {zipped.NAME} {os.path.getsize('large.bin')} {os.listdir('unpacked')}"
print("rates" in failure(lambda: call(lambda _: __import__("rates"), SparkSession.builder.create())))
Path("client/rates.py").write_text("RATE = 4")
try: spark.addArtifacts("client/rates.py", pyfile=True)
except Exception as error: print("ARTIFACT_ALREADY_EXISTS" in str(error))
print(*{row[0] for row in spark.range(50).repartition(5).select(F.rand(), "id").select(F.udf(read)("id")).collect()})
"""
    with (
        running_cluster(tmp_path, env=os.environ | {"PYSPARK_PYTHON": str(client_python)}) as url,
        serve(tmp_path, f"--cluster={url}", "--history=runs") as server,
    ):
        assert run(server, script).splitlines() == ["True", "True", f"3 zipped {3 << 20} ['zipped']"]
    assert decisions(stages(server)[0], "store_functions")


def test_a_lost_executor_doubles_no_row(serve, client_python, tmp_path):
    script = """
def drawn(id):
    if id == 700 and not os.path.exists("killed"):
        Path("killed").touch()
        executor = int(os.popen(f"ps -o ppid= -p {os.getppid()}").read())
        os.kill(executor, signal.SIGKILL)
        time.sleep(60)
    return random.random()
spark.conf.set("unskew.balance.timeSlices.enabled", "false")
rows = spark.range(1000).select("id", F.udf(drawn, "double").asNondeterministic()("id")).collect()
print([row.id for row in rows] == list(range(1000)))
"""
    environment = os.environ | {"PYSPARK_PYTHON": str(client_python)}
    with running_cluster(tmp_path, env=environment, cwd=tmp_path) as url, serve(tmp_path, f"--cluster={url}") as server:
        assert run(server, script) == "True"
    assert (tmp_path / "killed").exists()


def test_an_executor_beyond_loopback_needs_leave_to_run_python(serve, tmp_path):
    """The executor cannot tell that this name is loopback too."""
    port, executor_port = free_port(), free_port()
    url = f"http://0.0.0.0:{port}"
    with running("scheduler", f"--bind=127.0.0.1:{port}") as scheduler:
        await_port(port, scheduler)
        flags = [f"--scheduler={url}", f"--bind=127.0.0.1:{executor_port}", "--slots=1", f"--work-dir={tmp_path}"]
        with running("executor", *flags) as executor, serve(tmp_path, f"--cluster=http://127.0.0.1:{port}") as server:
            await_port(executor_port, executor)
            count, error = run(server, "print(spark.range(3).count(), failure(lambda: call(str)))").split(" ", 1)
    assert count == "3" and "--allow-python" in error
