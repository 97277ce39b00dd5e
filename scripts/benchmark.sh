#!/usr/bin/env bash
# Builds unskew, installs its peers and makes the data under target/benchmark, then runs the benchmark. See --help.
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
work=$target/benchmark
cargo build --release --locked
python3 -m venv "$work/python"
"$work/python/bin/pip" install --quiet --requirement benchmark/requirements.txt
if [[ $* == *spark* ]]; then
  "$work/python/bin/pip" install --quiet pyspark==4.3.0
fi
if [[ $* == *tpch* ]]; then
  cargo run --quiet --locked --example tpch_queries -- "$work/tpch-queries"
fi
"$work/python/bin/python" benchmark/run.py --binary "$target/release/unskew" --work "$work" "$@"
