"""Parquet on the command line: what pruning may skip, columns across files, and damage."""

import datetime
import json
import math
import struct
import subprocess
import uuid
from decimal import Decimal

import duckdb
import numpy
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from product import BINARY, running_cluster, unskew

NAN = math.nan
NEGATIVE_NAN = struct.unpack(">d", bytes.fromhex("fff8000000000000"))[0]


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def run(path, sql, *flags, zone="UTC", status=0):
    flags = [f"--table=t={path}", "--format=csv", f"--conf=spark.sql.session.timeZone={zone}", *flags]
    done = unskew("sql", *flags, sql, status=status)
    return done.stdout.splitlines() if status == 0 else done.stderr


def rows_read(path, condition):
    """How many rows pass, and how many were decoded to find them."""
    profile = path.parent / ".profile.json"
    [_, count] = run(path, f"SELECT count(*) FROM t WHERE {condition}", f"--profile={profile}")
    scan = json.loads(profile.read_text())["stages"][0]
    return int(count), sum(task["input_rows"] for task in scan["tasks"])


def counts(conditions):
    each = (f"SELECT {number} n, count(*) c FROM t WHERE {condition}" for number, condition in enumerate(conditions))
    return f"SELECT c FROM ({' UNION ALL '.join(each)}) ORDER BY n"


ON_DOUBLES = [
    *(
        f"{column} {operator} cast('{value}' AS {kind})"
        for column, kind in [("x", "double"), ("f", "float"), ("s.x", "double")]
        for operator in ["=", "<>", "<", "<=", ">", ">="]
        for value in ["1", "100", "NaN", "0", "-0.0"]
    ),
    "f > 100",
    "-x < -100",
    "NOT x < 100",
    "x NOT IN (1, 2)",
    "x IN (cast('NaN' AS double), 5, 6, 7)",
    "x NOT BETWEEN 0 AND 3",
    "x IS DISTINCT FROM 1",
    "x IS NOT DISTINCT FROM cast('NaN' AS double)",
    "x > 100 OR id < 0",
    "(x > 100 AND id > 0) OR (f = 2 AND id < 0)",
    "x IS NOT NULL",
    "-x > 100 OR id < 0",
]


@pytest.mark.parametrize("writer", ["pyarrow", "ours"])
def test_no_nan_or_zero_is_pruned(tmp_path, writer):
    runs = [[1, 2, NAN], [NAN], [1, NEGATIVE_NAN], [-0.0], [0.0], [None, NAN], [-1, -0.0], [1, None]]
    values = [value for run in runs for value in (run * 1536)[:1536]]
    columns = {"id": range(len(values)), "x": values, "f": pa.array(values, "float32"), "s": [{"x": x} for x in values]}
    pages = {"write_page_index": True, "max_rows_per_page": 512, "bloom_filter_options": {"x": True, "f": True}}
    write(tmp_path / "t/groups.parquet", columns, row_group_size=1536, **pages)
    write(tmp_path / "t/pages.parquet", columns, **pages)
    table = tmp_path / "t"
    if writer == "ours":
        run(table, "SELECT * FROM t", f"--output={tmp_path / 'ours'}")
        table = tmp_path / "ours"

    # Once the rows are in its own table, DuckDB orders NaN and zeros as Spark does.
    database = duckdb.connect()
    database.sql(f"CREATE TABLE t AS FROM '{tmp_path}/t/*.parquet'")
    passing = ", ".join(f"count(*) FILTER ({condition})" for condition in ON_DOUBLES)
    [expected] = database.sql(f"SELECT {passing} FROM t").fetchall()
    found = map(int, run(table, counts(ON_DOUBLES))[1:])
    assert dict(zip(ON_DOUBLES, found, strict=True)) == dict(zip(ON_DOUBLES, expected, strict=True))


def test_row_groups_are_pruned(tmp_path):
    numbers = numpy.arange(1000)
    columns = {
        "N": pa.array(numbers, "int32"),
        "big": pa.array(numbers.astype("uint64") + 2**63 - 500),
        "x": numbers / 2,
        "text": [f"é{number:03}" for number in numbers],
        "at": pa.array(numbers * 10**9 - 1, pa.timestamp("ns", "UTC")),
        "price": pa.array([Decimal(int(number)) / 100 for number in numbers], pa.decimal128(20, 2)),
        "late": [number if number >= 900 else None for number in numbers],
    }
    write(tmp_path / "t/0.parquet", columns, row_group_size=100)
    write(tmp_path / "t/1.parquet", {"n": [2**40]})
    for condition, passing in {
        "n = 150": 1,
        "big = 9223372036854776000": 1,
        "x BETWEEN 50 AND 54.5": 10,
        "x < 1": 2,
        "text LIKE 'é15%'": 10,
        "at = timestamp'1970-01-01 00:02:29.999999'": 1,
        "price > 9.5": 49,
        "late IS NOT NULL": 100,
        "n = 150 OR x < 0": 1,
    }.items():
        assert rows_read(tmp_path / "t", condition) == (passing, 100), condition


