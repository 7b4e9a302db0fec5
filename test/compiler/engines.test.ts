import { describe, test } from 'vitest';
import { lenet, mlp, ncf } from './models.ts';
import { expectSameAsTfjs } from './oracle.ts';

const losses = ['sparseCategoricalCrossentropy'];

describe.each(['compiled', 'tfjs'] as const)('the %s engine', (engine) => {
  test.each(Object.entries({ mlp, ncf, lenet }))('matches plain tfjs on %s', async (_, build) => {
    await expectSameAsTfjs({ model: build(), losses, engine });
  });
});
