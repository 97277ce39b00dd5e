"""Random nested queries that mean the same in Spark's SQL and in DuckDB's.

Every relation has the same columns, so any step can follow any other: a skewed key `k`, a string `s` and numbers `a`
and `b`, all with NULLs. Windows and limits order by all columns, so that rows which tie cannot be told apart.
"""

import random

import pyarrow
import pyarrow.parquet

TABLES = {"t0": 0, "t1": 12, "t2": 60, "t3": 150, "t4": 300, "t5": 500, "t6": 800}
# Bounds the work of a query, by the most rows that each step could give.
MOST_ROWS = 250_000


def write_tables(folder, seed):
    dice = random.Random(seed)
    for name, rows in TABLES.items():
        hot, nulls, hot_keys = dice.choice([0, 0.3, 0.6, 0.9]), dice.choice([0, 0.05, 0.4]), dice.choice([1, 1, 3])

        def key(hot=hot, nulls=nulls, hot_keys=hot_keys):
            return None if dice.random() < nulls else dice.randrange(hot_keys if dice.random() < hot else 60)

        def small(most):
            return None if dice.random() < 0.08 else dice.randrange(-3, most)

        texts = [None, "", "é", *(f"a string of some length {number}" for number in range(60))]
        values = [{"k": key(), "s": texts[key() or 0], "a": small(40), "b": small(8)} for _ in range(rows)]
        schema = pyarrow.schema({"k": "int64", "s": "string", "a": "int64", "b": "int64"})
        cuts = [0, *sorted(dice.randint(0, rows) for _ in range(dice.randrange(5))), rows]
        (folder / name).mkdir()
        for number, (start, end) in enumerate(zip(cuts, cuts[1:], strict=False)):
            part = pyarrow.Table.from_pylist(values[start:end], schema)
            pyarrow.parquet.write_table(part, folder / name / f"{number}.parquet", row_group_size=100)


