"""The real Spark and we must read each other's Parquet and ORC, and PyArrow's, with the same types and values."""

import datetime
import json
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from product import unskew

JOB = Path(__file__).parent / "parquet_job.py"
ZONE = "spark.sql.session.timeZone"
PARQUET = "spark.sql.parquet."
LEGACY = {PARQUET + "datetimeRebaseModeInWrite": "LEGACY", PARQUET + "int96RebaseModeInWrite": "LEGACY"}
MICROS = {PARQUET + "outputTimestampType": "TIMESTAMP_MICROS"}

ALL_TYPES = """
SELECT true b, 1y t, 2s s, 3 i, 4L l, 1.5f f, cast('NaN' AS double) d, 1.5 small, cast(-1.25 AS decimal(18,2)) medium,
       cast(-12345678901234567890.5 AS decimal(38,4)) large, 'é' text, cast('x' AS binary) bytes, date'2024-02-29' day,
       timestamp'2024-01-31 10:00:00.123456' ts, cast('2024-01-31 10:00:00.123456' AS timestamp_ntz) ntz,
       timestamp'2024-01-31 10:00:00.5' - timestamp'2024-01-01 00:00:00' span, array(1.5, NULL) a, NULL nothing,
       array(array('x')) aa, map('k', timestamp'2024-01-31 10:00:00') m,
       named_struct('At', timestamp'2024-01-31 10:00:00', 'all', array(timestamp'2024-01-31 10:00:00')) st
"""
EARLY = """
SELECT d, t, cast(text AS timestamp_ntz) n, named_struct('d', d, 't', t) s, array(d) a, map('k', t) m FROM (
  SELECT text, cast(text AS date) d, cast(text AS timestamp) t FROM (SELECT explode(array(
    '0001-01-01 12:00:00', '1000-02-28 23:30:00', '1000-03-01 00:30:00', '1582-10-04 12:00:00.000001',
    '1582-10-15 12:00:00', '1850-06-01 00:00:00', '1899-12-31 12:00:00', '1969-12-31 23:59:59.9999', NULL)) text))
"""


VARIANTS = """
SELECT id, v, array(v) a FROM (SELECT id, parse_json(text) v FROM VALUES (1, '{"a":1,"b":[1.5,"x"],"c":{"d":true}}'),
  (2, '{"a":"one","b":[],"e":null}'), (3, '{"a":3}'), (4, 'null'), (5, NULL) t(id, text))
"""
ORC_TYPES = f"""
SELECT * EXCEPT (nothing) FROM range(300) LEFT JOIN ({ALL_TYPES}) ON id % 3 > 0
"""


def as_text(*columns):
    return [f"cast({column} AS string) AS c{number}" for number, column in enumerate(columns)]


EARLY_AS_TEXT = as_text("d", "t", "n", "s.d", "s.t", "a[0]", "m['k']")


def writing(sql, settings=None, kind="parquet", **options):
    return {"sql": sql, "settings": settings or {}, "kind": kind, "options": options}


def reading(path, settings=None, schema=None, where="true", select=("*",), **options):
    kind = "orc" if "/orc" in path else "parquet"
    return dict(
        path=path, kind=kind, settings=settings or {}, schema=schema, where=where, select=select, options=options
    )


