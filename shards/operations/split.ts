import type { Table } from 'apache-arrow';
import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import { pickColumns } from '../arrow/table.ts';
import { rowsWhere, takeRows } from '../arrow/take.ts';
import { valueReader } from '../arrow/values.ts';
import { columnList } from '../core/columns.ts';
import type { Lineage } from '../core/lineage.ts';
import { offsetsOf } from '../core/partitioning.ts';
import { hashInteger, permutation, seedOption } from '../core/random.ts';
import { builder, reporter } from '../core/remote.ts';
import { inSteps } from '../core/temporaries.ts';

export interface SplitOptions {
  readonly seed?: number;
  /** Columns whose every combination of values is divided in the same proportions. */
  readonly stratifyBy?: string | readonly string[];
}

/** One stratum, as one partition sees it. */
export interface Stratum {
  /** In order of first appearance, which does not depend on the partitioning. */
  readonly index: number;
  /** Its rows in all partitions. */
  readonly size: number;
  /** How many of its rows are in earlier partitions. */
  readonly before: number;
}

interface SplitStratum extends Stratum {
  readonly seed: number;
  /** The part takes the rows whose shuffled position is in this range. */
  readonly places: readonly [number, number];
}

const MAX_STRATA = 100_000;

const splitArguments = z.strictObject({ weights: z.array(z.number().min(0)).min(1) });
const splitOptions = z.strictObject({
  seed: seedOption,
  stratifyBy: z.union([z.string(), z.array(z.string())]).optional(),
});

/** A primitive that is equal for rows of one stratum. */
export type Key = unknown;

export function stratumReader(table: Table, columns: readonly string[]): (row: number) => Key {
  const readers = pickColumns(table, columns).map(([, data]) => valueReader(data));
  const exact = (_: string, value: unknown): unknown => (typeof value === 'bigint' ? String(value) : value);
  const keyOf = (value: unknown): Key =>
    typeof value === 'object' && value !== null ? JSON.stringify(value, exact) : value;
  if (readers.length === 1) return (row) => keyOf(readers[0](row));
  return readers.length === 0 ? () => '' : (row) => keyOf(readers.map((read) => read(row)));
}

function checkStrata(count: number, columns: readonly string[]): void {
  if (count <= MAX_STRATA) return;
  throw new RangeError(
    `stratifyBy ${columns.join(', ')} gives more than ${MAX_STRATA} strata. Bin the values with withColumn first.`,
  );
}

export const countStrata = reporter('countStrata', (table, columns: readonly string[]) => {
  const stratumOf = stratumReader(table, columns);
  const counts = new Map<Key, number>();
  for (let row = 0; row < table.numRows; row++) {
    const key = stratumOf(row);
    counts.set(key, (counts.get(key) ?? 0) + 1);
    checkStrata(counts.size, columns);
  }
  return counts;
});

export const splitPartition = builder<{ columns: readonly string[]; strata: Map<Key, SplitStratum> }>(
  'splitPartition',
  ([table], { columns, strata }) => {
    const stratumOf = stratumReader(table, columns);
    const tests = new Map(
      [...strata].map(([key, { seed, size, before, places }]) => {
        const placeOf = permutation(seed, size);
        let next = before;
        const takesNext = (): boolean => {
          const place = placeOf(next++);
          return place >= places[0] && place < places[1];
        };
        return [key, takesNext];
      }),
    );
    return takeRows(
      table,
      rowsWhere(table.numRows, (row) => (tests.get(stratumOf(row)) as () => boolean)()),
    );
  },
);

/** Assigns rows to parts by their position in a seeded shuffle of all rows, so sizes are exact at any partitioning. */
export async function randomSplit(
  source: Lineage,
  weights: readonly number[],
  options: SplitOptions | undefined,
  parts = weights?.length,
): Promise<Lineage[]> {
  const bounds = offsetsOf(checkOptions('randomSplit', splitArguments, { weights }).weights);
  const total = bounds[weights.length];
  if (total === 0) throw new RangeError('randomSplit: at least one of the weights must be above 0.');
  const { seed, stratifyBy } = checkOptions('randomSplit', splitOptions, options);
  const columns = stratifyBy === undefined ? [] : columnList(source.schema, stratifyBy, 'randomSplit');

  return inSteps([source], async () => {
    const { sizes, strataIn } = await strataOf(source, columns);
    const fractions = bounds.map((bound) => bound / total);
    const shares = apportion(sizes, fractions);
    return deriveParts(parts, (part) => {
      const withShare = ({ index }: Stratum) => ({
        seed: hashInteger(index, seed),
        places: [shares[index][part], shares[index][part + 1]] as const,
      });
      return source.derive(splitPartition.on(source.driver, (p) => ({ columns, strata: strataIn(p, withShare) })));
    });
  });
}

/** Builds the parts of a split in turn. If one fails, those already built are released. */
export async function deriveParts(count: number, derive: (part: number) => Promise<Lineage>): Promise<Lineage[]> {
  const parts: Lineage[] = [];
  try {
    for (let part = 0; part < count; part++) parts.push(await derive(part));
    return parts;
  } catch (error) {
    await Promise.all(parts.map((part) => part.release()));
    throw error;
  }
}

interface Strata {
  /** By stratum index. */
  readonly sizes: readonly number[];
  /** The strata that occur in a partition, each with the properties that `extra` gives it. */
  strataIn<Extra>(partition: number, extra: (stratum: Stratum) => Extra): Map<Key, Stratum & Extra>;
}

export async function strataOf(source: Lineage, columns: readonly string[]): Promise<Strata> {
  const counts: Map<Key, number>[] =
    columns.length === 0
      ? source.sizes.map((size) => new Map([['', size]]))
      : await source.map(countStrata.on(source.driver, () => columns));
  const indices = new Map<Key, number>();
  const sizes: number[] = [];
  const byPartition = counts.map((ofPartition) =>
    Array.from(ofPartition, ([key, count]) => {
      const index = indices.get(key) ?? sizes.push(0) - 1;
      indices.set(key, index);
      checkStrata(sizes.length, columns);
      sizes[index] += count;
      return { key, index, before: sizes[index] - count };
    }),
  );
  const strataIn: Strata['strataIn'] = (partition, extra) =>
    new Map(
      byPartition[partition].map(({ key, index, before }) => {
        const stratum = { index, size: sizes[index], before };
        return [key, { ...stratum, ...extra(stratum) }];
      }),
    );
  return { sizes, strataIn };
}

/**
 * Cuts each stratum at the given fractions. The rounding error carries over to the next stratum, because many small
 * strata would otherwise all round the same way.
 */
function apportion(sizes: readonly number[], fractions: readonly number[]): number[][] {
  const given = fractions.map(() => 0);
  let rows = 0;
  return sizes.map((size) => {
    rows += size;
    let previous = 0;
    return fractions.map((fraction, cut) => {
      previous = Math.min(size, Math.max(previous, Math.round(rows * fraction) - given[cut]));
      given[cut] += previous;
      return previous;
    });
  });
}
