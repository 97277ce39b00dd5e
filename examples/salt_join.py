"""Salts a join by hand. unskew does not need it, but runs it unchanged."""

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.getOrCreate()
SALTS = 8

salt = (F.rand() * SALTS).cast("int").cast("string")
events = spark.read.parquet("lake/events")
events = events.withColumn("salted", F.concat(F.col("account_id").cast("string"), F.lit("_"), salt))

users = spark.read.parquet("lake/users").crossJoin(spark.range(SALTS).withColumnRenamed("id", "salt"))
users = users.withColumn("salted", F.concat(F.col("account_id"), F.lit("_"), F.col("salt")))

joined = events.join(users.drop("account_id", "salt"), "salted").drop("salted")
joined.groupBy("country").agg(F.count("*"), F.sum("amount")).orderBy("country").show()
