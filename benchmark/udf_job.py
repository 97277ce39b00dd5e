"""Times Python functions in one session: `udf_job.py FOLDER RUNS CASE...`. Without SPARK_REMOTE it starts Spark."""

import hashlib
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf


def band(amount: float) -> str:
    return "high" if amount > 900 else "middle" if amount > 100 else "low"


def with_tax(amount: pd.Series, quantity: pd.Series) -> pd.Series:
    return (amount * quantity * 1.19).round(2)


def stretched(id: int, rounds: int) -> int:
    return hashlib.pbkdf2_hmac("sha256", str(id).encode(), b"salt", rounds)[0] if rounds else id % 256


def plain(rows: DataFrame) -> DataFrame:
    return rows.groupBy(F.udf(band, "string")("amount")).count()


def pandas(rows: DataFrame) -> DataFrame:
    taxed = pandas_udf(with_tax, "double")  # type: ignore[call-overload]
    return rows.select(F.max(taxed("amount", "quantity")))


def costly_rows(rows: DataFrame) -> DataFrame:
    return rows.select(F.sum(F.udf(stretched, "long")("id", "rounds")))


CASES: dict[str, Callable[[DataFrame], DataFrame]] = {case.__name__: case for case in [plain, pandas, costly_rows]}


def start() -> SparkSession:
    settings: dict[str, Any] = {}
    if "SPARK_REMOTE" not in os.environ:
        settings = {"spark.driver.memory": "4g", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    return SparkSession.builder.config(map=settings).getOrCreate()


def main(folder: str, runs: str, *cases: str) -> None:
    rows = start().read.parquet(folder)
    for case in cases:
        seconds = []
        # The first run starts the workers and warms the JVM, and is not counted.
        for _ in range(1 + int(runs)):
            started = time.perf_counter()
            result = CASES[case](rows).collect()
            seconds.append(time.perf_counter() - started)
        print(json.dumps({"seconds": min(seconds[1:]), "rows": sorted(map(list, result))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
