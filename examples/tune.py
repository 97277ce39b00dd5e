"""Changes skew settings, for this session alone."""

from pyspark.sql import SparkSession

spark = (
    SparkSession.builder.appName("tuned")
    .config("spark.sql.adaptive.skewJoin.enabled", "true")
    .config("spark.sql.adaptive.skewJoin.skewedPartitionFactor", "2")
    .getOrCreate()
)
spark.conf.set("spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes", "64MB")

for key in ["skewedPartitionFactor", "skewedPartitionThresholdInBytes"]:
    print(key, spark.conf.get(f"spark.sql.adaptive.skewJoin.{key}"))
