"""`unskew check` on SQL files and PySpark scripts. What it calls a blocker must fail in a run, and nothing else."""

import json
import os
import subprocess

import pytest
from product import BINARY, ROOT, answer, unskew
from watched import CLIENT_PYTHON, started

DAILY = """\
-- Some statements are fine; the others are not.
SET spark.sql.files.ignoreCorruptFiles=true;
CREATE TABLE days AS SELECT id AS day FROM range(3);
SELECT sentences('a'),
       upper(reflect('java.util.UUID', 'randomUUID')) FROM days;
SELECT dya FROM days;
CREATE TABLE db USING jdbc OPTIONS (dbtable 'x');
SELECT 1 +* 2;
INSERT INTO days VALUES (${day});
SELECT ';' FROM elsewhere;
DROP TABLE days;
"""

# Lines of a script. Each runs by itself, with `spark`, `F` and a DataFrame `df` of the column `id`.
REFUSED = [
    'spark.sparkContext.setLogLevel("WARN")',
    "spark.sparkContext.parallelize([1]).count()",
    "df.rdd.map(str).collect()",
    "df._jdf.queryExecution()",
    'df.select(F.sentences(F.lit("a"))).collect()',
    "df.selectExpr(\"reflect('a', 'b')\").collect()",
    'df.select(F.expr("no_such_function(id)")).collect()',
    'spark.sql("SELECT FROM WHERE (").collect()',
    'spark.sql(f"SELECT sentences(string(id)) FROM range({len(df.columns)})").collect()',
    'spark.read.format("jdbc").load().collect()',
    'spark.read.xml("nothing").collect()',
    'spark.readStream.format("rate").load().schema',
    'spark.conf.set("spark.sql.files.ignoreCorruptFiles", True)',
    'spark.udf.registerJavaFunction("f", "a.B")',
    "df.sameSemantics(df)",
    "from pyspark import SparkContext",
    "from pyspark.rdd import RDD",
    'reader = spark.read; reader = reader.format("xml"); reader.load("nothing").collect()',
    'spark.read.parquet("hdfs://localhost:1/events").collect()',
    'df.write.parquet(f"dbfs:/mnt/{df.columns[0]}")',
    'texts = ["id", "sentences(\'a\')"]; df.selectExpr(*texts).collect()',
    'df.filter("size(" + "sentences(\'a\')) > 0").collect()',
    'df.agg({"id": "approx_top_k"}).collect()',
    'spark.conf.set(key="spark.sql.files.ignoreCorruptFiles", value="true")',
    'spark.sql("SELECT 1; SELECT 2")',
    'df.select(F.col("id").cast("time")).collect()',
    "display(df)",
    'SparkSession.builder.master("local[*]").getOrCreate()',
]
ACCEPTED = [
    'df.groupBy(F.col("id") % 2).agg(F.countDistinct("id"), F.when(F.lit(True), 1)).collect()',
    'df.where("id > 1").selectExpr("id + 1 AS next", "*").collect()',
    'df.select(F.col("id").cast("decimal(9, 2)")).collect()',
    'spark.conf.set("spark.sql.shuffle.partitions", 4 * 2)',
    'spark.conf.set("spark.sql.ansi.enabled", False)',
    'df.createOrReplaceTempView("seen"); spark.sql("SELECT id FROM seen").collect()',
    'spark.sql("SELECT * FROM {rows} WHERE id < :most", args={"most": 2}, rows=df).collect()',
    'spark.sql("SELECT %d, %s" % (1, "2")).collect()',
    'df.write.format("parquet").save("out")',
    'df.toPandas().astype("float64").agg({"id": "nunique"})',
    "df.filter(2 * df.id > 1).filter(df.id + 1 > 0).collect()",
    'spark.sql("SELECT 1;").collect()',
    '"df.rdd and .master() in a string".format(1)  # spark.sparkContext',
]
PRELUDE = [
    "from pyspark.sql import SparkSession, functions as F",
    "spark = SparkSession.builder.getOrCreate()",
    "df = spark.range(3)",
]


def check(folder, name, text, *flags, status):
    (folder / name).write_text(text)
    return answer("check", folder / name, f"--warehouse={folder / 'warehouse'}", *flags, status=status)


