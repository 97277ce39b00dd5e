"""Runs the scripts of some files in the current folder, and writes what each gave as JSON.

Under SPARK_REMOTE it needs only pyspark-client. Without, it starts the real Spark.
"""

import ast
import datetime
import decimal
import io
import json
import math
import os
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pandas
import pyarrow
import pyarrow.parquet
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, Row, SparkSession, Window, functions, types

EXAMPLES = Path(__file__).parents[2] / "examples"


def plain(value):
    if isinstance(value, DataFrame):
        return {"schema": value.schema.treeString(), "rows": sorted(map(plain, value.collect()), key=repr)}
    if isinstance(value, pandas.DataFrame):
        return {"types": list(map(str, value.dtypes)), "table": value.to_csv()}
    if isinstance(value, pyarrow.Table):
        return {"types": list(map(str, value.schema.types)), "rows": plain(value.to_pylist())}
    if isinstance(value, dict):
        # Spark's maps reach Python in no fixed order.
        return {repr(key): plain(value[key]) for key in sorted(value, key=repr)}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    # Sums of doubles depend on their order.
    return f"{value:.12g}" if isinstance(value, float) and math.isfinite(value) else repr(value)


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py")).get("result")


def saved(folder, *names):
    for number, name in enumerate(names, 1):
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pyarrow.table({"id": [number]}), path)
    return folder


def job(name):
    """Each has a folder of its own, and prints what it finds."""
    Path(name).mkdir()
    runpy.run_path(str(Path(__file__).with_name("jobs") / f"{name}.py"))["run"](
        SparkSession.active(), Path(name).resolve()
    )


def files(folder):
    return len(list(Path(folder).rglob("part-*")))


def under(key, value, work):
    settings = SparkSession.active().conf
    settings.set(key, value)
    try:
        return work()
    finally:
        settings.unset(key)


def identity(error):
    """The class, and the condition with its SQL state where Spark has a name for it."""
    condition = error.getCondition() if isinstance(error, PySparkException) else None
    is_named = condition and not condition.startswith("_LEGACY")
    return [type(error).__name__, *([condition, error.getSqlState()] if is_named else [])]


def outcome(script, names):
    *steps, last = ast.parse(script).body
    with redirect_stdout(io.StringIO()) as printed:
        try:
            exec(compile(ast.Module(steps, []), "script", "exec"), names)
            value = plain(eval(compile(ast.Expression(last.value), "script", "eval"), names))
        except Exception as error:
            return {"error": identity(error), "message": str(error)[:400]}
    return {"value": value, "printed": printed.getvalue()}


def start():
    if "SPARK_REMOTE" in os.environ:
        return SparkSession.builder.getOrCreate()
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark


def main(output, scripts):
    spark = start()
    example("make_data")
    if "SPARK_REMOTE" not in os.environ:
        spark.sql("CREATE DATABASE raw_telemetry")
        for table, folder in [("tracking_events", "events"), ("users", "users")]:
            spark.sql(f"CREATE TABLE raw_telemetry.{table} USING parquet LOCATION '{Path.cwd()}/lake/{folder}'")
    names = {"spark": spark, "F": functions, "T": types, "Window": Window, "Row": Row, "example": example}
    names |= {"dt": datetime, "Decimal": decimal.Decimal, "pandas": pandas, "pyarrow": pyarrow, "Path": Path}
    names |= {"saved": saved, "under": under, "job": job, "files": files}
    names |= {"p": spark.read.parquet("people.parquet"), "d": spark.read.parquet("departments.parquet")}
    Path(output).write_text(json.dumps({script: outcome(script, dict(names)) for script in scripts}))


if __name__ == "__main__":
    main(sys.argv[1], json.load(sys.stdin))
