#!/usr/bin/env bash
# Installs the package for Linux on arm64 and runs the example there, with Debian's Node under emulation.
set -euo pipefail
root="$(cd "$(dirname "$0")/../.." && pwd)"
debian="$root/.cache/arm64/debian"

for program in qemu-aarch64 mmdebstrap; do
  command -v "$program" >/dev/null || { echo "This test needs Debian's packages qemu-user and mmdebstrap." >&2; exit 1; }
done

if [ ! -e "$debian/lib" ]; then
  rm -rf "$debian"
  mkdir -p "$debian"
  mmdebstrap --quiet --variant=extract --architectures=arm64 --include=nodejs trixie "$debian"
  # qemu looks for every path here first, so the host's own /tmp and /dev would be hidden.
  rm -rf "${debian:?}"/{tmp,dev,var}
  ln -s usr/lib "$debian/lib"
fi

project="$(mktemp -d)"
trap 'rm -rf "$project"' EXIT
cd "$project"
echo '{ "type": "module" }' >package.json
npm install --silent --ignore-scripts --os=linux --cpu=arm64 --libc=glibc \
  "./$(npm pack --silent --ignore-scripts "$root" | tail -n 1)"

# The host cannot start an arm64 program by itself, so executors must start through this script too.
cat >node <<SCRIPT
#!/bin/sh
exec qemu-aarch64 -L '$debian' '$debian/usr/bin/node' --require '$project/exec-path.cjs' "\$@"
SCRIPT
chmod +x node
echo "process.execPath = __dirname + '/node';" >exec-path.cjs

{ cat "$root/docs/examples/diamonds.mjs"; echo 'await estimator.explain();'; } >diamonds.mjs
./node diamonds.mjs "$root/node_modules/@observablehq/sample-datasets/diamonds.csv" | tee output
grep -q '^Back end: .*linux on arm64' output
awk '$1 == "accuracy" && $2 > 0.73 { found = 1 } END { exit !found }' output
echo 'The example works on Linux arm64.'
