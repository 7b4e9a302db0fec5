import {
  Bool,
  type Data,
  Float32,
  Float64,
  Int8,
  Int16,
  Int32,
  Int64,
  makeData,
  type Table,
  Uint8,
  Uint16,
  Uint32,
  Uint64,
  Utf8,
} from 'apache-arrow';
import { builtFrom } from '../../arrow/layout.ts';
import { withColumns } from '../../arrow/table.ts';
import { takeData } from '../../arrow/take.ts';
import { numberData, tensorData } from '../../arrow/tensor.ts';
import { checkColumnMemory } from '../../core/memory-limit.ts';
import { categoriesOf } from './categories.ts';
import { type KeyType, parseKey } from './key-values.ts';
import { keyTypeOf, kindOf } from './kind.ts';
import { columnOf, flatNumbersOf, numbersOf } from './numbers.ts';
import type { ColumnSource, DerivedColumn } from './source.ts';

const TYPES = { Utf8, Bool, Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64, Float32, Float64 };

export function sourceOf(table: Table): ColumnSource {
  return {
    rows: table.numRows,
    kind: (column) => kindOf(columnOf(table, column).type),
    keyType: (column) => keyTypeOf(columnOf(table, column).type),
    categories: (column) => categoriesOf(columnOf(table, column)),
    numbers: (column) => numbersOf(columnOf(table, column)),
    flatNumbers: (column, ...rest) => flatNumbersOf(columnOf(table, column), ...rest),
    checkRoom: (column, ...rest) => checkColumnMemory(column, table.numRows, ...rest),
  };
}

export function withEncoded(table: Table, columns: readonly DerivedColumn[]): Table {
  return withColumns(
    table,
    columns.map((made) => [made.column, dataOf(made)]),
  );
}

function dataOf(made: DerivedColumn): Data {
  if ('keys' in made) return dataFromKeys(made.keys, made.codes, made.type);
  const { numbers, width } = made;
  if (width !== undefined) return tensorData(numbers, width);
  return numbers instanceof Float64Array ? nullableData(numbers) : numberData(numbers);
}

/** NaN becomes null. */
function nullableData(values: Float64Array): Data {
  const nullBitmap = new Uint8Array((values.length + 7) >> 3);
  let nullCount = 0;
  for (let row = 0; row < values.length; row++) {
    if (Number.isNaN(values[row])) nullCount++;
    else nullBitmap[row >> 3] |= 1 << (row & 7);
  }
  return makeData({ type: new Float64(), data: values, nullBitmap, nullCount });
}

/** A column that holds `keys[code]` for each code. */
export function dataFromKeys(keys: readonly (string | null)[], codes: Uint32Array, type: KeyType): Data {
  const values = keys.map((key) => (key === null ? null : parseKey(key, type)));
  return takeData(builtFrom(values, new TYPES[type]()), codes);
}