def test_every_blocker_of_a_sql_file_is_listed_with_its_place_and_nothing_is_written(tmp_path):
    found = check(tmp_path, "daily.sql", DAILY, "--var=day=1", status=3)
    assert [(it["line"], it["column"], it["kind"]) for it in found["blockers"]] == [
        (2, 1, "setting"),
        (4, 8, "function"),
        (5, 14, "function"),
        (6, 8, "sql"),
        (7, 1, "format"),
        (8, 13, "syntax"),
    ]
    assert all(blocker["way_round"] for blocker in found["blockers"])
    [doubt] = found["not_judged"]
    assert doubt["line"] == 10 and "elsewhere" in doubt["message"]
    assert os.listdir(tmp_path) == ["daily.sql"]
    text = unskew("check", tmp_path / "daily.sql", "--var=day=1", status=3).stdout
    assert "daily.sql:4:8: " in text and text.endswith("6 blockers in 1 file; 1 point not judged.\n")


def test_tables_that_are_at_hand_have_their_columns_checked(tmp_path):
    (tmp_path / "sales.csv").write_text("amount\n1\n")
    table = f"--table=sales={tmp_path / 'sales.csv'}"
    assert check(tmp_path, "good.sql", "SELECT sum(amount) FROM sales", table, status=0)["not_judged"] == []
    [blocker] = check(tmp_path, "bad.sql", "SELECT sum(amuont) FROM sales", table, status=3)["blockers"]
    assert "amuont" in blocker["message"]


@pytest.mark.parametrize(
    ("statement", "runs"),
    [
        ("INSERT INTO t SELECT 1, DATE'2024-01-31'", True),
        ("INSERT INTO t PARTITION (day = '2024-01-31') VALUES (DEFAULT)", True),
        ("INSERT INTO t BY NAME SELECT 1 AS n", True),
        ("CREATE TABLE IF NOT EXISTS t AS SELECT 1 AS other; SELECT n FROM t", True),
        ("INSERT INTO t SELECT 1", False),
        ("INSERT INTO t SELECT DATE'2024-01-31', 1", False),
        ("INSERT INTO t (other) SELECT 1", False),
        ("INSERT INTO t PARTITION (month = 1) SELECT 1", False),
        ("INSERT INTO elsewhere SELECT other FROM t", False),
        ("CREATE TABLE u (n INT) USING parquet LOCATION 'dbfs:/mnt/u'", False),
    ],
)
def test_a_statement_on_a_table_of_the_files_own_is_judged_as_it_runs(tmp_path, statement, runs):
    sql = f"CREATE TABLE t (day DATE, n INT) USING parquet PARTITIONED BY (day); {statement}"
    check(tmp_path, "job.sql", sql, status=0 if runs else 3)
    unskew("sql", f"--warehouse={tmp_path / 'warehouse'}", sql, status=0 if runs else 1)


def test_a_variable_without_a_value_hides_no_blocker(tmp_path):
    found = check(tmp_path, "job.sql", "SELECT * FROM ${table};\nSELECT ${a}, from_jar(1) FROM ${table}", status=3)
    assert [(it["line"], it["kind"]) for it in found["blockers"]] == [(2, "function")]
    assert any("table" in doubt["message"] for doubt in found["not_judged"])


def test_the_blockers_of_a_script_are_the_lines_that_fail_in_a_run(tmp_path):
    lines = PRELUDE + ACCEPTED + REFUSED
    blockers = check(tmp_path, "job.py", "\n".join(lines), status=3)["blockers"]
    assert list(dict.fromkeys(lines[blocker["line"] - 1] for blocker in blockers)) == REFUSED
    assert "SPARK_REMOTE" in blockers[-1]["way_round"]
    runner = f"""
import json
failed = []
for line in {lines!r}:
    try:
        exec(line)
    except Exception:
        failed.append(line)
print(json.dumps(failed))
"""
    with started(tmp_path, "serve", "--no-ui") as server, server.client(runner) as client:
        assert json.loads(client.communicate(timeout=120)[0]) == REFUSED


def test_a_script_is_not_run_and_what_only_a_run_would_give_is_not_judged(tmp_path):
    script = f"""\
import pandas as pd
from pyspark.sql import SparkSession
open({str(tmp_path / "ran")!r}, "w")
pd.DataFrame().filter("not ( sql")
SparkSession.builder.getOrCreate().sql(open("query.txt").read())
"""
    found = check(tmp_path, "job.py", script, status=0)
    assert [doubt["line"] for doubt in found["not_judged"]] == [None, 5]
    assert os.listdir(tmp_path) == ["job.py"]


def test_sql_within_a_script_has_the_scripts_lines(tmp_path):
    script = 'import pyspark\nQUERY = """\n  SELECT 1,\n    sentences(\'a\')\n"""\nspark.sql(QUERY)\n'
    assert [blocker["line"] for blocker in check(tmp_path, "job.py", script, status=3)["blockers"]] == [4]


