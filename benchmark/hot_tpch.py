"""Gives TPC-H's tables hot keys that go together, as real ones do.

Five customers place a quarter of the orders. Five of their orders have a quarter of all lines, and those lines are for
twenty parts, each from one supplier. So a join on any of these keys meets the same rows as hot.
"""

import shutil
from pathlib import Path

from data import connect

GIANTS = 5
BEST_SELLERS = 20
SHARE = 0.25
DATES = ["l_shipdate", "l_commitdate", "l_receiptdate"]


def make(folder: Path, plain: Path, hot: float, seed: int) -> None:
    shutil.copytree(plain, folder)
    database = connect(seed)
    for name in ["orders", "lineitem", "partsupp"]:
        database.read_parquet(str(plain / f"{name}.parquet")).create_view(name)
    # The first orders have the keys 1 to 7, and every third customer has none.
    database.sql(f"""
        SELECT * REPLACE (CASE
            WHEN o_orderkey <= {GIANTS} THEN 3 * o_orderkey - 2
            WHEN chance(o_orderkey, 'giant', {SHARE * hot}) THEN 3 * draw(o_orderkey, 'which', {GIANTS}) + 1
            ELSE o_custkey END AS o_custkey)
        FROM orders ORDER BY o_orderkey
    """).write_parquet(str(folder / "orders.parquet"))
    line = "(8 * l_orderkey + l_linenumber)"
    # A line that moves keeps its distance from its order's date.
    dates = ", ".join(f"{date} + (new.o_orderdate - old.o_orderdate)::INT AS {date}" for date in DATES)
    database.sql(f"""
        WITH lines AS (SELECT *, chance({line}, 'moves', {SHARE * hot}) AS moves FROM lineitem),
        suppliers AS (SELECT ps_partkey, min(ps_suppkey) AS supplier FROM partsupp GROUP BY ps_partkey)
        SELECT * EXCLUDE (moves) FROM lines WHERE NOT moves
        UNION ALL
        SELECT lines.* EXCLUDE (moves)
            REPLACE (new.o_orderkey AS l_orderkey, ps_partkey AS l_partkey, supplier AS l_suppkey, {dates})
        FROM lines
        JOIN orders old ON old.o_orderkey = l_orderkey
        JOIN orders new ON new.o_orderkey = 1 + draw({line}, 'order', {GIANTS})
        JOIN suppliers ON ps_partkey = 1 + draw({line}, 'part', {BEST_SELLERS})
        WHERE moves
        ORDER BY l_orderkey, l_linenumber, l_comment
    """).write_parquet(str(folder / "lineitem.parquet"))
