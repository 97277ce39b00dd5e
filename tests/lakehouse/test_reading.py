"""Tables that `deltalake` and `pyiceberg` have written."""

import json
import time
from datetime import UTC, datetime

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lakes import in_order, tuples
from product import answer, unskew
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.transforms import BucketTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType


def numbers(start, end):
    ids = range(start, end)
    return pa.table({"id": ids, "part": [id % 2 for id in ids], "key": [max(id, end - 10) for id in ids]})


def rows_scanned(profile):
    return sum(task["input_rows"] for stage in profile["stages"] if not stage["inputs"] for task in stage["tasks"])


@pytest.fixture
def theirs(tmp_path):
    catalog = SqlCatalog("own", uri="sqlite://", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("db")
    return catalog.create_table("db.t", numbers(0, 1).schema, location=f"file://{tmp_path}/t")


def test_a_checkpoint_stands_for_the_commits_before_it(delta, tmp_path):
    for start in range(0, 30, 10):
        delta.append(numbers(start, start + 10), partition_by=["part"])
    delta.delete("id < 5")
    delta.table().create_checkpoint()
    delta.append(numbers(30, 40))
    for version in range(3):
        (tmp_path / f"t/_delta_log/{version:020}.json").unlink()
    assert len(delta.rows()) == 35 and len(delta.rows(3)) == 25
    assert "t" in delta.refusal("FROM @t VERSION AS OF 1")


def test_a_time_chooses_the_version_that_counted_then(lake):
    lake.create("AS SELECT 1 AS id")
    time.sleep(0.05)
    between = datetime.now(UTC).isoformat()
    time.sleep(0.05)
    lake.run("INSERT INTO @t VALUES (2)")
    assert lake.run(f"FROM @t TIMESTAMP AS OF '{between}'") == [(1,)]
    assert lake.run("FROM t", f"--table=t={lake.path}?timestampAsOf={between[:-6]}") == [(1,)]
    assert lake.refusal("FROM @t TIMESTAMP AS OF '2001-01-01'")


@pytest.mark.parametrize("condition", ["id BETWEEN 1010 AND 1020", "id = 1500 AND part = 0"])
def test_a_file_that_the_log_rules_out_is_not_opened(lake, tmp_path, condition):
    lake.create("PARTITIONED BY (part) AS SELECT id, id % 2 AS part FROM range(1000)")
    ruled_out = lake.files()
    lake.run("INSERT INTO @t SELECT id, id % 2 FROM range(1000, 2000)")
    expected = lake.run(f"SELECT * FROM (SELECT id, id % 2 AS part FROM range(2000)) WHERE {condition}")
    for file in ruled_out:
        (tmp_path / file.removeprefix("file://")).unlink()
    assert in_order(lake.run(f"SELECT * FROM @t WHERE {condition}")) == in_order(expected)
    assert ".parquet" in lake.refusal("FROM @t")


def test_a_joins_keys_rule_out_files(lake):
    lake.create("PARTITIONED BY (part) AS SELECT id, id div 20000 AS part FROM range(200000)")
    join = "SELECT sum(t.id) FROM @t t JOIN (SELECT DISTINCT id % 2 AS k FROM range(9)) ON part = k"
    assert lake.run(join) == [(sum(range(40000)),)]
    assert rows_scanned(lake.profile(join)) < 50000


def test_columns_and_partitioning_of_iceberg_evolve(theirs, iceberg):
    theirs.append(numbers(0, 10))
    with theirs.update_schema() as schema:
        schema.rename_column("id", "number").delete_column("key")
    with theirs.update_schema() as schema:
        schema.add_column("id", StringType()).add_column("key", LongType())
    with theirs.update_spec() as spec:
        spec.add_identity("part").add_field("number", BucketTransform(4))
    theirs.append(pa.table({"number": [10, 11], "part": [0, None], "id": ["a", "b"], "key": [7, 8]}))
    table = f"--table=t={theirs.metadata_location}"
    assert in_order(iceberg.run("FROM t", table)) == tuples(theirs.scan().to_arrow())
    assert iceberg.run("SELECT count(*), count(key) FROM t WHERE part = 0", table) == [(6, 1)]
    first = theirs.history()[0].snapshot_id
    assert in_order(iceberg.run(f"FROM t VERSION AS OF {first}", table)) == tuples(numbers(0, 10))
    assert "write through its catalog" in iceberg.refusal("DELETE FROM @t")


def add_deletes(table, path, rows, content, ids, **fields):
    """pyiceberg writes no delete files, but lists one when it is told that it holds data."""
    schema = pa.schema(
        field.with_metadata({"PARQUET:field_id": str(id)}) for field, id in zip(rows.schema, ids, strict=True)
    )
    pq.write_table(rows.cast(schema), path)
    sizes = {"record_count": len(rows), "file_size_in_bytes": path.stat().st_size}
    file = DataFile.from_args(
        content=content, file_path=str(path), file_format=FileFormat.PARQUET, partition=Record(), **sizes, **fields
    )
    file.spec_id = 0
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)


