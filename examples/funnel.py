"""Counts the accounts that viewed, then filled a cart, then bought."""

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()

events = spark.read.parquet("lake/events")
reached = spark.read.parquet("lake/users").withColumn("start", F.lit("2024-03-04").cast("timestamp"))
previous = "start"
for step in ["view", "cart", "buy"]:
    later = events.where(F.col("action") == step).join(reached, "account_id").where(F.col("at") > F.col(previous))
    reached = reached.join(later.groupBy("account_id").agg(F.min("at").alias(step)), "account_id", "left")
    previous = step

result = (
    reached.groupBy("country")
    .agg(*[F.count(step).alias(f"{step}s") for step in ["view", "cart", "buy"]])
    .withColumn("conversion", F.round(F.col("buys") / F.col("views"), 3))
)
result.orderBy("country").show()
