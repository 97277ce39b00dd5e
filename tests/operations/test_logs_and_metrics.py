"""What the three servers tell a log collector, Prometheus and a probe."""

import pytest
from product import unskew
from watched import SKEW, eventually, metrics, request, skewed_join, started


def test_serve_logs_and_counts_every_query(tmp_path):
    with started(tmp_path, "serve", *SKEW, "--log-format=json") as server:
        secret = "SET spark.hadoop.fs.s3a.secret.key=hunter2hunter2"
        failed = server.attempt(skewed_join("acme"), "SELECT nothing", secret, "SELECT int('hunter2hunter2')")
        assert failed == ["UNRESOLVED_COLUMN.WITHOUT_SUGGESTION", "CAST_INVALID_INPUT"]
        starts, ends = server.events("query started"), server.events("query succeeded") + server.events("query failed")
        assert [start["query"] for start in starts] == sorted(end["query"] for end in ends)
        assert (starts[0]["source"], starts[0]["text"]) == ("nightly", f"collect: {skewed_join('acme')}")
        errors = server.events("query failed")
        assert [(error["level"], error["error"][1:].split("]")[0]) for error in errors] == [
            ("ERROR", it) for it in failed
        ]
        counts = metrics(server.page_port)
        assert counts['unskew_queries_total{outcome="failed"}'] == 2
        assert counts['unskew_queries_total{outcome="cancelled"}'] == 0
        assert counts["unskew_query_duration_seconds_count"] == len(starts)
        assert counts['unskew_rules_applied_total{rule="split_join"}'] == 1
        assert counts["unskew_tasks_total"] == sum(end.get("tasks", 0) for end in ends) > 0
        assert "hunter2" not in server.log.read_text() + request(server.page_port, "/")[1]


@pytest.mark.parametrize(("flags", "text"), [([], "write to out/customer=acme"), (["--redact-keys"], "write")])
def test_a_write_is_named_by_its_destination(tmp_path, flags, text):
    script = """
from pyspark.sql import SparkSession
SparkSession.builder.getOrCreate().range(1).write.parquet("out/customer=acme")
"""
    with started(tmp_path, "serve", "--no-ui", "--log-format=json", *flags) as server, server.client(script) as client:
        assert client.wait(timeout=60) == 0
        assert [start["text"] for start in server.events("query started")] == [text]


def test_a_users_text_cannot_forge_a_line_of_the_log(tmp_path):
    with started(tmp_path, "serve", "--no-ui") as server:
        assert server.attempt("SELECT int('\nforged \x1b[2J')") == ["CAST_INVALID_INPUT"]
        lines = server.log.read_text().splitlines()
    assert [" INFO query started" in line or "ERROR query failed" in line for line in lines if "forged" in line] == [
        True
    ] * 2
    assert all(line[:4].isdigit() and "\x1b" not in line for line in lines)


def test_a_cluster_logs_and_counts_its_executors_and_queries(tmp_path):
    with started(tmp_path, "scheduler", "--log-format=json") as scheduler:
        url = f"http://127.0.0.1:{scheduler.port}"
        assert request(scheduler.port, "/healthz") == (200, "ok")
        assert request(scheduler.port, "/readyz")[0] == 503
        with started(tmp_path, "executor", f"--scheduler={url}", "--slots=3", "--log-format=json") as executor:
            eventually(lambda: request(scheduler.port, "/readyz")[0] == 200)
            [joined] = scheduler.events("executor joined")
            assert (joined["executor"], joined["slots"]) == (f"127.0.0.1:{executor.port}", 3)
            assert request(executor.port, "/healthz") == (200, "ok")

            unskew("sql", f"--cluster={url}", "SELECT sum(id) FROM range(10)")
            unskew("sql", f"--cluster={url}", "SELECT int(concat('carol', id)) FROM range(1)", status=1)
            [ended], [failed] = (
                eventually(lambda it=it: scheduler.events(it)) for it in ["query ended", "query failed"]
            )
            starts = [start["cluster_query"] for start in scheduler.events("query started")]
            assert starts == [ended["cluster_query"], failed["cluster_query"]]
            [task] = executor.events("task failed")
            assert task["error"] == failed["error"] == "CAST_INVALID_INPUT" and task["task"].startswith(starts[1])
            counts = metrics(scheduler.port) | metrics(executor.port)
            assert counts["unskew_scheduler_executors"] == 1 and counts["unskew_executor_slots"] == 3
            assert counts['unskew_scheduler_queries_total{outcome="ended"}'] == 1
            assert counts['unskew_executor_tasks_total{outcome="failed"}'] == 1
            assert counts['unskew_executor_tasks_total{outcome="succeeded"}'] > 0
        [left] = eventually(lambda: scheduler.events("executor left"))
        assert left["executor"] == joined["executor"]
        eventually(lambda: metrics(scheduler.port)["unskew_scheduler_executors"] == 0)
    assert executor.events("joined the scheduler") and executor.events("left the cluster")
    assert "carol" not in scheduler.log.read_text() + executor.log.read_text()


def test_a_level_keeps_lesser_lines_out(tmp_path):
    with started(tmp_path, "scheduler", "--log-level=warn") as scheduler:
        taken = unskew("scheduler", f"--bind=127.0.0.1:{scheduler.port}", "--log-level=error", status=1).stderr
        assert "ERROR cannot listen" in taken and len(taken.splitlines()) == 1
        assert scheduler.log.read_text() == ""