CODECS = ["none", "snappy", "gzip", "zstd", "lz4", "lz4_raw"]
ORC_CODECS = ["none", "snappy", "zlib", "zstd", "lz4"]
EARLY_WRITES = {
    "corrected": {},
    "legacy": LEGACY,
    "legacy_micros": LEGACY | MICROS,
    "legacy_millis": LEGACY | {PARQUET + "outputTimestampType": "TIMESTAMP_MILLIS"},
    "legacy_dates": {PARQUET + "datetimeRebaseModeInWrite": "LEGACY"},
    "legacy_int96": {PARQUET + "int96RebaseModeInWrite": "legacy"},
    "legacy_tokyo": LEGACY | {ZONE: "Asia/Tokyo"},
    "legacy_paris": LEGACY | MICROS | {ZONE: "Europe/Paris"},
    "legacy_los_angeles": LEGACY | {ZONE: "America/Los_Angeles"},
}
# Each engine does these in a folder of its own.
WRITES = {
    "types": writing(ALL_TYPES),
    "variants": writing(VARIANTS),
    "orc_early": writing(EARLY.replace("23:59:59.9999", "23:59:58.9999"), kind="orc"),
    **{f"orc_{codec}": writing(ORC_TYPES, kind="orc", compression=codec) for codec in ORC_CODECS},
    "old_format": writing(ALL_TYPES, {PARQUET + "writeLegacyFormat": "true"}),
    "literal_interval": writing("SELECT INTERVAL 1 DAY + INTERVAL 2 SECONDS span"),
    "foreign_options": writing("SELECT 1 i", header=True, overwriteSchema=True),
    "option_first": writing("SELECT 1 i", {PARQUET + "compression.codec": "zstd"}, **{"parquet.compression": "GZIP"}),
    "compression_first": writing("SELECT 1 i", compression="zstd", **{"parquet.compression": "gzip"}),
    **{codec: writing("SELECT id FROM range(99)", {PARQUET + "compression.codec": codec}) for codec in CODECS},
    **{name: writing(EARLY, settings) for name, settings in EARLY_WRITES.items()},
}
FAILING_WRITES = {
    "early_date": (writing(EARLY, {PARQUET + "datetimeRebaseModeInWrite": "EXCEPTION"}), "datetimeRebaseModeInWrite"),
    "early_time": (writing(EARLY, {PARQUET + "int96RebaseModeInWrite": "EXCEPTION"}), "int96RebaseModeInWrite"),
    "misspelt_mode": (writing(EARLY, {PARQUET + "int96RebaseModeInWrite": "legasy"}), "legasy"),
    "unknown_codec": (writing("SELECT 1 i", compression="zip"), "zip"),
}
# What only Spark can write, and the words with which we refuse column `c`.
INTERVALS = {
    "months": writing("SELECT 1 i, array(INTERVAL '1-2' YEAR TO MONTH) c"),
    "hours": writing("SELECT 1 i, INTERVAL '1' HOUR c"),
}
UNSUPPORTED = {
    "collated": (writing("SELECT 1 i, named_struct('x', 'a' COLLATE utf8_lcase) c"), "collation UTF8_LCASE"),
}

NOON = datetime.datetime(2020, 1, 2, 12, 4, 5, 678000)
COLUMNS = {
    "u8": pa.array([200], "uint8"),
    "u32": pa.array([2**32 - 1], "uint32"),
    "u64": pa.array([2**64 - 1], "uint64"),
    "nested_u64": pa.array([[2**64 - 1]], pa.large_list(pa.uint64())),
    "i32": pa.array([100], "int32"),
    "i64": pa.array([2**40]),
    "f32": pa.array([1.1], "float32"),
    "f64": pa.array([1.1]),
    "price": pa.array([Decimal("1.25")], pa.decimal128(5, 2)),
    "category": pa.array(["a"]).dictionary_encode(),
    "large": pa.array(["a"], pa.large_string()),
    "bytes": pa.array([b"a"]),
    "fixed": pa.array([b"ab"], pa.binary(2)),
    "pair": pa.array([[1, 2]], pa.list_(pa.int32(), 2)),
    "day": pa.array([datetime.date(2020, 1, 2)], pa.date64()),
    "clock": pa.array([NOON], pa.timestamp("ms")),
    "instant": pa.array([NOON], pa.timestamp("us", "Asia/Kolkata")),
    "duration": pa.array([5], pa.duration("ms")),
    "nothing": pa.nulls(1),
    "record": pa.array([{"a": 1, "B": 2}]),
}
WIDENED = [
    "i32 long, f32 double, u8 int, price decimal(7,3), day timestamp_ntz, absent array<int>",
    "I32 double, i64 decimal(20,0), bytes string, large binary, record struct<z:date,b:long>",
    "i32 decimal(12,2), clock timestamp, instant timestamp_ntz, pair array<long>",
    "i32 byte, day int, instant long",
    "absent int",
]
NARROWED = ["i64 int", "i64 double", "f64 float", "price decimal(5,1)", "i32 string", "large int", "clock date"]


def json_schema(text_type):
    field = {"name": "c", "type": "string", "nullable": True, "metadata": {"__CHAR_VARCHAR_TYPE_STRING": text_type}}
    return json.dumps({"type": "struct", "fields": [field]})


def make_foreign_files(folder):
    def write(path, columns, notes=None, **options):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns, metadata=notes), folder / path, **options)

    write("columns/0.parquet", COLUMNS)
    write("nanos/0.parquet", {"t": pa.array([-1500], pa.timestamp("ns"))})
    write("evolved/0.parquet", {"userId": [1], "s": [{"aB": 1}], "p": COLUMNS["price"]})
    wider = pa.array([Decimal("2.5")], pa.decimal128(9, 2))
    write("evolved/1.parquet", {"new": ["x"], "s": [{"c": 3, "ab": 2}], "userid": [2], "p": wider})
    times = {"t": COLUMNS["instant"], "s": pa.StructArray.from_arrays([COLUMNS["instant"]], ["t"])}
    write("times/0.parquet", times, use_deprecated_int96_timestamps=True)
    write("times/1.parquet", times, coerce_timestamps="ms")

    early = {
        "d": pa.array([-719164, 0], "date32"),
        "t": pa.array([-30_000_000_000 * 10**6, 0], pa.timestamp("us", "UTC")),
    }
    for version in ["2.4.8", "3.0.3", "3.1.1", None]:
        notes = {"org.apache.spark.version": version} if version else None
        write(f"early_{version}/0.parquet", early, notes)
        write(f"early_{version}/1.parquet", early, notes, use_deprecated_int96_timestamps=True)

    for name, written in [("padded", "char(3)"), ("bounded", "varchar(3)")]:
        notes = {"org.apache.spark.sql.parquet.row.metadata": json_schema(written)}
        write(f"{name}/0.parquet", {"c": ["a  "]}, notes)


