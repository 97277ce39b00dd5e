"""Writes revenue by country into a folder for each day, then replaces one day."""

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()

purchases = spark.read.parquet("lake/events").filter(F.col("action") == "buy")
daily = (
    purchases.join(F.broadcast(spark.read.parquet("lake/users")), "account_id", "left")
    .groupBy(F.to_date("at").alias("day"), "country")
    .agg(F.sum("amount").alias("revenue"), F.round(F.avg("amount"), 2).alias("basket"), F.count("*").alias("orders"))
)
daily.repartition("day").write.mode("overwrite").partitionBy("day").parquet("lake/daily")

corrected = daily.where("day = '2024-03-02'").dropna(subset="country")
corrected.write.mode("overwrite").option("partitionOverwriteMode", "dynamic").partitionBy("day").parquet("lake/daily")

result = spark.read.parquet("lake/daily")
result.orderBy("day", "country").show(30)
