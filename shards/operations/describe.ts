import { type Data, DataType } from 'apache-arrow';
import { isNumeric } from '../arrow/layout.ts';
import { pickColumns } from '../arrow/table.ts';
import { valueReader } from '../arrow/values.ts';
import { columnList, requireColumns } from '../core/columns.ts';
import type { Lineage } from '../core/lineage.ts';
import { reporter } from '../core/remote.ts';

/** Statistics of the non-missing values. A statistic is `null` if there are too few values for it. */
export interface ColumnSummary {
  readonly count: number;
  readonly mean: number | null;
  /** The sample standard deviation. */
  readonly std: number | null;
  readonly min: number | null;
  readonly max: number | null;
}

interface Moments {
  readonly count: number;
  readonly sum: number;
  /** The sum of squared deviations from the mean. A plain sum of squares loses all precision far from zero. */
  readonly squares: number;
  readonly min: number;
  readonly max: number;
}

function momentsOf(data: Data): Moments {
  const read = valueReader(data);
  const values = new Float64Array(data.length);
  let [count, sum, squares, min, max] = [0, 0, 0, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  for (let row = 0; row < data.length; row++) {
    const value = Number(read(row) ?? Number.NaN);
    if (Number.isNaN(value)) continue;
    values[count++] = value;
    sum += value;
    min = Math.min(min, value);
    max = Math.max(max, value);
  }
  for (let at = 0; at < count; at++) squares += (values[at] - sum / count) ** 2;
  return { count, sum, squares, min, max };
}

export const describePartition = reporter('describePartition', (table, columns: readonly string[]) =>
  pickColumns(table, columns).map(([, data]) => momentsOf(data)),
);

function summarise(all: readonly Moments[]): ColumnSummary {
  const parts = all.filter((part) => part.count > 0);
  const total = (term: (part: Moments) => number): number => parts.reduce((sum, part) => sum + term(part), 0);
  const count = total((part) => part.count);
  if (count === 0) return { count, mean: null, std: null, min: null, max: null };
  const mean = total((part) => part.sum) / count;
  const squares = total((part) => part.squares + part.count * (part.sum / part.count - mean) ** 2);
  return {
    count,
    mean,
    std: count > 1 ? Math.sqrt(squares / (count - 1)) : null,
    min: Math.min(...parts.map((part) => part.min)),
    max: Math.max(...parts.map((part) => part.max)),
  };
}

export async function describe(
  source: Lineage,
  columns?: string | readonly string[],
): Promise<Record<string, ColumnSummary>> {
  const { schema } = source;
  const isNumber = (type: DataType): boolean => isNumeric(type) || DataType.isDecimal(type);
  const fields =
    columns === undefined
      ? schema.fields.filter(({ type }) => isNumber(type))
      : requireColumns(schema, columnList(schema, columns, 'describe'), 'describe');
  const other = fields.find(({ type }) => !isNumber(type) && !DataType.isBool(type) && !DataType.isNull(type));
  if (other !== undefined) {
    throw new TypeError(
      `describe: column "${other.name}" is ${other.type}, not a number. Count its values with groupBy.`,
    );
  }
  const names = fields.map(({ name }) => name);
  const moments = await source.map(describePartition.on(source.driver, () => names));
  return Object.fromEntries(names.map((name, index) => [name, summarise(moments.map((parts) => parts[index]))]));
}
