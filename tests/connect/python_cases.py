"""Python functions of every kind. Each case yields DataFrames, values, or functions that may fail.

Writes a line of JSON for each: under SPARK_REMOTE, or else on the real Spark. That takes minutes, so its answers are
recorded: `cd "$(mktemp -d)" && TZ=UTC PYSPARK_PYTHON=python python .../python_cases.py .../python_answers.jsonl`.
"""

import datetime as dt
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import BarrierTaskContext
from pyspark.errors import PythonException
from pyspark.sql import Row, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.udtf import (
    AnalyzeResult,
    OrderingColumn,
    PartitioningColumn,
    SelectedColumn,
    SkipRestOfInputTableException,
)
from run_scripts import identity, plain, start, under

CASES = []
case = CASES.append
TYPED = """
SELECT id, true b, 1Y i8, 2 i32, 3L i64, 1.5F f32, double('NaN') f64, 12.30 dec, 'é' s, x'00ff' bin, date'2024-02-29' d,
       timestamp'2024-03-10 02:30:00.5Z' ts, timestamp_ntz'2024-03-10 02:30:00' ntz, interval '1 2' day to hour dur,
       array(1, NULL) arr, map('k', array(timestamp'2020-01-01 00:00:00Z')) m,
       named_struct('a', 1, 'in', named_struct('d', date'2020-01-01')) st, NULL nothing
FROM range(1)
"""


def numbers(spark):
    columns = ["id", "if(id % 11 = 0, NULL, id % 4) k", "if(id % 7 = 3, NULL, id * 1.5D) v", "concat('n', id % 9) s"]
    return spark.range(60).selectExpr(*columns)


def typed(spark):
    """A row with a value of each type, and one with NULLs."""
    return spark.sql(TYPED).unionByName(spark.range(1, 2), allowMissingColumns=True)


@case
def objects_arrive_and_return(spark):
    rows, variant = typed(spark), F.parse_json(F.lit('{"a": [1]}'))
    for arrow in [False, True]:
        show = F.udf(repr, useArrow=arrow)
        yield rows.select([show(name) for name in rows.columns])
        yield rows.select([F.udf(lambda x: x, it.dataType, useArrow=arrow)(it.name) for it in rows.schema])
        yield rows.select(F.udf(str)(F.udf(lambda x: x, "variant", useArrow=arrow)(variant)).alias("variant"))
    yield under("spark.sql.execution.pyspark.binaryAsBytes", "false", lambda: rows.select(show("bin")).collect())


@case
def results_of_another_type(spark):
    values = [True, 7, 2**31 + 5, 2**70, 1.5, 1e20, 2.0, "12", b"ab", Decimal("1.255"), [1, "a", None], {"a": 1}]

    def giving(kind, arrow, chosen):
        return spark.range(len(chosen)).select("id", F.udf(lambda at: chosen[at], kind, useArrow=arrow)("id"))

    for kind in ["boolean", "tinyint", "int", "bigint", "float", "double", "decimal(5, 2)", "binary", "array<int>"]:
        yield giving(kind, False, values)
    for arrow in [False, True]:
        yield giving("string", arrow, [value for value in values if not isinstance(value, bytes)])
        yield giving("a int, b string", arrow, [(1, "x"), {"b": "y"}, Row(a=2, b=None), None])
        yield giving("map<string, bigint>", arrow, [{"a": 1, "b": None}, {}, None])
        yield giving("date", arrow, [dt.datetime(2024, 1, 2, 3)])
    for kind, value in [("int", "12"), ("int", 2.0), ("int", 1.5), ("int", 2**40), ("double", 7), ("double", "x")]:
        yield giving(kind, True, [value]).collect
    yield giving("a int, b string", True, [(1,)]).collect
    yield giving("double", True, [np.float64(1.5)])
    yield giving("decimal(5, 2)", True, [Decimal("1.245")])


