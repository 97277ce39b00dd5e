"""Cuts a clickstream into sessions, which end after 30 idle minutes."""

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()

in_order = Window.partitionBy("account_id").orderBy("at")
idle = F.unix_timestamp("at") - F.unix_timestamp(F.lag("at").over(in_order))
result = (
    spark.read.parquet("lake/events")
    .where(F.col("account_id").isNotNull())
    .withColumn("starts", F.when(idle <= 30 * 60, 0).otherwise(1))
    .withColumn("session", F.sum("starts").over(in_order.rowsBetween(Window.unboundedPreceding, 0)))
    .groupBy("account_id", "session")
    .agg(F.min("at").alias("start"), F.max("at").alias("end"), F.countDistinct("action").alias("actions"))
    .withColumn("seconds", F.col("end").cast("long") - F.col("start").cast("long"))
)
result.orderBy(F.desc("seconds"), "account_id", "session").show(10)
