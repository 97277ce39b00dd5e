"""What a server adds to answers: sessions, long queries, refusals and the token."""

import json

import pytest
from product import unskew

ENDLESS = 'spark.range(10**15).where("id % 7 = 8")'


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("server")) as server:
        yield server


def test_settings_and_views_belong_to_one_session(server):
    script = """
other = SparkSession.builder.create()
spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
spark.range(1).createTempView("mine")
for session in [spark, other]:
    print(session.sql("SELECT hour(timestamp_seconds(0))").first()[0], session.catalog.tableExists("mine"))
"""
    assert server.run(script) == "9 True\n0 False"


def test_what_is_not_supported_is_named_and_the_session_lives_on(server):
    attempts = {
        "barrier": 'spark.range(4).repartition(2).mapInArrow(lambda it: it, "id long", barrier=True).collect()',
        "streaming": 'spark.readStream.format("rate").load().writeStream.format("noop").start()',
        "rdd": "spark.range(1).rdd",
        "xml": 'spark.range(1).write.xml("never", rowTag="row")',
        "retainGroupColumns": 'spark.conf.set("spark.sql.retainGroupColumns", "false")',
        "locale": 'spark.range(1).write.option("locale", "de").csv("never")',
        "bucketBy": 'spark.range(1).write.bucketBy(2, "id").parquet("never")',
    }
    script = "".join(f"try: {code}\nexcept PySparkException as e: print(repr(str(e)))\n" for code in attempts.values())
    *errors, count = server.run(script + "print(spark.range(3).count())").splitlines()
    for name, error in zip(attempts, errors, strict=True):
        assert name.lower() in error.lower()
    assert count == "3"
    assert not (server.folder / "never").exists()


def test_the_builders_settings_are_obeyed_or_refused(server):
    script = """
lenient = SparkSession.builder.config("spark.sql.ansi.enabled", "false").create()
print(lenient.sql("SELECT 1 / 0").first()[0], lenient.conf.get("spark.sql.ansi.enabled"))
try: SparkSession.builder.config("spark.sql.retainGroupColumns", "false").getOrCreate()
except PySparkException as error: print(error.getCondition(), spark.conf.get("spark.sql.retainGroupColumns", "unset"))
"""
    assert server.run(script) == "None false\nUNSUPPORTED_FEATURE unset"


def test_an_error_says_where_it_arose(server):
    script = """
def context(work):
    try: work().collect()
    except PySparkException as error: return error.getQueryContext()[0]
written = context(lambda: spark.sql("SELECT 'é', 7 / id FROM range(1)"))
print(written.fragment(), written.startIndex(), written.stopIndex())
print(context(lambda: spark.range(1).selectExpr("1 + absent")).fragment())
called = context(lambda: spark.range(1).select(F.lit(7) / F.col("id")))
print(called.fragment(), called.callSite().startswith("<stdin>:"))
"""
    assert server.run(script) == "7 / id 12 17\nabsent\n__truediv__ True"


def test_spark_3_sends_its_sql_within_the_command(server):
    script = """
from pyspark.sql.connect import proto
command = proto.Command()
command.sql_command.sql = "SET my.key = old client"
spark.client.execute_command(command)
query = proto.Plan()
query.root.sql.query = "SELECT :n + 1"
query.root.sql.args["n"].integer = 2
print(spark.conf.get("my.key"), spark.client.to_table(query, {})[0][0][0])
"""
    assert server.run(script) == "old client 3"


def test_a_global_view_is_seen_by_other_sessions(server):
    script = """
spark.range(3).createGlobalTempView("shared")
print(SparkSession.builder.create().table("global_temp.shared").count())
"""
    assert server.run(script) == "3"


def test_rows_larger_than_a_message_arrive(server):
    script = """
texts = spark.range(50).select(F.expr("repeat('x', IF(id IN (7, 8), 70000000, 1))").alias("text"))
print(sum(len(row.text) for row in texts.collect()))
"""
    assert server.run(script) == "140000048"


def test_a_session_answers_while_one_of_its_commands_runs(server):
    script = f"""
import threading, time
def write():
    try: {ENDLESS}.write.saveAsTable("endless")
    except PySparkException as error: print(error.getCondition())
writer = threading.Thread(target=write)
writer.start()
time.sleep(1)
spark.conf.set("my.key", "1")
spark.range(3).createTempView("meanwhile")
print(spark.table("meanwhile").columns)
spark.interruptAll()
writer.join()
print(spark.catalog.tableExists("endless"), spark.catalog.tableExists("meanwhile"))
"""
    assert server.run(script) == "['id']\nOPERATION_CANCELED\nFalse True"


