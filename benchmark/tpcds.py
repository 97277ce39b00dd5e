"""Writes TPC-DS's tables and queries, both from DuckDB's extension: `tpcds.py DATA QUERIES SCALE`.

The extension fits one version of DuckDB, so this runs in an environment of its own.
"""

import sys
from importlib import resources
from pathlib import Path

import duckdb

data, queries = Path(sys.argv[1]), Path(sys.argv[2])
database = duckdb.connect()
database.sql("SET enable_progress_bar = false")
package = Path(str(resources.files("duckdb_extension_tpcds")))
database.load_extension(str(next(package.rglob("tpcds.duckdb_extension"))))

queries.mkdir(exist_ok=True)
for number, text in database.sql("FROM tpcds_queries()").fetchall():
    (queries / f"q{number:02}.sql").write_text(text.replace('"', "`").strip().removesuffix(";"))

data.mkdir()
database.execute("CALL dsdgen(sf = ?)", [float(sys.argv[3])])
for (name,) in database.sql("SHOW TABLES").fetchall():
    database.table(name).write_parquet(str(data / f"{name}.parquet"))
