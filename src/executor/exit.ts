/** Ends an executor whatever its other threads are doing. */
import { createRequire } from 'node:module';

/** Returns only where the C library cannot be called. It is loaded this late so that it adds nothing to a start. */
export function exitAtOnce(code: number): void {
  try {
    const koffi: typeof import('koffi').default = createRequire(import.meta.url)('koffi');
    koffi.load(process.platform === 'win32' ? 'ucrtbase.dll' : null).func('void _exit(int)')(code);
  } catch {
    // The caller's own way to end is all there is.
  }
}

/**
 * `process.exit` alone stops the watchdog, and then waits for all work on Node's thread pool. A query of DuckDB's, or
 * a user's native call, could go on there for hours. As the last listener, this still lets the others clean up.
 */
export function exit(code: number, message?: string): never {
  if (message) console.error(`shardfit executor (pid ${process.pid}): ${message}`);
  process.once('exit', exitAtOnce);
  process.exit(code);
}
