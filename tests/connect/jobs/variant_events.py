"""Events of changing shape, kept whole as variants and typed on the way out."""

import json

from pyspark.sql import functions as F


def run(spark, home):
    events = [
        {"type": "click", "at": "2024-03-01T10:00:00Z", "props": {"x": 1, "tags": ["a", "b"]}},
        {"type": "buy", "at": "2024-03-01T12:30:00+02:00", "props": {"price": 19.9, "items": [{"sku": "k", "n": "2"}]}},
        {"type": "buy", "at": 1709290000, "props": {"price": "free", "coupon": None}},
    ]
    (home / "events.json").write_text("\n".join(map(json.dumps, events)))
    spark.read.option("singleVariantColumn", "event").json(str(home)).write.saveAsTable("raw_events")
    spark.sql("""
        SELECT event:type::string, event:at::timestamp AS at,
            try_variant_get(event, '$.props.price', 'decimal(6,2)') AS price,
            event:props.items::array<struct<sku: string, n: int>> AS items,
                is_variant_null(event:props.coupon) AS declined
        FROM raw_events ORDER BY at
    """).show(truncate=False)
    spark.sql(
        "SELECT key, schema_of_variant_agg(value) AS type, count(*) AS n FROM raw_events, "
        "LATERAL variant_explode(event:props) GROUP BY key ORDER BY key"
    ).show(truncate=False)
    texts = spark.table("raw_events").select(F.to_json("event").alias("text"))
    texts.select(
        F.json_tuple("text", "type", "nothing"),
        F.get_json_object("text", "$.props.tags[*]").alias("tags"),
        F.json_object_keys(F.get_json_object("text", "$.props")).alias("keys"),
    ).orderBy("c0", "keys").show(truncate=False)
    print(sorted(str(row.event.toPython()["props"]) for row in spark.table("raw_events").collect()))
    spark.sql("DROP TABLE raw_events")