def reads_of(writer):
    reads = {name: reading(f"{writer}/{name}") for name in WRITES if name not in EARLY_WRITES}
    for name, settings in EARLY_WRITES.items():
        zone = {ZONE: settings.get(ZONE, "UTC")}
        reads[name] = reading(f"{writer}/{name}", zone, select=EARLY_AS_TEXT)
    reads["variants"] = reading(f"{writer}/variants", select=["id", "to_json(v) v", "to_json(a) a", "v:c.d::boolean d"])
    reads["orc_early"] = reading(f"{writer}/orc_early", select=EARLY_AS_TEXT)
    reads["orc_filter"] = reading(f"{writer}/orc_zstd", where="id = 7 AND text = 'é'", select=["st.at", "large"])
    nested = as_text("ts", "st.at", "st.all[0]", "m['k']", "hour(st.at)")
    reads["in_tokyo"] = reading(f"{writer}/types", {ZONE: "Asia/Tokyo"}, select=nested)
    reads["in_another_zone"] = reading(f"{writer}/legacy_tokyo", select=EARLY_AS_TEXT[1:2], where="t > '0002-01-01'")
    reads["early_filter"] = reading(f"{writer}/legacy", where="d = date'0001-01-01'", select=EARLY_AS_TEXT)
    reads["not_legacy"] = reading(f"{writer}/corrected", select=EARLY_AS_TEXT, datetimeRebaseMode="LEGACY")
    return {f"{writer}: {name}": read for name, read in reads.items()}


TIMES = as_text("d", "unix_timestamp(t)")
READS = {
    **reads_of("spark"),
    **reads_of("ours"),
    **{schema: reading("columns", schema=schema) for schema in WIDENED},
    **{f"Spark {version}": reading(f"early_{version}", select=TIMES) for version in ["2.4.8", "3.0.3", "3.1.1", None]},
    **{f"beside {name}": reading(f"spark/{name}", select=["i"]) for name in UNSUPPORTED | INTERVALS},
    "hours": reading("spark/hours"),
    "padded": reading("padded", where="c = 'a'"),
    "foreign columns": reading("columns"),
    "bytes": reading("columns", where="bytes = cast('a' AS binary)", select=["hex(bytes) a", "hex(fixed) b"]),
    "options of text": reading("columns", select=["i32"], header=True, sep=";", mode="FAILFAST"),
    "binary as string": reading("columns", {PARQUET + "binaryAsString": "true"}, select=["bytes"]),
    "no ntz": reading(
        "columns", {PARQUET + "inferTimestampNTZ.enabled": "false", ZONE: "Asia/Tokyo"}, select=["clock"]
    ),
    "nanos": reading("nanos", {"spark.sql.legacy.parquet.nanosAsLong": "true"}),
    "first file": reading("evolved", select=["userid", "s"]),
    "merged": reading("evolved", mergeSchema=True),
    "merged by setting": reading("evolved", {PARQUET + "mergeSchema": "true"}),
    "option over setting": reading("evolved", {PARQUET + "mergeSchema": "true"}, select=["s"], mergeSchema=False),
    "int96 and millis": reading("times", mergeSchema=True),
    "impala": reading("times", {PARQUET + "int96TimestampConversion": "true", ZONE: "Asia/Tokyo"}, select=["t"]),
    "legacy option": reading("early_None", select=TIMES, datetimeRebaseMode="LEGACY"),
    "legacy setting": reading("early_None", {PARQUET + "int96RebaseModeInRead": "LEGACY"}, select=TIMES),
    "varchar": reading("bounded"),
    "stored values": reading("spark/collated", schema="c struct<x:string>"),
    "any interval": reading("spark/hours", schema="c interval day to second"),
}
FAILING_READS = {
    **{schema: (reading("columns", schema=schema), f"column {schema.split()[0]} is") for schema in NARROWED},
    "wider than the first file": (reading("evolved"), "column p is decimal(9,2) here"),
    "early date": (reading("early_None", datetimeRebaseMode="EXCEPTION"), "datetimeRebaseModeInRead"),
    "early time": (reading("early_None", int96RebaseMode="EXCEPTION"), "int96RebaseModeInRead"),
}
REFUSED_READS = {
    **{
        name: (reading(f"spark/{name}", select=["c"], where="false"), words) for name, (_, words) in UNSUPPORTED.items()
    },
    "wrapped round": (reading("columns", schema="u8 byte"), "column u8"),
}


