"""Runs one query on one engine in a new process, and compares answers."""

import csv
import json
import math
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent


@dataclass
class Result:
    rows: list[list[str]]
    seconds: float
    peak_mib: int


class Unanswered(Exception):
    """The engine failed, or took too long."""


def launch(command: list[str | Path], patience: float) -> tuple[str, float, int]:
    metered: list[str | Path] = [sys.executable, HERE / "meter.py", str(patience), *command]
    done = subprocess.run(metered, capture_output=True, text=True, check=False)
    output, _, figures = done.stdout.rpartition("\n")
    seconds, peak = figures.split()
    if float(seconds) >= patience:
        raise Unanswered(f"over {patience:.0f} s")
    if done.returncode:
        print(" ".join(map(str, command)), done.stderr[-500:], sep="\n", file=sys.stderr)
        raise Unanswered("failed")
    return output, float(seconds), int(peak)


def run_peer(python: Path, engine: str, folder: Path, query: Path, patience: float = math.inf) -> Result:
    output, _, peak = launch([python, HERE / "peers.py", engine, folder, query], patience)
    return Result(peak_mib=peak, **json.loads(output.splitlines()[-1]))


def run_unskew(binary: Path, folder: Path, query: Path, *flags: str, patience: float = math.inf) -> Result:
    command: list[str | Path] = [binary, "sql", "--data", folder, "--file", query, "--format", "csv", *flags]
    output, seconds, peak = launch(command, patience)
    return Result([row or [""] for row in csv.reader(output.splitlines())][1:], seconds, peak)


def same_cell(a: str, b: str) -> bool:
    """Whole numbers must be equal. Spark's dialect rounds a decimal quotient where others give a double."""
    if a == b or "." not in a + b:
        return a == b
    decimals = [len(match[1]) for cell in (a, b) if (match := re.fullmatch(r"-?\d+\.(\d\d+)", cell))]
    try:
        return math.isclose(float(a), float(b), rel_tol=1e-11, abs_tol=1.01 * 10.0 ** -min(decimals, default=6))
    except ValueError:
        return False


def same_rows(found: list[list[str]], expected: list[list[str]]) -> bool:
    def same_row(a: list[str], b: list[str]) -> bool:
        return len(a) == len(b) and all(map(same_cell, a, b))

    # Sorted alike, a row's partner is nearly always the first that is left.
    left = sorted(expected, reverse=True)
    for row in sorted(found):
        partner = next((at for at in reversed(range(len(left))) if same_row(row, left[at])), None)
        if partner is None:
            return False
        del left[partner]
    return not left
