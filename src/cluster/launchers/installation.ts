import { createRequire } from 'node:module';

/** The built script that runs an executor. */
export function executorScript(): string {
  return createRequire(import.meta.url).resolve('#dist/src/executor/main.js');
}