def test_a_subquery_that_contains_itself_is_refused(server):
    script = """
inner = spark.range(1)
plan = spark.range(1).select(inner.scalar())._plan.to_proto(spark.client)
[reference] = plan.root.with_relations.references
reference.project.CopyFrom(plan.root.with_relations.root.project)
try: spark.client._analyze(method="schema", plan=plan)
except AnalysisException as error: print("deeper" in str(error))
"""
    assert server.run(script) == "True"


def test_chains_that_double_at_each_step_are_planned(server):
    """Spark itself may run out of memory on these, so it is not asked."""
    script = """
from functools import reduce
id = F.col("id")
steps = {
    15: lambda frame, n: frame.withColumn("id", F.when(id == n, id + 1).otherwise(id)),
    20: lambda frame, n: frame.withColumn("id", F.coalesce(F.nullif(id, F.lit(n)), F.lit(n + 1))),
    60: lambda frame, n: frame.union(spark.range(n, n + 1)),
}
for length, step in steps.items():
    total = reduce(step, range(length), spark.range(10)).where("id > 3").agg(F.sum("id")).first()[0]
    print(total)
"""
    assert server.run(script) == "150\n200\n1803"


def test_frames_resolve_and_fail_as_on_sparks_connect_server(server):
    """The classic Spark that the other tests ask has other rules or no condition for these."""
    script = """
p = spark.createDataFrame([(1, None, "a"), (2, 1, "b")], "id int, boss int, name string")
d = spark.range(2)
q = p.where("id > 1")
print(p.join(q, "id").select(p.id, q.name).first())
p.write.partitionBy("name").saveAsTable("resolved")
for action in [
    lambda: p.select(d.id).collect(),
    lambda: p.join(p, p.id == p.boss).collect(),
    lambda: p.select(d.scalar()).collect(),
    lambda: p.withColumnRenamed("boss", "other").write.partitionBy("name").mode("append").saveAsTable("resolved"),
]:
    try: action()
    except PySparkException as error: print(error.getCondition())
try: q.write.option("partitionOverwriteMode", "dynamic").insertInto("resolved", overwrite=True)
except PySparkException as error: print("may empty the table" in str(error), spark.table("resolved").count())
spark.sql("DROP TABLE resolved")
"""
    assert server.run(script).splitlines() == [
        "Row(id=2, name='b')",
        "CANNOT_RESOLVE_DATAFRAME_COLUMN",
        "AMBIGUOUS_COLUMN_REFERENCE",
        "SCALAR_SUBQUERY_TOO_MANY_ROWS",
        "INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_COLUMNS",
        "True 2",
    ]


def test_a_query_can_be_interrupted(server):
    script = f"""
import threading, time
def interrupt():
    while not spark.interruptAll():
        time.sleep(0.1)
threading.Thread(target=interrupt, daemon=True).start()
try: {ENDLESS}.collect()
except PySparkException as error: print("OPERATION_CANCELED" in str(error), spark.range(3).count())
"""
    assert server.run(script) == "True 3"


def test_a_query_outlives_a_dropped_stream(server):
    script = """
from pyspark.sql.connect.client.reattach import ExecutePlanResponseReattachableIterator as Responses
drops, read = [], Responses._call_iter
def read_then_drop(self, step):
    response = read(self, step)
    if response.HasField("arrow_batch") and len(drops) < 3:
        drops.append(self._iterator.cancel())
        self._iterator = None
    return response
Responses._call_iter = read_then_drop
ids = spark.range(3_000_000).toArrow()["id"].to_numpy()
print(len(drops), len(ids), len(set(ids)))
"""
    assert server.run(script) == "3 3000000 3000000"


def test_rows_arrive_before_the_query_ends(server):
    script = f"""
import itertools
rows = spark.range(100_000).union({ENDLESS}).toLocalIterator()
print(len(list(itertools.islice(rows, 1000))), len(spark.interruptAll()))
"""
    assert server.run(script) == "1000 1"


def test_cached_rows_outlive_their_files(server):
    script = """
import shutil
spark.range(100).write.parquet("source")
cached = spark.read.parquet("source").cache()
cached.count()
shutil.rmtree("source")
print(cached.agg(F.sum("id")).first()[0])
"""
    assert server.run(script) == "4950"


def test_a_plan_past_the_limit_is_refused(server):
    script = """
import sys; sys.setrecursionlimit(100_000)
frame = spark.range(1)
for step in range(1, 2001):
    frame = frame.where(F.col("id") < step)
    if step in (200, 2000):
        try: print(frame.count())
        except PySparkException as error: print("deep" in str(error))
print(spark.range(3).count())
"""
    assert server.run(script) == "1\nTrue\n3"


