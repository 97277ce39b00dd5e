"""Writes the tables that the other examples read, into ./lake. Account 1 has half of the events."""

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()


def dice(sides: int, seed: int) -> Column:
    return F.pmod(F.hash("id", F.lit(seed)), F.lit(sides))


start = F.unix_timestamp(F.lit("2024-03-01 00:00:00"))
events = spark.range(20_000).select(
    (F.col("id") % 19_000).alias("event_id"),
    F.when(dice(2, 1) == 0, 1).when(dice(20, 2) > 0, dice(300, 3)).alias("account_id"),
    F.element_at(F.lit(["view", "view", "view", "cart", "buy"]), dice(5, 4) + 1).alias("action"),
    F.timestamp_seconds(start + F.col("id") * 20).alias("at"),
    (dice(10_000, 5) / 100).cast("decimal(8,2)").alias("amount"),
)
events.write.mode("overwrite").parquet("lake/events")

users = spark.range(280).select(
    F.col("id").cast("int").alias("account_id"),
    F.element_at(F.lit(["DE", "FR", "JP", "US"]), dice(4, 6) + 1).alias("country"),
)
users.write.mode("overwrite").parquet("lake/users")

version = (F.col("id") % 3).cast("int")
plans = spark.range(840).select(
    F.floor(F.col("id") / 3).cast("int").alias("account_id"),
    F.element_at(F.lit(["free", "team", "business"]), dice(3, 7) + 1).alias("plan"),
    F.date_add(F.lit("2024-02-29").cast("date"), version * 2).alias("valid_from"),
    F.when(version < 2, F.date_add(F.lit("2024-03-02").cast("date"), version * 2)).alias("valid_to"),
)
plans.write.mode("overwrite").parquet("lake/plans")
