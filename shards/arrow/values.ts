import { type Data, DataType, Precision, type Table, Vector } from 'apache-arrow';
import { decoded } from './cast.ts';
import { isPlainNumbers } from './from-values.ts';
import { decimalAt, isListType, isTemporal, largeListAsList } from './layout.ts';
import { columnsOf } from './table.ts';

export type ValueReader = (row: number) => unknown;

/** Reads cells as plain JavaScript values, which survive a structured clone. A missing value is `null`. */
export function valueReader(data: Data): ValueReader {
  const read = presentValueReader(data);
  return data.nullCount === 0 ? read : (row) => (DataType.isNull(data.type) || !data.getValid(row) ? null : read(row));
}

function presentValueReader(data: Data): ValueReader {
  const { type, values, valueOffsets } = data;
  if (DataType.isInt(type) || (DataType.isFloat(type) && type.precision !== Precision.HALF))
    return (row) => values[row];
  if (DataType.isUtf8(type)) {
    const bytes = Buffer.from(values.buffer, values.byteOffset, values.byteLength);
    return (row) => bytes.toString('utf8', valueOffsets[row], valueOffsets[row + 1]);
  }
  if (DataType.isDictionary(type)) return valueReader(decoded(data));
  if (DataType.isLargeList(type)) return valueReader(largeListAsList(data));
  if (DataType.isStruct(type)) {
    const fields = type.children.map(({ name }, index) => [name, valueReader(data.children[index])] as const);
    return (row) => Object.fromEntries(fields.map(([name, read]) => [name, read(row)]));
  }
  const vector = new Vector([data]);
  if (isTemporal(type)) return (row) => new Date(Math.floor(vector.get(row)));
  if (DataType.isDecimal(type)) return (row) => decimalAt(data, row);
  if (DataType.isBinary(type)) return (row) => Buffer.from(vector.get(row));
  if (DataType.isMap(type)) return (row) => vector.get(row).toJSON();
  if (isListType(type)) {
    const item = valueReader(data.children[0]);
    const isNumbers = isPlainNumbers(data.children[0]);
    return (row) => {
      const [from, to] = valueOffsets
        ? [valueOffsets[row], valueOffsets[row + 1]]
        : [row * data.stride, (row + 1) * data.stride];
      return isNumbers
        ? data.children[0].values.slice(from, to)
        : Array.from({ length: to - from }, (_, at) => item(from + at));
    };
  }
  return (row) => vector.get(row);
}

export function valuesOf(data: Data): unknown[] {
  const read = valueReader(data);
  return Array.from({ length: data.length }, (_, row) => read(row));
}

export function recordsOf(table: Table): Record<string, unknown>[] {
  const readers = columnsOf(table).map(([name, data]) => [name, valueReader(data)] as const);
  return Array.from({ length: table.numRows }, (_, row) =>
    Object.fromEntries(readers.map(([name, read]) => [name, read(row)])),
  );
}

/** Tests whether a row is null or, in a column of floats, NaN. */
export function missingTest(data: Data): (row: number) => boolean {
  if (DataType.isNull(data.type)) return () => true;
  if (DataType.isDictionary(data.type) && data.dictionary?.nullCount) return missingTest(decoded(data));
  if (!DataType.isFloat(data.type)) return (row) => !data.getValid(row);
  const read = valueReader(data);
  return (row) => !data.getValid(row) || Number.isNaN(read(row));
}
