"""Times a scan of a Delta and an Iceberg table against one of the same files, and a MERGE against deltalake's."""

import argparse
import json
import math
import shutil
import sys
import tempfile
from pathlib import Path

import deltalake
from engines import launch
from projection import even_seconds, projected_seconds

FORMATS = ["delta", "iceberg"]
SLOTS = [24, 32, 100]
# Of the table's rows and of the source's, 40% lie in one of 61 partitions.
ROWS = """SELECT id, int(if(pmod(hash(id), 100) < 40, 0, pmod(hash(id), 100) - 39)) AS day,
          pmod(hash(id, 1), 1000000) AS customer, pmod(hash(id, {seed}), 100000) / 100 AS amount,
          'note ' || pmod(hash(id, 3), 5000) AS note FROM ({ids})"""
MERGE = "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
SCAN = "SELECT count(*), sum(id), sum(customer), sum(bigint(round(amount * 100))), max(note) FROM t"
THEIR_MERGE = """
import sys, time, deltalake, pyarrow.parquet
start = time.perf_counter()
source = pyarrow.parquet.read_table(sys.argv[2])
merge = deltalake.DeltaTable(sys.argv[1]).merge(source, "t.id = s.id", source_alias="s", target_alias="t")
merge.when_matched_update_all().when_not_matched_insert_all().execute()
print(time.perf_counter() - start)
"""


class Bench:
    def __init__(self, binary: Path, folder: Path, runs: int) -> None:
        self.binary, self.folder, self.runs = binary, folder, runs
        self.source = folder / "source.parquet"

    def sql(self, statement: str, *flags: str) -> tuple[str, float, int]:
        return launch([self.binary, "sql", "--format=csv", statement, *flags], math.inf)

    def make(self, rows: int) -> None:
        table = ROWS.format(seed=2, ids=f"FROM range({rows})")
        for name in FORMATS:
            self.sql(f"CREATE TABLE {name}.`{self.folder / name}` PARTITIONED BY (day) AS {table}")
        # Three quarters of the source update rows in every file, and the rest are new.
        ids = f"SELECT id * 40 div 3 AS id FROM range({rows // 10})"
        self.sql(ROWS.format(seed=4, ids=ids), f"--output={self.source}")

    def copy(self, name: str, *left_out: str) -> Path:
        copy = self.folder / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        return shutil.copytree(self.folder / name, copy, ignore=shutil.ignore_patterns(*left_out))

    def scan(self, name: str) -> str:
        plain = self.copy(name, "_delta_log", "metadata")
        paths = [self.folder / name, plain if name == "delta" else plain / "data"]
        flags = [f"--table=t={paths[0]}"], [f"--table=t={paths[1]}"]
        runs = [[self.sql(SCAN, *table) for table in flags] for _ in range(6 * self.runs)]
        if len({answer for pair in runs for answer, _, _ in pair}) > 1:
            sys.exit(f"the {name} table and its files have other rows")
        logged, bare = (min(seconds for _, seconds, _ in times) for times in zip(*runs, strict=True))
        return f"{logged:.3f} s | {bare:.3f} s"

    def their_merge(self) -> tuple[str, float, int]:
        table = self.copy("delta")
        seconds, _, peak = launch([sys.executable, "-c", THEIR_MERGE, table, self.source], math.inf)
        return self.sql(SCAN, f"--table=t={table}")[0], float(seconds), peak

    def merge(self, name: str, expected: str, *flags: str) -> tuple[float, int]:
        table = f"--table=t={self.copy(name)}"
        _, seconds, peak = self.sql(MERGE, table, f"--table=s={self.source}", *flags)
        if self.sql(SCAN, table)[0] != expected:
            sys.exit(f"the MERGE into {name} left other rows than deltalake's")
        return seconds, peak

    def balance(self, name: str, expected: str) -> str:
        profile = self.folder / "profile.json"
        self.merge(name, expected, f"--profile={profile}")
        usual = even_seconds(json.loads(profile.read_text())["stages"], 1)
        cells = []
        for slots in SLOTS:
            self.merge(name, expected, f"--profile={profile}", f"--conf=unskew.slots={slots}")
            stages = json.loads(profile.read_text())["stages"]
            projected, even = projected_seconds(stages, slots), even_seconds(stages, slots)
            cells.append(f"{projected:.3f} s, even {even:.3f} s, {even * slots / usual:.1f}x the work")
        return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="where the data lies meanwhile")
    parser.add_argument("--rows", type=int, default=20_000_000, help="the source has a tenth of them")
    parser.add_argument("--runs", type=int, default=2, help="take the fastest of this many")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        bench = Bench(options.binary, Path(folder).absolute(), options.runs)
        bench.make(options.rows)
        expected, seconds, peak = min((bench.their_merge() for _ in range(options.runs)), key=lambda run: run[1])
        print(f"deltalake {deltalake.__version__} merges in {seconds:.2f} s, {peak} MiB\n")
        titles = ["Format", "Scan", "Scan of its files", "MERGE", *(f"On {slots} slots, projected" for slots in SLOTS)]
        print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
        for name in FORMATS:
            seconds, peak = min(bench.merge(name, expected) for _ in range(options.runs))
            print(f"| {name} | {bench.scan(name)} | {seconds:.2f} s, {peak} MiB | {bench.balance(name, expected)} |")


if __name__ == "__main__":
    main()
