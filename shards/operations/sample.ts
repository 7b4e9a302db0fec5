import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import { withCommas } from '../../src/wording/numbers.ts';
import { tableBytes } from '../arrow/table.ts';
import { takeRows } from '../arrow/take.ts';
import type { Lineage } from '../core/lineage.ts';
import { checkMemory } from '../core/memory-limit.ts';
import { offsetsOf } from '../core/partitioning.ts';
import { seedOption, uniformSource } from '../core/random.ts';
import { builder } from '../core/remote.ts';
import { randomSplit } from './split.ts';

export interface SampleOptions {
  readonly seed?: number;
  /** Lets a row be drawn more than once, and `fraction` exceed 1. The number of rows is then approximate. */
  readonly replace?: boolean;
}

const MAX_COPIES = 100;
const INDEX_BYTES = 4;

const sampleOptions = z.strictObject({ seed: seedOption, replace: z.boolean().default(false) });

/** Repeats each row a Poisson-distributed number of times, seeded by its global index. */
export const resamplePartition = builder<{ seed: number; first: number; mean: number }>(
  'resamplePartition',
  ([table], { seed, first, mean }) => {
    const rowBytes = INDEX_BYTES + tableBytes(table) / Math.max(1, table.numRows);
    const expected = table.numRows * mean;
    const advice = 'Repartition the data into more partitions first, or take a smaller fraction.';
    checkMemory(expected * rowBytes, `sample: about ${withCommas(expected)} rows in this partition`, advice);
    const uniform = uniformSource(seed);
    const copies = new Uint32Array(table.numRows).map((_, row) => {
      let [chance, drawn] = [Math.exp(-mean), 0];
      for (let left = uniform(first + row) - chance; left > 0 && chance > 0; left -= chance) chance *= mean / ++drawn;
      return drawn;
    });
    // A typed array, because a plain array that outgrows V8's heap kills the process.
    const rows = new Uint32Array(copies.reduce((sum, each) => sum + each, 0));
    for (let row = 0, at = 0; row < copies.length; at += copies[row++]) rows.fill(row, at, at + copies[row]);
    return takeRows(table, rows);
  },
);

export async function sample(source: Lineage, fraction: number, options?: SampleOptions): Promise<Lineage> {
  const { seed, replace } = checkOptions('sample', sampleOptions, options);
  const fractions = z.number().min(0);
  checkOptions('sample', z.strictObject({ fraction: fractions.max(replace ? MAX_COPIES : 1) }), { fraction });
  if (!replace) return (await randomSplit(source, [fraction, 1 - fraction], { seed }, 1))[0];
  const offsets = offsetsOf(source.sizes);
  return source.derive(resamplePartition.on(source.driver, (p) => ({ seed, first: offsets[p], mean: fraction })));
}
