"""Which files of a folder the command line reads, and which a write may touch."""

import json
import stat
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from product import BINARY

DYNAMIC = "spark.sql.sources.partitionOverwriteMode"
HUDI_LOG = ".hoodie/hoodie.properties"


@pytest.fixture
def sql(tmp_path):
    """Gives the rows on one line, or the message if the command is to fail."""

    def run(*arguments, status=0):
        command = [BINARY, "sql", "--format=csv", "--conf=spark.sql.session.timeZone=UTC", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return " ".join(done.stdout.splitlines()[1:]) if status == 0 else done.stderr

    return run


@pytest.fixture
def save(tmp_path):
    """Makes Parquet files with one row each, numbered from 1, and other files with a word."""

    def run(*names):
        for number, name in enumerate(names, 1):
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if ".parquet" in name:
                pq.write_table(pa.table({"id": [number]}), path)
            else:
                path.write_text("kept")

    return run


def read(sql, path, status=0):
    return sql("SELECT * FROM t ORDER BY id", f"--table=t={path}", status=status)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_hidden_files_and_unfinished_copies_are_not_read(sql, save):
    save("t/a.parquet", "t/b.parquet._COPYING_", "t/_temporary/0/c.parquet", "t/.d.parquet", "t/_SUCCESS")
    assert read(sql, "t") == "1"


def test_plain_sub_folders_are_read_unless_their_depths_differ(sql, save):
    save("t/jan/a.parquet", "t/feb/a.parquet", "u/a.parquet", "u/backup/a.parquet")
    assert read(sql, "t") == "1 2"
    assert "recursiveFileLookup" in read(sql, "u", status=1)
    assert read(sql, "u?recursiveFileLookup=true") == "3 4"
    assert read(sql, "u?recursiveFileLookup=false") == read(sql, "u/*.parquet") == "3"


def test_only_the_files_in_a_streams_log_are_read(sql, save, tmp_path):
    save("t/a.parquet", "t/failed.parquet", "t/c d.parquet")
    log = tmp_path / "t/_spark_metadata"
    log.mkdir()
    for batch, name in enumerate(["a.parquet", "c%20d.parquet"]):
        (log / str(batch)).write_text("v1\n" + json.dumps({"path": f"file:///moved/{name}", "action": "add"}))
    assert read(sql, "t") == "1 3"
    assert "a stream writes this folder" in sql("SELECT 4 AS id", "--output=t", "--mode=append", status=1)


@pytest.mark.parametrize(
    ("glob", "rows"),
    [("d=[^1]", "2 3"), ("d={1,2}", "1 2"), ("d=*", "1 2 3"), ("d=?/*.parquet?basePath=t", "1,1 2,2 3,3")],
)
def test_globs_are_hadoops(sql, save, glob, rows):
    save("t/d=1/a.parquet", "t/d=2/a.parquet", "t/d=3/a.parquet")
    assert read(sql, f"t/{glob}") == rows


@pytest.mark.parametrize(
    ("values", "type_name"),
    [
        (["2024-01-31 10%3A00%3A00", "2024-02-01"], "timestamp"),
        (["2024-01-31", "__HIVE_DEFAULT_PARTITION__"], "date"),
        (["1", "3000000000"], "bigint"),
        (["1", "12345678901234567890123"], "decimal(23,0)"),
        (["1.0E-5", "2"], "double"),
        (["1E5", "2"], "string"),
    ],
)
def test_a_partition_column_has_the_type_that_holds_its_values(sql, save, values, type_name):
    save(*[f"t/k={value}/a.parquet" for value in values])
    assert sql("SELECT DISTINCT typeof(k) FROM t", "--data=.").strip('"') == type_name


@pytest.mark.parametrize(
    ("log", "path"),
    [(log, path) for log in ["_delta_log/0.json", HUDI_LOG] for path in ["dl/day=1", "dl/day=1/hour=2"]]
    + [(HUDI_LOG, "dl")],
)
def test_no_part_of_a_table_with_a_log_is_read_or_written(sql, save, tmp_path, log, path):
    save("dl/day=1/hour=2/a.parquet", f"dl/{log}")
    before = contents(tmp_path)
    assert "stale rows" in read(sql, path, status=1)
    assert "stale rows" in read(sql, f"{path}/*", status=1)
    for output, mode in [(path, "overwrite"), (path, "append"), (f"{path}/b.parquet", "error")]:
        assert "would corrupt" in sql("SELECT 1 AS id", f"--output={output}", f"--mode={mode}", status=1)
    assert contents(tmp_path) == before


def test_a_folder_of_deltas_random_prefixes_is_refused(sql, save):
    save("dl/aB/a.parquet", "dl/_delta_log/0.json")
    assert "stale rows" in read(sql, "dl/aB", status=1)
    assert "would corrupt" in sql("SELECT 1 AS id", "--output=dl/aB", "--mode=overwrite", status=1)


@pytest.mark.parametrize("foreign", [".git/HEAD", ".env", "_docs/notes.txt", "other/a.parquet", "notes.csv"])
def test_an_overwrite_refuses_a_folder_that_holds_more_than_a_table(sql, save, tmp_path, foreign):
    save("t/a.parquet", f"t/{foreign}")
    before = contents(tmp_path)
    assert foreign in sql("SELECT 9 AS id", "--output=t", "--mode=overwrite", status=1)
    assert contents(tmp_path) == before


def test_an_overwrite_removes_sparks_companions_and_keeps_permissions(sql, save, tmp_path):
    save("t/k=1/a.parquet", "t/k=1/.a.crc", "t/_SUCCESS", "t/._SUCCESS.crc", "one.parquet")
    (tmp_path / "t").chmod(0o700)
    (tmp_path / "one.parquet").chmod(0o600)
    for output, permissions in [("t", 0o700), ("one.parquet", 0o600)]:
        sql("SELECT 9 AS id", f"--output={output}", "--mode=overwrite")
        assert read(sql, output) == "9"
        assert stat.S_IMODE((tmp_path / output).stat().st_mode) == permissions
    assert [path.name[:5] for path in sorted((tmp_path / "t").iterdir())] == ["_SUCC", "_unsk", "part-"]


def test_dynamic_overwrite_keeps_the_other_partitions(sql, save, tmp_path):
    save("t/k=1/a.parquet", "t/k=2/a.parquet")
    (tmp_path / "spark.conf").write_text(f"{DYNAMIC} dynamic\n")
    overwrite = ["SELECT 9L AS id, 2 AS k", "--output=t", "--partition-by=k", "--mode=overwrite"]
    assert "one of STATIC, DYNAMIC" in sql(*overwrite, f"--conf={DYNAMIC}=dinamic", status=2)
    sql(*overwrite, "--properties-file=spark.conf")
    assert read(sql, "t") == "1,1 9,2"


@pytest.mark.parametrize(
    ("folder", "value", "spelt"),
    [("k=01", "1", "k=1"), ("K=1", "1", "K=1"), ("k=1.0E-5", "0.00001D", "k=1.0E-5"), ("k=a%3ab", "'a:b'", "k=a%3Ab")],
)
def test_a_partition_is_replaced_however_it_is_spelt(sql, save, tmp_path, folder, value, spelt):
    save(f"t/{folder}/a.parquet")
    sql(f"SELECT 9L AS id, {value} AS k", "--output=t", "--partition-by=k", "--mode=overwrite-partitions")
    assert sql("SELECT id FROM t", "--data=.") == "9"
    assert [path.name for path in (tmp_path / "t").glob("*=*")] == [spelt]


def test_among_partitions_of_text_a_number_replaces_only_its_own_spelling(sql, save):
    save("t/k=01/a.parquet", "t/k=1/a.parquet", "t/k=A/a.parquet")
    sql("SELECT 9L AS id, 1 AS k", "--output=t", "--partition-by=k", "--mode=overwrite-partitions")
    assert sql("SELECT id FROM t ORDER BY id", "--data=.") == "1 3 9"


def test_files_keep_the_order_and_the_size_that_were_asked_for(sql, tmp_path):
    rows = "SELECT id * 7919 % 60000 AS ts, CASE WHEN id % 2 = 0 THEN 0 ELSE id % 300 END AS k FROM range(60000)"
    settings = ["--conf=spark.sql.files.maxRecordsPerFile=4000", "--conf=unskew.balance.minTaskRows=1000"]
    sql(f"{rows} ORDER BY k, ts DESC", "--output=t", "--partition-by=k", "--profile=profile.json", *settings)
    assert "1 partition value held too many rows for one writer" in (tmp_path / "profile.json").read_text()
    total = 0
    for partition in (tmp_path / "t").glob("k=*"):
        files = [pq.read_table(file)["ts"].to_pylist() for file in sorted(partition.iterdir())]
        times = sum(files, [])
        assert times == sorted(times, reverse=True) and max(map(len, files)) <= 4000
        total += len(times)
    assert total == 60000


def test_an_append_whose_profile_cannot_be_saved_is_not_reported_as_failed(sql):
    sql("SELECT 1 AS id", "--output=t", "--mode=append", "--profile=/dev/null/profile.json")
    assert read(sql, "t") == "1"


def test_a_folder_without_a_journal_takes_every_mode(sql, save):
    """As Spark leaves one, and as unskew 0.1.0 did."""
    save("t/k=1/part-00000-0f3a9c1e5b7d4e2f8a6b0c9d1e2f3a4b.parquet", "t/k=2/part-00001.parquet", "t/_SUCCESS")
    for number, mode, rows in [(3, "append", "1,1 2,2 3,2"), (4, "overwrite-partitions", "1,1 4,2")]:
        sql(f"SELECT {number}L AS id, 2 AS k", "--output=t", "--partition-by=k", f"--mode={mode}")
        assert read(sql, "t") == rows


@pytest.mark.parametrize("path", ["dbfs:/mnt/out", "hdfs:/user/out", "hdfs://localhost:1/out", "s3:/bucket/out"])
def test_a_url_that_names_no_store_is_no_local_folder(sql, tmp_path, path):
    assert path in sql("SELECT 1", f"--output={path}", status=1)
    assert path in sql(f"CREATE TABLE t USING parquet LOCATION '{path}' AS SELECT 1 AS n", status=1)
    assert not list(tmp_path.rglob("*:"))


def test_options_follow_the_path_of_an_output(sql, tmp_path):
    sql("SELECT 1 AS n", "--output=out.parquet?compression=zstd")
    assert pq.read_metadata(tmp_path / "out.parquet").row_group(0).column(0).compression == "ZSTD"
    sql("SELECT 1 AS n", "--output=texts?format=csv")
    assert [file.read_text() for file in tmp_path.glob("texts/*.csv")] == ["n\n1\n"]
    assert "colour" in sql("SELECT 1 AS n", "--output=other.csv?colour=red", status=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.parquet", "texts"]
