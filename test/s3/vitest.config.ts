import { mergeConfig } from 'vitest/config';
import { suite } from '../../vitest.config.ts';

/** Tests against a real S3 server: MinIO, from conda-forge, on loopback. */
export default mergeConfig(suite('s3', ['s3/*']), {
  test: {
    globalSetup: 'test/s3/setup.ts',
    // One for each file, since much of their time is spent in pauses.
    maxWorkers: 3,
  },
});
