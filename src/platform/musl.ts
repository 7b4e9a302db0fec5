import { readFileSync } from 'node:fs';

function runsOnMusl(): boolean {
  try {
    return readFileSync('/proc/self/maps', 'utf8').includes('/ld-musl-');
  } catch {
    return false;
  }
}

/** For an import of ONNX Runtime that has failed. On musl, the loader names only a file or a symbol that it misses. */
export function explainOnnxFailure(cause: unknown): never {
  if (!runsOnMusl()) throw cause;
  throw new Error(
    'ONNX Runtime needs glibc, and this system has musl, as Alpine does. Use an image such as node:22-slim.',
    { cause },
  );
}