def test_delete_files_hide_only_older_rows(theirs, iceberg, tmp_path, cluster):
    theirs.append(numbers(0, 50000))
    [task] = theirs.scan().plan_files()
    positions = pa.table({"file_path": [task.file.file_path] * 3, "pos": [0, 20000, 49999]})
    ids = [2147483546, 2147483545]
    add_deletes(theirs, tmp_path / "positions.parquet", positions, DataFileContent.POSITION_DELETES, ids)
    equal = pa.table({"id": [1, 2, 50001]})
    add_deletes(theirs, tmp_path / "equal.parquet", equal, DataFileContent.EQUALITY_DELETES, [1], equality_ids=[1])
    theirs.append(numbers(0, 2))
    expected = [*set(range(50000)) - {0, 20000, 49999, 1, 2}, 0, 1]
    for flags in [[], [cluster]]:
        for condition, least in [("true", 0), ("id >= 19999", 19999)]:
            query = f"SELECT count(*), sum(part) FROM t WHERE {condition}"
            kept = [id for id in expected if id >= least]
            found = iceberg.run(query, f"--table=t={theirs.metadata_location}", *flags)
            assert found == [(len(kept), sum(id % 2 for id in kept))]


def test_a_deletion_vector_hides_rows_and_outlasts_a_change(delta, tmp_path, cluster):
    delta.append(numbers(0, 30), configuration={"delta.enableDeletionVectors": "true"})
    log = tmp_path / "t/_delta_log"
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    [add] = [action["add"] for action in actions if "add" in action]
    # The positions 3, 4, 7, 11, 18 and 29.
    inline = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
    vector = {"storageType": "i", "pathOrInlineDv": inline, "sizeInBytes": 44, "cardinality": 6}
    actions = [{"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}}]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert set(range(30)) - {id for id, *_ in delta.rows(1, cluster)} == {3, 4, 7, 11, 18, 29}
    delta.run("DELETE FROM @t WHERE id IN (4, 5)")
    assert set(range(30)) - {id for id, *_ in delta.rows()} == {3, 4, 5, 7, 11, 18, 29}


@pytest.mark.parametrize(("kind", "statement"), [("reader", "FROM @t"), ("writer", "DELETE FROM @t")])
def test_an_unknown_feature_is_refused_by_name(delta, tmp_path, kind, statement):
    delta.append(numbers(0, 3))
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": [], "writerFeatures": ["teleport"]}
    protocol[f"{kind}Features"] = ["teleport"]
    (tmp_path / f"t/_delta_log/{1:020}.json").write_text(json.dumps({"protocol": protocol}))
    assert "teleport" in delta.refusal(statement)


def test_keys_salt_and_data_take_a_table_with_a_log(tmp_path):
    deltalake.write_deltalake(tmp_path / "t", numbers(0, 1000))
    deltalake.write_deltalake(tmp_path / "t", numbers(0, 500), mode="overwrite")
    keys = answer("keys", tmp_path / "t", "--key=key")
    assert (keys["rows"], keys["hot_keys"][0]) == (500, keys["hot_keys"][0] | {"rows": 491})
    assert answer("sql", "SELECT count(*) AS n FROM t", f"--data={tmp_path}") == {"n": 500}
    salted = unskew("salt", "SELECT count(*) FROM t a JOIN t b ON a.key = b.id", f"--data={tmp_path}")
    assert "490" in salted.stdout + salted.stderr
