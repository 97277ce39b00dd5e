"""Sensor readings put on a grid, with gaps filled and outages found."""

import pandas
from pyspark.sql import Window
from pyspark.sql import functions as F


def run(spark, home):
    readings = spark.createDataFrame(
        pandas.DataFrame(
            {
                "sensor": ["a"] * 5 + ["b"] * 2,
                "at": pandas.to_datetime("2024-03-31 00:50") + pandas.to_timedelta([0, 4, 11, 38, 41, 2, 25], "min"),
                "value": [1.0, 2.0, float("nan"), 8.0, 9.5, 0.0, -3.0],
            }
        )
    ).replace(float("nan"), None)
    slots = readings.groupBy("sensor", F.window("at", "10 minutes").start.alias("slot")).agg(
        F.avg("value").alias("value")
    )
    grid = (
        slots.groupBy("sensor")
        .agg(F.min("slot").alias("low"), F.max("slot").alias("high"))
        .select("sensor", F.expr("explode(sequence(low, high, interval 10 minutes))").alias("slot"))
    )
    order = Window.partitionBy("sensor").orderBy("slot")
    before = F.last("value", ignorenulls=True).over(order.rowsBetween(Window.unboundedPreceding, 0))
    after = F.first("value", ignorenulls=True).over(order.rowsBetween(0, Window.unboundedFollowing))
    grid.join(slots, ["sensor", "slot"], "left").select(
        "sensor",
        F.from_utc_timestamp("slot", "Europe/Berlin").alias("local"),
        "value",
        ((before + after) / 2).alias("filled"),
        F.round(F.avg("value").over(order.rowsBetween(-2, 0)), 3).alias("smooth"),
    ).orderBy("sensor", "local").show()
    runs = readings.groupBy("sensor", F.session_window("at", "15 minutes").alias("run")).agg(
        F.count("value").alias("n"), F.min_by("value", "at").alias("first")
    )
    runs.select(
        "sensor", "run.*", "n", "first", F.timestamp_diff("minute", "run.start", "run.end").alias("minutes")
    ).orderBy("sensor", "start").show()
    slots.where("sensor = 'a'").select(F.date_format("slot", "HH:mm").alias("slot"), "value").transpose().show()
