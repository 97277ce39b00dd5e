"""Salted SQL must give Spark's own rows, names and types, and be refused where it could not."""

from collections import Counter

import pytest
from product import answer, unskew

TOTALS = "SELECT count(*), sum(hash(*)) FROM ({})"
SALTED = [
    *(
        f"SELECT * FROM facts f {kind} JOIN dims d ON f.k = d.k AND f.v > d.w"
        for kind in ["INNER", "LEFT", "LEFT SEMI", "LEFT ANTI"]
    ),
    *(f"SELECT * FROM dims {kind} JOIN anonymous USING (k)" for kind in ["LEFT", "RIGHT", "FULL"]),
    *(f"SELECT * FROM facts f {kind} JOIN dims d ON f.k = d.k" for kind in ["RIGHT", "FULL"]),
    "SELECT a.id, d.name FROM anonymous a LEFT JOIN dims d ON a.k <=> d.k",
    "SELECT f.*, name FROM facts f JOIN dims d ON concat('name ', f.k) = d.name AND f.v % 1 = d.w % 1",
    "SELECT a.id AS a, b.id AS b FROM pairs a FULL JOIN pairs b ON a.k = b.k AND a.id % 3 = b.id % 2",
    "SELECT id, name FROM facts f, dims d WHERE f.k = d.k AND w > 0",
    "SELECT * FROM points LEFT JOIN spans ON t BETWEEN lo AND hi",
    "SELECT k, count(*) n, sum(v) s, avg(v) a, max(note) m FROM facts GROUP BY k HAVING count(*) > 1",
    "SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY k ORDER BY note DESC) n FROM facts) WHERE n <= 3",
    """WITH recent AS (SELECT * FROM facts WHERE id > 1000),
            named AS (SELECT r.id, r.k, d.w FROM recent r JOIN dims d ON d.k = r.k)
       SELECT n.w, e.note, other.name FROM named n JOIN even e ON e.id = n.id LEFT JOIN dims other ON other.k = n.k""",
]


@pytest.fixture(scope="module")
def session(spark):
    with spark.application({"spark.sql.shuffle.partitions": "4"}) as (session, _):
        yield session


@pytest.mark.parametrize("sql", SALTED)
def test_salted_sql_gives_the_same_table(session, data, sql):
    salted = answer("salt", "--data", data, sql)
    assert any(note["applied"] for note in salted["notes"]), salted["notes"]
    assert "rand(" not in salted["sql"]
    assert session.sql(salted["sql"]).dtypes == session.sql(sql).dtypes
    before, after = (Counter(session.sql(TOTALS.format(query)).collect()) for query in [sql, salted["sql"]])
    assert after == before


def test_the_cost_of_copying_is_stated(data):
    [note] = answer("salt", "--data", data, "SELECT id, name FROM facts JOIN dims USING (k)")["notes"]
    assert "rows" in note["message"] and "cop" in note["message"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["SELECT id, name FROM giants JOIN dims USING (k)"],
        ["giants", "--key", "k", "--join", "dims", "--how", "left", "--language", "pyspark"],
    ],
)
def test_a_lesser_hot_key_is_salted_too(data, arguments):
    printed = unskew("salt", "--data", data, "--conf=spark.sql.shuffle.partitions=12", *arguments).stdout
    assert "1 (200,000 rows" in printed and "2 (48,000 rows" in printed


def test_even_keys_are_left_alone(data):
    sql = "SELECT id, name FROM even JOIN dims USING (k)"
    assert answer("salt", "--data", data, sql) == {"version": 1, "sql": sql, "notes": []}


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT rand(), name FROM facts JOIN dims USING (k)", "rand()"),
        ("SELECT * FROM facts f FULL JOIN dims d ON f.k = d.k AND v > w", "more than equalities"),
        ("SELECT k, median(v) FROM facts GROUP BY k", "median"),
        ("SELECT sum(v) OVER (PARTITION BY k ORDER BY id) FROM facts", "window"),
    ],
)
def test_what_cannot_stay_equivalent_is_refused(data, sql, reason):
    done = unskew("salt", "--data", data, sql, status=1)
    assert reason in done.stdout + done.stderr


def salt(data, sql, status=0):
    return unskew("salt", "--data", data, "--conf=spark.sql.shuffle.partitions=32", sql, status=status)


@pytest.mark.parametrize(
    "script",
    [
        "selct 1",
        "SELECT 1; selct 2",
        "import pyspark\nfacts.join(dims, 'k')",
        "from pyspark.sql import functions",
        "INSERT INTO t selct 1",
        "INSERT t SELECT 1",
        "CREATE TABLE t AS selct 1",
        "SELECT 1; CREATE TABEL t AS SELECT 1",
        "SELECT id FROM facts JOIN",
    ],
)
def test_what_cannot_be_parsed_is_an_error(data, script):
    done = salt(data, script, status=1)
    assert "syntax error" in done.stderr and not done.stdout


