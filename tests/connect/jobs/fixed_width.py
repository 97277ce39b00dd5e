"""A mainframe's fixed-width extract, with its trailer checked, saved as ORC."""

from pyspark.sql import functions as F


def run(spark, home):
    records = [
        f"D{n:05}{name:<10}2024{n + 58:03}{n * 12_345:09}{'+-'[n % 2]}"
        for n, name in enumerate(["MÜLLER", "O'NEIL", "de la CRUZ", ""], 1)
    ]
    (home / "extract.dat").write_text("\r\n".join(["H20240301", *records, "T00004"]) + "\r\n")
    lines = spark.read.text(str(home / "extract.dat")).coalesce(1).withColumn("line", F.monotonically_increasing_id())
    layout = {"account": (2, 5), "name": (7, 10), "day": (17, 7), "cents": (24, 9), "sign": (33, 1)}
    details = lines.where(F.col("value").substr(1, 1) == "D").select(
        "line", *(F.substring("value", *place).alias(name) for name, place in layout.items())
    )
    typed = details.select(
        "line",
        F.col("account").cast("int"),
        F.nullif(F.initcap(F.rtrim("name")), F.lit("")).alias("name"),
        F.to_date("day", "yyyyDDD").alias("day"),
        (F.to_number(F.concat("cents", "sign"), F.lit("000000000S")) / 100).cast("decimal(11,2)").alias("amount"),
    )
    assert typed.count() == int(lines.where("value LIKE 'T%'").first().value[1:])
    typed.write.option("compression", "snappy").orc(str(home / "accounts"))
    saved = spark.read.orc(str(home / "accounts")).orderBy("line")
    saved.printSchema()
    saved.select(
        "*",
        F.concat(
            F.lpad("account", 7, "0"), F.rpad(F.upper("name"), 8, "."), F.to_char(F.abs("amount"), F.lit("9,990.00"))
        ).alias("out"),
    ).show()
