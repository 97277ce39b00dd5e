"""`unskew keys` against DuckDB's counts and Spark's decisions."""

import duckdb
import logs
import pytest
from product import answer, unskew


def test_counts_are_exact(data):
    table = f"'{data}/anonymous/*.parquet'"
    found = answer("keys", data / "anonymous", "--key", "k")
    groups = f"SELECT k, count(*) AS n FROM {table} GROUP BY k"
    [totals] = duckdb.sql(f"SELECT sum(n), sum(n) FILTER (k IS NULL), count(*) FROM ({groups})").fetchall()
    assert (found["rows"], found["null_rows"], found["distinct_keys"]) == totals
    hot = [(key["key"], key["rows"], key["share"]) for key in found["hot_keys"]]
    assert hot == [(None, 200_000, 0.5), (-1, 160_000, 0.4)]


def test_expressions_composite_keys_and_filters(data):
    found = answer("keys", data / "facts", "--key", "k, v % 2", "--where", "id < 100000")
    rows = f"'{data}/facts/*.parquet' WHERE id < 100000"
    sql = f"SELECT [k, v % 2], count(*) FROM {rows} GROUP BY 1 ORDER BY 2 DESC LIMIT 2"
    assert [(key["key"], key["rows"]) for key in found["hot_keys"]] == duckdb.sql(sql).fetchall()


def test_a_join_is_measured_without_running_it(data):
    join = answer("keys", data / "facts", "--key", "k", "--join", data / "pairs")["join"]
    facts, pairs = (f"(SELECT k, count(*) n FROM '{data}/{name}/*.parquet' GROUP BY k)" for name in ["facts", "pairs"])
    sums = "sum(f.n * p.n), sum(f.n) FILTER (p.n IS NULL), sum(p.n) FILTER (f.n IS NULL)"
    [expected] = duckdb.sql(f"SELECT {sums} FROM {facts} f FULL JOIN {pairs} p USING (k)").fetchall()
    assert (join["output_rows"], join["left_unmatched"]["rows"], join["right_unmatched"]["rows"]) == expected
    assert [key["key"] for key in join["exploding_keys"]] == [1]


def test_many_keys_fit_in_little_memory():
    rows = "SELECT md5(string(id)) AS k FROM range(400000)"
    found = answer("keys", "--sql", rows, "--key", "k", "--memory-limit", "16m", "--threads", "2")
    assert (found["distinct_keys"], found["hot_keys"]) == (400_000, [])


def test_the_forecast_and_its_settings_hold_on_spark(data, spark):
    sql = "SELECT sum(id), sum(v), max(note), sum(w) FROM facts JOIN dims USING (k)"
    keys = ["keys", data / "facts", "--key", "k", "--conf", "spark.sql.shuffle.partitions=32"]
    forecast = answer(*keys)["spark"]
    assert not forecast["would_split"]
    assert logs.most_rows_read(spark.run(sql)[1]) == pytest.approx(forecast["largest_partition_rows"], rel=0.01)
    assert answer(*keys, *(f"--conf={key}={value}" for key, value in forecast["conf"].items()))["spark"]["would_split"]
    assert b"skew=true" in logs.text(spark.run(sql, forecast["conf"])[1])


def test_a_check_fails_only_on_a_hot_key(data):
    assert "####" in unskew("keys", data / "facts", "--key", "k", "--check", status=3).stdout
    unskew("keys", data / "even", "--key", "k", "--check")


def test_redacted_keys_are_not_shown(data):
    flags = ["--sql", "SELECT concat('who', k) AS name FROM facts", "--data", data, "--key", "name"]
    assert "who1" in unskew("keys", *flags).stdout
    assert "who1" not in unskew("keys", *flags, "--redact-keys").stdout
