"""Accounts that share an address or a phone, joined into groups round by round."""

from pyspark.sql import functions as F


def run(spark, home):
    accounts = spark.createDataFrame(
        [
            (1, "a@x", "+1 (555) 010"),
            (2, "A@X ", None),
            (3, "c@x", "1555010"),
            (4, "c@x", "9"),
            (5, "e@x", None),
            (6, None, "9"),
        ],
        ["id", "email", "phone"],
    )
    keys = accounts.select(
        "id", F.lower(F.trim("email")).alias("email"), F.regexp_replace("phone", r"\D", "").alias("phone")
    )
    keys = keys.unpivot("id", ["email", "phone"], "kind", "key").dropna(subset="key")
    edges = (
        keys.alias("a")
        .join(keys.alias("b"), ["kind", "key"])
        .select(F.col("a.id").alias("src"), F.col("b.id").alias("dst"))
        .distinct()
        .cache()
    )
    labels = accounts.select("id", F.col("id").alias("label"))
    changed = True
    while changed:
        offers = (
            edges.join(labels, edges.src == labels.id)
            .groupBy(F.col("dst").alias("id"))
            .agg(F.min("label").alias("offer"))
        )
        step = (
            labels.join(offers, "id", "left")
            .select("id", "label", F.least("label", "offer").alias("next"))
            .localCheckpoint()
        )
        changed = step.where("label <> next").count()
        labels = step.select("id", F.col("next").alias("label"))
        print(changed)
    edges.unpersist()
    labels.groupBy("label").agg(F.array_sort(F.collect_set("id")).alias("members")).withColumn(
        "key", F.sha2(F.concat_ws("|", "members"), 256).substr(1, 8)
    ).orderBy("label").show()
