"""Records what Spark answers to each test expression. Needs Java and `pip install pyspark`."""

import json
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

FOLDER = Path(__file__).parent.parent / "crates/unskew/tests/spark"


def answer(spark: SparkSession, case: str) -> dict[str, object]:
    expression, _, source = case.partition("  FROM ")
    source = f" FROM {source}" if source else ""
    try:
        data_type = spark.sql(f"SELECT {expression}{source}").schema[0].dataType.simpleString()
        rows = spark.sql(f"SELECT CAST(v AS STRING) FROM (SELECT {expression} AS v{source})").collect()
    except (PySparkException, Py4JJavaError):
        return {"case": case, "error": True}
    return {"case": case, "type": data_type, "values": sorted("NULL" if row[0] is None else row[0] for row in rows)}


def main() -> None:
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.shuffle.partitions", "1")
        .config("spark.sql.ansi.enabled", "true")
        .config("spark.sql.session.timeZone", "America/New_York")
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("OFF")
    cases = [line for line in (FOLDER / "expressions.txt").read_text("utf-8").splitlines() if not line.startswith("#")]
    lines = [json.dumps(answer(spark, case), ensure_ascii=False) + "\n" for case in cases]
    (FOLDER / "answers.jsonl").write_text("".join(lines), "utf-8")
    print(f"recorded {len(lines)} answers of Spark {spark.version}")


if __name__ == "__main__":
    main()