def test_the_query_of_a_dead_client_is_stopped(serve, tmp_path):
    with serve(tmp_path, "--conf=spark.connect.execute.manager.detachedTimeout=1s", "--threads=1") as server:
        dying = f"""
import os, threading
print(spark.session_id, flush=True)
threading.Timer(2, os._exit, [0]).start()
{ENDLESS}.collect()
"""
        session = server.run(dying)
        # Nothing is left to interrupt, and the one thread is free.
        script = "import time; time.sleep(3); print(spark.interruptAll(), spark.range(3).count())"
        assert server.run(script, url_options=f";session_id={session}") == "[] 3"


def test_many_local_rows_are_uploaded_and_shared_among_tasks(server):
    script = """
import pyarrow
frame = spark.createDataFrame(pyarrow.table({"id": range(500_000), "text": ["x" * 40] * 500_000}))
total = frame.agg(F.sum("id"), F.sum(F.length("text")))
print(type(frame._plan._child).__name__, *total.first())
total.explain()
"""
    printed = server.run(script)
    assert printed.startswith("ChunkedCachedLocalRelation 124999750000 20000000") and "Local rows" in printed


def test_write_to_appends_by_name_and_replaces_partitions(server):
    script = """
rows = lambda: sorted(map(tuple, spark.table("second_writer").collect()))
spark.sql("SELECT 1 a, 'x' k").writeTo("second_writer").partitionedBy("k").create()
spark.sql("SELECT 'y' k, 2 a").writeTo("second_writer").append()
spark.sql("SELECT 3 a, 'y' k").writeTo("second_writer").overwritePartitions()
print(rows())
spark.sql("SELECT 4 a, 'z' k").writeTo("second_writer").overwrite(F.lit(True))
print(rows())
spark.sql("SELECT 5 b").writeTo("second_writer").createOrReplace()
print(rows())
"""
    assert server.run(script).splitlines() == ["[(1, 'x'), (3, 'y')]", "[(4, 'z')]", "[(5,)]"]


def test_an_idle_session_expires(serve, tmp_path):
    script = """
import time
spark.range(1).count()
time.sleep(4)
try: spark.range(1).count()
except PySparkException as error: print(error)
"""
    with serve(tmp_path, "--session-timeout", "2s") as server:
        assert "expired" in server.run(script)


def test_only_loopback_goes_without_a_token():
    assert "--token" in unskew("serve", "--bind", "0.0.0.0:0", status=2).stderr


def test_the_token_is_checked(serve, tmp_path):
    script = "try: print(spark.range(3).count())\nexcept PySparkException as error: print(error)"
    with serve(tmp_path, "--token", "sesame") as server:
        assert server.run(script, ";authorization=Bearer%20sesame") == "3"
        assert "token is missing or wrong" in server.run(script, ";authorization=Bearer%20barley")
        assert "token is missing or wrong" in server.run(script)


def test_each_query_is_saved_and_has_a_report(serve, tmp_path):
    with serve(tmp_path, "--history", "runs") as server:
        server.run('for n in [5, 6]: spark.range(9).where(F.col("id") > n).count()\nspark.range(2).collect()')
    jobs = json.loads(unskew("history", tmp_path / "runs", "--format", "json").stdout)["jobs"]
    assert sorted(len(job["runs"]) for job in jobs) == [1, 2]
    unskew("history", tmp_path / "runs", "--run", jobs[0]["runs"][0]["id"], "--report", tmp_path / "page.html")
    assert "<svg" in (tmp_path / "page.html").read_text()


def test_damaged_plans_get_an_answer_or_an_error(server):
    """Fields of valid plans are cleared, zeroed or pushed to their extremes."""
    script = """
import random
from pyspark.sql import Window
from pyspark.sql.connect import proto
rows = spark.createDataFrame([(1, "a", [1])], "n int, s string, l array<int>")
frames = [
    rows.select(F.col("l")[0], F.lit([1.5]), F.when(rows.n > 1, "x"), F.expr("s"), rows.n.cast("decimal(5,1)")),
    rows.join(spark.range(3), rows.n == F.col("id"), "left").fillna(0).dropna().replace(1, 2).orderBy("n").limit(3),
    rows.select(F.sum("n").over(Window.orderBy("n").rowsBetween(-1, 1)), F.posexplode("l")).toDF("a", "b", "c"),
    rows.unionByName(rows.alias("t")).rollup("s").agg(F.count("*")).dropDuplicates(["s"]).sample(0.5).drop("x"),
]
def fields(message):
    for field, value in message.ListFields():
        yield message, field.name, value
        for part in [value] if hasattr(value, "ListFields") else value if hasattr(value, "add") else []:
            yield from fields(part)
dice, outcomes = random.Random(0), set()
for _ in range(400):
    plan = dice.choice(frames)._plan.to_proto(spark.client)
    message, name, value = dice.choice(list(fields(plan)))
    choices = {int: [0, -1, 2**31 - 1], str: ["", "`", "'(", "*", "é."], bytes: [b"", b"x" * 9]}.get(type(value))
    if isinstance(value, bytes):
        choices.append(value[: dice.randrange(len(value))])
    try:
        setattr(message, name, dice.choice(choices)) if choices else message.ClearField(name)
        spark.client._analyze(method="schema", plan=plan)
        outcomes.add("answered")
    except PySparkException as error:
        expected = AnalysisException, UnsupportedOperationException, IllegalArgumentException
        outcomes.add("refused" if isinstance(error, expected) else repr(error))
print(sorted(outcomes))
"""
    assert server.run(script) == "['answered', 'refused']"


