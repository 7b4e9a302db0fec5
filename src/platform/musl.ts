import { readFileSync } from 'node:fs';

function runsOnMusl(): boolean {
  try {
    return readFileSync('/proc/self/maps', 'utf8').includes('/ld-musl-');
  } catch {
    return false;
  }
}

/** Rethrows a failed import of ONNX Runtime, with a clearer message on musl, whose loader names only what it misses. */
export function explainOnnxFailure(cause: unknown): never {
  if (!runsOnMusl()) throw cause;
  throw new Error(
    'ONNX Runtime needs glibc, and this system has musl, as Alpine does. Use an image such as node:22-slim.',
    { cause },
  );
}
