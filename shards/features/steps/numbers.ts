import type { KeyType } from '../columns/key-values.ts';
import { CATEGORY_KINDS, type ColumnKind } from '../columns/kind-names.ts';
import { measurementsOf, standardise } from '../columns/measurements.ts';
import { type ColumnSource, type DerivedColumn, MISSING, tabulate } from '../columns/source.ts';
import type { ValueFaults } from '../faults.ts';

/** The linear map (value - origin) / unit * newUnit + newOrigin. */
export interface Rescaling {
  readonly column: string;
  readonly origin: number;
  readonly unit: number;
  readonly newOrigin: number;
  readonly newUnit: number;
}

export interface Fill {
  readonly column: string;
  readonly type: KeyType;
  readonly key: string;
  readonly indicatorCol?: string;
}

export function rescale(source: ColumnSource, columns: readonly Rescaling[], faults: ValueFaults): DerivedColumn[] {
  return columns.map(({ column, origin, unit, newOrigin, newUnit }) => {
    const values = measurementsOf(source, column, faults);
    const numbers = tabulate(values.length, (row) => standardise(values[row], origin, unit) * newUnit + newOrigin);
    return { column, numbers };
  });
}

export function kindsFilledBy({ type }: Fill): readonly ColumnKind[] {
  return type === 'Bool' ? ['boolean'] : CATEGORY_KINDS;
}

export function impute(source: ColumnSource, fills: readonly Fill[], faults: ValueFaults): DerivedColumn[] {
  return fills.flatMap((fill) => {
    const { filled, missing } = fillColumn(source, fill, faults);
    return fill.indicatorCol === undefined ? [filled] : [filled, { column: fill.indicatorCol, numbers: missing }];
  });
}

function fillColumn(
  source: ColumnSource,
  { column, type, key }: Fill,
  faults: ValueFaults,
): { filled: DerivedColumn; missing: Uint8Array } {
  // An integer column keeps its type only if that is still the fitted type. A later file may contain fractions.
  if (type === 'Utf8' || type === 'Bool' || (type !== 'Float64' && type === source.keyType(column))) {
    const { codes, keys } = source.categories(column);
    const filled = { column, keys: [key, ...keys], codes: new Uint32Array(codes.map((code) => code + 1)), type };
    return { filled, missing: new Uint8Array(codes.map((code) => Number(code === MISSING))) };
  }
  const values = measurementsOf(source, column, faults);
  const missing = new Uint8Array(values.length).map((_, row) => Number(Number.isNaN(values[row])));
  const fill = Number(key);
  return {
    filled: { column, numbers: tabulate(values.length, (row) => (missing[row] ? fill : values[row])) },
    missing,
  };
}
