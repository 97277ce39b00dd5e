"""Random changes, by unskew and by another writer in turns, leave a dictionary's rows in every version."""

import os
import random

import pyarrow as pa
import pytest
from lakes import in_order

SEED = int(os.environ.get("UNSKEW_TEST_SEED", 1))
STEPS = int(os.environ.get("UNSKEW_TEST_STEPS", 24))
SCHEMA = pa.schema([("id", pa.int64()), ("part", pa.string()), ("amount", pa.int64())])
PARTS = ["hot", "hot", "hot", "a b", "é=1", None]
DYNAMIC = "--conf=spark.sql.sources.partitionOverwriteMode=dynamic"


def values(rows):
    listed = ", ".join(f"({id}L, CAST({part!r} AS STRING), {amount}L)" for id, (part, amount) in rows.items())
    return f"SELECT * FROM VALUES {listed.replace('None', 'NULL')} AS v(id, part, amount)"


def arrow(rows):
    return pa.table(list(zip(*((id, *row) for id, row in rows.items()), strict=True)), schema=SCHEMA)


class Sequence:
    """Each step changes the table, and gives what the model must become."""

    def __init__(self, lake, seed, flags):
        self.lake, self.random, self.flags = lake, random.Random(seed), flags
        self.model, self.next_id = {}, 0

    def run(self, sql, *flags):
        self.lake.run(sql, *flags, *self.random.choice(self.flags))

    def new_rows(self, parts=PARTS, known=0):
        ids = self.random.sample(sorted(self.model), min(known, len(self.model)))
        ids += range(self.next_id, self.next_id + self.random.randint(1, 12))
        self.next_id = ids[-1] + 1
        return {id: (self.random.choice(parts), self.random.randrange(100)) for id in ids}

    def kept(self, test):
        return {id: row for id, row in self.model.items() if test(id, *row)}

    def append(self):
        rows = self.new_rows()
        self.run(f"INSERT INTO @t {values(rows)}")
        return self.model | rows

    def overwrite(self):
        rows = self.new_rows(known=20)
        self.run(f"INSERT OVERWRITE @t {values(rows)}")
        return rows

    def overwrite_partitions(self):
        rows = self.new_rows(self.random.sample(PARTS, 2))
        self.run(f"INSERT OVERWRITE @t {values(rows)}", DYNAMIC)
        written = {part for part, _ in rows.values()}
        return self.kept(lambda _, part, __: part not in written) | rows

    def replace_where(self):
        rows = {id: (part, amount % 20) for id, (part, amount) in self.new_rows().items()}
        self.run(f"INSERT INTO @t REPLACE WHERE amount < 20 {values(rows)}")
        return self.kept(lambda _, __, amount: amount >= 20) | rows

    def delete(self):
        rest = self.random.randrange(4)
        self.run(f"DELETE FROM @t WHERE id % 4 = {rest} AND part != 'a b'")
        return self.kept(lambda id, part, _: id % 4 != rest or part in ("a b", None))

    def update(self):
        least, moved = self.random.randrange(100), self.random.choice(PARTS[:-1])
        self.run(f"UPDATE @t SET amount = amount div 2, part = '{moved}' WHERE amount > {least}")
        return self.model | {id: (moved, amount // 2) for id, (_, amount) in self.model.items() if amount > least}

    def upsert(self):
        rows = self.new_rows(known=8)
        clauses = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        self.run(f"MERGE INTO @t t USING ({values(rows)}) s ON t.id = s.id {clauses}")
        return self.model | rows

    def merge(self):
        rows = self.new_rows(known=10)
        self.run(f"""
            MERGE INTO @t t USING ({values(rows)}) s ON t.id = s.id
            WHEN MATCHED AND s.amount < 30 THEN DELETE
            WHEN MATCHED AND s.amount < 80 THEN UPDATE SET amount = t.amount + s.amount
            WHEN NOT MATCHED AND s.amount > 10 THEN INSERT (id, amount) VALUES (s.id, s.amount)
            WHEN NOT MATCHED BY SOURCE AND t.amount > 90 THEN DELETE
            WHEN NOT MATCHED BY SOURCE AND t.part IS NULL THEN UPDATE SET part = 'hot'""")
        after = {id: (None, amount) for id, (_, amount) in rows.items() if id not in self.model and amount > 10}
        for id, (part, amount) in self.model.items():
            if id not in rows and amount <= 90:
                after[id] = (part or "hot", amount)
            elif id in rows and rows[id][1] >= 30:
                after[id] = (part, amount + rows[id][1] if rows[id][1] < 80 else amount)
        return after

    def their_append(self):
        rows = self.new_rows()
        self.lake.append(arrow(rows))
        return self.model | rows

    def their_delete(self):
        least = self.random.randrange(60, 100)
        self.lake.delete(f"amount > {least}")
        return self.kept(lambda _, __, amount: amount <= least)

    def their_upsert(self):
        rows = self.new_rows(known=8)
        self.lake.upsert(arrow(rows))
        return self.model | rows


@pytest.mark.filterwarnings("ignore:Delete operation did not match")
@pytest.mark.parametrize(
    ("lake", "layout"),
    [("delta", "PARTITIONED BY (part)"), ("catalog", "PARTITIONED BY (part)"), ("iceberg", "")],
    indirect=["lake"],
)
def test_both_readers_see_the_model_at_every_version(lake, layout, cluster):
    lake.create(f"(id BIGINT, part STRING, amount BIGINT) {layout}")
    # The executors have no credentials for the catalog's bucket.
    sequence = Sequence(lake, SEED, [[]] if hasattr(lake, "catalog") else [[], [cluster]])
    steps = [sequence.append, sequence.overwrite, sequence.replace_where, sequence.delete, sequence.update]
    steps += [sequence.upsert, sequence.merge] + [sequence.overwrite_partitions] * bool(layout)
    if hasattr(lake, "append"):
        steps += [sequence.their_append, sequence.their_delete, sequence.their_upsert]
    versions = {}
    for step in [sequence.append, *sequence.random.sample((steps * STEPS)[:STEPS], STEPS)]:
        sequence.model = step()
        expected = in_order((id, *row) for id, row in sequence.model.items())
        assert versions.setdefault(lake.version(), expected) == expected, step
    assert len(versions) > STEPS / 2
    for version, expected in versions.items():
        assert lake.rows(version) == expected
