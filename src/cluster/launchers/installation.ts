import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

/** The folder of this copy of shardfit. */
export function packageFolder(): string {
  return dirname(createRequire(import.meta.url).resolve('shardfit/package.json'));
}

/** The built script that runs an executor. */
export function executorScript(folder = packageFolder()): string {
  return join(folder, 'dist/src/executor/main.js');
}
