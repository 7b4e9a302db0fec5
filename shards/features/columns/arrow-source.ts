import { type Data, Float64, makeData, type Table } from 'apache-arrow';
import { withColumns } from '../../arrow/table.ts';
import { numberData, tensorData } from '../../arrow/tensor.ts';
import { checkColumnRoom } from '../../core/room.ts';
import { categoriesOf } from './categories.ts';
import { dataFromKeys, keyTypeOf } from './keys.ts';
import { kindOf } from './kind.ts';
import { flatNumbersOf } from './lists.ts';
import { columnOf, numbersOf } from './numbers.ts';
import type { ColumnSource, MadeColumn } from './source.ts';

export function sourceOf(table: Table): ColumnSource {
  return {
    rows: table.numRows,
    kind: (column) => kindOf(columnOf(table, column).type),
    keyType: (column) => keyTypeOf(columnOf(table, column).type),
    categories: (column) => categoriesOf(columnOf(table, column)),
    numbers: (column) => numbersOf(columnOf(table, column)),
    flatNumbers: (column, ...rest) => flatNumbersOf(columnOf(table, column), ...rest),
    checkRoom: (column, ...rest) => checkColumnRoom(column, table.numRows, ...rest),
  };
}

export function withMade(table: Table, columns: readonly MadeColumn[]): Table {
  return withColumns(
    table,
    columns.map((made) => [made.column, dataOf(made)]),
  );
}

function dataOf(made: MadeColumn): Data {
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