def test_pages_and_bloom_filters_prune(tmp_path):
    numbers = numpy.arange(40_000)
    scattered = numbers * 7919 % 40_000 * 2
    columns = {"n": numbers, "k": pa.array(scattered, "int32"), "text": [str(k) for k in scattered]}
    options = {"write_page_index": True, "max_rows_per_page": 1000, "write_batch_size": 1000}
    blooms = {name: {"ndv": 20_000, "fpp": 0.0001} for name in ["k", "text"]}
    file = write(tmp_path / "t/0.parquet", columns, row_group_size=20_000, bloom_filter_options=blooms, **options)
    assert rows_read(file, "n BETWEEN 19990 AND 20009") == (20, 2000)
    assert rows_read(file, "k = 40001") == (0, 0)
    assert rows_read(file, "text = '40001'") == (0, 0)
    # As a bigint the column's values have other hashes than those in the file.
    write(tmp_path / "t/1.parquet", {"k": [-1]})
    assert rows_read(tmp_path / "t", "k = 40002")[0] == 1


SPLIT_AND_DELTA = {"n": "DELTA_BINARY_PACKED", "x": "BYTE_STREAM_SPLIT", "text": "DELTA_BYTE_ARRAY", "b": "RLE"}


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": codec} for codec in ["none", "gzip", "brotli", "lz4", "zstd"]),
        {"version": "1.0"},
        {"data_page_version": "2.0", "write_page_checksum": True},
        {"use_dictionary": False, "column_encoding": SPLIT_AND_DELTA},
        {"use_compliant_nested_type": False, "store_decimal_as_integer": True},
        {"write_statistics": False, "store_schema": False, "row_group_size": 1},
    ],
    ids=str,
)
def test_every_way_of_storing_gives_the_same_rows(tmp_path, options):
    values = {"n": -1, "x": 1.5, "text": "é", "b": True, "d": Decimal("-1.25"), "a": [7]}
    file = write(tmp_path / "T.PARQUET", {name: [None, value] for name, value in values.items()}, **options)
    assert run(file, "SELECT n, x, text, b, d, a[0] FROM t WHERE d < 0 OR n IS NULL")[1:] == [
        ",,,,,",
        "-1,1.5,é,true,-1.25,7",
    ]


def with_footer_edited(file, old, new, occurrence):
    data = file.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    at = [at for at in range(start, len(data)) if data.startswith(old, at)][occurrence]
    file.write_bytes(data[:at] + new + data[at + len(old) :])
    return pq.read_metadata(file)


def test_row_groups_count_and_not_the_footers_total(tmp_path):
    file = write(tmp_path / "t.parquet", {"n": range(6)}, row_group_size=3)
    # In Thrift, the next field is a 64-bit 6.
    assert with_footer_edited(file, b"\x16\x0c", b"\x16\x00", 0).num_rows == 0
    assert run(file, "SELECT count(*) c, sum(n) s FROM t") == ["c,s", "6,15"]
    assert run(file, "SELECT count(*) c FROM t") == ["c", "6"]


def test_a_row_group_with_fewer_rows_than_it_claims_is_an_error(tmp_path):
    file = write(tmp_path / "t.parquet", {"n": range(6)})
    assert with_footer_edited(file, b"\x16\x0c", b"\x16\x0e", -1).row_group(0).num_rows == 7
    assert "t.parquet: not a whole Parquet file" in run(file, "SELECT sum(n) FROM t", status=1)


def test_damage_anywhere_names_the_file(tmp_path):
    columns = {"s": [["ab", "c"], None, ["ab"]] * 9, "d": [Decimal("1.5")] * 27, "n": range(27)}
    encodings = {"use_dictionary": ["s.list.element"], "column_encoding": {"n": "DELTA_BINARY_PACKED"}}
    file = write(tmp_path / "t.parquet", columns, compression="none", store_schema=False, **encodings)
    data = file.read_bytes()
    failures = 0
    for at in range(4, len(data), 7):
        file.write_bytes(data[:at] + b"\x7f" + data[at + 1 :])
        done = subprocess.run([BINARY, "sql", f"--table=t={file}", "SELECT * FROM t"], capture_output=True, text=True)
        assert done.returncode in (0, 1) and "panicked" not in done.stderr, (at, done.stderr)
        assert done.returncode == 0 or "t.parquet" in done.stderr, (at, done.stderr)
        failures += done.returncode
    assert failures > 20


