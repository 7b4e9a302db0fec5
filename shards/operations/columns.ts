/** Operations that choose and name columns. Their results share the source's memory. */
import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import { pickColumns, tableOf, withColumns } from '../arrow/table.ts';
import { numberData } from '../arrow/tensor.ts';
import { columnList, namesOf, repeatedName, requireColumns } from '../core/columns.ts';
import type { Lineage } from '../core/lineage.ts';
import { offsetsOf } from '../core/partitioning.ts';
import { builder } from '../core/remote.ts';

export const projectPartition = builder<{ from: readonly string[]; to: readonly string[] }>(
  'projectPartition',
  ([table], { from, to }) =>
    tableOf(
      pickColumns(table, from).map(([, data], index) => [to[index], data]),
      table.numRows,
    ),
);

export function project(source: Lineage, from: readonly string[], to = from): Promise<Lineage> {
  return source.derive(projectPartition.on(source.driver, () => ({ from, to })));
}

export function select(source: Lineage, columns: string | readonly string[]): Promise<Lineage> {
  return project(source, columnList(source.schema, columns, 'select'));
}

export function drop(source: Lineage, columns: string | readonly string[]): Promise<Lineage> {
  const dropped = new Set(columnList(source.schema, columns, 'drop'));
  const kept = namesOf(source.schema).filter((name) => !dropped.has(name));
  if (kept.length === 0) throw new RangeError('drop: that would leave no columns.');
  return project(source, kept);
}

export function rename(source: Lineage, names: Readonly<Record<string, string>>): Promise<Lineage> {
  checkOptions('rename', z.record(z.string(), z.string()), names);
  requireColumns(source.schema, Object.keys(names), 'rename');
  const from = namesOf(source.schema);
  const to = from.map((name) => (Object.hasOwn(names, name) ? names[name] : name));
  const twice = repeatedName(to);
  if (twice !== undefined) throw new Error(`rename: two columns would be named "${twice}". Drop one of them first.`);
  return project(source, from, to);
}

export const numberPartition = builder<{ name: string; first: number }>('numberPartition', ([table], { name, first }) =>
  withColumns(table, [[name, numberData(new Float64Array(table.numRows).map((_, row) => first + row))]]),
);

/** Appends each row's global index, so that an operation can restore the order after a shuffle. */
export function withRowNumbers(source: Lineage, name: string): Promise<Lineage> {
  const offsets = offsetsOf(source.sizes);
  return source.derive(numberPartition.on(source.driver, (partition) => ({ name, first: offsets[partition] })));
}
