import duckdb from '@duckdb/node-bindings';

type Scalar = string | number | bigint | boolean | Date | null;

/** Keyed by DuckDB's name for each placeholder: `low` for `$low`, and the position, from `1`, for `?`. */
export type Parameters = ReadonlyMap<string, Scalar | readonly Scalar[]>;

export function bindParameters(statement: duckdb.PreparedStatement, parameters: Parameters): void {
  for (const [name, given] of parameters) {
    const value = Array.isArray(given) ? listValue(given) : valueMaker([given as Scalar])(given as Scalar);
    duckdb.bind_value(statement, duckdb.bind_parameter_index(statement, name), value);
  }
}

function listValue(items: readonly Scalar[]): duckdb.Value {
  const values = items.map(valueMaker(items));
  const typical = values[items.findIndex((item) => item !== null)] ?? duckdb.create_null_value();
  return duckdb.create_list_value(duckdb.get_value_type(typical), values);
}

/** Gives all of `peers` the same SQL type. Whole numbers get the type that they would have as literals in the query. */
function valueMaker(peers: readonly Scalar[]): (value: Scalar) => duckdb.Value {
  const numbers = peers.filter((peer) => typeof peer === 'number');
  const areWhole = numbers.every(Number.isSafeInteger);
  const areSmall = numbers.every((number) => number === (number | 0));
  return (value) => {
    if (value === null) return duckdb.create_null_value();
    if (value instanceof Date) return duckdb.create_timestamp({ micros: BigInt(value.getTime()) * 1000n });
    switch (typeof value) {
      case 'string':
        return duckdb.create_varchar(value);
      case 'boolean':
        return duckdb.create_bool(value);
      case 'bigint':
        return duckdb.create_int64(value);
      case 'number':
        if (!areWhole) return duckdb.create_double(value);
        return areSmall ? duckdb.create_int32(value) : duckdb.create_int64(BigInt(value));
    }
  };
}
