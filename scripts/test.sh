#!/usr/bin/env bash
# Runs all tests, after installing what they need.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install_tools.sh
tools=$PWD/target/tools
export PROTOC=$PWD/scripts/protoc PATH=$tools/programs/bin:$tools/node/bin:$PATH

cargo test --workspace --all-features --locked --no-run

# Both suites spend much of their time waiting for servers, so they run side by side.
"$tools/python/bin/pytest" --quiet >target/pytest.log 2>&1 &
pytest=$!
status=0
cargo test --workspace --all-features --locked || status=$?
wait $pytest || status=$?
cat target/pytest.log
exit $status
