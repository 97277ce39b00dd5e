#!/usr/bin/env bash
# Usage: cluster.sh start|stop SCHEDULER_HOST EXECUTOR_HOST...
#
# Starts or stops a cluster with mutual TLS, over ssh. What runs already is left alone, so `start` also brings back an
# executor that has died. These variables may be set; the paths are those on each host:
#
#   UNSKEW          the program                                unskew
#   TLS_DIR         has ca.pem, HOST.pem and HOST.key          /etc/unskew
#   STATE_DIR       gets the logs and the processes' ids       ~/.unskew
#   PORT            the scheduler's; executors take the next   50050
#   EXECUTOR_FLAGS  such as "--work-dir /mnt/scratch"
#   SSH             is called with a host and a command        ssh
set -euo pipefail
if [[ $# -lt 3 || ! $1 =~ ^(start|stop)$ ]]; then
  echo "usage: $0 start|stop SCHEDULER_HOST EXECUTOR_HOST..." >&2
  exit 2
fi
action=$1
scheduler=$2
shift 2
tls_dir=${TLS_DIR:-/etc/unskew}
port=${PORT:-50050}

# This function and the next two run on the hosts. After a reboot, an old id may be another program's.
is_running() {
  [ -e "$1.pid" ] && [[ $(ps -ww -o args= -p "$(cat "$1.pid")") == *" ${1##*/} --bind="* ]]
}

start_role() {
  local role=$1 state=${2:-$HOME/.unskew}/$1 program=$3
  shift 3
  if is_running "$state"; then return; fi
  mkdir -p "${state%/*}"
  if [ -e "$state.log" ]; then mv "$state.log" "$state.log.old"; fi
  : >"$state.log"
  nohup "$program" "$role" "$@" </dev/null >>"$state.log" 2>&1 &
  echo $! >"$state.pid"
  # Above the level `info` neither line is logged. A server that cannot start has given up within 15 seconds.
  local deadline=$((SECONDS + 20))
  until grep -q -e 'scheduler is listening' -e 'joined the scheduler' "$state.log" || ((SECONDS > deadline)); do
    if ! kill -0 $! 2>/dev/null; then
      cat "$state.log" >&2
      return 1
    fi
    sleep 0.1
  done
}

stop_role() {
  local state=${2:-$HOME/.unskew}/$1
  if is_running "$state"; then kill "$(cat "$state.pid")"; fi
  while is_running "$state"; do sleep 0.1; done
}

# Arguments are quoted into the script that the host reads, so no shell on the way interprets them.
on() {
  local host=$1
  shift
  { declare -f is_running start_role stop_role && printf '%q ' "$@"; } | "${SSH:-ssh}" "$host" bash
}

start() {
  local host=$1 role=$2 own_port=$3
  shift 3
  on "$host" start_role "$role" "${STATE_DIR:-}" "${UNSKEW:-unskew}" "--bind=0.0.0.0:$own_port" \
    "--tls-cert=$tls_dir/$host.pem" "--tls-key=$tls_dir/$host.key" "--tls-ca=$tls_dir/ca.pem" "$@"
}

# One host that is down must not keep the others from starting or stopping.
status=0
failed() {
  echo "could not $action the $1 on $2" >&2
  status=1
}

if [ "$action" = start ]; then
  start "$scheduler" scheduler "$port" || { failed scheduler "$scheduler" && exit 1; }
  for host in "$@"; do
    # shellcheck disable=SC2086  # The flags are split into words.
    start "$host" executor $((port + 1)) "--scheduler=https://$scheduler:$port" "--advertise=$host" ${EXECUTOR_FLAGS:-} ||
      failed executor "$host"
  done
else
  for host in "$@"; do
    on "$host" stop_role executor "${STATE_DIR:-}" || failed executor "$host"
  done
  on "$scheduler" stop_role scheduler "${STATE_DIR:-}" || failed scheduler "$scheduler"
fi
exit $status
