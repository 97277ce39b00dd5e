"""The closed loop: Spark writes a log, the doctor names the cause, and its remedy works on Spark."""

import gzip
import shlex
import shutil
import threading
import time
import zipfile

import duckdb
import logs
import pytest
from product import answer, unskew
from py4j.protocol import Py4JJavaError

ADAPTIVE = "spark.sql.adaptive"
EAGER = {
    f"{ADAPTIVE}.skewJoin.skewedPartitionThresholdInBytes": "1m",
    f"{ADAPTIVE}.advisoryPartitionSizeInBytes": "1m",
}
JOIN = "SELECT w, count(*), max(note) FROM facts JOIN dims USING (k) GROUP BY w"
EVEN_JOIN = JOIN.replace("facts", "even")


def skew(log):
    return [finding for finding in answer("doctor", log)["findings"] if finding["kind"] != "slow_task"]


def only_skew(log):
    [finding] = skew(log)
    return finding


def salted(data, sql):
    return unskew("salt", "--data", data, "--conf", "spark.sql.shuffle.partitions=32", sql).stdout


@pytest.fixture(scope="module")
def stalled(spark):
    return spark.run(JOIN)


def test_check_says_that_the_stalled_join_would_be_divided(stalled):
    stragglers = [it for it in answer("check", stalled[1])["stragglers"] if it["kind"] != "slow_task"]
    assert [(it["stage"], it["divided"]) for it in stragglers] == [(only_skew(stalled[1])["stage"], True)]


@pytest.mark.parametrize(
    ("reason", "sql", "settings"),
    [
        ("below_threshold", JOIN, {}),
        ("below_factor", JOIN, EAGER | {f"{ADAPTIVE}.skewJoin.skewedPartitionFactor": "1000"}),
        ("adaptive_disabled", JOIN, {f"{ADAPTIVE}.enabled": "false"}),
        ("skew_join_disabled", JOIN, {f"{ADAPTIVE}.skewJoin.enabled": "false"}),
        ("needs_extra_shuffle", "SELECT k, max(note) FROM facts JOIN dims USING (k) GROUP BY k", EAGER),
        ("split_not_enough", JOIN, EAGER | {f"{ADAPTIVE}.advisoryPartitionSizeInBytes": "7m"}),
    ],
)
def test_the_prescribed_settings_split_the_join(spark, reason, sql, settings):
    rows, log = spark.run(sql, settings)
    finding = skew(log)[0]
    assert (finding["kind"], finding["reason"], finding["keys"]) == ("join_skew", reason, "k")
    rows_after, log_after = spark.run(sql, settings | finding["conf"])
    assert rows_after == rows
    assert 4 * logs.most_rows_read(log_after) <= logs.most_rows_read(log)


@pytest.mark.parametrize(
    ("kind", "reason", "sql", "size"),
    [
        ("join_skew", "join_type", JOIN.replace("facts JOIN dims", "dims LEFT JOIN facts"), logs.most_rows_read),
        ("join_skew", "join_type", JOIN.replace("JOIN", "FULL JOIN"), logs.most_rows_read),
        ("join_skew", "single_mapper", JOIN.replace("facts", "lump"), logs.most_rows_read),
        (
            "join_skew",
            "plan_shape",
            "SELECT sum(n), max(note) FROM facts JOIN (SELECT k, count(*) n FROM dims GROUP BY k) d USING (k)",
            logs.most_rows_read,
        ),
        (
            "join_explosion",
            "hot_on_both_sides",
            "SELECT count(*), sum(a.id % 7 * b.id) FROM pairs a JOIN pairs b ON a.k = b.k",
            logs.most_rows_made,
        ),
        (
            "window_skew",
            "window",
            "SELECT * FROM (SELECT k, note, rank() OVER (PARTITION BY k ORDER BY note) r FROM facts) WHERE r <= 1200",
            logs.most_rows_read,
        ),
    ],
)
def test_salt_mends_what_no_setting_can(spark, data, kind, reason, sql, size):
    rows, log = spark.run(sql)
    finding = skew(log)[0]
    assert (finding["kind"], finding["reason"], finding["conf"]) == (kind, reason, {})
    assert "unskew salt" in finding["advice"]
    rows_after, log_after = spark.run(salted(data, sql))
    assert rows_after == rows
    assert 4 * size(log_after) <= size(log)


def test_two_hot_partitions_are_both_reported_and_both_split(spark):
    sql = JOIN.replace("facts", "giants")
    rows, log = spark.run(sql)
    finding = only_skew(log)
    assert finding["kind"] == "join_skew"
    assert sorted(round(task["rows"] / 50_000) for task in finding["tasks"]) == [1, 4]
    text = unskew("doctor", log, "--check", status=3).stdout
    assert all(f"task {task['index']} " in text for task in finding["tasks"])
    rows_after, log_after = spark.run(sql, finding["conf"])
    assert rows_after == rows
    assert 2 * logs.most_rows_read(log_after) <= 48_000