@pytest.mark.parametrize(
    "expression",
    [
        "to_json(CAST(map(id, array(1)) AS map<string, array<int>>))",
        "DATE'2024-01-31' + INTERVAL 1 DAY -2 HOURS",
        "-id >>> 1 + 1",
        "- -id",
    ],
)
def test_syntax_that_only_spark_has_is_kept(session, data, expression):
    test_salted_sql_gives_the_same_table(session, data, f"SELECT {expression} AS e, w FROM facts JOIN dims USING (k)")


def test_valid_sql_that_cannot_be_rewritten_is_no_syntax_error(data):
    said = salt(data, "FROM facts |> JOIN dims USING (k)", status=1).stderr
    assert "salt cannot rewrite" in said and "syntax error" not in said


def test_a_position_in_a_rollup_is_no_key(data):
    assert "is hot" not in salt(data, "SELECT id, count(*) FROM facts GROUP BY rollup(1)").stderr


def test_a_script_needs_a_query(data, tmp_path):
    (tmp_path / "job.py").write_text("use = 1\n")
    assert "--language pyspark" in unskew("salt", "--file", tmp_path / "job.py", status=1).stderr
    assert "no query" in salt(data, "SET a=1; USE lake", status=1).stderr


JOIN = "SELECT id, name, w FROM facts JOIN dims USING (k)"
WRITES = [
    f"CREATE TABLE made USING parquet PARTITIONED BY (w) OPTIONS (compression 'gzip') COMMENT 'as' AS {JOIN}",
    f"CREATE TABLE IF NOT EXISTS default.made USING parquet ({JOIN})",
    f"CACHE LAZY TABLE made AS {JOIN}",
    f"CREATE OR REPLACE TEMP VIEW made (a COMMENT 'x, y', b, c) AS {JOIN}",
    *(
        f"CREATE TABLE made (id BIGINT, name STRING, w BIGINT) USING parquet PARTITIONED BY (w) -- empty\n; {insert}"
        for insert in [
            f"INSERT INTO made BY NAME {JOIN}",
            "INSERT OVERWRITE TABLE made PARTITION (w = 1) (id, name) SELECT id, name FROM facts JOIN dims USING (k)",
            "WITH f AS (SELECT * FROM facts) INSERT INTO made SELECT id, name, w FROM f JOIN dims USING (k)",
        ]
    ),
]


@pytest.mark.parametrize("script", WRITES)
def test_the_query_within_a_write_is_salted(session, data, script):
    def written(script):
        for statement in script.split(";"):
            session.sql(statement)
        table = session.table("made").dtypes, session.sql(TOTALS.format("TABLE made")).collect()
        session.sql("DROP TABLE made")
        return table

    salted = answer("salt", "--data", data, script)
    assert "xxhash64" in salted["sql"]
    assert written(salted["sql"]) == written(script)


# `mask`, `from_csv` and `json_tuple` are functions of Spark alone, and `twice` is the job's own.
WITH_FOREIGN_FUNCTIONS = [
    "SELECT id, twice(v), mask(name) AS hidden FROM facts JOIN dims USING (k)",
    "SELECT * FROM (SELECT *, twice(v) AS u FROM facts) f JOIN dims d ON f.k = d.k WHERE u > 3 ORDER BY mask(note)",
    "SELECT id FROM facts f LEFT JOIN (SELECT k, twice(w) AS v FROM dims) d ON f.k = d.k AND twice(f.v) > d.v",
    """WITH parsed AS (SELECT id, k, from_csv(note, 'a STRING') AS fields FROM facts)
       SELECT id, fields.a, name FROM parsed JOIN dims USING (k)""",
    """SELECT u, name FROM (SELECT id, k, twice(v) AS u FROM facts UNION ALL SELECT id, k, id FROM pairs) f
       JOIN dims USING (k)""",
    "SELECT id, a FROM facts JOIN dims USING (k) LATERAL VIEW json_tuple(note, 'a', 'b') j AS a, b",
    "SELECT twice(k) AS a, twice(sum(v)) AS b, sum(CAST(twice(v) AS INT)) AS c, max(twice(v)) d FROM facts GROUP BY k",
    """SELECT * FROM (SELECT id, twice(v) AS u, rank() OVER (PARTITION BY k ORDER BY id DESC) n FROM facts)
       WHERE n = 1""",
    "SELECT name, (SELECT max(id + w) FROM facts JOIN dims USING (k)) AS most FROM dims",
]


