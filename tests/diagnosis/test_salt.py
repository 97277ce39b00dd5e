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
