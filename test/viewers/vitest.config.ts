import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.ts';

/** Tests that open what a fit writes in real TensorBoard (from conda-forge) and real Chromium (from PATH). */
export default defineConfig({ ...base, test: { ...base.test, include: ['test/viewers/*.test.ts'], exclude: [] } });
