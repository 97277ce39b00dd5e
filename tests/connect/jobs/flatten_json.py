"""An API's nested responses, flattened by walking their schema."""

import json

from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StructType


def run(spark, home):
    pages = [
        {
            "page": n,
            "data": [
                {
                    "id": f"o{n}{k}",
                    "customer": {"name": "Åsa", "address": {"city": "Umeå", "geo": [63.8, 20.3]}},
                    "lines": [{"sku": "a", "qty": k, "price": 2.5}, {"sku": "b", "qty": 2, "tax.rate": 0.19}][: k + n],
                    "note": None,
                }
                for k in range(2)
            ],
        }
        for n in range(2)
    ]
    for page in pages:
        (home / f"page{page['page']}.json").write_text(json.dumps(page, indent=2))
    frame = spark.read.option("multiLine", True).json(str(home))
    frame.printSchema()
    frame.select(F.explode("data").alias("o")).select(
        "o.id",
        F.aggregate(
            "o.lines", F.lit(0.0), lambda total, line: total + line.qty * F.coalesce(line.price, F.lit(1.0))
        ).alias("total"),
        F.map_from_entries(F.transform("o.lines", lambda line: F.struct(line.sku, line.qty))).alias("by_sku"),
        F.to_json(F.col("o.customer").dropFields("address.geo")).alias("customer"),
    ).orderBy("id").show(truncate=False)
    while nested := [field for field in frame.schema if isinstance(field.dataType, StructType | ArrayType)]:
        name, kind = nested[0].name, nested[0].dataType
        if isinstance(kind, ArrayType):
            frame = frame.withColumn(name, F.explode_outer(name))
        else:
            members = [F.col(f"{name}.`{member}`").alias(f"{name}_{member.replace('.', '_')}") for member in kind.names]
            frame = frame.select("*", *members).drop(name)
    frame.sort(*frame.columns).show(4)
    print(frame.count(), frame.dtypes)