def test_nested_timestamps_are_in_the_sessions_zone(tmp_path):
    instant = pa.timestamp("ms", "America/New_York")
    columns = {
        "s": pa.array([{"at": 0}], pa.struct([("at", instant)])),
        "a": pa.array([[{"at": 0}]], pa.list_(pa.struct([("at", instant)]))),
        "m": pa.array([[("k", 0)]], pa.map_(pa.string(), instant)),
    }
    sql = "SELECT hour(s.at), hour(a[0].at), cast(m['k'] AS string) FROM t"
    for name, is_int96 in [("millis", False), ("int96", True)]:
        file = write(tmp_path / f"{name}.parquet", columns, use_deprecated_int96_timestamps=is_int96)
        assert run(file, sql, zone="Asia/Tokyo")[1] == "9,9,1970-01-01 09:00:00"
    script = f"CREATE TEMP VIEW v AS SELECT 1 FROM t; SET spark.sql.session.timeZone=Asia/Tokyo; {sql}"
    assert run(file, script)[1] == "9,9,1970-01-01 09:00:00"


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_spellings_and_storage_may_differ_across_files(tmp_path, zone):
    at = pa.array([datetime.datetime(2024, 1, 31, 10)], pa.timestamp("us", zone))
    first = {"userId": [1], "at": at, "s": pa.StructArray.from_arrays([pa.array([1], "int32"), at], ["itemId", "at"])}
    second = {"AT": at, "s": pa.StructArray.from_arrays([at, [2**40], ["x"]], ["at", "itemid", "new"]), "userid": [2]}
    write(tmp_path / "0.parquet", first, use_deprecated_int96_timestamps=True)
    write(tmp_path / "1.parquet", second, coerce_timestamps="ms")
    assert run(tmp_path, "DESCRIBE t")[1:] == [
        "userId,bigint,",
        "at,timestamp,",
        's,"struct<itemId:bigint,at:timestamp,new:string>",',
    ]
    sql = "SELECT userid, hour(at), s.itemid, hour(s.at), s.new FROM t ORDER BY 1"
    assert run(tmp_path, sql)[1:] == ["1,10,1,10,", f"2,10,{2**40},10,x"]


def test_types_that_cannot_be_merged_are_named(tmp_path):
    write(tmp_path / "0.parquet", {"s": [{"n": 1}]})
    write(tmp_path / "1.parquet", {"s": [{"n": "x"}]})
    assert "1.parquet: column s.n is string here, but bigint" in run(tmp_path, "SELECT * FROM t", status=1)


def test_types_that_spark_lacks(tmp_path):
    columns = {
        "half": pa.array(numpy.array([1.5], "float16")),
        "id": pa.array([uuid.UUID(int=255).bytes], pa.uuid()),
        "nanos": pa.array([-1], pa.timestamp("ns")),
        "span": pa.array([60_000], pa.duration("ms")),
        "labels": pa.array([["a"]], pa.large_list(pa.dictionary(pa.int8(), pa.string()))),
    }
    sql = "SELECT half, right(base64(id), 4), cast(nanos AS string), span = INTERVAL 1 MINUTE, labels[0] FROM t"
    assert run(write(tmp_path / "t.parquet", columns), sql)[1] == "1.5,/w==,1969-12-31 23:59:59.999999,true,a"

    file = tmp_path / "months.parquet"
    duckdb.sql(f"COPY (SELECT 1 i, INTERVAL 14 MONTHS c) TO '{file}'")
    assert run(file, "SELECT i FROM t") == ["i", "1"]
    assert "column c cannot be read: the type INTERVAL" in run(file, "SELECT c FROM t", status=1)


@pytest.fixture
def days(tmp_path):
    """Only the middle partitions have `extra`, `s.b` and a wide `n`."""
    narrow = {"n": pa.array([1], "int32"), "s": [{"a": 1}]}
    for day in [1, 2, 4, 5]:
        write(tmp_path / f"day={day}/0.parquet", narrow)
    write(tmp_path / "day=3/0.parquet", {"n": [2**40], "s": [{"a": 1, "b": 2}], "extra": ["x"]})
    return tmp_path


def test_a_query_sees_the_columns_of_all_partitions(days):
    assert run(days, "SELECT * FROM t WHERE day = 3")[0] == "n,s,extra,day"
    assert run(days, "SELECT sum(n) n FROM t") == ["n", str(2**40 + 4)]
    assert run(days, "SELECT extra, s.b b FROM t WHERE day = 1") == ["extra,b", ","]
    assert run(days, "SELECT s.b b FROM t WHERE day = 1") == ["b", ""]
    assert run(days, "SELECT (SELECT max(n) FROM t WHERE day = 3) n FROM t WHERE day = 1") == ["n", str(2**40)]
    assert run(days, "CREATE TEMP VIEW v AS SELECT * FROM t; SELECT max(extra) e FROM v") == ["e", "x"]
    assert run(days, "SELECT * FROM t LIMIT 0") == ["n,s,extra,day"]
    assert run(days, "SELECT n FROM t WHERE day = (SELECT max(day) - 2 FROM t)") == ["n", str(2**40)]
    assert "extra,string," in run(days, "DESCRIBE t")
    error = run(days, "SELECT absent FROM t WHERE day = 1", status=1)
    assert "[UNRESOLVED_COLUMN.WITH_SUGGESTION] there is no column `absent`" in error


