/**
 * Sliding windows for forecasting. The rows are sorted by series and time. Each partition builds the windows that start
 * in its range, and reads into the next range to finish them. One long series is thus spread as evenly as many short
 * ones.
 */
import { inspect } from 'node:util';
import { type Data, DataType, Float32, type Table } from 'apache-arrow';
import { z } from 'zod';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { checkOptions } from '../../../src/options/check.ts';
import { withCommas } from '../../../src/wording/numbers.ts';
import { concatTables } from '../../arrow/concat.ts';
import { dataOf, isNumeric, packBits, valueTypeOf } from '../../arrow/layout.ts';
import { MAX_ROW_BYTES } from '../../arrow/size.ts';
import { type NamedColumn, pickColumns, tableOf } from '../../arrow/table.ts';
import { takeData } from '../../arrow/take.ts';
import { numberData, tensorType } from '../../arrow/tensor.ts';
import { valueReader } from '../../arrow/values.ts';
import { columnList, requireColumns } from '../../core/columns.ts';
import { Lineage } from '../../core/lineage.ts';
import { checkMemory } from '../../core/memory-limit.ts';
import { defaultPartitions, evenRanges, offsetsOf, overlaps } from '../../core/partitioning.ts';
import { builder } from '../../core/remote.ts';
import { inSteps } from '../../core/temporaries.ts';
import { project } from '../columns.ts';
import { keyNames, keyTable, queryIndices } from '../relational/query.ts';
import { sortValues } from '../relational/sort.ts';
import { requireTimes, requireTimeType } from './times.ts';

export interface WindowOptions {
  /** The columns that tell one series from another. Without them, all rows are one series. */
  readonly by?: string | readonly string[];
  /** The column of times: dates, timestamps or numbers. */
  readonly orderBy: string;
  /** The columns that go into `past`. */
  readonly cols: string | readonly string[];
  /** The columns that go into `future`. Default: `cols`. */
  readonly labelCols?: string | readonly string[];
  /** The number of rows in `past`. */
  readonly length: number;
  /** The number of rows in `future`. Default 1. With 0 there is no `future`, and the last window ends the series. */
  readonly horizon?: number;
}

interface Layout {
  readonly by: readonly string[];
  readonly orderBy: string;
  readonly cols: readonly string[];
  readonly labelCols: readonly string[];
  readonly length: number;
  readonly horizon: number;
}

const SUBJECT = 'windows';
const OUTPUTS = ['futureStart', 'past', 'future'];

const names = z.union([z.string(), z.array(z.string())]);
const windowOptions = z.strictObject({
  by: names.default([]),
  orderBy: z.string(),
  cols: names,
  labelCols: names.optional(),
  length: z.int().min(1),
  horizon: z.int().min(0).default(1),
});

/** How many numbers a cell holds, or NaN if the type is not numeric. */
function widthOf(type: DataType): number {
  if (DataType.isFixedSizeList(type)) return type.listSize * widthOf(type.valueType);
  const values = valueTypeOf(type);
  return isNumeric(values) || DataType.isDecimal(values) || DataType.isBool(values) ? 1 : Number.NaN;
}

/** Writes a column at `offset` in a matrix with `stride` numbers per row. A missing value becomes NaN. */
function writeColumn(data: Data, matrix: Float32Array, offset: number, stride: number): void {
  const width = widthOf(data.type);
  let items = data;
  while (DataType.isFixedSizeList(items.type)) [items] = items.children;
  const read = valueReader(items);
  for (let row = 0; row < data.length; row++) {
    const isPresent = items === data || data.getValid(row);
    for (let at = 0; at < width; at++) {
      matrix[row * stride + offset + at] = isPresent ? Number(read(row * width + at) ?? Number.NaN) : Number.NaN;
    }
  }
}

/** For each start, `steps` rows of these columns as one tensor. A tensor with a missing value is null. */
function tensorsOf(columns: readonly NamedColumn[], starts: Uint32Array, steps: number): Data {
  const offsets = offsetsOf(columns.map(([, data]) => widthOf(data.type)));
  const stride = offsets[columns.length];
  const matrix = new Float32Array(columns[0][1].length * stride);
  for (const [index, [, data]] of columns.entries()) writeColumn(data, matrix, offsets[index], stride);

  const width = steps * stride;
  const values = new Float32Array(starts.length * width);
  const isWhole = new Uint8Array(starts.length);
  // Starts ascend, so one pass over the matrix finds the next gap for them all.
  let gap = -1;
  for (let window = 0; window < starts.length; window++) {
    const from = starts[window] * stride;
    if (gap < from) for (gap = from; gap < matrix.length && !Number.isNaN(matrix[gap]); ) gap++;
    if (gap < from + width) continue;
    isWhole[window] = 1;
    values.set(matrix.subarray(from, from + width), window * width);
  }
  const validity = isWhole.includes(0) ? packBits(starts.length, (window) => isWhole[window] === 1) : undefined;
  return dataOf(tensorType(new Float32(), width), starts.length, { validity, children: [numberData(values)] });
}

