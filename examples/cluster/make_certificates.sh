#!/usr/bin/env bash
# Usage: make_certificates.sh DIR HOST...
#
# Writes HOST.pem and HOST.key for each host, by its name or IP address. They are valid for a year, and signed by the
# authority ca.pem, which is made on the first run. Whoever has ca.key can join the cluster, so keep it off the machines.
set -euo pipefail
if [ $# -lt 2 ]; then
  echo "usage: $0 DIR HOST..." >&2
  exit 2
fi
umask 077
mkdir -p -- "$1"
cd -- "$1"
shift

new_key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)

# OpenSSL chatters on standard error even when all is well.
quietly() {
  local said
  said=$("$@" 2>&1) || { echo "$said" >&2 && return 1; }
}

if [ ! -e ca.pem ]; then
  quietly openssl req -x509 "${new_key[@]}" -days 3650 -subj '/CN=unskew authority' \
    -addext keyUsage=critical,keyCertSign -keyout ca.key -out ca.pem
fi

for host in "$@"; do
  if [[ ! $host =~ ^[A-Za-z0-9:][A-Za-z0-9.:_-]*$ || $host == ca ]]; then
    echo "$host cannot be a host's name" >&2
    exit 2
  fi
  if [[ $host =~ ^[0-9.]+$ || $host == *:* ]]; then name=IP:$host; else name=DNS:$host; fi
  quietly openssl req -new "${new_key[@]}" -subj /CN=unskew -keyout "$host.key" -out "$host.csr"
  # Each member of a cluster is both a server and a client.
  printf '%s\n' "subjectAltName=$name" extendedKeyUsage=serverAuth,clientAuth authorityKeyIdentifier=keyid >"$host.ext"
  quietly openssl x509 -req -in "$host.csr" -extfile "$host.ext" -CA ca.pem -CAkey ca.key \
    -set_serial "0x$(openssl rand -hex 16)" -days 365 -out "$host.pem"
  rm "$host.csr" "$host.ext"
done
