#!/usr/bin/env bash
# Runs the cluster manager tests in namespaces of their own, so that the daemons see no network and cannot outlive the run.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ -z "${SHARDFIT_MANAGER_SANDBOX:-}" ]; then
  [ "$(id -u)" = 0 ] || { echo 'The cluster manager tests make network namespaces, and so must run as root.' >&2; exit 1; }
  SHARDFIT_MANAGER_SANDBOX=1 exec unshare --net --uts --pid --mount-proc --kill-child test/managers/run.sh "$@"
fi

hostname localhost
ip link set lo up
# Slurm resolves no name at all while 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs tmpfs /run
npx vitest run --config test/managers/vitest.config.ts "$@"