class Generator(random.Random):
    def one(self, *choices):
        return self.choice(choices)

    def settings(self):
        """Under these a few hundred rows are enough for every rule to act."""
        return {
            "unskew.slots": self.one(2, 3, 5, 8),
            "unskew.balance.minTaskRows": self.one(20, 50, 200),
            "unskew.balance.enabled": self.one("true", "true", "true", "false"),
            "spark.sql.shuffle.partitions": self.one(1, 4, 8, 13),
            "spark.sql.autoBroadcastJoinThreshold": self.one("-1", "-1", "2k"),
            "spark.sql.adaptive.skewJoin.skewedPartitionFactor": 2,
            "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": "2k",
            "spark.sql.adaptive.advisoryPartitionSizeInBytes": self.one("16k", "64m"),
        }

    def query(self):
        return self.relation(self.one(1, 2, 2, 3, 3, 4), MOST_ROWS)[0]

    def relation(self, depth, budget):
        """SQL, and the most rows that it can give."""
        if depth == 0 or budget < 100:
            name = self.choice([name for name, rows in TABLES.items() if rows <= budget for _ in range(1 + rows // 20)])
            return f"SELECT k, s, a, b FROM {name}", TABLES[name]
        steps = [self.join, self.aggregate, self.window, self.top, self.exists, self.sets, self.simple]
        return self.choices(steps, [6, 4, 5, 1, 2, 1, 2])[0](depth - 1, budget)

    def pair(self, depth, budget):
        left, left_rows = self.relation(depth, max(budget // 60, 12))
        right, right_rows = self.relation(self.randint(0, depth), max(budget // max(left_rows, 1), 12))
        sides = [(left, left_rows), (right, right_rows)]
        self.shuffle(sides)
        return sides

    def condition(self):
        key = self.one(*["x.k = y.k"] * 4, "x.s = y.s", "x.k = y.k AND x.b = y.b", "x.k % 5 = y.b", "")
        key = self.one(key, key, key, key.replace("x.k = y.k", "(x.k IS NOT DISTINCT FROM y.k)"))
        rest = self.one(
            *[""] * 6,
            "x.a < y.a",
            "x.a BETWEEN y.a AND y.a + y.b",
            "x.a <= y.a + y.b AND y.a < x.a + x.b",
            "x.a > y.a - 2 AND x.a < y.a + 2",
            "(x.a + y.b) % 3 = 0",
            "x.b <> y.b",
            "(x.a = y.a OR x.b > y.b)",
            "x.b > 2",
            "y.a IS NULL",
        )
        return " AND ".join(filter(None, [key, rest])) or "x.a >= y.a + 30"

    def join(self, depth, budget):
        (left, left_rows), (right, right_rows) = self.pair(depth, budget)
        kind = self.one("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI")
        source = f"({left}) x {kind} JOIN ({right}) y ON {self.condition()}"
        if kind in ("SEMI", "ANTI"):
            return f"SELECT x.k, x.s, x.a, x.b FROM {source}", left_rows
        key, text = self.one("x.k", "y.k", "coalesce(x.k, y.k)"), self.one("x.s", "y.s")
        columns = f"{key} AS k, {text} AS s, x.a AS a, {self.one('y.a', 'y.b')} AS b"
        return f"SELECT {columns} FROM {source}", (left_rows + 1) * (right_rows + 1)

    def exists(self, depth, budget):
        (left, rows), (right, _) = self.pair(depth, budget)
        test = self.one(
            f"EXISTS (SELECT 1 FROM ({right}) y WHERE x.k = y.k{self.one('', ' AND x.a < y.a')})",
            f"x.k IN (SELECT y.k FROM ({right}) y{self.one('', ' WHERE y.k IS NOT NULL')})",
            f"x.a > (SELECT min(y.a) + 9 FROM ({right}) y{self.one('', ' WHERE x.k = y.k')})",
        )
        return (
            f"SELECT k, s, a, b FROM ({left}) x WHERE {self.one('', 'NOT ')}{test}{self.one('', '', ' OR b = 1')}",
            rows,
        )

    def aggregate(self, depth, budget):
        source, rows = self.relation(depth, budget)

        def call():
            function = self.one(
                *"count(*) count(a) sum(a) min(a) max(b) median(a)".split(),
                *["count(DISTINCT a)", "count(DISTINCT s)", "sum(DISTINCT b)", "max(length(s))"],
            )
            # Twice a median is whole.
            return f"CAST(2 * {function}{self.one('', '', '', ' FILTER (WHERE b > 1)')} AS BIGINT) % 1000"

        keys, grouping = self.one(
            *[("k, max(s) AS s", "GROUP BY k")] * 3,
            ("k, s", "GROUP BY k, s"),
            ("min(k) AS k, s", "GROUP BY s HAVING count(*) > 1"),
            ("max(k) AS k, min(s) AS s", ""),
            ("k, s", "GROUP BY ROLLUP (k, s) HAVING count(*) > 0"),
        )
        return f"SELECT {keys}, {call()} AS a, {call()} AS b FROM ({source}) x {grouping}", min(2 * rows, 4000) + 1

    def order(self, columns):
        return ", ".join(f"x.{name} {self.one('ASC', 'DESC')} NULLS {self.one('FIRST', 'LAST')}" for name in columns)

    def frame(self, unit):
        near, far = sorted([self.one(-70, -5, -1, 0, 0, 2, 40), self.one(-3, 0, 0, 1, 6, 50)])

        def bound(offset):
            return "CURRENT ROW" if offset == 0 else f"{abs(offset)} {'PRECEDING' if offset < 0 else 'FOLLOWING'}"

        start, end = self.one(bound(near), "UNBOUNDED PRECEDING"), self.one(*[bound(far)] * 3, "UNBOUNDED FOLLOWING")
        return f"{unit} BETWEEN {start} AND {end}"

    def window(self, depth, budget):
        source, rows = self.relation(depth, min(budget, 20_000))
        partition = self.one("PARTITION BY x.k", "PARTITION BY x.k", "PARTITION BY x.s", "PARTITION BY x.k, x.b", "")
        total, tied = (f"{partition} ORDER BY {self.order(columns)}" for columns in [self.sample("absk", 4), "a"])
        fold = self.one("sum(x.b)", "count(x.b)", "count(*)", "min(x.b)", "max(x.a)")
        call = self.one(
            f"{self.one('row_number()', 'ntile(7)', 'lag(x.a)', 'lead(x.b, 3)', 'lag(x.b, 45, -1)')} OVER ({total})",
            f"{self.one('rank()', 'dense_rank()')} OVER ({tied})",
            f"floor(997.3 * {self.one('percent_rank()', 'cume_dist()')} OVER ({tied}))",
            f"{fold} OVER ({self.one(partition, tied)})",
            f"{fold} OVER ({tied} {self.frame('RANGE')})",
            f"{self.one(fold, fold, 'first_value(x.b)', 'last_value(x.a)')} OVER ({total} {self.frame('ROWS')})",
        )
        return f"SELECT k, s, a, CAST({call} AS BIGINT) % 1000 AS b FROM ({source}) x", rows

    def top(self, depth, budget):
        source, rows = self.relation(depth, budget)
        function, columns = self.one(("row_number", "abs"), ("rank", "a"), ("dense_rank", "b"))
        ranked = f"SELECT x.*, {function}() OVER (PARTITION BY k ORDER BY {self.order(columns)}) AS n FROM ({source}) x"
        return f"SELECT k, s, a, b FROM ({ranked}) x WHERE n {self.one('= 1', '<= 3', '< 30')}", rows

    def sets(self, depth, budget):
        (left, left_rows), (right, right_rows) = (self.relation(depth, budget // 2) for _ in range(2))
        return (
            f"({left}) {self.one('UNION ALL', 'UNION ALL', 'UNION', 'INTERSECT', 'EXCEPT')} ({right})",
            left_rows + right_rows,
        )

    def simple(self, depth, budget):
        source, rows = self.relation(depth, budget)
        return self.one(
            f"SELECT k, s, a, b FROM ({source}) x WHERE {self.one('a > 5', 'k IS NULL OR b < 3', 'k < 2', 'b = b')}",
            f"SELECT DISTINCT k, s, a % 4 AS a, b FROM ({source}) x",
            f"SELECT k, s, a, b FROM ({source}) x ORDER BY {self.order('baks')} LIMIT {self.one(1, 40, 400)} OFFSET 3",
        ), rows
