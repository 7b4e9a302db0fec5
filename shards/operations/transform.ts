/** Operations that run a user's function on the executors. */

import { type Data, DataType, type Table, Vector } from 'apache-arrow';
import type { ShippedFunction } from '../../src/cluster/functions/contract.ts';
import { tableFromData } from '../arrow/from-data.ts';
import { dataFromValues } from '../arrow/from-values.ts';
import { decodeTable, encodeTable } from '../arrow/ipc.ts';
import { isTemporal } from '../arrow/layout.ts';
import { columnsOf, tableOf, withColumns } from '../arrow/table.ts';
import { NO_ROW, rowsWhere, takeData, takeRows } from '../arrow/take.ts';
import { type ValueReader, valueReader } from '../arrow/values.ts';
import { namesOf, unknownColumn } from '../core/columns.ts';
import type { Lineage } from '../core/lineage.ts';
import { builder } from '../core/remote.ts';
import { reviveDelivered, sendSharedValues } from '../core/shipping.ts';
import { inSteps } from '../core/temporaries.ts';
import { frameFromTable } from './danfo.ts';
import { withoutRows } from './layout.ts';

type Transform =
  | { readonly kind: 'transformShard' | 'transformDataFrame' | 'filter' }
  | { readonly kind: 'withColumn'; readonly name: string };

interface Params {
  readonly transform: Transform;
  readonly fn: ShippedFunction;
  readonly skipEmpty: boolean;
}

export const transformPartition = builder<Params>('transformPartition', async ([table], params, { context }) => {
  try {
    return await applyTransform(table, params, context.signal);
  } catch (error) {
    throw withBigIntHint(error, table);
  }
});

/** Parquet files often hold small numbers as 64-bit integers, and JavaScript's own message names no column. */
function withBigIntHint(error: unknown, table: Table): unknown {
  const wide = table.schema.fields.filter(({ type }) => DataType.isInt(type) && type.bitWidth === 64);
  if (error instanceof TypeError && /BigInt/.test(error.message) && wide.length > 0) {
    const names = wide.map(({ name }) => `"${name}"`).join(', ');
    error.message += `. The cells of 64-bit integer columns (${names}) are BigInts: convert them with Number().`;
  }
  return error;
}

async function applyTransform(table: Table, params: Params, signal: AbortSignal): Promise<Table> {
  const { transform } = params;
  const fn = reviveDelivered<(input: unknown) => unknown>(params.fn);
  if (transform.kind === 'filter') {
    const verdicts = await mapRows(table, fn, 'filter', signal);
    return takeRows(
      table,
      rowsWhere(table.numRows, (row) => Boolean(verdicts[row])),
    );
  }
  if (transform.kind === 'withColumn') {
    const values = await mapRows(table, fn, 'withColumn', signal);
    return withColumns(table, [[transform.name, dataFromValues(values, transform.name)]]);
  }
  // Users' functions rarely handle an empty table. The schema comes from the partitions that have rows.
  if (table.numRows === 0 && params.skipEmpty) return tableOf([]);
  // The function gets a copy, because it may modify its input and the parent's partition must not change.
  const input =
    transform.kind === 'transformShard' ? decodeTable(encodeTable(table)) : frameFromTable(table, params.fn.file);
  const result = await fn(input);
  if (Array.isArray(result) && result.length === 0) return tableOf([]);
  return withTimesRestored(tableFromData(result, `The result of the function given to ${transform.kind}`), table);
}

/**
 * Arrow's rows expose dates as milliseconds, so `{ ...row }` turns them into numbers. If every value of a result column
 * occurs in the temporal input column of the same name, the input's type is restored.
 */
function withTimesRestored(result: Table, input: Table): Table {
  const times = new Map(columnsOf(input).filter(([, data]) => isTemporal(data.type)));
  const restore = (data: Data, original: Data | undefined): Data => {
    if (original === undefined || !(DataType.isFloat(data.type) || DataType.isTimestamp(data.type))) return data;
    if (String(data.type) === String(original.type)) return data;
    const rowOfTime = new Map([...new Vector([original])].map((time, row) => [time, row]));
    const rows = [...new Vector([data])].map((time) => (time === null ? NO_ROW : rowOfTime.get(time)));
    return rows.includes(undefined) ? data : takeData(original, Uint32Array.from(rows as number[]));
  };
  return tableOf(
    columnsOf(result).map(([name, data]) => [name, restore(data, times.get(name))]),
    result.numRows,
  );
}

export async function transformWith(source: Lineage, transform: Transform, fn: ShippedFunction): Promise<Lineage> {
  const { driver } = source;
  const paramsFor = async (partition: number, executorId: number): Promise<Params> => ({
    transform,
    fn: await sendSharedValues(fn, driver, executorId),
    skipEmpty: source.rows > 0 || partition > 0,
  });
  return inSteps([source], async () => {
    const result = await source.derive(transformPartition.on(driver, paramsFor));
    if (result.rows > 0 || result.schema.fields.length > 0) return result;
    // An empty result has no schema, so the source's columns are the best guess.
    await result.release();
    return withoutRows(source);
  });
}

/** Properties that the runtime probes on any object, so reading them is not a mistyped column. */
const PROBED = new Set(['then', 'toJSON', 'inspect', 'href']);

/**
 * Calls `fn` for each row in turn. The row is one reused object whose cells are read lazily, so `fn` pays only for the
 * columns that it uses. Reading an unknown column throws, because `undefined` would silently match no row.
 */
async function mapRows(
  table: Table,
  fn: (row: object) => unknown,
  subject: string,
  signal: AbortSignal,
): Promise<unknown[]> {
  const guard = new Proxy(
    {},
    {
      get(base, name): unknown {
        if (typeof name === 'symbol' || name in base || PROBED.has(name)) return Reflect.get(base, name);
        throw unknownColumn(name, namesOf(table.schema), subject);
      },
    },
  );
  const row: object = Object.create(guard);
  let at = 0;
  for (const [name, data] of columnsOf(table)) {
    let read: ValueReader | undefined;
    const get = (): unknown => {
      read ??= valueReader(data);
      return read(at);
    };
    Object.defineProperty(row, name, { enumerable: true, get });
  }

  const results: unknown[] = [];
  for (; at < table.numRows; at++) {
    let result = fn(row);
    if (result instanceof Promise) {
      result = await result;
      signal.throwIfAborted();
    }
    results.push(result === row ? { ...row } : result);
  }
  return results;
}