@pytest.mark.parametrize("sql", WITH_FOREIGN_FUNCTIONS)
def test_only_what_is_measured_has_to_run(session, data, sql):
    session.sql("CREATE OR REPLACE TEMPORARY FUNCTION twice(x BIGINT) RETURNS BIGINT RETURN 2 * x")
    test_salted_sql_gives_the_same_table(session, data, sql)


@pytest.mark.parametrize(
    ("made", "read"),
    [
        ("TABLE gold.made", "Gold.made"),
        ("TABLE spark_catalog.gold.made", "gold.made"),
        ("TABLE made", "default.made"),
        ("GLOBAL TEMP VIEW made", "global_temp.made"),
    ],
)
def test_a_script_reads_what_it_made_in_a_database(data, made, read):
    script = f"CREATE {made} AS SELECT * FROM facts; SELECT made.id, w FROM {read} JOIN dims USING (k)"
    assert "-- Salted" in salt(data, script).stdout


def test_a_script_reads_what_it_made(data):
    script = """CREATE TABLE staged USING delta AS SELECT id, k, twice(v) AS u FROM facts;
                CREATE VIEW named (id, key, u) AS SELECT * FROM staged;
                SELECT u, name FROM named JOIN dims ON key = k"""
    assert salt(data, script).stdout.startswith("-- Salted the join with dims")


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT id FROM even e JOIN dims d ON twice(e.k) = d.k", "cannot run twice(e.k) = d.k"),
        ("SELECT id FROM (SELECT id, twice(k) AS k FROM even) e JOIN dims USING (k)", "not measured"),
        ("SELECT count(*) FROM even GROUP BY twice(k)", "not measured"),
        ("SELECT id FROM even JOIN dims USING (k) WHERE twice(k) = 2", "measured without it"),
        ("SELECT id FROM even JOIN dims USING (k) WHERE id < 0", "no such rows"),
        ("SELECT k, histogram_numeric(v, 3) AS h FROM facts GROUP BY k", "histogram_numeric"),
        ("SELECT k, sum(twice(v)) AS s FROM facts GROUP BY k", "CAST its argument"),
        ("SELECT * FROM (SELECT id, k, twice(v) FROM facts) f JOIN dims USING (k)", "needs an alias"),
        ("SELECT twice(nope) FROM even JOIN dims USING (k)", "nope"),
        ("SELECT sum(v) OVER w FROM facts WINDOW w AS (PARTITION BY k)", "1 (320"),
        ("SELECT sum(v) OVER (PARTITION BY id), sum(v) OVER (PARTITION BY k) FROM facts", "1 (320"),
        ("SELECT rank() OVER (ORDER BY id) FROM even", "no PARTITION BY"),
        ("SELECT k, count(*) FROM facts GROUP BY ROLLUP (v, k)", "1 (320"),
        ("SELECT * FROM facts DISTRIBUTE BY k", "REBALANCE"),
        ("INSERT INTO t SELECT /*+ REPARTITION(200, k) */ * FROM facts", "REBALANCE"),
        ("SELECT /*+ BROADCAST(facts) repartition_by_range(k) */ * FROM facts", "REPARTITION_BY_RANGE"),
        ("SELECT /*+ COALESCE(1) */ * FROM even", "one partition"),
        ("SELECT collect_list(note) FROM even", "one task takes all"),
        ("SELECT median(id) FROM even", "one task takes all"),
        ("SELECT id FROM facts WHERE k IN (SELECT k FROM dims)", "SEMI JOIN"),
        ("SELECT id FROM facts f WHERE EXISTS (SELECT 1 FROM dims d WHERE d.k = f.k)", "not measured"),
        ("MERGE INTO dims d USING facts f ON d.k = f.k WHEN MATCHED THEN DELETE", "not measured"),
    ],
)
def test_there_is_no_all_clear_for_what_was_not_measured_or_salted(data, sql, reason):
    done = salt(data, sql, status=1)
    assert reason in done.stderr and not done.stdout


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO t SELECT twice(id), name FROM even JOIN dims USING (k)",
        "SELECT k, sum(sum(v)) OVER (PARTITION BY k % 100) FROM even GROUP BY k",
        "SELECT id FROM even WHERE k IN (SELECT k FROM dims) DISTRIBUTE BY k",
        "SELECT /*+ REPARTITION(200, k) */ * FROM even",
        "SELECT /*+ REPARTITION(200) */ * FROM facts",
        "SELECT count(*), collect_set(v) FROM facts",
        "SELECT k, collect_list(note) FROM even GROUP BY k",
    ],
)
def test_even_keys_get_an_all_clear(data, sql):
    assert salt(data, sql).stdout == f"-- No hot key was found, so nothing was changed.\n{sql}\n"
