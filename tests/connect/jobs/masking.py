"""Personal data hashed, masked and encrypted before it is shared."""

from pyspark.sql import Row
from pyspark.sql import functions as F


def run(spark, home):
    people = spark.createDataFrame(
        [
            Row(
                name="José Álvarez",
                email="jose@mail.example",
                card="4111111111111111",
                born="1980-02-29",
                ip="10.1.2.3",
            ),
            Row(name="Li  Wei", email="not an address", card="1234", born="02/03/1991", ip=None),
        ]
    )
    key = F.lit("0123456789abcdef")
    shared = people.select(
        F.soundex("name").alias("sound"),
        F.array_join(F.transform(F.split("name", r"\s+"), lambda word: F.left(word, F.lit(1))), ".").alias("initials"),
        F.regexp_replace("email", r"(?<=.).(?=[^@]*@)", "*").alias("email"),
        F.mask("email").alias("shape"),
        F.overlay("card", F.repeat(F.lit("#"), 12), 1, 12).alias("card"),
        F.expr("luhn_check(card) AS is_card"),
        F.base64(F.aes_encrypt("card", key, F.lit("ECB"))).alias("sealed"),
        F.year(F.coalesce(*(F.try_to_timestamp("born", F.lit(form)) for form in ["yyyy-MM-dd", "dd/MM/yyyy"]))).alias(
            "year"
        ),
        F.concat(F.substring_index("ip", ".", 3), F.lit(".0")).alias("net"),
        F.conv(F.substring(F.sha1("email"), 1, 8), 16, 10).alias("bucket"),
        F.crc32(F.encode("name", "UTF-8")).alias("checksum"),
        F.levenshtein("name", F.lit("Jose Alvarez")).alias("distance"),
    )
    shared = shared.withMetadata("sealed", {"comment": "AES"})
    shared.show(truncate=False, vertical=True)
    shared.write.saveAsTable("shared_people", mode="overwrite")
    print(
        [
            (column.name, column.description)
            for column in spark.catalog.listColumns("shared_people")
            if column.description
        ]
    )
    print(
        spark.table("shared_people")
        .select(F.aes_decrypt(F.unbase64("sealed"), key, F.lit("ECB")).cast("string").alias("card"))
        .sort("card")
        .collect()
    )
    spark.sql("DROP TABLE shared_people")
