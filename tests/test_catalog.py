"""The warehouse from the command line. Each call is a process of its own, so whatever the next one sees was stored."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from product import BINARY

FORMAT_1 = Path(__file__).parent / "warehouse_format_1"
DYNAMIC = "SET spark.sql.sources.partitionOverwriteMode=dynamic"
BY_DAY = "CREATE TABLE t (id INT) PARTITIONED BY (month INT, day STRING)"
THREE_DAYS = "INSERT INTO t VALUES (1, 1, 'a'), (2, 1, 'b'), (3, 2, 'a')"
ALL = "SELECT * FROM t ORDER BY ALL"


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.warehouse = folder / "spark-warehouse"

    def run(self, *statements):
        command = [BINARY, "sql", "--format=csv", "--conf=spark.sql.session.timeZone=UTC", ";\n".join(statements)]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=100)

    def __call__(self, *statements):
        """The rows on one line, without their header."""
        done = self.run(*statements)
        assert done.returncode == 0, done.stderr
        return " ".join(done.stdout.splitlines()[1:])

    def error(self, *statements):
        done = self.run(*statements)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def together(self, statements):
        with ThreadPoolExecutor(len(statements)) as pool:
            return list(pool.map(self.run, statements))


@pytest.fixture
def sql(tmp_path):
    return Shell(tmp_path)


def save(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_databases_tables_and_views_outlive_the_process(sql):
    sql("CREATE DATABASE Sales", "USE sales", "CREATE TABLE Orders (id INT, amount DECIMAL(5, 2)) COMMENT 'paid'")
    sql(
        "INSERT INTO sales.orders VALUES (1, 2.5)",
        "USE sales",
        "CREATE VIEW large AS SELECT id FROM orders WHERE amount > 2",
    )
    sql("INSERT INTO spark_catalog.sales.orders VALUES (2, 1), (3, 9.999)")
    assert sql("SELECT * FROM sales.large ORDER BY id") == "1 3"
    assert sql("SHOW TABLES IN sales") == "sales,large,false sales,orders,false"
    assert pq.read_table(sql.warehouse / "sales.db/orders").num_rows == 3


def test_only_a_write_makes_the_warehouse(sql):
    sql("DROP TABLE IF EXISTS t", "DROP DATABASE IF EXISTS d", "CREATE TEMP VIEW v AS SELECT 1", "SHOW TABLES")
    assert not sql.warehouse.exists()


def test_a_warehouse_of_format_1_keeps_opening(sql):
    shutil.copytree(FORMAT_1, sql.warehouse)
    assert sql("SELECT * FROM sales.orders ORDER BY id") == "1,ab ,2024-01-31 2,cd ,2024-02-01"
    assert sql("SELECT * FROM sales.ratios ORDER BY id") == "1, 2,"
    assert sql("SELECT * FROM notes") == "1,one;two"
    sql("INSERT INTO sales.orders (id, day) VALUES (3, DATE '2024-02-01')")
    assert sql("SELECT code FROM sales.orders WHERE id = 3") == "cd "


def test_a_newer_format_is_refused_and_left_alone(sql):
    sql("CREATE TABLE t AS SELECT 1 AS id")
    entry = sql.warehouse / "_unskew.catalog/tables/default/t.json"
    entry.write_text(json.dumps(json.loads(entry.read_text()) | {"format_version": 2}))
    for statement in [ALL, "INSERT INTO t VALUES (2)", "DROP TABLE t", "CREATE OR REPLACE TABLE t (a INT)"]:
        assert "format version 2" in sql.error(statement)
    assert pq.read_table(sql.warehouse / "t").num_rows == 1


@pytest.mark.parametrize("name", ["`../t`", "`a/b`", "`..`", "`_unskew.catalog`", "`a b`", "``"])
def test_a_name_cannot_leave_the_warehouse(sql, name):
    assert "INVALID_SCHEMA_OR_RELATION_NAME" in sql.error(f"CREATE TABLE {name} AS SELECT 1 AS id")
    assert "INVALID_SCHEMA_OR_RELATION_NAME" in sql.error(f"CREATE DATABASE {name}")
    assert not list(sql.folder.rglob("*.parquet"))


def test_dropping_an_external_table_keeps_its_data(sql):
    save(sql.folder / "lake/k=1/a.parquet", id=[1])
    sql("CREATE DATABASE d", f"CREATE TABLE d.t USING parquet LOCATION '{sql.folder}/lake'")
    assert sql("SELECT * FROM d.t") == ""
    assert sql("MSCK REPAIR TABLE d.t", "INSERT INTO d.t VALUES (2, 2)", "SELECT * FROM d.t ORDER BY id") == "1,1 2,2"
    assert "external" in sql.error("TRUNCATE TABLE d.t")
    assert sql("ALTER TABLE d.t DROP PARTITION (k = 1)", "SELECT * FROM d.t") == "2,2"
    sql("DROP DATABASE d CASCADE")
    assert sql("SELECT * FROM parquet.`lake` ORDER BY id") == "1,1 2,2"


def test_dropping_a_managed_table_removes_its_own_folder_only(sql):
    sql("CREATE DATABASE d", "CREATE TABLE d.t AS SELECT 1 AS id", "CREATE TABLE d.t2 AS SELECT 2 AS id")
    save(sql.warehouse / "d.db/theirs/a.parquet", id=[3])
    (sql.warehouse / "d.db/t/link").symlink_to(sql.warehouse / "d.db/theirs")
    assert sql("DROP TABLE d.t", "SELECT * FROM d.t2") == "2"
    assert "SCHEMA_NOT_EMPTY" in sql.error("DROP DATABASE d")
    sql("DROP DATABASE d CASCADE")
    assert [path.name for path in (sql.warehouse / "d.db").rglob("*")] == ["theirs", "a.parquet"]


def test_a_managed_table_never_takes_a_folder_with_files(sql):
    save(sql.warehouse / "t/a.parquet", id=[1])
    sql("CREATE TABLE other AS SELECT 2 AS id")
    creations = ["CREATE TABLE t (id INT)", "CREATE OR REPLACE TABLE t AS SELECT 2 AS id"]
    for statement in [*creations, "ALTER TABLE other RENAME TO t"]:
        assert "LOCATION_ALREADY_EXISTS" in sql.error(statement)
    assert pq.read_table(sql.warehouse / "t")["id"].to_pylist() == [1]


def test_a_failed_query_leaves_no_table_and_spares_the_old_one(sql):
    failing = "CREATE OR REPLACE TABLE t USING json AS SELECT 1 DIV (id - 5) AS n FROM range(9)"
    assert "DIVIDE_BY_ZERO" in sql.error(failing)
    assert sql("SHOW TABLES") == ""
    sql("CREATE TABLE t AS SELECT 7 AS id")
    assert "DIVIDE_BY_ZERO" in sql.error(failing)
    assert sql("CREATE OR REPLACE TABLE t USING json AS SELECT id + 1 AS n, 'x' AS s FROM t", ALL) == "8,x"


def test_racing_inserts_all_land(sql):
    sql(BY_DAY)
    inserts = [f"INSERT INTO t SELECT id, {number}, string(id % 2) FROM range(100)" for number in range(6)]
    assert [done.stderr for done in sql.together(inserts) if done.returncode] == []
    assert sql("SELECT count(*), sum(id), count(DISTINCT month, day) FROM t") == "600,29700,12"


def test_one_of_racing_creations_wins(sql):
    outcomes = sql.together([f"CREATE TABLE t AS SELECT {number} AS who FROM range(50000)" for number in range(6)])
    [winner] = [number for number, done in enumerate(outcomes) if done.returncode == 0]
    assert all("TABLE_OR_VIEW_ALREADY_EXISTS" in done.stderr for done in outcomes if done.returncode)
    assert sql("SELECT who, count(*) FROM t GROUP BY who") == f"{winner},50000"


def test_racing_changes_of_one_entry_all_hold(sql):
    sql("CREATE TABLE t (id INT)")
    sql.together([f"ALTER TABLE t ADD COLUMN c{number} INT" for number in range(6)])
    assert len(sql("SHOW COLUMNS IN t").split()) == 7


@pytest.mark.parametrize(
    ("statements", "rows", "partitions"),
    [
        (["INSERT OVERWRITE t VALUES (9, 1, 'a')"], "9,1,a", 1),
        (["INSERT OVERWRITE t PARTITION (month = 1, day) VALUES (9, 'a')"], "3,2,a 9,1,a", 2),
        (["INSERT OVERWRITE t PARTITION (day = 'a', month = '01') VALUES (9)"], "2,1,b 3,2,a 9,1,a", 3),
        (["INSERT OVERWRITE t PARTITION (month = 1, day = 'a') IF NOT EXISTS VALUES (9)"], "1,1,a 2,1,b 3,2,a", 3),
        ([DYNAMIC, "INSERT OVERWRITE t VALUES (9, 1, 'a')"], "2,1,b 3,2,a 9,1,a", 3),
        ([DYNAMIC, "INSERT OVERWRITE t PARTITION (month = 1, day = 'a') SELECT 9 WHERE false"], "2,1,b 3,2,a", 3),
        (["INSERT OVERWRITE t SELECT id * 2, month, day FROM t WHERE id > 1"], "4,1,b 6,2,a", 2),
        (["TRUNCATE TABLE t PARTITION (day = 'a')"], "2,1,b", 3),
        (["TRUNCATE TABLE t"], "", 3),
        (["ALTER TABLE t DROP PARTITION (month = 1)", "MSCK REPAIR TABLE t"], "3,2,a", 1),
        (
            ["ALTER TABLE t PARTITION (month = 2, day = 'a') RENAME TO PARTITION (month = 3, day = 'x/y')"],
            "1,1,a 2,1,b 3,3,x/y",
            3,
        ),
        (["INSERT INTO t PARTITION (month = NULL, day = '') VALUES (4)"], "1,1,a 2,1,b 3,2,a 4,,", 4),
    ],
)
def test_which_partitions_a_statement_changes(sql, statements, rows, partitions):
    assert sql(BY_DAY, THREE_DAYS, *statements, ALL) == rows
    assert len(sql("SHOW PARTITIONS t").split()) == partitions


def test_a_partition_elsewhere_is_read_but_never_written_or_removed(sql):
    save(sql.folder / "old/a.parquet", id=pa.array([7], pa.int32()))
    sql(BY_DAY, THREE_DAYS, f"ALTER TABLE t ADD PARTITION (month = 0, day = 'z') LOCATION '{sql.folder}/old'")
    assert sql("SELECT * FROM t WHERE month < 1") == "7,0,z"
    assert "location of its own" in sql.error("INSERT INTO t VALUES (8, 0, 'z')")
    assert "location of its own" in sql.error("TRUNCATE TABLE t")
    assert sql("SELECT count(*) FROM t", "DROP TABLE t") == "4"
    assert (sql.folder / "old/a.parquet").exists()


def test_a_renamed_table_frees_its_name_and_folder(sql):
    sql(BY_DAY, THREE_DAYS, "ALTER TABLE t RENAME TO kept", "CREATE TABLE t AS SELECT 0 AS id")
    assert sql("SELECT sum(id) FROM (SELECT id FROM kept UNION ALL TABLE t)") == "6"


def test_values_find_their_columns(sql):
    sql(
        "CREATE TABLE t (a INT DEFAULT 40 + 2, b CHAR(3), s STRUCT<x: INT, y: VARCHAR(2)>)",
        "INSERT INTO t VALUES (DEFAULT, 'a', named_struct('y', 1, 'x', 'b   '))",
        "INSERT INTO t (b, a) SELECT 'c', 2.9",
        "INSERT INTO t BY NAME SELECT named_struct('y', 'd', 'x', 3L) AS s, 3 AS a",
        "ALTER TABLE t ADD COLUMN later DATE",
    )
    assert sql("SELECT a, b, s.x, s.y, later FROM t ORDER BY a") == "2,c  ,,, 3,,3,d, 42,a  ,1,b ,"


@pytest.mark.parametrize(
    ("statement", "condition"),
    [
        ("INSERT INTO t VALUES ('1', 'a')", "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST"),
        ("INSERT INTO t VALUES (300, 'a')", "CAST_OVERFLOW_IN_TABLE_INSERT"),
        ("SET spark.sql.ansi.enabled=false; INSERT INTO t VALUES (300, 'a')", "CAST_OVERFLOW_IN_TABLE_INSERT"),
        ("INSERT INTO t VALUES (1, 'abc')", "EXCEED_LIMIT_LENGTH"),
        ("INSERT INTO t VALUES (1)", "INSERT_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS"),
        ("INSERT INTO t (c) VALUES (1)", "UNRESOLVED_COLUMN.WITH_SUGGESTION"),
        ("INSERT INTO t BY NAME SELECT 1 AS c", "INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_COLUMNS"),
        ("INSERT INTO t PARTITION (a = 1) VALUES ('a')", "NON_PARTITION_COLUMN"),
        ("ALTER TABLE t ADD COLUMN c INT DEFAULT 1", "UNSUPPORTED_FEATURE"),
        ("ALTER TABLE t DROP COLUMN a", "UNSUPPORTED_FEATURE.TABLE_OPERATION"),
        ("DROP VIEW t", "WRONG_COMMAND_FOR_OBJECT_TYPE"),
        ("SELECT * FROM u", "TABLE_OR_VIEW_NOT_FOUND"),
        ("USE nowhere", "SCHEMA_NOT_FOUND"),
        ("CREATE TEMP VIEW v AS SELECT 1 AS a; CREATE VIEW w AS SELECT * FROM v", "INVALID_TEMP_OBJ_REFERENCE"),
        ("CREATE VIEW v AS TABLE t; CREATE VIEW w AS TABLE v; ALTER VIEW v AS TABLE w", "RECURSIVE_VIEW"),
    ],
)
def test_an_error_has_sparks_condition_and_changes_no_row(sql, statement, condition):
    assert f"[{condition}]" in sql.error(
        "CREATE TABLE t (a TINYINT, b VARCHAR(2))", "INSERT INTO t VALUES (0, 'z')", statement
    )
    assert sql(ALL) == "0,z"


def test_a_view_keeps_its_settings_its_columns_and_what_its_names_meant(sql):
    sql(
        "CREATE TABLE t AS SELECT 1 AS id",
        "SET spark.sql.ansi.enabled=false",
        "SET TIME ZONE '+02:00'",
        "CREATE VIEW v AS SELECT *, id / 0 AS ratio, hour(timestamp_seconds(0)) AS hour FROM t",
        "ALTER TABLE t ADD COLUMN later INT",
    )
    assert sql("CREATE TEMP VIEW t AS SELECT 5 AS id", "CREATE DATABASE d", "USE d", "TABLE default.v") == "1,,2"


def test_a_cached_view_is_computed_once_and_sees_the_sessions_writes(sql):
    sql("CREATE TABLE t AS SELECT 1 AS id")
    cache = "CACHE TABLE c AS SELECT id, uuid() AS u FROM t"
    assert sql(cache, "CREATE TABLE copy AS TABLE c", "SELECT count(*) FROM c JOIN copy USING (u)") == "1"
    assert sql(cache, "CACHE TABLE d AS TABLE c", "INSERT INTO t VALUES (2)", "SELECT count(*) FROM d") == "2"


def test_options_serve_both_reading_and_writing(sql):
    sql(
        "CREATE TABLE t (a INT, b STRING) USING csv OPTIONS (header true, sep ';', mode 'FAILFAST', compression 'gzip')"
    )
    assert sql("INSERT INTO t VALUES (1, 'x;y')", ALL) == "1,x;y"
    assert sql("SELECT * FROM csv.`spark-warehouse/t` WITH (header = true, sep = ';')") == "1,x;y"


def test_variables(sql):
    declared = ["DECLARE n INT DEFAULT 1"]
    assert sql(*declared, "SET VAR n = (SELECT max(id) FROM range(5))", "SELECT session.n") == "4"
    assert sql(*declared, "EXECUTE IMMEDIATE 'SELECT :n + 1' INTO n USING n", "SELECT n") == "2"


def test_an_insert_reads_a_table_as_it_was_before_an_earlier_one_of_its_statement(tmp_path):
    shell = Shell(tmp_path)
    shell("CREATE TABLE t AS SELECT 1 AS id", "CREATE TABLE u (id INT)")
    shell("FROM t INSERT OVERWRITE t SELECT id + 10 INSERT INTO u SELECT id INSERT INTO t SELECT id + 20")
    assert (shell(ALL), shell("TABLE u")) == ("11 21", "1")
