"""What unskew writes, as `deltalake` and `pyiceberg` read it."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from lakes import in_order, tuples
from pyiceberg.expressions import EqualTo

PEOPLE = "AS FROM VALUES (1, 'ann', 10), (2, 'bob', 20), (3, 'cy', 30) AS v(id, name, n)"
MOMENT = datetime(1969, 12, 31, 23, 59, 59, 999_999, UTC)
VALUES = {
    "true": True,
    "-7": -7,
    "9007199254740993": 9007199254740993,
    "-1.25": Decimal("-1.25"),
    "'a/b =é%20'": "a/b =é%20",
    "DATE'1969-12-31'": date(1969, 12, 31),
    "TIMESTAMP'1969-12-31 23:59:59.999999'": MOMENT,
    "TIMESTAMP_NTZ'1969-12-31 23:59:59.999999'": MOMENT.replace(tzinfo=None),
}
NESTED = {
    "array(1, NULL)": [1, None],
    "map('k', 1.5D)": [("k", 1.5)],
    "named_struct('x', array('y'))": {"x": ["y"]},
    "X'00ff'": b"\x00\xff",
    "12345678901234567890.123456789": Decimal("12345678901234567890.123456789"),
}


def test_each_type_is_stored_and_found_by_its_statistics(lake):
    values = VALUES | NESTED
    lake.create("AS SELECT " + ", ".join(f"{value} AS c{at}" for at, value in enumerate(values)))
    lake.run(f"INSERT INTO @t VALUES ({', '.join(['NULL'] * len(values))})")
    assert tuples(lake.read()) == in_order([tuple(values.values()), (None,) * len(values)])
    tests = " AND ".join(f"c{at} = {value}" for at, value in enumerate(values) if "map" not in value)
    assert lake.run(f"SELECT count(*) FROM @t WHERE {tests}") == [(1,)]


def test_each_type_partitions_a_table(lake):
    values = {sql: value for sql, value in VALUES.items() if sql != "-1.25"} | {"1.25": Decimal("1.25")}
    columns = ", ".join(f"c{at}" for at in range(len(values)))
    lake.create(f"PARTITIONED BY ({columns}) AS FROM VALUES ({', '.join(values)}, 1) AS v({columns}, id)")
    lake.run("INSERT INTO @t (id) VALUES (2)")
    assert tuples(lake.read()) == in_order([(*values.values(), 1), (None,) * len(values) + (2,)])
    tests = " AND ".join(f"c{at} = {value}" for at, value in enumerate(values))
    lake.run(f"DELETE FROM @t WHERE {tests}")
    assert [row[-1] for row in lake.rows()] == [2]


def test_nan_is_above_every_bound(lake):
    lake.create("AS FROM VALUES (1.0D), (double('NaN')) AS v(x)")
    assert lake.run("SELECT count(*) FROM @t WHERE x > 5") == [(1,)]
    lake.run("DELETE FROM @t WHERE x < 5")
    assert math.isnan(tuples(lake.read())[0][0])


@pytest.mark.parametrize(
    ("transform", "value"),
    [(f"{unit}(c)", "TIMESTAMP'1969-12-31 23:59:59.999999'") for unit in ["years", "months", "days", "hours"]]
    + [(f"{transform}, c)", value) for transform in ["bucket(97", "truncate(3"] for value in list(VALUES)[1:5]]
    + [("bucket(97, c)", value) for value in list(VALUES)[5:]],
)
def test_a_transform_gives_the_partition_in_which_pyiceberg_looks(iceberg, transform, value):
    iceberg.create(f"PARTITIONED BY ({transform}) AS SELECT {value} AS c", "--conf=spark.sql.session.timeZone=+05:30")
    table = iceberg.table()
    [(stored,)] = tuples(iceberg.read())
    [task] = table.scan(row_filter=EqualTo("c", stored)).plan_files()
    source = table.schema().fields[0].field_type
    assert task.file.partition[0] == table.spec().fields[0].transform.transform(source)(stored)


def test_only_files_with_a_changed_row_are_rewritten(lake):
    lake.create("PARTITIONED BY (part) AS SELECT id, id % 4 AS part FROM range(100)")
    before = lake.files()
    lake.run("MERGE INTO @t t USING range(3) s ON t.id = s.id WHEN MATCHED AND s.id = 1 THEN UPDATE SET id = -1")
    assert len(before - lake.files()) == 1
    version = lake.version()
    lake.run("DELETE FROM @t WHERE id = 1")
    assert lake.version() == version


@pytest.mark.parametrize("is_clustered", [False, True])
def test_a_hot_partition_and_a_hot_key_are_divided(lake, cluster, is_clustered):
    flags = ["--conf=unskew.slots=8", "--conf=spark.sql.autoBroadcastJoinThreshold=-1", *[cluster] * is_clustered]
    flags += ["--conf=spark.sql.adaptive.advisoryPartitionSizeInBytes=64k"]
    flags += ["--conf=spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes=64k"]
    rows = "SELECT id, if(id % 10 < 7, 0, id) AS key, if(id % 10 < 7, 0, id % 10) AS part, 0 AS n FROM range(200000)"
    lake.create(f"PARTITIONED BY (part) AS {rows}", *flags)
    assert sum("part=0" in file for file in lake.files()) > 1
    merge = "MERGE INTO @t t USING range(100000) s ON t.key = s.id WHEN MATCHED THEN UPDATE SET n = n + 1"
    stages = lake.profile(merge, *flags)["stages"]
    assert {"split_join", "split_write"} <= {decision["rule"] for stage in stages for decision in stage["decisions"]}
    assert max(task["input_rows"] for stage in stages for task in stage["tasks"]) < 100000
    assert lake.run("SELECT count(*), sum(n), max(n) FROM @t") == [(200000, 170000, 1)]


def test_a_row_that_is_matched_twice_fails_the_merge(lake):
    lake.create(PEOPLE)
    merge = "MERGE INTO @t t USING VALUES (1), (1), (4), (4) AS s(id) ON t.id = s.id"
    assert "matches several" in lake.refusal(f"{merge} WHEN MATCHED THEN UPDATE SET n = 0")
    lake.run(f"{merge} WHEN NOT MATCHED THEN INSERT (id) VALUES (id)")
    lake.run(f"{merge} WHEN MATCHED THEN DELETE")
    assert lake.rows() == [(2, "bob", 20), (3, "cy", 30)]


def test_conditions_and_values_may_hold_subqueries(lake):
    lake.create(PEOPLE)
    lake.run("UPDATE @t AS a SET n = (SELECT max(n) FROM @t) + a.id WHERE id IN (SELECT id FROM range(3))")
    lake.run("DELETE FROM @t a WHERE NOT EXISTS (SELECT 1 FROM range(2, 9) r WHERE r.id = a.id)")
    assert lake.rows() == [(2, "bob", 32), (3, "cy", 30)]


def test_columns_and_members_are_added_only_when_asked_for(lake):
    lake.create("AS SELECT 1 AS id, named_struct('a', 1) AS s")
    output = [f"--output={lake.path}", "--mode=append"]
    wider = "SELECT named_struct('b', 2) AS s, 2 AS id, 'x' AS note"
    assert "mergeSchema" in lake.refusal(wider, *output)
    lake.run(wider, *output, "--conf=spark.databricks.delta.schema.autoMerge.enabled=true")
    lake.run("""MERGE WITH SCHEMA EVOLUTION INTO @t t USING (SELECT 1 AS id, 5 AS more) s ON t.id = s.id
                WHEN MATCHED THEN UPDATE SET *;
                UPDATE @t SET s.a = 9 WHERE id = 2""")
    assert lake.rows() == [(1, {"a": 1, "b": None}, None, 5), (2, {"a": 9, "b": 2}, "x", None)]


def test_a_column_that_is_added_again_has_none_of_its_old_values(lake):
    lake.create(f"TBLPROPERTIES ('delta.columnMapping.mode' = 'name') {PEOPLE}")
    lake.run("""ALTER TABLE @t RENAME COLUMN name TO `full name`; ALTER TABLE @t DROP COLUMN n;
                ALTER TABLE @t ADD COLUMNS (n INT); INSERT INTO @t VALUES (4, 'di', 40); DELETE FROM @t WHERE id < 3""")
    assert lake.rows() == [(3, "cy", None), (4, "di", 40)]


def test_a_row_that_breaks_a_rule_fails_the_whole_write(delta):
    delta.create("(id INT NOT NULL, n INT)")
    delta.table().alter.add_constraint({"small": "n < 10"})
    delta.run("INSERT INTO @t VALUES (1, 1)")
    assert "NOT NULL" in delta.refusal("INSERT INTO @t VALUES (2, 2), (NULL, 3)")
    assert "constraint small" in delta.refusal("UPDATE @t SET n = 10")
    assert "does not meet" in delta.refusal("INSERT INTO @t REPLACE WHERE id = 1 VALUES (2, 2)")
    assert "appendOnly" in delta.refusal("ALTER TABLE @t SET TBLPROPERTIES (delta.appendOnly = true); DELETE FROM @t")
    assert delta.rows() == [(1, 1)]


def test_the_change_feed_has_each_changed_row(delta):
    delta.create(f"TBLPROPERTIES (delta.enableChangeDataFeed = true) {PEOPLE}")
    counts = delta.run("""MERGE INTO @t t USING VALUES (1), (2), (4) AS s(id) ON t.id = s.id
        WHEN MATCHED AND s.id = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET n = 0
        WHEN NOT MATCHED THEN INSERT (id) VALUES (id)""")
    assert counts == [(3, 1, 1, 1)]
    feed = pa.table(delta.table().load_cdf(starting_version=1).read_all()).select(["id", "n", "_change_type"])
    assert tuples(feed) == [
        (1, 10, "delete"),
        (2, 0, "update_postimage"),
        (2, 20, "update_preimage"),
        (4, None, "insert"),
    ]


def test_every_tenth_commit_has_a_checkpoint_that_others_read(delta, tmp_path):
    delta.run("CREATE TABLE @t (id INT);" + "".join(f"INSERT INTO @t VALUES ({id});" for id in range(11)))
    for version in range(10):
        (tmp_path / f"t/_delta_log/{version:020}.json").unlink()
    assert len(delta.rows()) == 11


def test_history_lists_the_commits_from_the_newest(lake):
    lake.create(PEOPLE)
    lake.run("DELETE FROM @t")
    history = lake.run("DESCRIBE HISTORY @t")
    assert [(row[0], row[4].upper()) for row in history[:1]] == [(lake.version(), "DELETE")] and len(history) == 2


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_a_table_of_the_warehouse_follows_its_log(request, format):
    lake = request.getfixturevalue(format)
    lake.run(f"CREATE TABLE people USING {format} {PEOPLE}; UPDATE people SET n = 0 WHERE people.id = 1")
    assert lake.run("ALTER TABLE people ADD COLUMNS (x INT); SELECT sum(n), count(x) FROM people") == [(50, 0)]
    assert lake.run("CREATE OR REPLACE TABLE people AS SELECT sum(n) AS total FROM people; FROM people") == [(50,)]
    assert len(lake.run("DESCRIBE HISTORY people")) >= 3
    assert lake.run("DROP TABLE people; SHOW TABLES") == []


def test_a_view_is_changed_only_if_it_is_the_whole_table(lake):
    lake.create(PEOPLE)
    for query in ["* FROM @t WHERE n > 10", "id, name FROM @t", "n AS id, name, id AS n FROM @t", "* FROM @t LIMIT 1"]:
        assert "v is neither" in lake.refusal(f"CREATE TEMP VIEW v AS SELECT {query}; DELETE FROM v")
    lake.run("CREATE TEMP VIEW v AS SELECT * FROM @t; DELETE FROM v WHERE v.id > 1")
    assert lake.rows() == [(1, "ann", 10)]


def test_output_makes_a_table_and_commits_to_it(lake):
    output = f"--output={lake.path}?format={lake.name.partition('.')[0]}"
    lake.run("SELECT id, id % 2 AS part FROM range(4)", output, "--partition-by=part")
    rows, output = "SELECT 9 AS id, 1 AS part", f"--output={lake.path}"
    assert "exists already" in lake.refusal(rows, output)
    for mode, ids in [("append", [0, 1, 2, 3, 9]), ("overwrite-partitions", [0, 2, 9]), ("overwrite", [9])]:
        lake.run(rows, output, f"--mode={mode}")
        assert [id for id, _ in lake.rows()] == ids


def test_a_table_that_is_read_as_of_a_version_cannot_be_changed(lake):
    lake.create("AS SELECT 1 AS id")
    pinned = f"--table=old={lake.path}?versionAsOf={lake.version()}"
    lake.run("INSERT INTO @t VALUES (2)")
    for change in [
        "DELETE FROM old",
        "UPDATE old SET id = 3",
        "INSERT INTO old VALUES (3)",
        "TRUNCATE TABLE old",
        "ALTER TABLE old ADD COLUMN n INT",
    ]:
        assert "as of a version" in lake.refusal(change, pinned)
    assert lake.run("SELECT * FROM old", pinned) == [(1,)] and lake.rows() == [(1,), (2,)]


@pytest.mark.parametrize(
    ("statement", "ids"),
    [
        ("FROM @t INSERT INTO @t SELECT id + 10 INSERT INTO @t SELECT id + 20", [1, 11, 21]),
        ("FROM @t INSERT OVERWRITE @t SELECT id + 10 INSERT INTO @t SELECT id + 20", [11, 21]),
        ("FROM @t INSERT INTO @t SELECT id + 10 INSERT OVERWRITE @t SELECT id + 20", [21]),
        ("FROM range(1) INSERT OVERWRITE @t SELECT 5 INSERT OVERWRITE @t SELECT 6", [6]),
    ],
)
def test_the_inserts_of_one_statement_do_not_conflict(lake, statement, ids):
    lake.create("AS SELECT 1 AS id")
    lake.run(statement)
    assert sorted(id for (id,) in lake.rows()) == ids


@pytest.mark.parametrize(
    ("narrow", "wide", "partition"),
    [("INT", "BIGINT", "d"), ("INT", "BIGINT", "truncate(2, d)"), ("FLOAT", "DOUBLE", "d")],
)
def test_files_from_before_a_partition_column_was_widened_can_be_removed(iceberg, narrow, wide, partition):
    iceberg.create(f"(id INT, d {narrow}) PARTITIONED BY ({partition})")
    iceberg.run("INSERT INTO @t VALUES (1, 1), (2, 2), (3, NULL), (4, 4)")
    iceberg.run(f"ALTER TABLE @t ALTER COLUMN d TYPE {wide}; DELETE FROM @t WHERE d = 2")
    assert iceberg.rows() == [(1, 1), (3, None), (4, 4)]
    assert iceberg.run("SELECT id FROM @t WHERE d = 4") == [(4,)]


def test_a_temporary_view_of_the_folder_follows_the_table(lake):
    lake.create("AS SELECT 1 AS id")
    view = f"CREATE TEMP VIEW v USING {lake.name.partition('.')[0]} OPTIONS (path '{lake.path}')"
    assert lake.run(f"{view}; INSERT INTO @t VALUES (2); SELECT sum(id) FROM v") == [(3,)]


def test_a_name_for_an_existing_table_takes_no_version(lake):
    lake.create("AS SELECT 1 AS id")
    named = f"CREATE TABLE n USING {lake.name.partition('.')[0]} OPTIONS (path '{lake.path}', versionAsOf '0')"
    assert "versionasof" in lake.refusal(named).lower()


@pytest.mark.parametrize("setting", ["'write.format.default' = 'orc'", "'write.data.path' = '/elsewhere'"])
def test_a_property_that_the_writer_would_not_obey_is_refused(iceberg, setting):
    assert "the property write." in iceberg.refusal(f"CREATE TABLE @t TBLPROPERTIES ({setting}) AS SELECT 1 AS id")


def test_a_metadata_table_or_branch_is_refused_by_name(iceberg):
    catalog = [f"--conf=spark.sql.catalog.lake.{key}" for key in ["type=hadoop", f"warehouse={iceberg.folder}"]]
    iceberg.run("CREATE NAMESPACE lake.db; CREATE TABLE lake.db.t AS SELECT 1 AS id", *catalog)
    for statement in ["SELECT * FROM lake.db.t.snapshots", "INSERT INTO lake.db.t.branch_a VALUES (2)"]:
        assert "metadata table, branch or tag" in iceberg.refusal(statement, *catalog)
