/** Products that skip the zeros which a ReLU leaves. */
import { expect, test } from 'vitest';
import { nativeBackend } from '../../../src/backends/native/backend.ts';
import { chain, dense } from '../../compiler/models.ts';
import { expectSameAsTfjs } from '../../compiler/oracle.ts';
import { guardedArray, guardedScratch } from './guards.ts';
import { processors } from './processors.ts';

const [avx2] = processors;
const targets = [1, 2, 3].flatMap((threads) =>
  [{}, { allocate: guardedScratch, allocateArray: guardedArray }].map((memory) => ({
    name: `${threads} threads${memory.allocate ? ' between guard pages' : ''}`,
    threads,
    backend: () => nativeBackend(avx2, memory),
  })),
);

test.each([
  ['odd widths and several chunks of rows', [131, 197, 163], [1, 2, 67, 290]],
  ["gradients from all threads' rows", [300, 320, 257], [2, 199]],
])('match tfjs with %s', async (_, [inputs, ...widths], rowCounts) => {
  const model = chain([inputs], ...widths.map((units) => dense(units, { activation: 'relu' })), dense(3));
  const { program } = await expectSameAsTfjs({ model, targets }, { rowCounts });
  for (const threads of [1, 2, 3]) {
    const kernels = await nativeBackend(avx2).describe(program, { threads, maxRows: rowCounts.at(-1) });
    // The second layer's three products, and the gradient of the first one's kernel.
    expect(kernels.match(/without zeros/g)).toHaveLength(4);
  }
});
