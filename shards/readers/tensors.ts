/** Most files do not declare that a column's lists have one length, so all rows of all partitions are checked. */
import { asFixedLists, commonLength, type ListShape, listShapeOf, mayBeTensor } from '../arrow/fixed-lists.ts';
import { pickColumns, withColumns } from '../arrow/table.ts';
import type { Lineage } from '../core/lineage.ts';
import { builder, reporter } from '../core/remote.ts';
import { nullCounts } from '../operations/nulls.ts';

/** A null row takes full space in a tensor and none in a list. A column that exceeds both limits stays a list. */
const MAX_NULL_SHARE = 0.9;
const MAX_NULL_VALUES = 2 ** 24;

export const measureLists = reporter('measureLists', (table, names: readonly string[]) =>
  pickColumns(table, names).map(([, data]) => listShapeOf(data)),
);

export const fixLists = builder<ReadonlyMap<string, ListShape>>('fixLists', ([table], shapes) =>
  withColumns(
    table,
    pickColumns(table, [...shapes.keys()]).map(([name, data]) => [name, asFixedLists(data, shapes.get(name) ?? [])]),
  ),
);

/** Converts columns whose lists of numbers all have one shape to tensors. Releases `read` if it returns a new node. */
export async function withTensors(read: Lineage): Promise<Lineage> {
  const names = read.schema.fields.filter(({ type }) => mayBeTensor(type)).map(({ name }) => name);
  if (names.length === 0) return read;
  const parts = await read.map(measureLists.on(read.driver, () => names));
  const nulls = await nullCounts(read);
  const shapes = new Map<string, ListShape>();
  for (const [index, name] of names.entries()) {
    const shape = parts
      .map((part) => part[index])
      .reduce((left, right) => left.map((length, depth) => commonLength(length, right[depth])));
    const nullValues = shape.reduce((size, length) => size * length, nulls[name]);
    const isSparse = nulls[name] > MAX_NULL_SHARE * read.rows && nullValues > MAX_NULL_VALUES;
    if (shape.every((length) => length > 0) && !isSparse) shapes.set(name, shape);
  }
  if (shapes.size === 0) return read;
  return read.derive(fixLists.on(read.driver, () => shapes)).finally(() => read.release());
}