def without_words(cases):
    return {name: case for name, (case, _) in cases.items()}


def job(writer, writes, reads):
    writes = {name: write | {"path": f"{writer}/{name}"} for name, write in writes.items()}
    return json.dumps({"writes": writes, "reads": reads})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parquet")


@pytest.fixture(scope="module")
def outcomes(folder, serve):
    """Ours and Spark's."""
    make_foreign_files(folder)
    writes = WRITES | without_words(FAILING_WRITES)
    reads = READS | without_words(FAILING_READS) | without_words(REFUSED_READS)
    with serve(folder) as server:
        server.python(JOB, "written.json", input=job("ours", writes, {}))
        theirs = job("spark", writes | INTERVALS | without_words(UNSUPPORTED), reads)
        environment = os.environ | {"TZ": "UTC"}
        subprocess.run([sys.executable, JOB, "spark.json"], input=theirs, text=True, cwd=folder, env=environment)
        server.python(JOB, "read.json", input=job("ours", {}, reads))
    written, read, spark = (json.loads((folder / f"{name}.json").read_text()) for name in ["written", "read", "spark"])
    return {"writes": written["writes"], "reads": read["reads"]}, spark


@pytest.mark.parametrize("name", READS)
def test_both_read_the_same(outcomes, name):
    ours, theirs = (outcome["reads"][name] for outcome in outcomes)
    assert theirs["value"]["rows"]
    assert ours == theirs


@pytest.mark.parametrize("name", [name.removeprefix("ours: ") for name in reads_of("ours")])
def test_spark_reads_our_files_as_its_own(outcomes, name):
    reads = outcomes[1]["reads"]
    assert reads[f"ours: {name}"] == reads[f"spark: {name}"]


@pytest.mark.parametrize(
    "step, name", [*(("writes", n) for n in FAILING_WRITES), *(("reads", n) for n in FAILING_READS)]
)
def test_both_fail(outcomes, step, name):
    ours, theirs = (outcome[step][name] for outcome in outcomes)
    assert "error" in theirs
    assert (FAILING_WRITES | FAILING_READS)[name][1] in ours["error"]


@pytest.mark.parametrize("name", REFUSED_READS)
def test_what_we_cannot_read_as_spark_does_is_refused(outcomes, name):
    ours, theirs = (outcome["reads"][name] for outcome in outcomes)
    assert "value" in theirs
    assert REFUSED_READS[name][1] in ours["error"]


def only_file(folder):
    [file] = folder.glob("part-*")
    return file


@pytest.mark.usefixtures("outcomes")
@pytest.mark.parametrize("name", [*CODECS, "option_first", "compression_first"])
def test_the_codec_is_sparks(folder, name):
    def codec(writer):
        file = only_file(folder / writer / name)
        return file.suffixes, pq.read_metadata(file).row_group(0).column(0).compression

    assert codec("ours") == codec("spark")


@pytest.mark.usefixtures("outcomes")
@pytest.mark.parametrize("name", ["legacy_micros", "legacy_millis", "legacy_paris"])
def test_early_times_are_stored_as_spark_stores_them(folder, name):
    def numbers(writer):
        table = pq.read_table(only_file(folder / writer / name))
        return table["d"].cast("int32").to_pylist(), table["t"].cast("int64").to_pylist()

    assert numbers("ours") == numbers("spark")


@pytest.mark.usefixtures("outcomes")
def test_the_old_format_has_sparks_layout(folder):
    def leaves(writer):
        schema = pq.read_metadata(only_file(folder / writer / "old_format")).schema
        return [(leaf.path, leaf.physical_type, leaf.length) for leaf in schema if leaf.precision > 0]

    assert leaves("ours") == leaves("spark")
    assert len(leaves("ours")) == 4


@pytest.mark.usefixtures("outcomes")
def test_the_command_line_reads_sparks_notes(folder):
    def rows(path, sql):
        return unskew("sql", "--format=csv", f"--table=t={folder}/spark/{path}", sql).stdout.splitlines()[1:]

    assert rows("legacy", "SELECT min(d), min(s.d) FROM t") == ["0001-01-01,0001-01-01"]
    assert rows("hours", "SELECT c = INTERVAL 60 MINUTES FROM t") == ["true"]
    assert rows("months", "SELECT i FROM t") == ["1"]
    assert rows("months", "SELECT c[0] = INTERVAL 14 MONTHS FROM t") == ["true"]
    assert rows("months?sparkSchema=false", "SELECT c[0] FROM t") == ["14"]
