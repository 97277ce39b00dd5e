"""Python functions over ten million rows, against Spark. In one case, 1% of neighbouring rows hold most of the cost."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from data import connect, write_table
from projection import even_seconds, projected_seconds
from servers import connect_server

CASES = ["plain", "pandas", "costly_rows"]
PROJECTED_SLOTS = [24, 32, 100]
COSTLY_ROUNDS = 300


def prepare(work: Path, scale: float, hot: float, seed: int) -> Path:
    folder = work / f"udf-{scale}-{hot}-{seed}"
    if not folder.exists():
        rows = round(10_000_000 * scale)
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            write_table(
                connect(seed),
                Path(scratch),
                "sales",
                rows,
                id="i",
                amount="draw(i, 'amount', 100000) / 100",
                quantity="1 + draw(i, 'quantity', 9)",
                rounds=f"if(i // {max(rows // 100, 1)} = 40, {round(COSTLY_ROUNDS * hot)}, 0)",
            )
            (Path(scratch) / "sales").rename(folder)
    return folder


def run_job(folder: Path, runs: int, cases: list[str], remote: str | None = None) -> list[dict[str, Any]]:
    command: list[str | Path] = [sys.executable, Path(__file__).with_name("udf_job.py"), folder, str(runs), *cases]
    environment = os.environ | ({"SPARK_REMOTE": remote} if remote else {})
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return [json.loads(line) for line in done.stdout.splitlines()[-len(cases) :]]


def costly_stages(binary: Path, folder: Path, *flags: str) -> list[dict[str, Any]]:
    """Of a run whose workers had started already."""
    with tempfile.TemporaryDirectory() as history:
        with connect_server(binary, "--history", history, *flags) as remote:
            run_job(folder, 1, ["costly_rows"], remote)
        runs = [json.loads(file.read_text()) for file in Path(history).rglob("*.json")]
    stages: list[dict[str, Any]] = max(runs, key=lambda run: run["time_ms"])["profile"]["stages"]
    return stages


def print_balance(binary: Path, folder: Path) -> None:
    """Balanced is at most 1.5 times the even spread plus 50 ms, with at most twice the usual time in all tasks."""
    usual_seconds = even_seconds(costly_stages(binary, folder), 1)
    print(
        "\n| Slots | costly_rows, projected | Even | All tasks, over the default's | Balanced |\n|---|---|---|---|---|"
    )
    for slots in PROJECTED_SLOTS:
        stages = costly_stages(binary, folder, "--conf", f"unskew.slots={slots}")
        seconds, even = projected_seconds(stages, slots), even_seconds(stages, slots)
        waste = even * slots / usual_seconds
        verdict = "yes" if seconds <= 1.5 * even + 0.05 and waste <= 2 else "no"
        print(f"| {slots} | {seconds:.3f} s | {even:.3f} s | {waste:.2f} | {verdict} |", flush=True)


def run_suite(cluster: str, options: argparse.Namespace) -> bool:
    """Says whether unskew gave every answer as Spark did."""
    scale = options.scale or 1.0
    folder = prepare(options.work, scale, options.hot, options.seed).resolve()
    columns = [run_job(folder, options.runs, CASES)]
    for flags in [[], ["--cluster", cluster]]:
        with connect_server(options.binary, *flags) as remote:
            columns.append(run_job(folder, options.runs, CASES, remote))
    print(f"\n### Python functions, at scale {scale:g}\n")
    print("| Query | Spark | unskew | On two executors |\n|---|---|---|---|")
    all_right = True
    for case, results in zip(CASES, zip(*columns, strict=True), strict=True):
        cells = [f"{it['seconds']:.2f} s" if it["rows"] == results[0]["rows"] else "other rows" for it in results]
        all_right &= "other rows" not in cells
        print(f"| {case} | {' | '.join(cells)} |", flush=True)
    print_balance(options.binary, folder)
    return all_right
