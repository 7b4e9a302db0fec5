import type { Data, Table } from 'apache-arrow';
import { withColumns } from '../../arrow/table.ts';
import { numberData } from '../../arrow/tensor.ts';
import { categoriesOf, MISSING } from '../columns/categories.ts';
import { dataFromKeys, type KeyType, keyTypeOf } from '../columns/keys.ts';
import { measurementsOf, standardise } from '../columns/measurements.ts';
import { columnOf, tabulate } from '../columns/numbers.ts';
import type { Faults } from '../faults.ts';
import { nullableData } from './output.ts';
import type { StepContext } from './step.ts';

/** Maps `origin` to `newOrigin`, and a distance of `unit` from it to one of `newUnit`. */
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

export function rescale(table: Table, columns: readonly Rescaling[], { faults }: StepContext): Table {
  const scaled = columns.map(({ column, origin, unit, newOrigin, newUnit }): [string, Data] => {
    const values = measurementsOf(table, column, faults);
    return [
      column,
      nullableData(tabulate(values.length, (row) => standardise(values[row], origin, unit) * newUnit + newOrigin)),
    ];
  });
  return withColumns(table, scaled);
}

export function impute(table: Table, fills: readonly Fill[], { faults }: StepContext): Table {
  const columns = fills.flatMap((fill) => {
    const { filled, missing } = fillColumn(table, fill, faults);
    const added: [string, Data][] = [[fill.column, filled]];
    if (fill.indicatorCol !== undefined) added.push([fill.indicatorCol, numberData(missing)]);
    return added;
  });
  return withColumns(table, columns);
}

function fillColumn(table: Table, { column, type, key }: Fill, faults: Faults): { filled: Data; missing: Uint8Array } {
  const data = columnOf(table, column);
  // Whole numbers keep their type only while it is the fitted one: a later file may bring fractions.
  if (type === 'Utf8' || type === 'Bool' || (type !== 'Float64' && type === keyTypeOf(data.type))) {
    const { codes, keys } = categoriesOf(data);
    const filled = dataFromKeys([key, ...keys], new Uint32Array(codes.map((code) => code + 1)), type);
    return { filled, missing: new Uint8Array(codes.map((code) => Number(code === MISSING))) };
  }
  const values = measurementsOf(table, column, faults);
  const missing = new Uint8Array(values.length).map((_, row) => Number(Number.isNaN(values[row])));
  const fill = Number(key);
  return { filled: numberData(tabulate(values.length, (row) => (missing[row] ? fill : values[row]))), missing };
}
