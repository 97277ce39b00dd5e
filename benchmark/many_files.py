"""Times `count(*), sum(c)` over growing numbers of small Parquet files, on unskew and on DuckDB."""

import argparse
import sys
import tempfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
from engines import run_peer, run_unskew, same_rows

ROWS_PER_FILE = 100


def prepare(work: Path, files: int) -> Path:
    folder = work / f"files-{files}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            table = Path(scratch) / "data" / "t"
            table.mkdir(parents=True)
            for file in range(files):
                ids = range(file * ROWS_PER_FILE, (file + 1) * ROWS_PER_FILE)
                columns = {"id": ids, "c": [id % 97 for id in ids], "note": [f"note {id}" for id in ids]}
                pyarrow.parquet.write_table(pyarrow.table(columns), table / f"part-{file:06}.parquet")
            table.parent.rename(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="where the data is kept")
    parser.add_argument("--files", type=int, nargs="+", default=[5_000, 10_000, 20_000])
    parser.add_argument("--runs", type=int, default=3, help="take the fastest of this many")
    options = parser.parse_args()

    options.work.mkdir(parents=True, exist_ok=True)
    query = options.work / "many-files.sql"
    query.write_text("SELECT count(*), sum(c) FROM t")
    print("| Files | duckdb | unskew |\n|---|---|---|")
    for files in options.files:
        folder = prepare(options.work, files)
        theirs = [run_peer(Path(sys.executable), "duckdb", folder, query) for _ in range(options.runs)]
        ours = [run_unskew(options.binary, folder, query) for _ in range(options.runs)]
        if not same_rows(ours[0].rows, theirs[0].rows):
            sys.exit(f"unskew gave {ours[0].rows}, and DuckDB {theirs[0].rows}")
        best = (min(results, key=lambda result: result.seconds) for results in [theirs, ours])
        cells = " | ".join(f"{result.seconds:.2f} s, {result.peak_mib} MiB" for result in best)
        print(f"| {files:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