@pytest.mark.parametrize("day", [1, 2])
@pytest.mark.parametrize("damage", [b"PAR1", b"no Parquet at all", b"PAR1 no footer \x09\0\0\0PAR1"])
def test_a_damaged_file_fails_only_the_queries_that_read_it(days, day, damage):
    (days / f"day={day}/0.parquet").write_bytes(damage)
    assert run(days, "SELECT count(extra) c FROM t WHERE day > 2") == ["c", "1"]
    assert f"day={day}/0.parquet: not a whole Parquet file" in run(days, "SELECT count(*) FROM t", status=1)


def test_an_interval_that_only_arrows_note_describes(tmp_path):
    file = tmp_path / "t.parquet"
    unskew("sql", f"--output={file}", "SELECT INTERVAL 1 DAY span")
    assert pq.read_table(file)["span"].to_pylist() == [datetime.timedelta(days=1)]
    assert run(f"{file}?sparkSchema=false", "SELECT span = INTERVAL 24 HOURS FROM t")[1] == "true"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as url:
        yield f"--cluster={url}"


@pytest.fixture(params=["embedded", "cluster"])
def backend(request):
    """Flags."""
    return [request.getfixturevalue("cluster")] if request.param == "cluster" else []


def test_only_the_used_fields_of_a_struct_are_decoded(tmp_path, backend):
    records = [{"bad": "x", "a": 1, "in": {"b": 2, "bad": "y"}, "list": [1]}, None, {"a": 3, "list": [5]}]
    file = write(tmp_path / "t/0.parquet", {"id": [1, 2, 3], "s": records})
    write(tmp_path / "t/1.parquet", {"id": [4], "s": [{"new": 7}]})
    data = bytearray(file.read_bytes())
    chunks = pq.read_metadata(file).row_group(0).to_dict()["columns"]
    for start in [chunk["dictionary_page_offset"] for chunk in chunks if chunk["path_in_schema"].endswith("bad")]:
        data[start : start + 8] = b"\xff" * 8
    file.write_bytes(data)

    def rows(sql):
        return run(file.parent, sql, *backend)[1:]

    assert rows("SELECT s.a, s.in.b, s.new FROM t") == ["1,2,", ",,", "3,,", ",,7"]
    assert rows("SELECT id, s.new FROM t WHERE s.a > 1") == ["3,"]
    assert rows("SELECT sum(s.a), count(s.in.b) FROM t GROUP BY s.new ORDER BY 1") == [",0", "4,1"]
    assert rows("SELECT transform(s.list, x -> x + s.a)[0] FROM t WHERE id = 3") == ["8"]
    assert "0.parquet" in run(file.parent, "SELECT s.a, s FROM t", *backend, status=1)


def test_tasks_obey_the_sessions_settings(tmp_path, backend):
    numbers = numpy.arange(20_000)
    days = pa.array(numbers.astype("int32") - 719_164, "date32")
    options = {"write_page_index": True, "max_rows_per_page": 1000, "write_batch_size": 1000}
    write(tmp_path / "t/k=a/0.parquet", {"N": numbers, "d": days, "x": [NAN] + [1.0] * 19_999}, **options)
    write(tmp_path / "t/k=b/0.parquet", {"n": pa.array([0], "int32"), "x": [1.0]})
    settings = ["datetimeRebaseModeInRead=LEGACY", "compression.codec=zstd"]
    flags = [*backend, *(f"--conf=spark.sql.parquet.{setting}" for setting in settings)]
    run(tmp_path / "t", "SELECT * FROM t WHERE n < 1 AND x > 100", f"--output={tmp_path / 'out'}", *flags)

    [file] = (tmp_path / "out").glob("*.zstd.parquet")
    assert pq.read_metadata(file).row_group(0).column(0).compression == "ZSTD"
    assert run(file, "SELECT * FROM t", *backend) == ["N,d,x,k", "0,0001-01-01,NaN,a"]


def test_a_column_of_distinct_values_is_written_without_a_dictionary(tmp_path):
    unskew("sql", "SELECT id, id % 100 AS rest FROM range(5000)", f"--output={tmp_path}/a.parquet")
    group = pq.read_metadata(tmp_path / "a.parquet").row_group(0)
    assert [group.column(at).has_dictionary_page for at in range(2)] == [False, True]
