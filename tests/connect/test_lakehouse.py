"""Delta and Iceberg tables from PySpark."""

import deltalake
import pytest

STEPS = """
def shown(frame):
    print(*sorted(f"{row.id}:{row.n}" for row in frame.collect()))

def rows(start, end, n):
    return spark.range(start, end).select("id", (F.col("id") % 2).alias("part"), F.lit(n).alias("n"))

rows(0, 4, 0).write.format(FORMAT).partitionBy("part").saveAsTable(NAME)
table = spark.table(NAME)
first = spark.sql(f"DESCRIBE HISTORY {NAME}").first().version
rows(4, 5, 1).writeTo(NAME).append()
shown(table)
rows(5, 6, 2).writeTo(NAME).overwritePartitions()
shown(table)
rows(6, 7, 3).writeTo(NAME).overwrite(F.col("id") > 4)
shown(table)
merge = rows(4, 8, 4).alias("s").mergeInto(NAME, F.expr("s.id = t.id"))
merge.whenMatched(F.expr("s.id = 4")).update({"n": F.expr("t.n + s.n")}).whenMatched().delete() \\
    .whenNotMatched().insertAll().whenNotMatchedBySource(F.expr("id = 0")).delete().merge()
shown(table)
wider = rows(8, 9, 5).withColumn("extra", F.lit("x"))
wider.write.format(FORMAT).option("mergeSchema", True).saveAsTable(NAME, mode="append")
print(spark.table(NAME).columns)
shown(spark.read.option("versionAsOf", first).table(NAME))
rows(0, 1, 6).writeTo(NAME).using(FORMAT).createOrReplace()
shown(spark.table(NAME))
"""
SHOWN = """0:0 1:0 2:0 3:0 4:1
0:0 2:0 4:1 5:2
0:0 2:0 4:1 6:3
2:0 4:5 5:4 7:4
['id', 'part', 'n', 'extra']
0:0 1:0 2:0 3:0
0:6"""
SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.lake.type": "hadoop",
    "spark.sql.catalog.lake.warehouse": "lake",
}


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    with serve(
        tmp_path_factory.mktemp("lake"), *(f"--conf={key}={value}" for key, value in SETTINGS.items())
    ) as server:
        yield server


@pytest.mark.parametrize(("format", "name"), [("delta", "t"), ("iceberg", "lake.db.t")])
def test_each_writer_of_a_dataframe_commits(server, format, name):
    assert server.run(f"FORMAT, NAME = {format!r}, {name!r}{STEPS}") == SHOWN


def test_a_path_is_written_and_read_as_delta(server):
    shown = server.run("""
def writer(*ids):
    return spark.createDataFrame([(id, id % 2) for id in ids], "id int, part int").write.format("delta")
writer(1, 2, 3, 4).partitionBy("part").save("events")
writer(5).mode("ignore").save("events")
writer(7).mode("overwrite").option("replaceWhere", "part = 1").save("events")
writer(8, 9).mode("append").save("events")
spark.read.format("delta").load("events").createOrReplaceTempView("events")
spark.sql("DELETE FROM events WHERE id = 9")
for reader in [spark.read, spark.read.option("versionAsOf", 0)]:
    print(sorted(row.id for row in reader.format("delta").load("events").collect()))
try:
    spark.read.parquet("events").count()
except PySparkException as error:
    print("Delta" in str(error))
""")
    assert shown == "[2, 4, 7, 8]\n[1, 2, 3, 4]\nTrue"
    assert deltalake.DeltaTable(server.folder / "events").version() == 3
