/** Reads a column as measurements or as categories, as `shards/features/columns` does for Arrow. */
import { type ColumnFormat, familyOf, markedValues } from '../../../shards/readers/text/format.ts';
import type { ColumnNodes } from '../../backends/onnx/columns.ts';
import type { OnnxValue } from '../../backends/onnx/nodes.ts';
import { type ColumnEmitter, cannotExpress, type InputType } from './table.ts';

export interface ColumnInput {
  readonly column: string;
  /** The format of the fitted column, if known. */
  readonly format?: ColumnFormat;
}

export function numberOfKey(key: string): number {
  return key === 'true' || key === 'false' ? Number(key === 'true') : Number(key);
}

const isWholeKey = (key: string): boolean => /^(0|-?[1-9]\d*)$/.test(key);
const isKeyOfValue = (key: string): boolean =>
  /^(true|false)$/.test(key) || isWholeKey(key) || (key !== 'NaN' && String(Number(key)) === key);

/** Doubles, with NaN for a missing value and for a marker such as -200. */
export function measurements(nodes: ColumnNodes, read: ColumnEmitter, { column, format }: ColumnInput): OnnxValue {
  const given = read({ dtype: 'float64' });
  if (given.dtype === 'string')
    throw cannotExpress(`column "${column}"`, 'one step reads it as text and another as numbers');
  const markers = format ? markedValues(format.nullValues ?? [], familyOf(format.type), format) : [];
  const marked = markers.flatMap(({ number }) =>
    format?.type === 'float32' ? [number, Math.fround(number)] : [number],
  );
  return [...new Set(marked)].reduce(
    (x, marker) => nodes.replace(x, nodes.map('Equal', x, marker), Number.NaN),
    nodes.as('float64', given),
  );
}

export function standardised(nodes: ColumnNodes, x: OnnxValue, mean: number, deviation: number): OnnxValue {
  return deviation === 0 ? nodes.map('Mul', x, 0) : nodes.map('Div', nodes.map('Sub', x, mean), deviation);
}

/** Prefers doubles, which can be NaN for a missing value. Integers use int64 only where doubles would merge two. */
function typeOfCategories(vocabulary: readonly string[], format?: ColumnFormat): InputType['dtype'] {
  if (format?.type === 'string' || !vocabulary.every(isKeyOfValue)) return 'string';
  const mayBeWide = (format === undefined || format.type === 'int64') && vocabulary.every(isWholeKey);
  return mayBeWide && vocabulary.some((key) => !Number.isSafeInteger(Number(key))) ? 'int64' : 'float64';
}

/** Vocabulary indices counted from 1, with 0 for an unknown or missing value. */
export function ids(
  nodes: ColumnNodes,
  read: ColumnEmitter,
  { column, format, vocabulary }: ColumnInput & { readonly vocabulary: readonly string[] },
): OnnxValue {
  const dtype = typeOfCategories(vocabulary, format);
  const x = read({ dtype });
  if (x.dtype === 'string') return nodes.idsOfText(x, vocabulary);
  if (dtype === 'int64' && x.dtype === 'int64') {
    const keys = vocabulary.map((key) => BigInt.asIntN(64, BigInt(key)));
    return nodes.idsOfNumbers(x, keys);
  }
  if (dtype !== 'float64')
    throw cannotExpress(`column "${column}"`, 'another step reads it as doubles, which cannot hold its categories');
  const asFitted = format?.type === 'float32' ? nodes.as('float32', x) : x;
  return nodes.idsOfNumbers(nodes.as('float64', asFitted), vocabulary.map(numberOfKey));
}
