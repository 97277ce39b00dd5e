"""The benchmark's sets of queries, and their data."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import data
import functions
import hot_tpch

HERE = Path(__file__).parent


@dataclass
class Suite:
    title: str
    peers: list[str]
    scale: float = 1.0


SUITES = {
    "skew": Suite("Hot keys", ["duckdb"]),
    "cost": Suite("Cost that rows do not show", ["duckdb"]),
    "functions": Suite("Functions", ["duckdb", "sail"]),
    "tpch": Suite("TPC-H", ["duckdb", "datafusion"]),
    "hot-tpch": Suite("TPC-H with hot keys", ["duckdb"]),
    "tpcds": Suite("TPC-DS", ["duckdb", "sail"], scale=2.0),
}


def make(suite: str, folder: Path, work: Path, scale: float, hot: float, seed: int) -> None:
    if suite == "skew":
        data.make(folder, scale, hot, seed)
    elif suite == "cost":
        data.make_costs(folder, scale, hot, seed)
    elif suite == "functions":
        functions.make(folder, work / "functions-queries", scale, seed)
    elif suite == "hot-tpch":
        hot_tpch.make(folder, prepare("tpch", work, scale, hot, seed)[0], hot, seed)
    elif suite == "tpch":
        generator = Path(sys.executable).parent / "tpchgen-cli"
        subprocess.run([generator, "parquet", "--scale-factor", str(scale), "--output-dir", folder], check=True)
    else:
        python = work / "tpcds-python/bin/python"
        subprocess.run([python, HERE / "tpcds.py", folder, work / "tpcds-queries", str(scale)], check=True)


def prepare(suite: str, work: Path, scale: float, hot: float, seed: int) -> tuple[Path, list[Path]]:
    """Gives the folder of tables, which is made once, and the queries."""
    folder = work / (f"{suite}-{scale}" if suite in ("tpch", "tpcds") else f"{suite}-{scale}-{hot}-{seed}")
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            make(suite, Path(scratch) / "data", work, scale, hot, seed)
            (Path(scratch) / "data").rename(folder)
    own = {"skew": HERE / "queries", "cost": HERE / "queries/cost"}
    return folder, sorted(own.get(suite, work / f"{suite.removeprefix('hot-')}-queries").glob("*.sql"))
