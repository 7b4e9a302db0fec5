/** Missing values: null, and NaN in a column of floats. */

import { inspect } from 'node:util';
import { type Data, DataType, DateUnit, type Table } from 'apache-arrow';
import { z } from 'zod';
import { DAY_MS } from '../../src/arithmetic/time.ts';
import { checkOptions } from '../../src/options/check.ts';
import { widen } from '../arrow/cast.ts';
import { concatData } from '../arrow/concat-data.ts';
import { dataFromValues } from '../arrow/from-values.ts';
import { decodeTable, encodeTable } from '../arrow/ipc.ts';
import { builtFrom } from '../arrow/layout.ts';
import { columnsOf, pickColumns, tableOf, withColumns } from '../arrow/table.ts';
import { rowRange, rowsWhere, takeData, takeRows } from '../arrow/take.ts';
import { commonType } from '../arrow/unify.ts';
import { missingTest, valueReader } from '../arrow/values.ts';
import { columnList, namesOf, requireColumns } from '../core/columns.ts';
import type { Lineage } from '../core/lineage.ts';
import { builder, reporter } from '../core/remote.ts';
import { inSteps } from '../core/temporaries.ts';
import { project } from './columns.ts';

export const countMissing = reporter('countMissing', (table: Table, _: undefined) =>
  columnsOf(table).map(([, data]) => rowsWhere(data.length, missingTest(data)).length),
);

export async function nullCounts(source: Lineage): Promise<Record<string, number>> {
  const counts = await source.map(countMissing.on(source.driver, () => undefined));
  const total = (column: number): number => counts.reduce((sum, ofPartition) => sum + ofPartition[column], 0);
  return Object.fromEntries(namesOf(source.schema).map((name, column) => [name, total(column)]));
}

function hasGaps({ nullCount, type, values, length, children }: Data): boolean {
  const hasNaN = DataType.isFloat(type) && values.subarray(0, length).includes(Number.NaN);
  return nullCount > 0 || hasNaN || children.some(hasGaps);
}

export const findGaps = reporter('findGaps', (table, columns: readonly string[]) =>
  pickColumns(table, columns).flatMap(([name, data]) => (hasGaps(data) ? [name] : [])),
);

/** Returns those of the tensor columns that have a null row, or a missing value within a row. */
export async function tensorsWithGaps(source: Lineage, columns: readonly string[]): Promise<Set<string>> {
  return new Set(columns.length > 0 ? (await source.map(findGaps.on(source.driver, () => columns))).flat() : []);
}

export const dropMissing = builder<readonly string[]>('dropMissing', ([table], columns) => {
  const tests = pickColumns(table, columns).map(([, data]) => missingTest(data));
  const complete = rowsWhere(table.numRows, (row) => !tests.some((isMissing) => isMissing(row)));
  return complete.length === table.numRows ? table : takeRows(table, complete);
});

export function dropNulls(source: Lineage, columns?: string | readonly string[]): Promise<Lineage> {
  const names = columns === undefined ? namesOf(source.schema) : columnList(source.schema, columns, 'dropNulls');
  return source.derive(dropMissing.on(source.driver, () => names));
}

export function dropNullColumns(source: Lineage): Promise<Lineage> {
  return inSteps([source], async () => {
    const counts = await nullCounts(source);
    const complete = namesOf(source.schema).filter((name) => counts[name] === 0);
    if (complete.length > 0) return project(source, complete);
    throw new RangeError('dropNullColumns: every column has a missing value. Use dropNulls or fillNulls instead.');
  });
}

/** `fillers` is a table of one row, already of the types that the columns will have. */
export const fillMissing = builder<Uint8Array>('fillMissing', ([table], fillers) => {
  const columns = new Map(columnsOf(table));
  const filled = columnsOf(decodeTable(fillers)).map(([name, filler]) => {
    const data = columns.get(name) as Data;
    const isMissing = missingTest(data);
    const rows = rowRange(0, data.length).map((row) => (isMissing(row) ? data.length : row));
    return [name, takeData(concatData([widen(data, filler.type, name), filler], filler.type), rows)] as const;
  });
  return withColumns(table, filled);
});

export function fillNulls(source: Lineage, values: Readonly<Record<string, unknown>>): Promise<Lineage> {
  checkOptions(
    'fillNulls',
    z.record(z.string(), z.unknown(), 'give a value for each column, as in { age: 0 }'),
    values,
  );
  const fields = requireColumns(source.schema, Object.keys(values), 'fillNulls');
  const fillers = encodeTable(tableOf(fields.map(({ name, type }) => [name, fillerFor(name, type, values[name])])));
  return source.derive(fillMissing.on(source.driver, () => fillers));
}

/** The fill value, in the column's type if it fits, and otherwise in a type wide enough for both. */
function fillerFor(column: string, type: DataType, value: unknown): Data {
  const given = dataFromValues([value], column);
  const common = commonType(type, given.type);
  if (common === undefined || missingTest(given)(0)) {
    throw new TypeError(`fillNulls: column "${column}" is ${type}, and cannot be filled with ${inspect(value)}.`);
  }
  if (DataType.isFloat(type)) return builtFrom([Number(value)], type);
  if (DataType.isInt(type) && Number.isInteger(Number(value))) {
    const whole = BigInt(value as number);
    const own = builtFrom([type.bitWidth === 64 ? whole : Number(whole)], type);
    if (BigInt(valueReader(own)(0) as number) === whole) return own;
  }
  if (DataType.isDate(type) && type.unit === DateUnit.DAY && Number(value) % DAY_MS === 0)
    return builtFrom([value], type);
  return widen(given, common, column);
}
