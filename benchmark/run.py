"""Times unskew and its peers on the same files, checks every answer against the first peer's, and prints Markdown."""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import udf
from engines import Result, Unanswered, run_peer, run_unskew, same_rows
from peers import PEERS
from projection import even_seconds, projected_seconds
from servers import cluster
from suites import SUITES, prepare

PROJECTED_SLOTS = 32
NAMES = {"duckdb": "DuckDB", "datafusion": "DataFusion", "sail": "Sail", "spark": "Spark"}
# Spark's dialect rounds decimal quotients that these then rank, divide or add up, so only their row count is DuckDB's.
ROUNDED = {("tpcds", "q49"), ("tpcds", "q58"), ("tpcds", "q66")}
# A slower query is timed once.
MOST_SECONDS_TO_REPEAT = 1.0

Outcome = Result | Unanswered


@dataclass
class Column:
    title: str
    run: Callable[[Path], Result]
    is_ours: bool = False

    def best(self, query: Path, runs: int) -> Outcome:
        try:
            results = [self.run(query)]
            while len(results) < runs and results[0].seconds < MOST_SECONDS_TO_REPEAT:
                results.append(self.run(query))
        except Unanswered as cause:
            return cause
        return min(results, key=lambda result: result.seconds)


def columns_of(peers: list[str], folder: Path, url: str, options: argparse.Namespace) -> list[Column]:
    columns = []
    for peer in peers:
        python = options.work / "sail-python/bin/python" if peer == "sail" else Path(sys.executable)
        columns.append(Column(NAMES[peer], partial(run_peer, python, peer, folder, patience=options.patience)))
    ours = partial(run_unskew, options.binary, folder, patience=options.patience)
    columns.append(Column("unskew", ours, is_ours=True))
    columns.append(Column("On two executors", lambda query: ours(query, "--cluster", url), is_ours=True))
    return columns


def project(folder: Path, query: Path, options: argparse.Namespace) -> str:
    profile = options.work / "profile.json"
    run_unskew(options.binary, folder, query, "--conf", f"unskew.slots={PROJECTED_SLOTS}", "--profile", str(profile))
    stages = json.loads(profile.read_text())["stages"]
    seconds = projected_seconds(stages, PROJECTED_SLOTS)
    return f"{seconds:.3f} s, {seconds / even_seconds(stages, PROJECTED_SLOTS):.1f}x even"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def run_suite(name: str, url: str, options: argparse.Namespace) -> bool:
    """Says whether unskew gave every answer right."""
    suite = SUITES[name]
    scale = options.scale or suite.scale
    folder, queries = prepare(name, options.work, scale, options.hot, options.seed)
    columns = columns_of(options.peers or suite.peers, folder, url, options)
    print(f"\n### {suite.title}, at scale {scale:g}\n")
    print_row("Query", *(column.title for column in columns), f"On {PROJECTED_SLOTS} slots, projected")
    print_row(*["---"] * (len(columns) + 2))
    complete, all_right = [], True
    for query in queries:
        outcomes = [column.best(query, options.runs) for column in columns]
        answers = [outcome for outcome in outcomes if isinstance(outcome, Result)]
        cells = []
        for column, outcome in zip(columns, outcomes, strict=True):
            if isinstance(outcome, Unanswered):
                cells.append(str(outcome))
                all_right &= not column.is_ours
                continue
            is_rounded = (name, query.stem) in ROUNDED
            is_right = (
                len(outcome.rows) == len(answers[0].rows) if is_rounded else same_rows(outcome.rows, answers[0].rows)
            )
            memory = "" if column is columns[-1] else f", {outcome.peak_mib} MiB"
            cells.append(f"{outcome.seconds:.2f} s{memory}" if is_right else "other rows")
            all_right &= is_right or not column.is_ours
        print_row(query.stem, *cells, project(folder, query, options) if isinstance(outcomes[-2], Result) else "")
        if len(answers) == len(columns):
            complete.append([answer.seconds for answer in answers])
    means = (f"**{statistics.geometric_mean(times):.3f} s**" for times in zip(*complete, strict=True))
    print_row(f"Geometric mean of the {len(complete)} that all answer", *means, "")
    return all_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="where the data is kept")
    parser.add_argument("--suite", nargs="+", choices=[*SUITES, "udf"], default=list(SUITES), help="udf needs Java")
    parser.add_argument("--peers", nargs="+", choices=PEERS, help="each suite has its own; spark needs Java")
    parser.add_argument("--scale", type=float, help="1 is 20 million transactions; the default is 1, and 2 for TPC-DS")
    parser.add_argument("--hot", type=float, default=1.0, help="multiplies the hot keys' share; 0 is even data")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=2, help="of a query under a second, take the fastest of this many")
    parser.add_argument("--patience", type=float, default=90, help="the seconds after which a run is given up")
    options = parser.parse_args()

    os.environ["PYSPARK_PYTHON"] = sys.executable
    with cluster(options.binary, options.work, 2) as (url, _):
        verdicts = [
            udf.run_suite(url, options) if name == "udf" else run_suite(name, url, options) for name in options.suite
        ]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
