"""Gives each event the plan that its account had on that day."""

from datetime import date

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()

events = spark.read.parquet("lake/events").withColumn("day", F.to_date("at")).alias("e")
plans = spark.read.parquet("lake/plans").alias("p")
is_valid = (F.col("e.day") >= F.col("p.valid_from")) & (F.col("e.day") < F.coalesce("p.valid_to", F.lit(date.max)))
result = (
    events.join(plans, (F.col("e.account_id") == F.col("p.account_id")) & is_valid, "left")
    .select("e.event_id", "e.account_id", "day", "amount", "plan")
    .fillna({"plan": "unknown"})
)
result.groupBy("plan").agg(F.sum("amount").alias("revenue")).orderBy("plan").show()
