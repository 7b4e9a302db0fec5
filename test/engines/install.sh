#!/usr/bin/env bash
# Installs Spark and Kubernetes from conda-forge, and unpacks Debian's Slurm, all into .cache/engines.
set -euo pipefail
engines="$(cd "$(dirname "$0")/../.." && pwd)/.cache/engines"
mkdir -p "$engines"

for program in micromamba apt-get ip openssl; do
  command -v "$program" >/dev/null || { echo "The engine tests need $program." >&2; exit 1; }
done

conda_environment() {
  local folder="$engines/$1"
  shift
  [ -e "$folder/installed" ] && return
  rm -rf "$folder"
  micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"
  touch "$folder/installed"
}

java=()
command -v java >/dev/null || java=(openjdk=17)
conda_environment spark pyspark=4 python=3.11 "${java[@]}"
conda_environment kubernetes kubernetes-server kubernetes-client etcd

# Unpacked, since installing would start system services.
if [ ! -e "$engines/slurm/installed" ]; then
  mkdir -p "$engines/slurm/archives/partial"
  apt-get update -qq
  apt-get install -qq --download-only --reinstall --no-install-recommends -o "Dir::Cache::archives=$engines/slurm/archives" \
    slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge
  for archive in "$engines"/slurm/archives/*.deb; do dpkg-deb --extract "$archive" "$engines/slurm"; done
  touch "$engines/slurm/installed"
fi
