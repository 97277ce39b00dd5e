"""Daily CSV drops: rows that break a rule are set aside, and the rest are counted as they are written."""

from pyspark.sql import Observation
from pyspark.sql import functions as F


def run(spark, home):
    for day, body in {
        "2024-03-01": "1,5,a@b.c\n2,-1,\n3,x,c@d.e\n",
        "2024-03-02": '4,7,"e@f.g"\n4,7,e@f.g\n5,1,oops,extra\n',
    }.items():
        (home / "in" / f"day={day}").mkdir(parents=True)
        (home / "in" / f"day={day}" / f"orders_{day}.csv").write_text("id,qty,email\n" + body)
    raw = (
        spark.read.schema("id int, qty int, email string, _corrupt_record string")
        .csv(str(home / "in"), header=True)
        .select("*", F.col("_metadata.file_name").alias("file"))
        .cache()
    )
    rules = {"parsed": "_corrupt_record IS NULL", "positive": "qty > 0", "address": r"email RLIKE '^\\w+@\\w+\\.\\w+$'"}
    broken = F.array_compact(F.array(*(F.when(~F.expr(rule).eqNullSafe(True), name) for name, rule in rules.items())))
    checked = raw.withColumn("broken", broken)
    checked.where(F.size("broken") > 0).orderBy("id").show(truncate=False)
    seen = Observation("written")
    clean = checked.where(F.size("broken") == 0).drop("broken", "_corrupt_record").dropDuplicates(["id"])
    clean.observe(
        seen, F.count(F.lit(1)).alias("rows"), F.sum("qty").alias("qty"), F.max("day").alias("newest")
    ).write.partitionBy("day").json(str(home / "out"), compression="gzip")
    print(seen.get)
    spark.read.json(str(home / "out")).orderBy("id").show()
    raw.unpersist()
