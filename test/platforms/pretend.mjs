// Preloaded into a driver and its executors, to make shardfit take this system for the one that PRETEND names.
// Other packages are told the truth, since they must still find their libraries for this one.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const [platform, arch, libc] = process.env.PRETEND.split('-');
const OURS = new URL('../../dist/', import.meta.url).href;

function isAskedByShardfit() {
  const frames = new Error().stack.split('\n').slice(1);
  return frames.find((frame) => !frame.includes(import.meta.url))?.includes(OURS);
}

for (const [name, value] of Object.entries({ platform, arch })) {
  const truth = process[name];
  Object.defineProperty(process, name, { get: () => (isAskedByShardfit() ? value : truth) });
}

if (platform !== 'linux') {
  const withoutProc =
    (call) =>
    (path, ...more) =>
      call(String(path).startsWith('/proc/') && isAskedByShardfit() ? '/absent' : path, ...more);
  fs.readFileSync = withoutProc(fs.readFileSync);
  for (const name of ['readFile', 'readlink']) fs.promises[name] = withoutProc(fs.promises[name]);
}

if (libc === 'musl') {
  // Of the native packages, only ONNX Runtime has no build for musl. The words are those of musl's loader.
  const { dlopen } = process;
  process.dlopen = (module, path, ...more) => {
    if (!path.includes('onnxruntime')) return dlopen(module, path, ...more);
    throw new Error('Error loading shared library ld-linux-x86-64.so.2: No such file or directory');
  };
  const { readFileSync } = fs;
  fs.readFileSync = (path, ...more) =>
    path === '/proc/self/maps' && isAskedByShardfit()
      ? '7f00-7f14 r-xp 00014000 00:2f 25 /lib/ld-musl-x86_64.so.1\n'
      : readFileSync(path, ...more);
}
syncBuiltinESMExports();