@pytest.mark.parametrize(
    ("kind", "sql"),
    [
        ("join_skew", "SELECT max(sha2(concat(k, name), 512)) FROM ({}) JOIN dims USING (k)"),
        ("window_skew", "SELECT max(sha2(string(n), 512)) FROM (SELECT count(*) OVER (PARTITION BY k) n FROM ({}))"),
    ],
)
def test_two_hot_keys_are_found_where_they_take_no_more_bytes_than_merged_partitions(spark, kind, sql):
    """Rows that are nothing but an equal key compress to little."""
    rows = "SELECT CASE WHEN id % 20 < 5 THEN 1 WHEN id % 20 < 8 THEN 2 ELSE xxhash64(id) END k FROM range(2000000)"
    merging = {f"{ADAPTIVE}.coalescePartitions.enabled": "true", "spark.sql.shuffle.partitions": "200"}
    sizes = {
        f"{ADAPTIVE}.advisoryPartitionSizeInBytes": "300k",
        f"{ADAPTIVE}.coalescePartitions.minPartitionSize": "1k",
    }
    finding = only_skew(spark.run(sql.format(rows), merging | sizes)[1])
    assert finding["kind"] == kind
    assert sorted(task["rows"] // 100_000 for task in finding["tasks"]) == [3, 5]


def test_a_large_tables_tasks_are_not_hot_beside_a_small_ones_in_a_union(spark):
    branch = "SELECT sha2(lag({0}) OVER (PARTITION BY k ORDER BY {0}), 512) digest FROM {1}"
    union = f"{branch.format('note', 'even')} UNION ALL {branch.format('name', 'dims')}"
    assert skew(spark.run(f"SELECT max(digest) FROM ({union})", {"spark.sql.shuffle.partitions": "8"})[1]) == []


def test_null_keys_are_recognised_and_isolated(spark, data):
    sql = "SELECT w, count(*), sum(id) FROM anonymous LEFT JOIN dims USING (k) GROUP BY w"
    rows, log = spark.run(sql)
    assert any("NULL keys go to" in finding["advice"] for finding in skew(log))
    rows_after, log_after = spark.run(salted(data, sql))
    assert rows_after == rows
    assert 4 * logs.most_rows_read(log_after) <= logs.most_rows_read(log)


def test_a_nested_loop_becomes_a_join_on_buckets(spark, data):
    sql = "SELECT span, count(*) FROM points JOIN spans ON t >= lo AND t < hi GROUP BY span"
    rows, log = spark.run(sql, {"spark.sql.autoBroadcastJoinThreshold": "200k"})
    assert only_skew(log)["kind"] == "nested_loop_join"
    rows_after, log_after = spark.run(salted(data, sql))
    assert rows_after == rows
    assert 4 * logs.most_rows_read(log_after) <= 100_000
    assert skew(log_after) == []


def test_an_aggregate_whose_state_grows_is_named(spark):
    _, log = spark.run("SELECT k, array_sort(collect_list(note))[0] FROM facts GROUP BY k")
    finding = only_skew(log)
    assert (finding["kind"], finding["keys"]) == ("aggregate_skew", "k")
    assert "collect_list" in finding["message"]


def test_a_gzip_file_is_named(spark, data, tmp_path):
    duckdb.sql(f"COPY (FROM '{data}/facts/*.parquet') TO '{tmp_path}/all.csv.gz'")
    _, log = spark.run(f"SELECT max(sha2(_c2, 512)) FROM csv.`{tmp_path}/all.csv.gz`")
    finding = only_skew(log)
    assert (finding["kind"], finding["reason"]) == ("scan_skew", "unsplittable_file")


def test_a_hot_writer_is_mended_by_rebalancing(spark, tmp_path):
    def write(name, hint, settings):
        sql = f"CREATE TABLE {name} USING parquet LOCATION '{tmp_path}/{name}' AS SELECT /*+ {hint}(k) */ * FROM facts"
        log = spark.run(sql, settings)[1]
        return duckdb.sql(f"SELECT count(*), sum(hash(id, note)) FROM '{tmp_path}/{name}/*.parquet'").fetchall(), log

    rows, log = write("first", "REPARTITION", {})
    assert (only_skew(log)["kind"], only_skew(log)["reason"]) == ("write_skew", "user_repartition")
    rows_after, log_after = write("third", "REBALANCE", only_skew(write("second", "REBALANCE", {})[1])["conf"])
    assert rows_after == rows
    assert 4 * logs.most_rows_read(log_after) <= logs.most_rows_read(log)


def test_one_bad_query_is_found_among_many(spark):
    with spark.application() as (session, folder):
        for query in [EVEN_JOIN, "SELECT k, sum(v) FROM facts GROUP BY k", JOIN, "SELECT DISTINCT v FROM even"] + [
            f"SELECT count(*) FROM dims WHERE w = {w}" for w in range(7)
        ]:
            session.sql(query).collect()
    finding = only_skew(next(folder.iterdir()))
    assert finding["kind"] == "join_skew"
    assert "facts" in finding["next"]


def test_a_log_copied_during_a_stall_names_the_running_task(spark, tmp_path):
    endless = "SELECT max(concat(a.note, b.note)) FROM facts a JOIN facts b USING (k)"
    with spark.application({"spark.eventLog.compress": "false"}) as (session, folder):
        job = threading.Thread(target=lambda: pytest.raises(Py4JJavaError, session.sql(endless).collect))
        job.start()
        tracker = session.sparkContext.statusTracker()
        while not any(tracker.getStageInfo(stage).numCompletedTasks == 31 for stage in tracker.getActiveStageIds()):
            time.sleep(0.2)
        # Spark flushes its log when a job ends, and the log's last event tells how long the stall has lasted.
        time.sleep(5)
        session.range(1).collect()
        time.sleep(1)
        copy = shutil.copytree(next(folder.iterdir()), tmp_path / "copy")
        session.sparkContext.cancelAllJobs()
        job.join()
    finding = only_skew(copy)
    assert (finding["task_state"], finding["keys"]) == ("running", "k")
    assert finding["kind"].startswith("join_")


@pytest.mark.parametrize("codec", ["lz4", "snappy"])
def test_sparks_other_codecs_are_read(spark, codec):
    _, log = spark.run(JOIN, {"spark.eventLog.compression.codec": codec, "spark.eventLog.rolling.enabled": "false"})
    assert log.suffix == f".{codec}"
    assert only_skew(log)["reason"] == "below_threshold"


def test_a_log_is_read_as_users_pass_it_on(stalled, tmp_path):
    log, text = stalled[1], logs.text(stalled[1])
    (tmp_path / "plain").write_bytes(text)
    (tmp_path / "log.GZ").write_bytes(gzip.compress(text))
    (tmp_path / "cut").write_bytes(text[:-40])
    with zipfile.ZipFile(tmp_path / "history.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in log.iterdir():
            archive.write(path, f"{log.name}/{path.name}")
    for copy in tmp_path.iterdir():
        assert skew(copy) == skew(log)


def test_quantiles_are_those_of_the_log(stalled):
    log = stalled[1]
    for stage in answer("doctor", log)["stages"]:
        tasks = [task for task in logs.finished_tasks(log) if task["Stage ID"] == stage["id"]]
        times = sorted(task["Task Metrics"]["Executor Run Time"] for task in tasks)
        assert stage["run_time_ms"][::2] == [times[0], times[len(times) // 2], times[-1]]


def test_the_next_command_names_the_hot_key(stalled):
    _, *arguments = shlex.split(only_skew(stalled[1])["next"])
    assert [(key["key"], key["rows"] >= 320_000) for key in answer(*arguments)["hot_keys"]] == [(1, True)]


def test_a_baseline_and_a_check_show_that_the_fix_worked(spark, stalled):
    before = stalled[1]
    after = spark.run(JOIN, only_skew(before)["conf"])[1]
    unskew("doctor", before, "--check", status=3)
    assert [c["status"] for c in answer("doctor", after, "--baseline", before, "--check")["baseline"]["changes"]] == [
        "fixed"
    ]


def test_a_baseline_pairs_stages_by_their_plans(spark, tmp_path):
    """All the queries read the same tables. The later run drops two, mends one and adds one."""
    by_key = "SELECT max(sha2(note, 512)) FROM facts JOIN dims USING (k)"
    by_remainder = "SELECT max(sha2(note, 512)) FROM facts JOIN dims ON facts.k % 5000 = dims.k"
    outer = "SELECT max(sha2(note, 384)), max(name) FROM facts LEFT JOIN dims USING (k)"
    mended = "SELECT {} max(sha2(note, 256)), sum(v * w) FROM facts JOIN dims USING (k)"
    added = "SELECT max(sha2(n, 512)) FROM (SELECT lag(note) OVER (PARTITION BY k ORDER BY id) n FROM facts)"

    def run(*queries):
        with spark.application({"spark.sql.shuffle.partitions": "16"}) as (session, folder):
            for query in queries:
                session.sparkContext.setJobDescription("nightly")
                session.sql(query).collect()
        log = next(folder.iterdir())
        return log, sorted(finding["stage"] for finding in skew(log))

    before, old = run(by_key, by_remainder, outer, mended.format(""))
    after, new = run(added, mended.format("/*+ BROADCAST(dims) */"), outer)
    changes = answer("doctor", after, "--baseline", before, "--report", tmp_path / "page.html")["baseline"]["changes"]
    by_stage = {change["before"] and change["before"]["stage"]: change for change in changes}
    assert [by_stage[stage]["status"] for stage in [old[0], old[1], old[3], None]] == ["not_run"] * 2 + ["fixed", "new"]
    assert (by_stage[None]["after"]["stage"], by_stage[old[2]]["after"]["stage"]) == tuple(new)
    assert (tmp_path / "page.html").read_text().count("<td>not run</td>") == 2


def test_a_file_that_is_no_log_is_refused(data):
    assert "not a Spark event" in unskew("doctor", data / "dims/0.parquet", status=1).stderr
