"""Keeps the latest copy of each event."""

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()

events = spark.read.parquet("lake/events").cache()
newest_first = Window.partitionBy("event_id").orderBy(F.col("at").desc())
result = events.withColumn("copy", F.row_number().over(newest_first)).filter("copy = 1").drop("copy")
print(f"kept {result.count()} of {events.count()} rows")
events.unpersist()
