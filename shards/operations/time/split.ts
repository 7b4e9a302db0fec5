import { inspect } from 'node:util';
import type { Field } from 'apache-arrow';
import { z } from 'zod';
import { checkOptions } from '../../../src/options/check.ts';
import { isTemporal } from '../../arrow/layout.ts';
import { pickColumns } from '../../arrow/table.ts';
import { rowsWhere, takeRows } from '../../arrow/take.ts';
import { isSameType } from '../../arrow/unify.ts';
import { requireColumns } from '../../core/columns.ts';
import type { Lineage } from '../../core/lineage.ts';
import { offsetsOf, overlaps } from '../../core/partitioning.ts';
import { builder, reporter } from '../../core/remote.ts';
import { inSteps } from '../../core/temporaries.ts';
import { project } from '../columns.ts';
import { sortValues } from '../relational/sort.ts';
import { deriveParts } from '../split.ts';
import { requireTimes, requireTimeType, type Ticks, tickReader, ticksOfDate } from './times.ts';

type Time = Date | number | bigint;

export interface TimeSplitOptions {
  /** The time at which the second part starts, or those at which each later part does. */
  readonly at?: Time | readonly Time[];
  /** Instead of `at`: the parts' shares of the rows. Equal times stay together, in the later part. */
  readonly weights?: readonly number[];
  /** For rows that cover a period: the column of its start. A row that starts in an earlier part is left out. */
  readonly startCol?: string;
}

const SUBJECT = 'splitByTime';

const time = z.union([z.date(), z.number(), z.bigint()]);
const splitOptions = z.strictObject({
  at: z.union([time, z.array(time).min(1)], { error: 'expected a Date or a number, or a list of them' }).optional(),
  weights: z.array(z.number().positive()).min(2).optional(),
  startCol: z.string().optional(),
});

interface Period {
  /** The column of times, and that of the starts if there is one. */
  readonly columns: readonly string[];
  readonly from?: Ticks;
  readonly before?: Ticks;
}

export const keepPeriod = builder<Period>('keepPeriod', ([table], { columns, from, before }) => {
  const readers = pickColumns(table, columns).map(([name, data]) => {
    requireTimes(data, name, SUBJECT);
    return tickReader(data);
  });
  const isWithin = (ticks: Ticks): boolean =>
    (from === undefined || ticks >= from) && (before === undefined || ticks < before);
  return takeRows(
    table,
    rowsWhere(table.numRows, (row) => readers.every((read) => isWithin(read(row)))),
  );
});

export const timeInRow = reporter('timeInRow', (table, { column, row }: { column: string; row: number }) => {
  const [[, data]] = pickColumns(table, [column]);
  requireTimes(data, column, SUBJECT);
  return tickReader(data)(row);
});

function cutsAt(times: readonly Time[], { name, type }: Field): Ticks[] {
  const cuts = times.map((at) => {
    if (at instanceof Date === isTemporal(type)) return at instanceof Date ? ticksOfDate(at, type) : at;
    const wanted = isTemporal(type) ? 'a Date' : 'a number';
    throw new TypeError(`${SUBJECT}: column "${name}" is ${type}, so "at" must be ${wanted}, but is ${inspect(at)}.`);
  });
  if (ascends(cuts)) return cuts;
  throw new RangeError(`${SUBJECT}: each time in "at" must be later than the one before it.`);
}

function ascends(times: readonly Ticks[]): boolean {
  return times.every((ticks, index) => index === 0 || ticks > times[index - 1]);
}

/** Exact quantiles, from a sort of the one column, so that they are the same at any partitioning. */
function cutsByWeight(source: Lineage, column: string, weights: readonly number[]): Promise<Ticks[]> {
  const tooFew = (): Error =>
    new RangeError(`${SUBJECT}: "${column}" has too few distinct times for these weights: a part would be empty.`);
  const bounds = offsetsOf(weights);
  const ranks = bounds.slice(0, -1).map((bound) => Math.round((source.rows * bound) / bounds[weights.length]));
  if (ranks.includes(source.rows)) throw tooFew();
  return inSteps([source], async (temporary) => {
    const sorted = await temporary(sortValues(await temporary(project(source, [column])), column));
    const starts: Ticks[] = [];
    for (const rank of ranks) {
      const [{ partition, rows }] = overlaps(offsetsOf(sorted.sizes), [rank, rank + 1]);
      const read = timeInRow.on(source.driver, () => ({ column, row: rows[0] }));
      starts.push(...(await sorted.map(read, [partition])));
    }
    if (!ascends(starts)) throw tooFew();
    return starts.slice(1);
  });
}

export function splitByTime(source: Lineage, column: string, options: TimeSplitOptions): Promise<Lineage[]> {
  const { at, weights, startCol } = checkOptions(SUBJECT, splitOptions, options);
  if ((at === undefined) === (weights === undefined)) {
    throw new TypeError(`${SUBJECT}: give either \`at\`, the time of the cut, or \`weights\`, such as [0.8, 0.2].`);
  }
  const columns = startCol === undefined ? [column] : [column, startCol];
  const [field, start = field] = requireColumns(source.schema, columns, SUBJECT);
  requireTimeType(field, SUBJECT);
  if (!isSameType(field.type, start.type)) {
    throw new TypeError(`${SUBJECT}: "${column}" is ${field.type}, but "${startCol}" is ${start.type}. Convert one.`);
  }
  return inSteps([source], async () => {
    const cuts = weights ? await cutsByWeight(source, column, weights) : cutsAt([at as Time].flat(), field);
    return deriveParts(cuts.length + 1, (part) =>
      source.derive(keepPeriod.on(source.driver, () => ({ columns, from: cuts[part - 1], before: cuts[part] }))),
    );
  });
}
