#!/usr/bin/env bash
# Installs what the tests need under target/tools: protoc, PySpark with Java, its client alone, servers for S3 and
# Azure, Chromium, and the tools for certificates and network namespaces.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=target/tools
if ! cmp -s scripts/requirements.txt $tools/requirements.txt; then
  python3 -m venv $tools/python $tools/client
  $tools/python/bin/pip install --quiet --requirement scripts/requirements.txt
  $tools/client/bin/pip install --quiet --constraint scripts/requirements.txt \
    "$(sed -n 's/^pyspark==/pyspark-client==/p' scripts/requirements.txt)"
  $tools/python/bin/python scripts/install_programs.py $tools/programs seaweedfs $(command -v java >/dev/null || echo openjdk=21)
  cp scripts/requirements.txt $tools/requirements.txt
fi

if [ ! -x $tools/azurite/node_modules/.bin/azurite-blob ]; then
  command -v npm >/dev/null || $tools/python/bin/python scripts/install_programs.py $tools/node nodejs
  PATH=$PWD/$tools/node/bin:$PATH npm install --prefix $tools/azurite --silent --ignore-scripts --no-audit --no-fund azurite@3.35.0
fi

if ! command -v chromium >/dev/null; then
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq chromium >/dev/null
  else
    $tools/python/bin/playwright install --only-shell chromium
  fi
fi

if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null && ! hash ip ss nsenter openssl ps 2>/dev/null; then
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq iproute2 openssl procps util-linux >/dev/null
fi
