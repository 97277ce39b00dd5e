"""Features for a model: recency, frequency, rolling sums, one-hot columns and a repeatable split."""

from pyspark.sql import Window
from pyspark.sql import functions as F


def run(spark, home):
    orders = spark.range(0, 120, 1, 3).select(
        (F.col("id") % 8).alias("user"),
        F.timestamp_seconds(1_704_067_200 + F.col("id") * 20_000).alias("at"),
        (F.pmod(F.xxhash64("id"), F.lit(5000)) / 100).cast("decimal(8,2)").alias("amount"),
        F.expr("elt(int(id % 3) + 1, 'web', 'app', 'store')").alias("channel"),
    )
    history = Window.partitionBy("user").orderBy(F.col("at").cast("long"))
    enriched = orders.withColumns(
        {
            "week_sum": F.sum("amount").over(history.rangeBetween(-7 * 86_400, -1)),
            "gap": F.col("at") - F.lag("at").over(history),
            "hour_sin": F.round(F.sin(F.hour("at") * F.pi() / 12), 4),
        }
    )
    enriched.where("user = 3").orderBy("at").show(4, False)
    users = (
        enriched.groupBy("user")
        .agg(
            F.datediff(F.lit("2024-02-15"), F.max("at")).alias("recency"),
            F.avg("amount").alias("mean"),
            F.round(F.stddev_pop("amount"), 6).alias("spread"),
            F.max_by("channel", "amount", 2).alias("best"),
            F.round(F.log1p(F.sum("amount")), 6).alias("log_total"),
        )
        .withColumn("quartile", F.ntile(4).over(Window.orderBy("mean", "user")))
    )
    wide = (
        orders.groupBy("user").pivot("channel").agg(F.count("at").alias("n"), F.max("amount").alias("top")).na.fill(0)
    )
    table = users.join(wide, "user").withColumn("is_test", F.abs(F.hash("user", F.lit(7))) % 10 < 3)
    table.select(table.colRegex("`(?!app_).*`")).orderBy("user").show(truncate=False)
    print(table.schema.simpleString())
