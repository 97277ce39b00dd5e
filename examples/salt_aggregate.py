"""Aggregates in two stages, the first with a salt."""

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()

events = spark.read.parquet("lake/events").withColumn("salt", (F.rand() * 8).cast("int"))
parts = events.groupBy("account_id", "salt").agg(F.sum("amount").alias("amount"), F.count("*").alias("events"))
totals = parts.groupBy("account_id").agg(F.sum("amount").alias("amount"), F.sum("events").alias("events"))
totals.orderBy(F.col("amount").desc()).show(10)
