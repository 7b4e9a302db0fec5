import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

export default defineConfig({
  resolve: { alias: { shardfit: fileURLToPath(new URL('src/index.ts', import.meta.url)) } },
  test: {
    include: ['test/**/*.test.ts'],
    // These need more than `npm ci`, and have commands of their own.
    exclude: [
      '**/node_modules/**',
      'test/install/**',
      'test/interop/**',
      'test/managers/**',
      'test/viewers/**',
      'test/s3/**',
    ],
    // Tests spend much of their time waiting for processes to start, so no core is kept back for the runner.
    maxWorkers: '100%',
    // A guard against a hang, not a measure of speed.
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
