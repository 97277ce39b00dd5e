"""Runs one query on another engine, and prints its rows and seconds as JSON: `peers.py ENGINE DATA QUERY_FILE`."""

import atexit
import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Run = Callable[[str], Iterable[Iterable[object]]]
Tables = list[tuple[str, Path, bool]]


def tables_in(sql: str, data: Path) -> Tables:
    """The name, the path and whether it is CSV, of each table that a query mentions."""
    named = ((path.name.split(".")[0], path, ".csv" in path.suffixes) for path in data.iterdir())
    return [table for table in named if table[0] in sql.lower()]


def respelt(sql: str) -> str:
    """DuckDB and DataFusion quote names differently from Spark, and have other names for its way to count out rows."""
    return sql.replace("`", '"').replace("explode(sequence(", "unnest(generate_series(")


def duckdb(tables: Tables) -> Run:
    import duckdb

    database = duckdb.connect()
    database.sql("SET enable_progress_bar = false; SET default_null_order = 'nulls_first_on_asc_last_on_desc'")
    for name, path, is_csv in tables:
        files = str(path / "*.parquet" if path.is_dir() else path)
        (database.read_csv(files) if is_csv else database.read_parquet(files)).create_view(name)
    return lambda sql: database.sql(respelt(sql)).fetchall()


def datafusion(tables: Tables) -> Run:
    import datafusion

    context = datafusion.SessionContext()
    context.sql("SET datafusion.sql_parser.parse_float_as_decimal = true")
    for name, path, is_csv in tables:
        if is_csv:
            context.register_csv(name, path, file_extension=".csv.gz", file_compression_type="gzip")
        else:
            context.register_parquet(name, path)
    return lambda sql: [row.values() for row in context.sql(respelt(sql)).to_pylist()]


def spark(tables: Tables) -> Run:
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.config("spark.driver.memory", "12g").config("spark.ui.enabled", "false")
    builder = builder.config("spark.ui.showConsoleProgress", "false")
    session = builder.config("spark.driver.host", "127.0.0.1").getOrCreate()
    gateway: Any = session.sparkContext._gateway

    @atexit.register
    def wait_for_java() -> None:
        """Counts the JVM's memory, and keeps its clearing up out of the next engine's time."""
        session.stop()
        gateway.shutdown()
        gateway.proc.communicate()

    return in_session(session, tables)


def sail(tables: Tables) -> Run:
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    os.environ["RUST_LOG"] = "error"
    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    atexit.register(server.stop)
    return in_session(
        SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate(), tables
    )


def in_session(session: Any, tables: Tables) -> Run:
    for name, path, is_csv in tables:
        frame = (
            session.read.csv(str(path), header=True, inferSchema=True) if is_csv else session.read.parquet(str(path))
        )
        frame.createTempView(name)
    return lambda sql: session.sql(sql).collect()


PEERS = {"duckdb": duckdb, "datafusion": datafusion, "sail": sail, "spark": spark}

if __name__ == "__main__":
    engine, data, query = sys.argv[1:]
    own_spelling = Path(query).with_suffix(f".{engine}")
    text = (own_spelling if own_spelling.exists() else Path(query)).read_text()
    run = PEERS[engine](tables_in(text, Path(data)))
    # The JVM is given one run to warm up.
    for _ in range(2 if engine == "spark" else 1):
        started = time.perf_counter()
        rows = [["" if cell is None else str(cell) for cell in row] for row in run(text)]
    print(json.dumps({"rows": rows, "seconds": time.perf_counter() - started}))
