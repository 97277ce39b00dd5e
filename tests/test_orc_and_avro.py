"""ORC and Avro, exchanged with PyArrow and fastavro. `connect/test_parquet.py` exchanges ORC with the real Spark."""

import datetime
import json
import os
import subprocess
import uuid
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from product import BINARY, running_cluster, unskew
from pyarrow import orc

NOON = datetime.datetime(2024, 1, 31, 12, 0, 0, 123456, datetime.UTC)
ROW = """
SELECT true b, 2y t, 3L l, 1.5f f, -1.25 d, 'é' s, x'00ff' bytes, date'1969-12-31' day,
    timestamp'2024-01-31 12:00:00.123456Z' at, array(1, NULL) a, map('k', array('v')) m,
        named_struct('x', 1, 'y', 'z') st
"""
VALUES = {"b": True, "t": 2, "l": 3, "f": 1.5, "d": Decimal("-1.25"), "s": "é", "bytes": b"\x00\xff"}
VALUES |= {"day": datetime.date(1969, 12, 31), "a": [1, None], "st": {"x": 1, "y": "z"}}


def rows(path, sql, *flags):
    return [
        json.loads(line)
        for line in unskew("sql", "--format=json", f"--table=t={path}", sql, *flags).stdout.splitlines()
    ]


def write_avro(path, fields, records, **options):
    schema = {"type": "record", "name": "row", "fields": [{"name": name, "type": of} for name, of in fields.items()]}
    with open(path, "wb") as file:
        fastavro.writer(file, schema, records, **options)
    return path


def test_others_read_what_we_write(tmp_path):
    for name in ["out.avro", "out.orc"]:
        unskew(
            "sql",
            f"--output={tmp_path / name}",
            f"SELECT * EXCEPT (id) FROM range(2) LEFT JOIN ({ROW}) ON id = 0 ORDER BY id",
        )
    with open(tmp_path / "out.avro", "rb") as file:
        full, empty = fastavro.reader(file)
    assert full == VALUES | {"at": NOON, "m": {"k": ["v"]}} and set(empty.values()) == {None}
    full, empty = orc.read_table(tmp_path / "out.orc").drop_columns("at").to_pylist()
    assert full == VALUES | {"m": [("k", ["v"])]} and set(empty.values()) == {None}


def test_avro_types_are_sparks(tmp_path):
    fields = {
        "kind": {"type": "enum", "name": "kind", "symbols": ["A", "B"]},
        "key": {"type": "string", "logicalType": "uuid"},
        "at": ["null", {"type": "long", "logicalType": "timestamp-millis"}],
        "price": [{"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}, "null"],
        "either": ["int", "string"],
    }
    key = uuid.uuid4()
    record = {"kind": "B", "key": key, "at": NOON, "price": Decimal("1.50"), "either": 1}
    path = write_avro(tmp_path / "t.avro", fields, [record], codec="deflate")
    [row] = rows(path, "SELECT kind, key, unix_millis(at) at, string(price) price FROM t")
    assert row == {"kind": "B", "key": str(key), "at": 1706702400123, "price": "1.50"}
    assert "union" in unskew("sql", f"--table=t={path}", "SELECT either FROM t", status=1).stderr


def test_later_files_add_columns(tmp_path):
    for folder in ["avro/day=1", "avro/day=2", "orc/day=1", "orc/day=2"]:
        (tmp_path / folder).mkdir(parents=True)
    write_avro(tmp_path / "avro/day=1/a.avro", {"id": "int"}, [{"id": 1}])
    write_avro(tmp_path / "avro/day=2/a.avro", {"new": "string", "ID": "long"}, [{"new": "x", "ID": 2}])
    orc.write_table(pa.table({"id": pa.array([1], "int32")}), tmp_path / "orc/day=1/a.orc")
    orc.write_table(pa.table({"new": ["x"], "ID": [2]}), tmp_path / "orc/day=2/a.orc")
    expected = [{"id": 1, "new": None, "day": 1}, {"id": 2, "new": "x", "day": 2}]
    assert [rows(tmp_path / name, "SELECT * FROM t ORDER BY id") for name in ["avro", "orc"]] == [expected] * 2


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    records = [{"id": number, "text": f"{number:090}"} for number in range(70_000)]
    write_avro(folder / "t.avro", {"id": "long", "text": "string"}, records, sync_interval=300_000)
    orc.write_table(pa.Table.from_pylist(records), folder / "t.orc", stripe_size=1 << 14, compression="zstd")
    assert orc.ORCFile(folder / "t.orc").nstripes > 1
    return folder


@pytest.mark.parametrize("name", ["t.avro", "t.orc"])
def test_one_file_is_read_by_several_tasks(large, name, tmp_path):
    sql = "SELECT count(*) n, sum(id) total, count_if(id = bigint(text)) alike FROM t"
    with running_cluster(tmp_path) as url:
        for flags in [[], [f"--cluster={url}"]]:
            profile = tmp_path / "profile.json"
            found = rows(
                large / name,
                sql,
                "--conf=unskew.slots=4",
                "--conf=unskew.balance.minTaskRows=1000",
                f"--profile={profile}",
                *flags,
            )
            assert found == [{"n": 70_000, "total": sum(range(70_000)), "alike": 70_000}]
            assert len(json.loads(profile.read_text())["stages"][0]["tasks"]) > 1
    assert rows(large / name, "SELECT count(*) n FROM t") == [{"n": 70_000}]


@pytest.mark.parametrize("name", ["t.avro", "t.orc"])
def test_a_file_that_is_cut_short_is_an_error(large, name, tmp_path):
    whole = (large / name).read_bytes()
    for length in [2, 40, len(whole) // 2, len(whole) - 5]:
        (tmp_path / name).write_bytes(whole[:length])
        error = unskew("sql", f"--table=t={tmp_path / name}", "SELECT sum(id) FROM t", status=1).stderr
        assert name in error and "cut short" in error and "panic" not in error


def test_orc_keeps_the_hour_that_comes_twice(tmp_path):
    def in_berlin(*arguments):
        environment = os.environ | {"TZ": "Europe/Berlin"}
        return subprocess.check_output([BINARY, "sql", "--format=csv", *arguments], env=environment, text=True).split()

    seconds = ["1729989000", "1729992600", "1700000000"]
    path = tmp_path / "t.orc"
    in_berlin(
        f"--output={path}",
        f"SELECT timestamp_seconds(explode) at FROM (SELECT explode(array({', '.join(seconds)})) explode)",
    )
    assert in_berlin(f"--table=t={path}", "SELECT unix_seconds(at) s FROM t") == ["s", *seconds]
