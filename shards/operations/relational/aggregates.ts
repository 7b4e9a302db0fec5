import { DataType } from 'apache-arrow';
import { isNumeric, valueTypeOf } from '../../arrow/layout.ts';

export const AGGREGATE_NAMES = [
  'count',
  'countDistinct',
  'sum',
  'mean',
  'std',
  'variance',
  'median',
  'min',
  'max',
  'first',
  'last',
  'list',
] as const;

export type AggregateName = (typeof AGGREGATE_NAMES)[number];

/** One aggregate as SQL. The raw rows and the partial results both have a column `place`, the row number. */
export interface AggregateSql {
  /** The aggregate over all the raw rows of a group. */
  readonly whole: string;
  /** Set if the aggregate can be computed per partition first, so that only one row per group is shuffled. */
  readonly inParts?: {
    /** The partial aggregates, by alias. */
    readonly partials: Readonly<Record<string, string>>;
    readonly merged: string;
  };
}

interface AggregateInput {
  /** An expression that is null where the value is missing. */
  readonly value: string;
  readonly type: DataType;
  /** The prefix for the names of the partial results. */
  readonly alias: string;
  readonly countType: string;
}

export function accepts(name: AggregateName, type: DataType): boolean {
  const values = valueTypeOf(type);
  const isNumber =
    isNumeric(values) || DataType.isDecimal(values) || DataType.isBool(values) || DataType.isNull(values);
  return isNumber || !['sum', 'mean', 'std', 'variance', 'median'].includes(name);
}

export function aggregateSql(name: AggregateName, operand: AggregateInput): AggregateSql {
  const { value, alias, countType } = operand;
  const twice = (aggregate: (of: string) => string): AggregateSql => ({
    whole: aggregate(value),
    inParts: { partials: { [alias]: aggregate(value) }, merged: aggregate(alias) },
  });
  switch (name) {
    case 'count':
      return {
        whole: `count(${value})::${countType}`,
        inParts: { partials: { [alias]: `count(${value})` }, merged: `coalesce(sum(${alias}), 0)::${countType}` },
      };
    case 'countDistinct':
      return { whole: `count(DISTINCT ${value})::${countType}` };
    case 'sum':
      return sumSql(operand);
    case 'mean':
      return {
        whole: `${floatSum(operand)} / count(${value})`,
        inParts: {
          partials: { [`${alias}s`]: floatSum(operand), [`${alias}n`]: `count(${value})` },
          merged: `sum(${alias}s) / sum(${alias}n)`,
        },
      };
    case 'variance':
      return varianceSql(operand, (variance) => variance);
    case 'std':
      return varianceSql(operand, (variance) => `sqrt(${variance})`);
    case 'median':
      return { whole: `median(${value}::DOUBLE)` };
    case 'min':
    case 'max':
      return twice((of) => `${name}(${of})`);
    case 'first':
    case 'last':
      return twice((of) => `arg_${name === 'first' ? 'min' : 'max'}(${of}, place)`);
    case 'list':
      return { whole: `coalesce(list(${value} ORDER BY place) FILTER (${value} IS NOT NULL), [])` };
  }
}

function isWhole(type: DataType): boolean {
  return DataType.isInt(valueTypeOf(type)) || DataType.isBool(type);
}

/** Integers are summed exactly, so their order does not matter. */
function floatSum({ value, type }: AggregateInput): string {
  return isWhole(type) ? `sum(${value}::HUGEINT)::DOUBLE` : `sum(${value}::DOUBLE)`;
}

function sumSql(operand: AggregateInput): AggregateSql {
  const { value, type, alias } = operand;
  const isExact = DataType.isDecimal(type) || (DataType.isInt(type) && type.bitWidth === 64);
  if (!isExact) {
    const whole = floatSum(operand);
    return { whole, inParts: { partials: { [alias]: whole }, merged: `sum(${alias})` } };
  }
  const cast = DataType.isInt(type) ? '::BIGINT' : '';
  const partial = DataType.isInt(type) ? `sum(${value})::DECIMAL(38, 0)` : `sum(${value})`;
  return {
    whole: `sum(${value})${cast}`,
    inParts: { partials: { [alias]: partial }, merged: `sum(${alias})${cast}` },
  };
}

function varianceSql(operand: AggregateInput, finish: (variance: string) => string): AggregateSql {
  const { value, alias } = operand;
  const [count, sum, squares] = ['n', 's', 'q'].map((part) => alias + part);
  const number = `${value}::DOUBLE`;
  // DuckDB throws on the variance of an infinite value, but the result should be NaN.
  const spread = `coalesce(var_pop(${number}) FILTER (isfinite(${number})), 0) * count(${value})`;
  const ownSquares = `CASE WHEN bool_or(isinf(${number})) THEN 'NaN'::DOUBLE ELSE ${spread} END`;
  const betweenParts = `list_sum(list_transform(list([${count}, ${sum}]),
    lambda part: part[1] * (part[2] / part[1] - sum(${sum}) / sum(${count})) ** 2))`;
  const sample = (total: string, n: string): string => finish(`CASE WHEN ${n} > 1 THEN (${total}) / (${n} - 1) END`);
  return {
    whole: sample(ownSquares, `count(${value})`),
    inParts: {
      partials: { [count]: `count(${value})`, [sum]: floatSum(operand), [squares]: ownSquares },
      merged: sample(`sum(${squares}) + ${betweenParts}`, `sum(${count})`),
    },
  };
}