def test_variables_are_substituted(server):
    script = """
spark.conf.set("my.day", "2024-01-31")
spark.sql("SET hivevar:n=2")
print(*spark.sql("SELECT '${my.day}', ${n} + :more, '<${unset}>', :raw", {"more": 1, "raw": "${n}"}).first())
print(spark.range(9).where("id < ${n}").count())
"""
    assert server.run(script) == "2024-01-31 3 <> ${n}\n2"


def test_a_client_cannot_read_the_servers_secrets(serve, tmp_path):
    script = """
def attempts():
    for key in ["spark.hadoop.fs.s3a.secret.key", "my.pin", "my.place"]:
        spark.conf.set("alias", "${" + key + "}")
        print(spark.conf.get(key), spark.sql(f"SET {key}").first(), spark.sql("SELECT '${alias}'").first())
    print(spark.conf.getAll, spark.sql("SET").collect())
attempts()
spark.sql("RESET spark.redaction.regex")
attempts()
spark.conf.set("spark.redaction.regex", "nothing")
attempts()
for sql in ["SELECT '${env:PATH}'", "SELECT CAST('s3a://ann:hush@lake' || id AS INT) FROM range(1)"]:
    try: spark.sql(sql).collect()
    except PySparkException as error: print(error)
print(spark.conf.get("my.url"))
"""
    settings = ["spark.hadoop.fs.s3a.secret.key=hush", "my.pin=hush", "my.place=db://ann:hush@host", "my.url=http://a"]
    with serve(tmp_path, *(f"--conf={each}" for each in [*settings, "spark.redaction.regex=secret|pin"])) as server:
        shown = server.run(script)
    assert "hush" not in shown
    assert "may not read the server's environment" in shown and "cannot be cast" in shown
    assert shown.endswith("http://a")


def test_redacted_values_reach_no_plan_and_no_history(serve, tmp_path):
    script = """
people = spark.range(50).select(F.concat(F.lit("carol"), "id").alias("name"), "id")
pairs = people.alias("a").join(people.alias("b"), F.expr("a.id = b.id AND concat(a.name, b.name) != 'carol'"))
pairs.explain()
pairs.collect()
pairs.explain()
"""
    with serve(tmp_path, "--history", "runs", "--redact-keys") as server:
        shown = server.run(script)
    [run] = (tmp_path / "runs").iterdir()
    assert "Join" in shown and "carol" not in shown + run.read_text()


def test_a_cache_replaces_its_own_folder_unless_rows_came_since(server):
    script = """
spark.range(3).write.parquet("rewritten")
cached = spark.read.parquet("rewritten").cache().where("id > 0").cache()
cached.write.mode("overwrite").parquet("rewritten")
print(cached.count())
SparkSession.builder.create().range(5).write.mode("append").parquet("rewritten")
try:
    cached.write.mode("overwrite").parquet("rewritten")
except PySparkException as error:
    print("its rows would be lost" in str(error), spark.read.parquet("rewritten").count())
"""
    assert server.run(script) == "2\nTrue 7"


def test_observed_metrics_are_those_of_the_rows_that_are_written(server):
    script = """
from pyspark.sql import Observation
spark.range(10).write.saveAsTable("observed")
seen, rows = Observation(), spark.table("observed")
rows.observe(seen, F.max(rows.id).alias("most")).select(rows.id + 100).write.insertInto("observed", overwrite=True)
print(seen.get["most"])
try:
    spark.range(3).observe(Observation(), F.sum(6 / F.col("id"))).write.insertInto("observed")
except Exception as error:
    print(error.getCondition(), spark.table("observed").count())
seen = Observation()
spark.range(1).select(F.current_timestamp().alias("t")).observe(seen, F.max("t")).write.saveAsTable("stamped")
print(seen.get["max(t)"] == spark.table("stamped").first().t)
"""
    assert server.run(script).split() == ["9", "DIVIDE_BY_ZERO", "10", "True"]
