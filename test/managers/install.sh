#!/usr/bin/env bash
# Installs Spark and Kubernetes from conda-forge, and unpacks Debian's Slurm, all into .cache/managers.
set -euo pipefail
managers="$(cd "$(dirname "$0")/../.." && pwd)/.cache/managers"
mkdir -p "$managers"

for program in micromamba apt-get ip openssl; do
  command -v "$program" >/dev/null || { echo "The cluster manager tests need $program." >&2; exit 1; }
done

conda_environment() {
  local folder="$managers/$1"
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
if [ ! -e "$managers/slurm/installed" ]; then
  mkdir -p "$managers/slurm/archives/partial"
  apt-get update -qq
  apt-get install -qq --download-only --reinstall --no-install-recommends -o "Dir::Cache::archives=$managers/slurm/archives" \
    slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge
  for archive in "$managers"/slurm/archives/*.deb; do dpkg-deb --extract "$archive" "$managers/slurm"; done
  touch "$managers/slurm/installed"
fi
