"""Times a query on two executors of which one is frozen, slow or killed, against the healthy one alone."""

import argparse
import json
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from engines import HERE, Result, run_unskew, same_rows
from servers import Process, cluster
from suites import prepare

MOST_EXTRA_SECONDS = 15
THROTTLE_SECONDS = 1.0

# Strikes an executor, and keeps at it until the event is set.
Fault = Callable[[Process, threading.Event], None]


def freeze(executor: Process, _: threading.Event) -> None:
    executor.send_signal(signal.SIGSTOP)


def throttle(executor: Process, is_over: threading.Event) -> None:
    executor.send_signal(signal.SIGSTOP)
    while not is_over.wait(0.99 * THROTTLE_SECONDS):
        executor.send_signal(signal.SIGCONT)
        time.sleep(0.01 * THROTTLE_SECONDS)
        executor.send_signal(signal.SIGSTOP)


def kill(executor: Process, _: threading.Event) -> None:
    executor.kill()


FAULTS: dict[str, Fault] = {"frozen": freeze, "at 1% of its speed": throttle, "killed": kill}


def run_with_fault(options: argparse.Namespace, folder: Path, fault: Fault, delay: float) -> tuple[Result, int]:
    """Also gives how many tasks ran again."""
    profile = options.work / "slow-executor.json"
    with cluster(options.binary, options.work, 2) as (url, victim):
        is_over = threading.Event()
        saboteur = threading.Timer(delay, fault, [victim, is_over])
        saboteur.start()
        try:
            result = run_unskew(options.binary, folder, options.query, "--cluster", url, "--profile", str(profile))
        finally:
            is_over.set()
            saboteur.join()
    decisions = [decision for stage in json.loads(profile.read_text())["stages"] for decision in stage["decisions"]]
    return result, sum(int(decision["reason"].split()[0]) for decision in decisions if decision["rule"] == "run_again")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="where the data is kept")
    parser.add_argument("--query", type=Path, default=HERE / "queries" / "hot_join.sql")
    parser.add_argument("--scale", type=float, default=1.0, help="1 is 20 million transactions")
    options = parser.parse_args()

    options.work.mkdir(parents=True, exist_ok=True)
    folder, _ = prepare("skew", options.work, options.scale, hot=1.0, seed=0)
    with cluster(options.binary, options.work, 1) as (url, _):
        alone = run_unskew(options.binary, folder, options.query, "--cluster", url)
    print("| The second executor is | From | Time | Against the first alone | Tasks run again |\n|---|---|---|---|---|")
    print(f"| absent | | {alone.seconds:.1f} s | | |")
    all_met = True
    for name, fault in FAULTS.items():
        for delay in [0, alone.seconds / 4]:
            result, reruns = run_with_fault(options, folder, fault, delay)
            extra = result.seconds - alone.seconds
            is_right = same_rows(result.rows, alone.rows)
            verdict = f"{extra:+.1f} s" if is_right else "WRONG"
            print(f"| {name} | {delay:.1f} s | {result.seconds:.1f} s | {verdict} | {reruns} |", flush=True)
            # A fault from the start may be noticed before the executor has been given a task.
            all_met &= is_right and extra <= MOST_EXTRA_SECONDS and (reruns > 0 or delay == 0)
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()