/** The first row and the number of rows of each series in a sorted table. DuckDB says which keys are equal. */
async function seriesOf(table: Table, { by, orderBy }: Layout, context: TaskContext): Promise<Uint32Array[]> {
  const keys = keyNames(by.length + 1);
  const sql = `
    SELECT min(place)::UINTEGER, count(*)::UINTEGER, coalesce(min(place) FILTER (WHERE copies > 1) + 1, 0)::UINTEGER
    FROM (SELECT ${keys}, min(rowid) AS place, count(*) AS copies FROM keys GROUP BY ${keys})
    GROUP BY ${by.length > 0 ? keyNames(by.length) : '()'} HAVING count(*) > 0 ORDER BY 1`;
  const [firsts, sizes, repeats] = await queryIndices(context, keyTable(table, [...by, orderBy]), sql);
  const repeat = repeats.find((place) => place > 0);
  if (repeat === undefined) return [firsts, sizes];
  const cells = pickColumns(table, [...by, orderBy]).map(
    ([name, data]) => `${name} = ${inspect(valueReader(data)(repeat - 1))}`,
  );
  throw new RangeError(
    `${SUBJECT}: several rows have ${cells.join(' and ')}, so their order is unknown. Name the columns that tell ` +
      'the series apart in `by`, or combine those rows with groupBy or dropDuplicates.',
  );
}

/** Only the first `ownRows` rows start windows. The others are the start of the next partition's range. */
export const slideWindows = builder<Layout & { ownRows: number; windowBytes: number }>(
  'slideWindows',
  async (inputs, layout, { context }) => {
    const { by, orderBy, cols, labelCols, length, horizon, ownRows } = layout;
    const table = concatTables(inputs);
    const [[, times]] = pickColumns(table, [orderBy]);
    requireTimes(times, orderBy, SUBJECT);
    const [firsts, sizes] = await seriesOf(table, layout, context);
    const found: number[] = [];
    for (const [series, first] of firsts.entries()) {
      const end = Math.min(ownRows, first + sizes[series] - length - horizon + 1);
      for (let start = first; start < end; start++) found.push(start);
    }
    const advice = 'Make the windows shorter or of fewer columns, or repartition the data into more partitions first.';
    checkMemory(
      found.length * layout.windowBytes,
      `${SUBJECT}: the ${withCommas(found.length)} windows of this partition`,
      advice,
    );
    const starts = Uint32Array.from(found);
    const after = (steps: number): Uint32Array => starts.map((start) => start + steps);
    const columns: NamedColumn[] = [
      ...pickColumns(table, by).map(([name, data]): NamedColumn => [name, takeData(data, starts)]),
      // The latest time in the window, so that a split by this column puts nothing later into an earlier part.
      [orderBy, takeData(times, after(length + horizon - 1))],
      ['past', tensorsOf(pickColumns(table, cols), starts, length)],
    ];
    if (horizon > 0) {
      columns.push(['future', tensorsOf(pickColumns(table, labelCols), after(length), horizon)]);
      columns.push(['futureStart', takeData(times, after(length))]);
    }
    return tableOf(columns);
  },
);

function layoutOf({ schema }: Lineage, options: WindowOptions): Layout & { windowBytes: number } {
  const { orderBy, length, horizon, ...given } = checkOptions(SUBJECT, windowOptions, options);
  const by = Array.isArray(given.by) && given.by.length === 0 ? [] : columnList(schema, given.by, SUBJECT);
  const cols = columnList(schema, given.cols, SUBJECT);
  const labelCols = horizon === 0 ? [] : columnList(schema, given.labelCols ?? cols, SUBJECT);
  requireTimeType(requireColumns(schema, [orderBy], SUBJECT)[0], SUBJECT);
  if (by.includes(orderBy)) throw new RangeError(`${SUBJECT}: "${orderBy}" cannot be in both "by" and "orderBy".`);
  const taken = [...by, orderBy].find((name) => OUTPUTS.includes(name));
  if (taken !== undefined) throw new Error(`${SUBJECT}: the result has a column "${taken}" of its own. Rename yours.`);

  const numbersIn = (columns: readonly string[]): number =>
    requireColumns(schema, columns, SUBJECT).reduce((sum, { name, type }) => {
      if (widthOf(type) > 0) return sum + widthOf(type);
      throw new TypeError(`${SUBJECT}: column "${name}" is ${type}, but a tensor holds numbers. Encode it first.`);
    }, 0);
  const windowBytes = (length * numbersIn(cols) + horizon * numbersIn(labelCols)) * Float32Array.BYTES_PER_ELEMENT;
  if (windowBytes > MAX_ROW_BYTES) {
    throw new RangeError(`${SUBJECT}: one window would pass the limit of ${MAX_ROW_BYTES / 2 ** 20} MiB a row.`);
  }
  return { by, orderBy, cols, labelCols, length, horizon, windowBytes };
}

export function windows(source: Lineage, options: WindowOptions): Promise<Lineage> {
  const layout = layoutOf(source, options);
  const { by, orderBy, cols, labelCols, length, horizon, windowBytes } = layout;
  return inSteps([source], async (temporary) => {
    const needed = await temporary(project(source, [...new Set([...by, orderBy, ...cols, ...labelCols])]));
    const sorted = await temporary(sortValues(needed, [...by, orderBy]));
    const offsets = offsetsOf(sorted.sizes);
    // Windows overlap, so they can be many times the size of the rows.
    const partitions = Math.max(source.sizes.length, defaultPartitions(source.rows, source.rows * windowBytes));
    const ranges = evenRanges(source.rows, partitions);
    // Overlap by at least one row, to detect equal times on both sides of a partition boundary.
    const overlap = Math.max(1, length + horizon - 1);
    return Lineage.build(source.driver, {
      partitions,
      inputs: (partition) => {
        const [from, to] = ranges[partition];
        return overlaps(offsets, [from, to + overlap]).map((part) => ({ parent: sorted, ...part }));
      },
      build: slideWindows.on(source.driver, (p) => ({ ...layout, ownRows: ranges[p][1] - ranges[p][0] })),
    });
  });
}
