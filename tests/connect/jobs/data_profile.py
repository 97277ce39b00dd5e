"""A profile of every column, as data quality tools make it."""

from pyspark.sql import functions as F


def run(spark, home):
    frame = (
        spark.range(0, 200, 1, 2)
        .withColumn("noise", F.randn(5))
        .select(
            "id",
            F.when(F.col("id") % 9 > 0, F.round(F.col("noise") * 15 + 100, 2)).alias("amount"),
            F.element_at(F.array(*map(F.lit, ["DE", "FR", "", "de"])), (F.col("id") % 4 + 1).cast("int")).alias("land"),
            F.date_add(F.lit("2024-01-01"), (F.col("id") * 3).cast("int")).alias("day"),
        )
    )
    frame.select([F.count(F.when(F.col(c).isNull(), c)).alias(c) for c in frame.columns]).show()
    frame.agg(*(F.countDistinct(c).alias(c) for c in frame.columns)).show(vertical=True)
    frame.select("id", "land").describe().show()
    frame.summary("count", "min", "10%", "max").show()
    low, high = frame.approxQuantile("amount", [0.25, 0.75], 0)
    print(low, high, frame.where(~F.col("amount").between(1.5 * low - 0.5 * high, 1.5 * high - 0.5 * low)).count())
    print(round(frame.stat.corr("id", "amount"), 9), sorted(frame.stat.freqItems(["land"], 0.2).first()[0]))
    frame.select(
        F.round(F.skewness("amount"), 6), F.round(F.kurtosis("amount"), 6), F.median("amount"), F.max(F.length("land"))
    ).show()
    frame.groupBy(F.width_bucket("amount", F.lit(50), F.lit(150), F.lit(5)).alias("bin")).count().orderBy(
        F.asc_nulls_last("bin")
    ).show()
    print(frame.exceptAll(frame.dropDuplicates(["land"])).count(), frame.isEmpty(), frame.tail(1))
