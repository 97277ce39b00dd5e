#!/usr/bin/env bash
# Builds unskew, installs its peers and makes the data under target/benchmark, then runs the benchmark. See --help.
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
work=$target/benchmark
cargo build --release --locked --bin unskew --example tpch_queries

environment() {
  python3 -m venv "$work/$1"
  "$work/$1/bin/pip" install --quiet "${@:2}"
}
environment python --requirement benchmark/requirements.txt
# Sail needs an older PySpark, and TPC-DS's generator an older DuckDB.
environment sail-python pysail==0.7.2 pyspark-client==4.2.0
environment tpcds-python duckdb==2.0.0 duckdb-extension-tpcds==2.0.0
if [[ $* == *spark* || $* == *udf* ]]; then
  "$work/python/bin/pip" install --quiet 'pyspark[connect]==4.3.0'
fi
"$target/release/examples/tpch_queries" "$work/tpch-queries"
"$work/python/bin/python" benchmark/run.py --binary "$target/release/unskew" --work "$work" "$@"
