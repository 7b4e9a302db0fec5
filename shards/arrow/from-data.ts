import { inspect } from 'node:util';
import { type Data, RecordBatch, Table, Vector } from 'apache-arrow';
import { concatTables } from './concat.ts';
import { dataFromValues, fieldsOfRecords, isNumberArray } from './from-values.ts';
import { tableOf } from './table.ts';
import { isTensor, type NumberArray, numberData, type TensorLike, tensorData } from './tensor.ts';

/** Flat values in row-major order. The first axis of `shape` counts the rows. */
export interface TensorColumn {
  readonly data: NumberArray | readonly number[];
  readonly shape: readonly number[];
}

/** The part of a danfo `DataFrame` that is read. */
export interface DataFrameLike {
  readonly columns: string[];
  readonly values: unknown;
  readonly dtypes: string[];
}

export type ColumnData = NumberArray | readonly unknown[] | Vector | TensorColumn | TensorLike;

/** Rows as objects, an Arrow table, columns by name, or a danfo DataFrame. */
export type TableData = readonly object[] | Table | RecordBatch | Readonly<Record<string, ColumnData>> | DataFrameLike;

const shown = (value: unknown): string => inspect(value, { depth: 0, maxArrayLength: 3, maxStringLength: 40 });

export function isDataFrame(value: unknown): value is DataFrameLike {
  const frame = value as (DataFrameLike & { iloc?: unknown }) | null;
  return typeof frame?.iloc === 'function' && Array.isArray(frame.columns);
}

export function tableFromData(data: unknown, subject: string): Table {
  if (Table.isTable(data)) return concatTables([data]);
  if (RecordBatch.isRecordBatch(data)) return concatTables([new Table(data)]);
  if (Array.isArray(data)) return tableFromRows(data, subject);
  if (isDataFrame(data)) return tableFromFrame(data);
  const isObject = typeof data === 'object' && data !== null;
  if (!isObject || Symbol.iterator in data || isTensor(data) || data instanceof Promise) {
    throw new TypeError(
      `${subject}: expected an array of row objects, an object of columns, an Arrow table or a DataFrame, ` +
        `but got ${shown(data)}.`,
    );
  }
  return tableOf(Object.entries(data).map(([name, column]) => [name, columnFrom(column, name, subject)]));
}

function tableFromRows(rows: readonly unknown[], subject: string): Table {
  const bad = rows.findIndex(
    (row) => typeof row !== 'object' || row === null || Array.isArray(row) || isNumberArray(row),
  );
  if (bad >= 0) {
    throw new TypeError(
      `${subject}: row ${bad} is ${shown(rows[bad])}, ` +
        'but each row must be an object with a key for each column, such as { x: 1, y: 2 }.',
    );
  }
  return tableOf(
    fieldsOfRecords(rows as object[]).map(([name, values]) => [name, dataFromValues(values, name)]),
    rows.length,
  );
}

function tableFromFrame({ columns, values }: DataFrameLike): Table {
  const rows = values as unknown[][];
  return tableOf(
    columns.map((name, index) => {
      // As in pandas, NaN is how a frame marks a missing value of any type.
      const cells = rows.map((row) => (Array.isArray(row) ? row[index] : row));
      const column = cells.map((cell) => (Number.isNaN(cell) ? null : cell));
      return [String(name), dataFromValues(column, name)];
    }),
  );
}

function columnFrom(column: unknown, name: string, subject: string): Data | Vector {
  if (Vector.isVector(column)) return column;
  if (isNumberArray(column)) return numberData(column);
  if (Array.isArray(column)) return dataFromValues(column, name);
  const { data, shape } = isTensor(column)
    ? { data: column.dataSync(), shape: column.shape }
    : { ...(column as TensorColumn) };
  if (!Array.isArray(shape) || !(isNumberArray(data) || Array.isArray(data))) {
    throw new TypeError(
      `${subject}: column "${name}" must be an array, a typed array, an Arrow vector, a tensor or { data, shape }. ` +
        'For a single row, pass [row].',
    );
  }
  const width = shape.slice(1).reduce((product, size) => product * size, 1);
  if (!shape.every(Number.isInteger) || width < 1 || shape[0] * width !== data.length) {
    throw new RangeError(
      `${subject}: column "${name}" has ${data.length} values, which does not fit the shape [${shape.join(', ')}]. ` +
        'The shape starts with the number of rows.',
    );
  }
  if (shape.length === 1) return columnFrom(data, name, subject);
  if (isNumberArray(data)) return tensorData(data, width);
  const bad = data.findIndex((value) => typeof value !== 'number');
  if (bad >= 0)
    throw new TypeError(`${subject}: tensor column "${name}" holds ${inspect(data[bad])}, which is not a number.`);
  return tensorData(Float64Array.from(data), width);
}
