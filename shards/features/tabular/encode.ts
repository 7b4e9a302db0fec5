import { DAY_MS } from '../../../src/arithmetic/time.ts';
import { idsOf, idsOfKeys, type Lookup } from '../columns/lookup.ts';
import { measurementsOf, standardise } from '../columns/measurements.ts';
import { type ColumnSource, MISSING, tabulate } from '../columns/source.ts';
import { missingValues, quote, quoteAll, type ValueFault, ValueFaults } from '../faults.ts';
import { positionOf, softlyClipped } from './bins.ts';
import type { FeatureLayout } from './layout.ts';
import type { Formatted } from './reading.ts';
import type { ClassLabel, Cycle } from './state.ts';

/** `width` numbers for each row, row-major. */
export interface DenseColumns {
  readonly width: number;
  readonly values: ArrayLike<number>;
}

/** One vector per row: the `dense` columns side by side, then zeros with a 1 at the index from each array in `hot`. */
export interface SparseRows {
  readonly dense: Iterable<DenseColumns>;
  readonly hot: readonly Int32Array[];
}

/** Writes the columns' rows to `target`, `stride` apart, starting at `offset`. */
export function scatter(
  target: Float32Array | Int32Array | Uint8Array,
  offset: number,
  stride: number,
  { width, values }: DenseColumns,
): void {
  for (let from = 0, to = offset; from < values.length; from += width, to += stride) {
    for (let i = 0; i < width; i++) target[to + i] = values[from + i];
  }
}

/** Expands sparse rows into `vectors`, which must be zero-filled. */
export function densify(vectors: Float32Array | Int32Array, width: number, { dense, hot }: SparseRows): void {
  let offset = 0;
  for (const columns of dense) {
    scatter(vectors, offset, width, columns);
    offset += columns.width;
  }
  for (const indices of hot) for (let row = 0; row < indices.length; row++) vectors[row * width + indices[row]] = 1;
}

export const CYCLE_MS: Record<Cycle, number> = { year: 365.2425 * DAY_MS, week: 7 * DAY_MS, day: DAY_MS };

export function encodeFeatures(source: ColumnSource, layout: FeatureLayout, faults: ValueFaults): SparseRows {
  let start = layout.numericWidth;
  const hot = layout.oneHot.map((feature) => {
    const first = start;
    start += feature.vocabulary.length + 1;
    return encodeIds(source, feature, faults).map((id) => first + id);
  });
  return { dense: numericColumns(source, layout, faults), hot };
}

/** Each column's position among its bins. Invalid values are left for `encodeFeatures` to report. */
export function encodeBins(source: ColumnSource, { binned }: FeatureLayout): SparseRows {
  return { dense: binColumns(source, binned), hot: [] };
}

/** Not nested in its caller: each call would create a generator prototype, which keeps served records alive longer. */
function* binColumns(source: ColumnSource, binned: FeatureLayout['binned']): Generator<DenseColumns> {
  for (const part of binned) {
    if (part.kind === 'blank') {
      yield { width: 1, values: new Float32Array(source.rows) };
      continue;
    }
    const values = measurementsOf(source, part.column, new ValueFaults(), part.format);
    yield { width: 1, values: tabulate(values.length, (row) => positionOf(values[row], part.bins)) };
  }
}

export function encodeIds(source: ColumnSource, feature: Lookup, faults: ValueFaults): Int32Array {
  return idsOf(source.categories(feature.column), feature, faults);
}

/** A generator, so that a wide table is never copied whole as doubles. */
function* numericColumns(
  source: ColumnSource,
  { numeric }: FeatureLayout,
  faults: ValueFaults,
): Generator<DenseColumns> {
  for (const feature of numeric) {
    if (feature.kind === 'blank') {
      yield { width: feature.width, values: new Float32Array(source.rows * feature.width) };
      continue;
    }
    if (feature.kind === 'list') {
      const subject = `Feature column "${feature.column}"`;
      const values = source.flatNumbers(feature.column, feature.width, subject, faults);
      const fix = 'Lists are not imputed, so fill in those values or drop those rows.';
      faults.addWhere(values, (value) => !Number.isFinite(value), {
        subject,
        found: 'missing or infinite {value}',
        fix,
      });
      yield { width: feature.width, values };
      continue;
    }
    const values = measurementsOf(source, feature.column, faults, feature.format);
    const slot = (ifMissing: number, encode: (value: number) => number): DenseColumns => ({
      width: 1,
      values: tabulate(values.length, (row) => (Number.isNaN(values[row]) ? ifMissing : encode(values[row]))),
    });
    const { mean, deviation, bins } = feature;
    yield slot(0, (value) => (bins ? softlyClipped(value, bins) : standardise(value, mean, deviation)));
    for (const cycle of feature.kind === 'date' ? feature.cycles : []) {
      const period = CYCLE_MS[cycle];
      for (const wave of [Math.sin, Math.cos]) yield slot(0, (time) => wave((2 * Math.PI * (time % period)) / period));
    }
    if (feature.indicator) yield slot(1, () => 0);
  }
}

export function missingLabels(column: string): ValueFault {
  return missingValues(`Label column "${column}"`, `Drop those rows with dropNulls(${JSON.stringify([column])}).`);
}

/** Each row's class index. */
export function encodeClasses(
  source: ColumnSource,
  { column, classes, format }: Formatted<ClassLabel>,
  faults: ValueFaults,
): Int32Array {
  const categories = source.categories(column);
  const { codes, keys } = categories;
  const ids = idsOfKeys(categories, { column, vocabulary: classes, format }, faults);
  const indices = codes.map((code) => Math.max(ids[code] ?? 0, 0) - 1);
  const unknown = codes.filter((code) => ids[code] === 0);
  faults.add(missingLabels(column), codes.filter((code) => code === MISSING || ids[code] === MISSING).length);
  const fault = {
    subject: `Label column "${column}"`,
    found: `{value} outside the encoder's classes`,
    example: quote(keys[unknown[0]] ?? ''),
    fix: `The classes are ${quoteAll(classes)}. Correct or drop those rows, or fit the encoder on data that has every class.`,
  };
  faults.add(fault, unknown.length);
  return indices;
}
