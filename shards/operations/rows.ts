import type { Table } from 'apache-arrow';
import { columnsOf } from '../arrow/table.ts';
import { type ValueReader, valueReader } from '../arrow/values.ts';
import { namesOf, unknownColumn } from '../core/columns.ts';

/** Properties that the runtime probes on any object, so reading them is not a mistyped column. */
const PROBED = new Set(['then', 'toJSON', 'inspect', 'href']);

/**
 * Calls `fn` for each row in turn. The row is one reused object whose cells are read lazily, so `fn` pays only for the
 * columns that it uses. Reading an unknown column throws, because `undefined` would silently match no row.
 */
export async function mapRows(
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
