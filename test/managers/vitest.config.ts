import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

if (!process.env.SHARDFIT_MANAGER_SANDBOX) throw new Error('Run these tests with: npm run test:managers');

export default defineConfig({
  resolve: { alias: { shardfit: fileURLToPath(new URL('../../src/index.ts', import.meta.url)) } },
  test: { include: ['test/managers/*.test.ts'], fileParallelism: false, testTimeout: 300_000, hookTimeout: 300_000 },
});
