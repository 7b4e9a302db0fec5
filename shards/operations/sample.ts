import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import { takeRows } from '../arrow/take.ts';
import type { Lineage } from '../core/lineage.ts';
import { offsetsOf } from '../core/partitioning.ts';
import { seedOption, uniformSource } from '../core/random.ts';
import { builder } from '../core/remote.ts';
import { randomSplit } from './split.ts';

export interface SampleOptions {
  readonly seed?: number;
  /** Lets a row be drawn more than once, and `fraction` pass 1. The number of rows is then only about right. */
  readonly replace?: boolean;
}

const MOST_COPIES = 100;

const sampleOptions = z.strictObject({ seed: seedOption, replace: z.boolean().default(false) });

/** Each row is repeated a Poisson number of times, drawn from its place in the whole. */
export const resamplePartition = builder<{ seed: number; first: number; mean: number }>(
  'resamplePartition',
  ([table], { seed, first, mean }) => {
    const uniform = uniformSource(seed);
    const rows: number[] = [];
    for (let row = 0; row < table.numRows; row++) {
      let chance = Math.exp(-mean);
      for (let left = uniform(first + row) - chance, copies = 1; left > 0 && chance > 0; left -= chance) {
        rows.push(row);
        chance *= mean / copies++;
      }
    }
    return takeRows(table, Uint32Array.from(rows));
  },
);

export async function sample(source: Lineage, fraction: number, options?: SampleOptions): Promise<Lineage> {
  const { seed, replace } = checkOptions('sample', sampleOptions, options);
  const fractions = z.number().min(0);
  checkOptions('sample', z.strictObject({ fraction: fractions.max(replace ? MOST_COPIES : 1) }), { fraction });
  if (!replace) return (await randomSplit(source, [fraction, 1 - fraction], { seed }, 1))[0];
  const offsets = offsetsOf(source.sizes);
  return source.derive(resamplePartition.on(source.driver, (p) => ({ seed, first: offsets[p], mean: fraction })));
}
