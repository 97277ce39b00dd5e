#!/usr/bin/env bash
# Runs all tests, after installing what they need under target/tools. Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$PWD/target/tools
if ! cmp -s scripts/requirements.txt "$tools/requirements.txt"; then
  python3 -m venv "$tools/python"
  "$tools/python/bin/pip" install --quiet --requirement scripts/requirements.txt
  "$tools/python/bin/python" scripts/install_s3_server.py "$tools/s3"
  cp scripts/requirements.txt "$tools/requirements.txt"
fi

UNSKEW_TEST_SEAWEEDFS=$tools/s3/bin/weed cargo test --workspace --locked "$@"
