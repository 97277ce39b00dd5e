"""Carries out the writes and then the reads that standard input lists, and writes what each gave as JSON.

Under SPARK_REMOTE it needs only pyspark-client. Without, it starts the real Spark.
"""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

from run_scripts import start


@contextmanager
def configured(spark, settings):
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key in settings:
            spark.conf.unset(key)


def write(spark, path, sql, kind, options):
    spark.sql(sql).coalesce(1).write.options(**options).save(path, kind)


def read(spark, path, kind, schema, options, where, select):
    reader = spark.read.options(**options)
    frame = (reader.schema(schema) if schema else reader).load(path, kind).where(where).selectExpr(*select)
    return {"types": frame.dtypes, "rows": sorted(repr(row) for row in frame.collect())}


def outcome(spark, step, settings, **arguments):
    try:
        with configured(spark, settings):
            return {"value": step(spark, **arguments)}
    except Exception as error:
        return {"error": str(error)[:600]}


def main(output, job):
    spark = start()
    writes = {name: outcome(spark, write, **arguments) for name, arguments in job["writes"].items()}
    reads = {name: outcome(spark, read, **arguments) for name, arguments in job["reads"].items()}
    Path(output).write_text(json.dumps({"writes": writes, "reads": reads}))


if __name__ == "__main__":
    main(sys.argv[1], json.load(sys.stdin))
