import { expect, test } from 'vitest';
import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';

const schema = z.strictObject({
  batchSize: z.int().min(1).default(32),
  momentum: z.number().min(0).lt(1).optional(),
  engine: z.enum(['auto', 'compiled']).optional(),
  groups: z.array(z.strictObject({ match: z.string() })).optional(),
});

test('fills in defaults', () => {
  expect(checkOptions('fit', schema, undefined)).toEqual({ batchSize: 32 });
});

test.each([
  [{ batch_size: 8 }, 'fit: unknown option "batch_size". Did you mean "batchSize"?'],
  [{ colour: 8 }, 'The options are batchSize, momentum, engine, groups.'],
  [{ groups: [{ mach: 'a' }] }, 'unknown option "groups[0].mach". Did you mean "match"?'],
  [{ groups: [{}] }, '"groups[0].match" is required: a string.'],
  [{ batchSize: 0.5 }, '"batchSize" must be a whole number, at least 1, but is 0.5.'],
  [{ momentum: 1 }, '"momentum" must be a number, at least 0 and below 1, but is 1.'],
  [{ momentum: Number.NaN }, 'but is NaN'],
  [{ engine: 'compile' }, "Did you mean 'compiled'?"],
])('explains %j', (options, message) => {
  expect(() => checkOptions('fit', schema, options)).toThrow(message);
});
