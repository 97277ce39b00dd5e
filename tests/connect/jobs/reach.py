"""Daily sketches of an app's users, merged into weekly reach and retention."""

from pyspark.sql import functions as F


def run(spark, home):
    spark.range(600).selectExpr(
        "id % 23 * (id % 5) AS user", "date_add(date'2024-01-01', int(id DIV 43)) AS day", "id % 17 AS seconds"
    ).createOrReplaceGlobalTempView("visits")
    visits = spark.table("global_temp.visits")
    daily = visits.groupBy("day").agg(F.hll_sketch_agg("user").alias("hll"), F.theta_sketch_agg("user").alias("theta"))
    daily.write.parquet(str(home / "daily"))
    spark.read.parquet(str(home / "daily")).groupBy(F.date_trunc("week", "day").cast("date").alias("week")).agg(
        F.hll_sketch_estimate(F.hll_union_agg("hll")).alias("reach"),
        F.theta_sketch_estimate(F.theta_intersection_agg("theta")).alias("every_day"),
    ).orderBy("week").show()
    spark.sql(
        """
        WITH firsts AS (SELECT user, min(day) AS cohort FROM {visits} GROUP BY user)
        SELECT * FROM (SELECT DISTINCT cohort, user, datediff(day, cohort) AS age FROM {visits}
            JOIN firsts USING (user) WHERE seconds >= :least)
        PIVOT (count(user) FOR age IN (0 AS d0, 1 AS d1, 7 AS d7)) ORDER BY cohort
        """,
        args={"least": 2},
        visits=visits,
    ).show()
    print(
        visits.agg(F.percentile_approx("seconds", [0.5, 0.95]), F.regr_slope("seconds", "user").cast("decimal(9,6)"))
        .toPandas()
        .to_csv()
    )
    print(spark.catalog.dropGlobalTempView("visits"))
