"""Lists the accounts with the most rows."""

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()

counts = spark.read.parquet("lake/events").groupBy("account_id").count()
counts.orderBy(F.col("count").desc(), "account_id").show(10)