def test_python_functions_are_no_blockers(tmp_path):
    script = """\
from pyspark.sql import functions as F
spark.addArtifacts("helpers.py", pyfile=True)
spark.udf.register("twice", lambda x: 2 * x)
spark.sql("SELECT twice(id) FROM range(3)").select(F.udf(str)("id"), F.pandas_udf(abs, "long")("id"))
df.groupBy("k").applyInPandas(len, "n long").mapInPandas(iter, "n long")
"""
    assert check(tmp_path, "job.py", script, status=0)["blockers"] == []


def test_delta_and_iceberg_are_no_blockers_but_a_hive_catalog_is(tmp_path):
    sql = f"""\
SET spark.sql.extensions=io.delta.sql.DeltaSparkSessionExtension;
SET spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog;
SET spark.sql.catalog.lake.type=hadoop;
SET spark.sql.catalog.lake.warehouse={tmp_path}/lake;
CREATE TABLE lake.sales.orders (id INT) USING iceberg;
CREATE TABLE orders USING delta AS SELECT 1 AS id;
MERGE INTO orders o USING lake.sales.orders n ON o.id = n.id WHEN NOT MATCHED THEN INSERT *;
DELETE FROM orders WHERE id IN (SELECT id FROM delta.`{tmp_path}/gone` VERSION AS OF 1);
UPDATE orders SET id = from_jar(id);
VACUUM orders;
SET spark.sql.catalog.old.type=hive;
"""
    blockers = check(tmp_path, "lake.sql", sql, status=3)["blockers"]
    assert [(it["line"], it["kind"]) for it in blockers] == [(9, "function"), (10, "sql"), (11, "setting")]
    assert os.listdir(tmp_path) == ["lake.sql"]


def test_the_examples_have_no_blocker():
    found = answer("check", ROOT / "examples")
    assert {f"{ROOT}/examples/skew_join.py", f"{ROOT}/examples/nightly/daily.sql"} < set(found["files"])


def test_each_missing_function_of_pyspark_has_a_way_round_of_its_own(tmp_path):
    """The client sends some functions under other names, which must not be taken for missing ones."""
    program = "import pyspark.sql.functions as F; print(*(name for name in F.__all__ if name[0].islower()))"
    names = subprocess.check_output([CLIENT_PYTHON, "-"], input=program, text=True).split()
    script = "\n".join(["from pyspark.sql import functions as F", *(f"F.{name}()" for name in names)])
    blockers = check(tmp_path, "all.py", script, status=3)["blockers"]
    without_advice = [it["message"] for it in blockers if "spark.udf.register" in it["way_round"]]
    assert without_advice == [] and 0 < len(blockers) < len(names) / 8


def test_a_folder_is_searched_and_what_cannot_be_read_is_named(tmp_path):
    files = {
        "a/good.sql": b"SELECT 1",
        "a/broken.py": b"def (:\n",
        "latin.sql": b"SELECT '\xe9'",
        "Job.scala": b"",
        ".venv/other.py": b"df.rdd",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    found = answer("check", tmp_path, status=3)
    assert [(it["file"], it["kind"]) for it in found["blockers"]] == [(f"{tmp_path}/a/broken.py", "syntax")]
    assert [it["file"] for it in found["not_judged"]] == [f"{tmp_path}/Job.scala", f"{tmp_path}/latin.sql"]


@pytest.mark.parametrize("name", ["missing.sql", "missing.py", "missing", "."])
def test_nothing_to_check_is_a_failure(tmp_path, name):
    assert str(tmp_path) in unskew("check", tmp_path / name, status=1).stderr


def test_a_missing_python_is_named(tmp_path):
    (tmp_path / "job.py").write_text("")
    environment = os.environ | {"PYSPARK_PYTHON": str(tmp_path / "python")}
    done = subprocess.run([BINARY, "check", tmp_path / "job.py"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "PYSPARK_PYTHON" in done.stderr


def test_secrets_and_control_characters_stay_out_of_the_output(tmp_path):
    sql = "SET spark.hadoop.fs.s3a.secret.key=hunter2hunter2; SELECT `hunter2hunter2\x1b[2J`"
    (tmp_path / "job.sql").write_text(sql)
    printed = unskew("check", tmp_path / "job.sql", status=3).stdout
    assert "hunter2" not in printed and "\x1b" not in printed
