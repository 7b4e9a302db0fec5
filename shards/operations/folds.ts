/** Divides rows into cross-validation folds. Without shuffling, the folds match scikit-learn's. */

import { DataType } from 'apache-arrow';
import { isTemporal } from '../arrow/layout.ts';
import { columnsOf, pickColumns, tableOf, withColumns } from '../arrow/table.ts';
import { rowsWhere, takeRows } from '../arrow/take.ts';
import { numberData } from '../arrow/tensor.ts';
import { valueReader, valuesOf } from '../arrow/values.ts';
import { columnList, requireColumns, unusedName } from '../core/columns.ts';
import type { Lineage } from '../core/lineage.ts';
import { offsetsOf } from '../core/partitioning.ts';
import { hashInteger, permutation } from '../core/random.ts';
import { builder } from '../core/remote.ts';
import { inSteps, type Temporary } from '../core/temporaries.ts';
import { fromTable } from '../sources/memory.ts';
import { project } from './columns.ts';
import { repartition, zip } from './layout.ts';
import { nullCounts } from './nulls.ts';
import { firstRows } from './read.ts';
import { groupBy } from './relational/group.ts';
import { merge } from './relational/merge.ts';
import { type Key, type Stratum, strataOf, stratumReader } from './split.ts';

export interface FoldOptions {
  /** Default 5. */
  readonly folds?: number;
  /** Columns whose every combination of values is spread evenly over the folds. */
  readonly stratifyBy?: string | readonly string[];
  /** Rows that agree in these columns stay in one fold. */
  readonly groupBy?: string | readonly string[];
  /** A column of dates or numbers. Each fold is scored on one time span, and trained on all earlier rows. */
  readonly timeCol?: string;
  /** Default true. False cuts plain and stratified folds from the rows in their order. */
  readonly shuffle?: boolean;
  /** Seeds the shuffle. Default 0, so that two models get the same folds. */
  readonly seed?: number;
}

interface FoldStratum extends Stratum {
  /** Absent when rows keep their order. */
  readonly seed?: number;
  /** The number of rows in all earlier strata. */
  readonly start: number;
}

const SUBJECT = 'crossValidate';

/** Each fold gets as many of a stratum's rows as it would if all rows, sorted by stratum, were assigned round-robin. */
function foldAt(place: number, { start, size }: FoldStratum, folds: number): number {
  let end = 0;
  for (let fold = 0; ; fold++) {
    end += Math.ceil((start + size - fold) / folds) - Math.ceil((start - fold) / folds);
    if (place < end) return fold;
  }
}

export const assignFolds = builder<{
  name: string;
  folds: number;
  columns: readonly string[];
  strata: Map<Key, FoldStratum>;
}>('assignFolds', ([table], { name, folds, columns, strata }) => {
  const stratumOf = stratumReader(table, columns);
  const nextFolds = new Map(
    [...strata].map(([key, stratum]) => {
      const placeOf = stratum.seed === undefined ? Number : permutation(stratum.seed, stratum.size);
      let next = stratum.before;
      return [key, () => foldAt(placeOf(next++), stratum, folds)];
    }),
  );
  const assigned = new Float32Array(table.numRows).map((_, row) => (nextFolds.get(stratumOf(row)) as () => number)());
  return withColumns(table, [[name, numberData(assigned)]]);
});

export const pickFolds = builder<{ name: string; fold: number; take: 'same' | 'other' | 'earlier' }>(
  'pickFolds',
  ([table], { name, fold, take }) => {
    const foldOf = valueReader(pickColumns(table, [name])[0][1]) as (row: number) => number;
    const isTaken = {
      same: (row: number) => foldOf(row) === fold,
      other: (row: number) => foldOf(row) !== fold,
      earlier: (row: number) => foldOf(row) < fold,
    }[take];
    return takeRows(tableOf(columnsOf(table).filter(([each]) => each !== name)), rowsWhere(table.numRows, isTaken));
  },
);

/** Calls `use` with each fold in turn. A fold's rows are freed when its call settles. */
export function mapFolds<Result>(
  source: Lineage,
  options: FoldOptions,
  use: (train: Lineage, test: Lineage, fold: number) => Promise<Result>,
): Promise<Result[]> {
  const { folds = 5, timeCol } = options;
  const name = unusedName(source.schema, 'fold');
  if (source.rows < folds) throw tooFew(folds, `the data has ${source.rows} rows`);
  return inSteps([source], async (temporary) => {
    const marked = await temporary(withFolds(source, name, { ...options, folds }, temporary));
    const results: Result[] = [];
    for (let fold = 0; fold < folds; fold++) {
      const result = await inSteps([], async (ofFold) => {
        const pick = (take: 'same' | 'other' | 'earlier'): Promise<Lineage> =>
          ofFold(marked.derive(pickFolds.on(source.driver, () => ({ name, fold, take }))));
        const train = await pick(timeCol === undefined ? 'other' : 'earlier');
        // The held-out fold may cover whole partitions, which would leave their executors idle.
        const even = await ofFold(repartition(train, Math.min(train.rows, source.sizes.length)));
        await train.release();
        return use(even, await pick('same'), fold);
      });
      results.push(result);
    }
    return results;
  });
}

