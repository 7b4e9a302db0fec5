/** Ends an executor whatever its other threads are doing. */
import { createRequire } from 'node:module';

/** Calls `_exit`, and returns only if the C library is unavailable. koffi is loaded late to keep startup fast. */
export function exitAtOnce(code: number): void {
  try {
    const koffi: typeof import('koffi').default = createRequire(import.meta.url)('koffi');
    koffi.load(process.platform === 'win32' ? 'ucrtbase.dll' : null).func('void _exit(int)')(code);
  } catch {
    // The caller falls back on its own way to exit.
  }
}

/**
 * `process.exit` alone stops the watchdog, and then waits for all work on Node's thread pool, where a DuckDB query or a
 * user's native call could run for hours. `exitAtOnce` is the last listener, so the others still clean up.
 */
export function exit(code: number, message?: string): never {
  if (message) console.error(`shardfit executor (pid ${process.pid}): ${message}`);
  process.once('exit', exitAtOnce);
  process.exit(code);
}
