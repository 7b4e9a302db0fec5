/**
 * Spark ML stores a vector as a struct. If `type` is 1, it is dense and has only `values`. If `type` is 0, it is sparse
 * and has `size` elements, with `values` at `indices`.
 */
import { type Data, DataType, Float64 } from 'apache-arrow';
import { dataOf, listType, offsetsFromSizes, packBits } from '../arrow/layout.ts';
import { pickColumns, withColumns } from '../arrow/table.ts';
import { numberData } from '../arrow/tensor.ts';
import type { Lineage } from '../core/lineage.ts';
import { builder, reporter } from '../core/remote.ts';

const FIELDS = 'type:Int8 size:Int32 indices:List<Int32> values:List<Float64>';
const [SPARSE, DENSE] = [0, 1];

/** Hashed words make vectors of 2¹⁸ elements, nearly all zero. A column that exceeds both limits stays a struct. */
const MAX_VALUES = 2 ** 27;
const MAX_GROWTH = 100;
const MAX_PARTITION_VALUES = 2 ** 28;

function isVector(type: DataType): boolean {
  return DataType.isStruct(type) && type.children.map((field) => `${field.name}:${field.type}`).join(' ') === FIELDS;
}

const itemsOf = ({ children: [items], valueOffsets }: Data, row: number): Float64Array | Int32Array =>
  items.values.subarray(valueOffsets[row], valueOffsets[row + 1]);

/** The length of the vector in a row that is not null, or NaN if the row is not a valid vector. */
function lengthOf({ children: [kind, size, indices, values] }: Data, row: number): number {
  if (!kind.getValid(row) || !values.getValid(row)) return Number.NaN;
  const stored = itemsOf(values, row).length;
  if (kind.values[row] === DENSE) return stored;
  if (kind.values[row] !== SPARSE || !size.getValid(row) || !indices.getValid(row)) return Number.NaN;
  const [length, used] = [size.values[row], itemsOf(indices, row)];
  const isValid = length >= 0 && used.length === stored && used.every((index) => index >= 0 && index < length);
  return isValid ? length : Number.NaN;
}

/** How many numbers each column stores, and how many it would have as dense vectors. */
export const measureVectors = reporter('measureVectors', (table, names: readonly string[]) =>
  pickColumns(table, names).map(([, data]) => {
    const [indices, values] = data.children.slice(2).map((list) => list.children[0]);
    let full = indices.nullCount + values.nullCount > 0 ? Number.NaN : 0;
    for (let row = 0; row < data.length; row++) if (data.getValid(row)) full += lengthOf(data, row);
    return { stored: values.length, full };
  }),
);

function asList(data: Data): Data {
  const { length, children } = data;
  const [kind, , indices, values] = children;
  const offsets = offsetsFromSizes(length, (row) => (data.getValid(row) ? lengthOf(data, row) : 0));
  const all = new Float64Array(offsets[length]);
  for (let row = 0; row < length; row++) {
    if (!data.getValid(row)) continue;
    const own = itemsOf(values, row);
    if (kind.values[row] === DENSE) all.set(own, offsets[row]);
    else for (const [at, index] of itemsOf(indices, row).entries()) all[offsets[row] + index] = own[at];
  }
  const validity = data.nullCount > 0 ? packBits(length, (row) => data.getValid(row)) : undefined;
  return dataOf(listType(new Float64()), length, { validity, offsets, children: [numberData(all)] });
}

export const expandVectors = builder<readonly string[]>('expandVectors', ([table], names) =>
  withColumns(
    table,
    pickColumns(table, names).map(([name, data]) => [name, asList(data)]),
  ),
);

/** Converts Spark's vectors to lists of numbers. Releases `read` if it returns a new node. */
export async function withVectorsAsLists(read: Lineage, warn: (problem: string) => void): Promise<Lineage> {
  const found = read.schema.fields.filter(({ type }) => isVector(type)).map(({ name }) => name);
  if (found.length === 0) return read;
  const parts = await read.map(measureVectors.on(read.driver, () => found));
  const names: string[] = [];
  for (const [index, name] of found.entries()) {
    const total = (key: 'stored' | 'full'): number => parts.reduce((sum, part) => sum + part[index][key], 0);
    const full = total('full');
    const size = `would take ${Math.ceil((8 * full) / 1e9)} GB as a tensor`;
    if (Number.isNaN(full)) {
      warn(
        `column "${name}" has the fields of a Spark vector, but some rows are not valid vectors, so it stays a struct.`,
      );
    } else if (full > MAX_VALUES && full > MAX_GROWTH * total('stored')) {
      warn(`column "${name}" holds sparse vectors that ${size}, nearly all zeros, so it stays a struct.`);
    } else if (parts.some((part) => part[index].full > MAX_PARTITION_VALUES)) {
      await read.release();
      throw new RangeError(
        `Column "${name}" ${size}, and over 2 GiB in one partition. Raise \`partitions\`, or leave it out with \`columns\`.`,
      );
    } else names.push(name);
  }
  if (names.length === 0) return read;
  return read.derive(expandVectors.on(read.driver, () => names)).finally(() => read.release());
}