@case
def rows_in_every_clause(spark):
    rows, double = numbers(spark), F.udf(lambda x: None if x is None else 2 * x, "long")
    is_near = F.udf(lambda a, b: abs(a - b) < 2, "boolean")
    yield rows.select(double("k"), double(double("id") + 1) + double("k"), F.udf(lambda: 1, "int")(), double(F.lit(4)))
    yield rows.where(F.col("k").isNotNull() & (F.udf(lambda k: k + 1, "long")("k") > 2))
    yield rows.groupBy(double("k")).agg(F.sum(double("id")), double(F.count("*")))
    yield rows.orderBy(double("k").desc(), "id").limit(5).collect()
    yield rows.select("id", F.sum(double("id")).over(Window.partitionBy(double("k"))))
    yield rows.select("id", F.explode(F.udf(lambda s: list(s), "array<string>")("s")))
    other = spark.range(6).toDF("n")
    for how in ["inner", "full", "anti"]:
        yield rows.join(other, double("k") == double("n") + 2, how)
    yield rows.join(other, is_near("id", "n") & (F.col("k") < F.col("n")))
    yield rows.join(other, is_near("id", "n"), "left").collect
    yield rows.join(other, (F.col("k") == F.col("n")) & is_near("k", F.lit(0)))
    yield rows.select(F.udf(lambda a, b=0, c=0: a + 10 * b + 100 * c, "long")("id", c=F.lit(1), b="id"))
    yield rows.select(F.udf(lambda _: 1 // 0, "int")("id").alias("unread"), "id").select("id")
    yield rows.where("id < 0").select(double("id"))
    yield lambda: rows.select(F.transform(F.array("id"), lambda id: double(id))).collect()
    yield rows.groupBy(F.udf(lambda k: k, "long").asNondeterministic()("k").alias("key")).count()
    yield rows.select(F.col("id").isin(double("k"), 7), F.nullif(double("k"), F.lit(2)), double("k").between(1, 4))


@case
def registered(spark):
    numbers(spark).createOrReplaceTempView("numbers")
    spark.udf.register("Twice", lambda x: 2 * x, "long")
    spark.udf.register("mean_of", F.pandas_udf(lambda v: v.mean(), "double", F.PandasUDFType.GROUPED_AGG))
    spark.udf.register("upper", lambda s: "mine")
    yield spark.sql("SELECT twice(id), TWICE(x => 2), upper(s) FROM numbers WHERE twice(id) BETWEEN 4 AND 8")
    yield spark.sql("SELECT k, mean_of(v) FROM numbers GROUP BY k HAVING mean_of(v) > 42")
    yield spark.sql("SELECT id FROM numbers a WHERE EXISTS (SELECT 1 FROM range(9) b WHERE twice(b.id) = a.id)")
    yield spark.sql("SELECT id, (SELECT max(twice(b.id)) FROM numbers b WHERE b.k = a.k) most FROM numbers a")
    yield spark.sql("SELECT twice((SELECT max(id) FROM numbers)) most")
    spark.sql("CREATE OR REPLACE TEMPORARY VIEW doubled AS SELECT twice(id) FROM numbers")
    yield spark.table("doubled")
    yield lambda: spark.sql("CREATE VIEW lasting AS SELECT twice(1) one")
    yield lambda: spark.sql("SELECT twice(DISTINCT id) FROM numbers").collect()
    yield spark.table("numbers").select(F.call_udf("twice", "id"), F.expr("twice(id)"))
    yield [spark.catalog.functionExists(name) for name in ["twice", "thrice"]]
    spark.udf.register("twice", lambda x: 3 * x, "long")
    yield spark.table("doubled")


@case
def series(spark):
    describe = F.pandas_udf(lambda s: pd.Series([f"{s.dtypes} {s.iloc[0]!r}"] * len(s)), "string")
    for rows in [typed(spark).where("id = 0"), typed(spark).where("id = 1")]:
        yield rows.select([describe(name) for name in rows.columns])
    rows = typed(spark).drop("st", "nothing")
    yield rows.select([F.pandas_udf(lambda s: s, it.dataType)(it.name) for it in rows.schema])
    hour = F.pandas_udf(lambda s: s.dt.floor("D"), "timestamp")("ts").cast("long")
    yield under("spark.sql.session.timeZone", "Asia/Tokyo", lambda: rows.select(hour).collect())
    rows = numbers(spark)
    swap = F.pandas_udf(lambda frame: frame[["s", "id"]], "id long, s string")
    yield rows.select(
        swap(F.struct("id", "s")).alias("swapped"), F.pandas_udf(lambda s: s.astype("category"), "string")("s")
    )
    yield rows.select(F.pandas_udf(lambda k: k + 1, "int")("k"), F.pandas_udf(lambda s: s.str[1], "int")("s"))
    halves = rows.select("id", F.pandas_udf(lambda id: id / 2, "int")("id"))
    yield halves.collect
    yield under("spark.sql.execution.pandas.convertToArrowArraySafely", "false", halves.collect)
    yield rows.select(F.pandas_udf(lambda id: id[1:], "long")("id")).collect
    yield rows.select(F.pandas_udf(lambda id: 1, "long")("id")).collect
    yield rows.select(F.pandas_udf(lambda id: np.sqrt(id.to_numpy()), "double")("id")).collect
    yield rows.select(F.pandas_udf(lambda id: id, "string")("id")).collect
    yield rows.select(F.pandas_udf(lambda id: pd.Series(list(np.ones((len(id), 2)))), "array<float>")("id"))


@case
def iterators_and_arrays(spark):
    @F.pandas_udf("double")
    def product(pairs: Iterator[tuple[pd.Series, pd.Series]]) -> Iterator[pd.Series]:
        return (a * b for a, b in pairs)

    @F.pandas_udf("long")
    def regrouped(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        values = [value + 1 for batch in batches for value in batch]
        return (pd.Series(values[start : start + 7]) for start in range(0, len(values), 7))

    @F.pandas_udf("long")
    def short(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        return (batch[1:] for batch in batches)

    @F.arrow_udf("int")
    def lengths(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        return (pc.utf8_length(batch) for batch in batches)

    rows = numbers(spark)
    yield rows.select("id", product("k", "v"), regrouped(regrouped("id")), lengths("s"))
    yield rows.select(short("id")).collect
    yield rows.select(F.arrow_udf(lambda a, b: pc.add(a, b), "double")("id", "k"))
    rows = typed(spark).drop("nothing")
    yield rows.select([F.arrow_udf(lambda a: a, it.dataType)(it.name) for it in rows.schema])
    kind = F.arrow_udf(lambda a: pa.array([str(a.type)] * len(a)), "string")
    yield under("spark.sql.session.timeZone", "Asia/Tokyo", lambda: rows.select(kind("ts"), kind("s")).collect())


@case
def maps(spark):
    def keys_of_part(frames):
        rows = pd.concat([pd.DataFrame({"k": []}), *frames])
        yield rows.groupby("k", dropna=False).size().reset_index(name="rows")

    def ids_in_order(frames):
        yield pd.DataFrame({"ids": [[id for frame in frames for id in frame.id]]})

    def gathered(frames):
        context = BarrierTaskContext.get()
        context.barrier()
        yield pd.DataFrame([(context.allGather(str(sum(map(len, frames)))), len(context.getTaskInfos()))])

    rows = numbers(spark)
    yield rows.mapInPandas(gathered, "rows array<string>, tasks int", barrier=True)
    yield rows.mapInPandas(lambda frames: (frame[frame.v > 9][["s", "id"]] for frame in frames), "id int, s string")
    yield rows.mapInPandas(lambda frames: (pd.DataFrame(frame[["id"]].values) for frame in frames), "n long")
    yield rows.mapInArrow(lambda batches: (batch.select(["id"]) for batch in batches), "renamed long")
    yield typed(spark).mapInPandas(lambda frames: frames, typed(spark).schema)
    for some in [typed(spark).where("id = 1"), typed(spark).where("id = 1").select("i32", "ts")]:
        yield some.mapInPandas(lambda frames: (pd.DataFrame([str(it.dtypes)]) for it in frames), "types string")
        yield some.groupBy().applyInPandas(lambda frame: pd.DataFrame([str(frame.dtypes)]), "types string")
    yield typed(spark).mapInArrow(lambda batches: batches, typed(spark).schema)
    by_key = [rows.repartition("k"), rows.repartition(3, "k"), rows.repartitionByRange("k"), rows.coalesce(1)]
    for parts in [*by_key, rows.repartition(2, "k").where("id > 0").cache()]:
        yield parts.mapInPandas(lambda frames: frames, rows.schema).mapInPandas(keys_of_part, "k long, rows long")
    yield rows.repartition(1).sortWithinPartitions(F.desc("id")).mapInPandas(ids_in_order, "ids array<long>")
    yield rows.repartition(3).mapInPandas(ids_in_order, "ids array<long>").count()
    yield rows.limit(2).repartition(3).mapInPandas(ids_in_order, "ids array<long>").count()
    yield rows.where("id * 2 = 7").coalesce(1).mapInPandas(ids_in_order, "ids array<long>")
    yield rows.mapInPandas(lambda frames: frames, "other long").collect
    yield rows.mapInPandas(lambda frames: [1], "id long").collect
    yield rows.mapInPandas(lambda frames: frames, rows.schema).limit(3).count()


@case
def groups(spark):
    def centred(frame):
        return frame.assign(v=frame.v - frame.v.mean())

    def keyed(key, frame):
        return pd.DataFrame([(repr(key), str(frame.dtypes.to_dict()), list(frame.id))])

    def counted(key: tuple, frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        yield pd.DataFrame({"k": [key[0]], "rows": [sum(map(len, frames))]})

    def tables(key, table):
        return pa.table({"rows": [table.num_rows], "key": [repr(key)]})

    def batches(key: tuple, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (batch.select(["id"]) for batch in batches)

    rows = numbers(spark)
    yield rows.groupBy("k").applyInPandas(centred, rows.schema).where("k > 1")
    yield rows.groupBy().applyInPandas(centred, rows.schema)
    described = "key string, types string, ids array<long>"
    yield rows.orderBy(F.desc("id")).groupBy("k", F.col("id") % 2 == 0).applyInPandas(keyed, described)
    yield rows.groupBy(F.when(F.col("id") < 9, -0.0).otherwise(0.0)).applyInPandas(lambda it: it[:1][["s"]], "s string")
    yield rows.groupBy("k").applyInPandas(counted, "k long, rows long")
    yield rows.groupBy("s").applyInPandas(lambda frame: pd.DataFrame(), "id long")
    yield rows.where("id < 0").groupBy().applyInPandas(keyed, described)
    yield rows.groupBy("k").applyInArrow(tables, "key string, rows long")
    yield rows.groupBy("k").applyInArrow(batches, "id long")
    yield rows.groupBy("k").applyInArrow(tables, "key string, rows int").collect
    yield rows.groupBy("k").applyInPandas(centred, "id long").collect
    minutes = rows.withColumn("t", F.timestamp_seconds("id")).groupBy(F.window("t", "25 seconds"))
    yield minutes.applyInPandas(lambda frame: frame[["id"]].max().to_frame().T, "id long")


@case
def cogroups(spark):
    def sizes(key, left, right):
        return pd.DataFrame([(repr(key), sorted(left.id), sorted(right.name), str(right.dtypes.to_dict()))])

    other = spark.createDataFrame([(1, "a"), (1, "b"), (9, "c"), (None, "d")], "k long, name string")
    both = numbers(spark).groupBy("k").cogroup(other.groupBy("k"))
    yield both.applyInPandas(sizes, "key string, ids array<long>, names array<string>, types string")
    yield both.applyInArrow(lambda a, b: pa.table({"a": [a.num_rows], "b": [b.num_rows]}), "a long, b long")
    same = other.groupBy("name").cogroup(other.groupBy("name"))
    yield same.applyInPandas(lambda left, right: pd.concat([left, right])[["k"]], "k long")
    yield lambda: other.groupBy("k").cogroup(other.groupBy()).applyInPandas(sizes, "key string").collect()


@case
def aggregates_and_windows(spark):
    @F.pandas_udf("double")
    def mean(v: pd.Series) -> float:
        return v.mean()

    @F.pandas_udf("array<long>")
    def listed(v: pd.Series) -> list:
        return list(v)

    @F.pandas_udf("long")
    def total(batches: Iterator[pd.Series]) -> int:
        return sum(batch.sum() for batch in batches)

    @F.arrow_udf("long")
    def most(v: pa.Array) -> pa.Scalar:
        return pc.max(v)

    @F.pandas_udf("timestamp")
    def last(times: pd.Series) -> pd.Timestamp:
        return times.max()

    rows = numbers(spark)
    yield rows.groupBy("k", F.col("id") % 2).agg(mean("v") + 1, mean(F.col("id") * 2), last(F.timestamp_seconds("id")))
    yield rows.groupBy("k").agg(total("id"))
    yield rows.groupBy("k").agg(F.pandas_udf(lambda v: v.mean(), "int", F.PandasUDFType.GROUPED_AGG)("v")).collect
    yield rows.groupBy("k").agg(F.pandas_udf(lambda v: np.nan, "int", F.PandasUDFType.GROUPED_AGG)("v"))
    yield rows.rollup("s").agg(most("k"))
    yield rows.select(mean("v"))
    yield rows.where("id * 2 = 7").select(mean("v"))
    yield lambda: rows.groupBy("k").agg(mean("v"), F.count("*")).collect()
    yield lambda: rows.groupBy("k").pivot("s", ["n1"]).agg(mean("v")).collect()
    whole = Window.partitionBy("k")
    ordered = whole.orderBy(F.desc("id"))
    frames = [ordered, ordered.rowsBetween(-2, 1), ordered.rowsBetween(1, 2), ordered.rangeBetween(-8, 0)]
    yield rows.select("id", mean("v").over(whole), F.count("*").over(whole), *[listed("id").over(it) for it in frames])
    yield rows.select("id", mean("v").over(Window.orderBy("k")), most("id").over(whole.orderBy("s")))


@case
def table_functions(spark):
    class Words:
        def __init__(self):
            self.count = 0

        def eval(self, text, times=1):
            for word in text.split() * times:
                self.count += 1
                yield word, len(word)

        def terminate(self):
            yield "all", self.count

    class Letters:
        def eval(self, text):
            return [(letter,) for letter in text.strip("n0")]

    class Firsts:
        def __init__(self):
            self.ids = []

        def eval(self, row, count):
            if len(self.ids) == count:
                raise SkipRestOfInputTableException
            self.ids.append(row["id"])

        def terminate(self):
            yield (self.ids,)

    rows = numbers(spark)
    rows.createOrReplaceTempView("numbers")
    for arrow in [False, True]:
        words = F.udtf(Words, returnType="word string, size int", useArrow=arrow)
        yield words(F.lit("a bc"), times=F.lit(2))
        yield F.udtf(Words, returnType="word string", useArrow=arrow)(F.lit("a")).collect
    letters = F.udtf(Letters, returnType="letter string")
    firsts = F.udtf(Firsts, returnType="ids array<long>")
    for name, function in {"words": words, "letters": letters, "firsts": firsts}.items():
        spark.udtf.register(name, function)
    yield spark.sql("SELECT * FROM words('x yz') t(a, b)")
    yield spark.sql("SELECT id, letter FROM numbers, LATERAL letters(s)")
    yield spark.sql("SELECT id, letter FROM numbers LEFT JOIN LATERAL letters(s) WHERE s <> 'n0'")
    yield spark.sql("SELECT * FROM VALUES ('a b') t(text), LATERAL words(text)")
    yield rows.lateralJoin(letters(F.col("s").outer()))
    yield spark.sql("SELECT * FROM firsts(TABLE(numbers) PARTITION BY k ORDER BY (s DESC, id), 3)")
    yield spark.sql("FROM firsts(count => 2, row => TABLE(SELECT id FROM numbers) WITH SINGLE PARTITION ORDER BY id)")
    yield firsts(rows.asTable().partitionBy("s").orderBy("id"), F.lit(2))
    yield lambda: spark.sql("SELECT * FROM firsts(TABLE(numbers), TABLE(numbers))").collect()

    @F.arrow_udtf(returnType="next long")
    class Successors:
        def eval(self, batch):
            yield pa.table({"next": pc.add(batch.column("id"), 1)})

    yield Successors(rows.asTable())


@case
def table_functions_that_analyze(spark):
    @dataclass
    class Named(AnalyzeResult):
        prefix: str = ""

    @F.udtf
    class Running:
        def __init__(self, analysis):
            self.prefix, self.total = analysis.prefix, 0

        @staticmethod
        def analyze(table, name):
            assert table.isTable and name.isConstantExpression
            return Named(
                T.StructType().add(name.value, table.dataType["id"].dataType).add("note", "string"),
                partitionBy=[PartitioningColumn("k")],
                orderBy=[OrderingColumn("id", ascending=False)],
                select=[SelectedColumn("id * 2", "twice")],
                prefix=name.dataType.simpleString(),
            )

        def eval(self, row, name):
            self.total += row.twice
            yield self.total, f"{self.prefix} {len(row)}"

    yield Running(numbers(spark).asTable(), F.lit("total"))
    yield lambda: Running(F.lit(1), F.lit("total")).collect()
    yield lambda: Running(numbers(spark).asTable().partitionBy("s"), F.lit("total")).collect()


def outcome(value):
    try:
        return {"value": plain(value() if callable(value) else value)}
    except Exception as error:
        if not callable(value):
            raise
        # Spark Connect's client drops this exception's condition.
        return {"error": ["PythonException"] if isinstance(error, PythonException) else identity(error)}


if __name__ == "__main__":
    session = start()
    with open(sys.argv[1], "w") as output:
        for case in CASES:
            for step, value in enumerate(case(session)):
                print(json.dumps({"case": case.__name__, "step": step} | outcome(value)), file=output)