function tooFew(folds: number, fact: string): RangeError {
  return new RangeError(`${SUBJECT}: ${fact}, too few for ${folds} folds. Give more data, or fewer folds.`);
}

async function withFolds(
  source: Lineage,
  name: string,
  { folds, stratifyBy, groupBy: groupCols, timeCol, shuffle = true, seed = 0 }: FoldOptions & { folds: number },
  temporary: Temporary,
): Promise<Lineage> {
  if (timeCol !== undefined) {
    await checkTimeColumn(await temporary(project(source, columnList(source.schema, timeCol, SUBJECT))), timeCol);
    return withFoldsOfKeys(source, name, [timeCol], (sizes) => spansOfTime(sizes, folds, timeCol), temporary);
  }
  if (groupCols !== undefined) {
    const keys = columnList(source.schema, groupCols, SUBJECT);
    return withFoldsOfKeys(source, name, keys, (sizes) => balancedGroups(sizes, folds), temporary);
  }
  const columns = stratifyBy === undefined ? [] : columnList(source.schema, stratifyBy, SUBJECT);
  const { sizes, strataIn } = await strataOf(source, columns);
  const starts = offsetsOf(sizes);
  const extra = ({ index }: Stratum) => ({
    seed: shuffle ? hashInteger(index, seed) : undefined,
    start: starts[index],
  });
  return source.derive(assignFolds.on(source.driver, (p) => ({ name, folds, columns, strata: strataIn(p, extra) })));
}

async function checkTimeColumn(times: Lineage, column: string): Promise<void> {
  const [{ type }] = requireColumns(times.schema, [column], SUBJECT);
  if (!(isTemporal(type) || DataType.isInt(type) || DataType.isFloat(type) || DataType.isDecimal(type))) {
    throw new TypeError(
      `${SUBJECT}: the time column "${column}" holds ${type}, whose order need not be that of time. Make it dates or numbers.`,
    );
  }
  const missing = (await nullCounts(times))[column];
  if (missing === 0) return;
  throw new RangeError(
    `${SUBJECT}: the time "${column}" is missing in ${missing} of the rows. Drop them, or fill it in.`,
  );
}

/** `assign` maps the row count of each distinct key, in key order, to folds. Only the counts are sent to the driver. */
async function withFoldsOfKeys(
  source: Lineage,
  name: string,
  keys: readonly string[],
  assign: (sizes: readonly number[]) => Float32Array,
  temporary: Temporary,
): Promise<Lineage> {
  const keyed = await temporary(project(source, keys));
  const groups = await temporary(groupBy(keyed, keys, { [name]: 'count' }));
  const [[, sizes]] = columnsOf(await firstRows(await temporary(project(groups, [name])), groups.rows));
  const assigned = tableOf([[name, numberData(assign(valuesOf(sizes).map(Number)))]]);
  const lookup = await temporary(
    zip(await temporary(project(groups, keys)), await temporary(fromTable(source.driver, assigned))),
  );
  const joined = await temporary(merge(keyed, lookup, { on: keys, how: 'left' }, { nullsMatch: true }));
  return zip(source, await temporary(project(joined, [name])));
}

/** Greedily assigns the largest remaining group to the fold with the fewest rows. */
function balancedGroups(sizes: readonly number[], folds: number): Float32Array {
  if (sizes.length < folds) throw tooFew(folds, `the data has ${sizes.length} groups`);
  const assigned = new Float32Array(sizes.length);
  const loads: number[] = new Array(folds).fill(0);
  for (const group of [...sizes.keys()].sort((a, b) => sizes[b] - sizes[a] || b - a)) {
    assigned[group] = loads.indexOf(Math.min(...loads));
    loads[assigned[group]] += sizes[group];
  }
  return assigned;
}

/**
 * Cuts the times into `folds + 1` spans of about equal row counts. The first span, numbered -1, is only trained on.
 * Rows with equal times stay together, so that a fold is never scored on a time that it was partly trained on.
 */
function spansOfTime(sizes: readonly number[], folds: number, column: string): Float32Array {
  if (sizes.length <= folds) throw tooFew(folds, `"${column}" has ${sizes.length} different times`);
  const starts = offsetsOf(sizes);
  const rows = starts[sizes.length];
  const spanRows = Math.floor(rows / (folds + 1));
  const assigned = new Float32Array(sizes.length).fill(-1);
  for (let time = 1, fold = -1; time < sizes.length; time++) {
    const spansLeft = folds - 1 - fold;
    // However uneven the times are, each span gets at least one.
    if (starts[time] >= rows - spansLeft * spanRows || sizes.length - time === spansLeft) fold++;
    assigned[time] = fold;
  }
  return assigned;
}
