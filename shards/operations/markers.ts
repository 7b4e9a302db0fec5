/** Operations on null markers: values that may stand for a missing value. */
import { pickColumns, withColumns } from '../arrow/table.ts';
import { NO_ROW, takeData } from '../arrow/take.ts';
import type { Lineage } from '../core/lineage.ts';
import { builder, reporter } from '../core/remote.ts';
import { categoriesOf } from '../features/columns/categories.ts';
import { columnOf, numbersOf } from '../features/columns/numbers.ts';

type TextsByColumn = ReadonlyMap<string, readonly string[]>;
type Sought = readonly { readonly column: string; readonly number: number }[];

export const nullTextsPartition = builder<TextsByColumn>('nullTextsPartition', ([table], texts) =>
  withColumns(
    table,
    pickColumns(table, [...texts.keys()]).map(([name, data]) => {
      const { codes, keys } = categoriesOf(data);
      const isBlank = keys.map((key) => texts.get(name)?.includes(key));
      const rows = Uint32Array.from(codes, (code, row) => (isBlank[code] ? NO_ROW : row));
      return [name, takeData(data, rows)];
    }),
  ),
);

/** Replaces these texts by null. */
export function replaceWithNull(source: Lineage, texts: TextsByColumn): Promise<Lineage> {
  return source.derive(nullTextsPartition.on(source.driver, () => texts));
}

export const searchPartition = reporter('searchPartition', (table, sought: Sought) =>
  sought.map(({ column, number }) => Array.prototype.includes.call(numbersOf(columnOf(table, column)), number)),
);

/** For each number, or date in milliseconds, whether it occurs in its column. */
export async function findValues(source: Lineage, sought: Sought): Promise<boolean[]> {
  if (sought.length === 0) return [];
  const parts = await source.map(searchPartition.on(source.driver, () => sought));
  return sought.map((_, index) => parts.some((part) => part[index]));
}
