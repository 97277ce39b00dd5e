"""Debezium's change events, applied to a snapshot."""

import json

from pyspark.sql import Window
from pyspark.sql import functions as F


def run(spark, home):
    def event(op, number, row):
        body = {"before": row if op == "d" else None, "after": None if op == "d" else row, "op": op}
        return json.dumps({"payload": body | {"source": {"lsn": number}, "ts_ms": 1_709_251_200_000 + number * 1500}})

    rows = [{"id": n % 5, "email": f"User{n}@Example.com ", "joined": 19_000 + n} for n in range(12)]
    raw = spark.createDataFrame(
        [(event("cuuuud"[n % 6], n, row).encode(),) for n, row in enumerate(rows)], "value binary"
    )
    schema = "payload struct<before: {0}, after: {0}, op: string, source: struct<lsn: long>, ts_ms: long>"
    events = raw.select(
        F.from_json(
            F.col("value").cast("string"), schema.format("struct<id: int, email: string, joined: int>")
        ).payload.alias("e")
    ).select("e.*")
    latest = (
        events.withColumn("row", F.coalesce("after", "before"))
        .withColumn("rank", F.row_number().over(Window.partitionBy("row.id").orderBy(F.col("source.lsn").desc())))
        .where("rank = 1")
        .withColumn(
            "row",
            F.col("row")
            .withField("email", F.lower(F.trim("row.email")))
            .withField("joined", F.date_from_unix_date("row.joined")),
        )
        .select("row.*", "op", F.timestamp_millis("ts_ms").alias("changed"))
    )
    snapshot = spark.sql("SELECT int(id) id, 'old' email, date'2020-01-01' joined FROM range(3, 8)")
    merged = snapshot.join(latest, "id", "left_anti").unionByName(
        latest.where("op != 'd'").drop("op"), allowMissingColumns=True
    )
    merged.repartition(2).write.mode("overwrite").parquet(str(home / "users"))
    spark.read.parquet(str(home / "users")).orderBy("id").show(truncate=False)
    print(len(list((home / "users").glob("*.parquet"))), merged.dtypes)
