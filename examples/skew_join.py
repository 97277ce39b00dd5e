"""Joins two tables of a database, and shows the executed plan with `skew=true`."""

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()

# The tables are tiny, so the thresholds must be too.
spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
spark.conf.set("spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes", "8KB")
spark.conf.set("spark.sql.adaptive.advisoryPartitionSizeInBytes", "8KB")

events = spark.table("raw_telemetry.tracking_events")
users = spark.table("raw_telemetry.users")

by_name = events.join(users, "account_id")
print(by_name.columns, by_name.count())

joined = events.join(users, events["account_id"] == users["account_id"])
print(joined.columns, len(joined.collect()))
joined.explain(True)
