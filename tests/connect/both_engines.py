"""Runs the same scripts on unskew and on the real Spark, over a few small tables."""

import json
import os
import subprocess
import sys
from pathlib import Path

import duckdb

PEOPLE = """
SELECT id::INT id, name, dept, salary::BIGINT salary, score::DOUBLE score, born::DATE born, seen::TIMESTAMPTZ seen,
       tags::TEXT[] tags, active, price::DECIMAL(8, 2) price, boss::INT boss, {'city': city, 'zip': id * 7} home
FROM (VALUES
  (1, 'Ada Lovelace', 'eng', 120, 4.5, '1985-12-10', '2024-01-31 09:15:00Z', ['b', 'a'], true, 19.99, NULL, 'Bath'),
  (2, ' bob ', 'eng', 90, -1.25, '1990-02-28', '2024-02-29 23:59:59.25Z', ['c', 'c'], false, 5.00, 1, 'Oslo'),
  (3, 'Zoë', 'ops', 90, 0.5, '2000-02-29', '2024-03-10 02:30:00Z', [], true, -0.05, 1, NULL),
  (4, NULL, 'ops', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 2, 'Oslo'),
  (5, 'a name that is longer than twenty', NULL, 75, 2.0, '1979-07-01', '2023-12-31 00:00:00Z', ['a'], false, 1000.50,
   2, 'Rome'),
  (6, '', 'art', 60, 'NaN'::DOUBLE, '1990-02-28', '2024-01-31 09:45:00Z', ['d', NULL], true, 5.00, 9, 'Bath'),
  (7, 'it''s', 'eng', 130, 3.75, '1969-12-31', '2024-06-15 12:00:00Z', ['a', 'e'], true, 7.35, 3, 'Rome')
) v(id, name, dept, salary, score, born, seen, tags, active, price, boss, city)
"""
DEPARTMENTS = """
FROM (VALUES ('eng', 'Engineering', 3), ('ops', 'Operations', 1), ('law', 'Legal', 2), (NULL, 'None', 0))
v(dept, title, floor)
"""
FILES = {
    "sales.csv": 'id,item,amount,day\n1,"pen, blue",2.5,2024-01-31\n2,,10,2024-02-01\n3,"say ""hi""",NA,2024-02-01\n',
    "plain.csv": "1;007;x\n2;010;\n",
    "orders.json": '{"id": 1, "who": {"name": "a"}, "items": [1, 2], "sum": 1.5}\n{"id": 2, "note": "é", "sum": 2}\n',
}
VIEWS = "p.createOrReplaceTempView('p'); d.createOrReplaceTempView('d')"


def prepared(folder):
    duckdb.sql(f"COPY ({PEOPLE}) TO '{folder}/people.parquet'")
    duckdb.sql(f"COPY ({DEPARTMENTS}) TO '{folder}/departments.parquet'")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder


def run_on_both(scripts, tmp_path_factory, serve):
    """Ours and Spark's. Each runs in a folder of its own."""
    ours, theirs = (prepared(tmp_path_factory.mktemp(name)) for name in ["ours", "spark"])
    arguments = [Path(__file__).with_name("run_scripts.py"), "out.json"]
    scripts = json.dumps(scripts)
    environment = os.environ | {"TZ": "UTC", "PYSPARK_PYTHON": sys.executable}
    with subprocess.Popen([sys.executable, *arguments], cwd=theirs, env=environment, stdin=subprocess.PIPE) as spark:
        spark.stdin.write(scripts.encode())
        spark.stdin.close()
        tables = ["raw_telemetry.tracking_events=lake/events", "raw_telemetry.users=lake/users"]
        with serve(ours, *(f"--table={table}" for table in tables)) as server:
            server.python(*arguments, input=scripts)
    return [json.loads((folder / "out.json").read_text()) for folder in [ours, theirs]]
