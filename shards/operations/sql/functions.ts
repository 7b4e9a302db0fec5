/** Classifies functions from DuckDB's catalogue. A macro is classified by its definition. */
import type { Database } from '../../duckdb/database.ts';
import { decodeParsed, type Expression, expressionsOf, foldCase, referenceOf } from './syntax.ts';

export interface Traits {
  /** The result depends only on the arguments. */
  readonly isPure: boolean;
  readonly aggregates: boolean;
  /** An aggregate whose result depends on the order of the rows. */
  readonly isOrderDependent: boolean;
}

export type SqlFunctions = ReadonlyMap<string, Traits>;

/** The catalogue calls these consistent, but they read the clock, DuckDB's settings or the rows' layout in memory. */
const IMPURE = new Set([
  'current_localtime',
  'current_localtimestamp',
  'current_setting',
  'getvariable',
  'json_serialize_plan',
  'reservoir_quantile',
  'vector_type',
]);

/** With one argument, `age` counts from today, and `bitstring_agg` takes its range from the partition's statistics. */
const IMPURE_WITH_ONE_ARGUMENT = new Set(['age', 'bitstring_agg']);

/** Order-dependent aggregates, which the catalogue does not mark. */
const ORDER_DEPENDENT = new Set([
  'any_value',
  'arbitrary',
  'array_agg',
  'first',
  'group_concat',
  'last',
  'list',
  'listagg',
  'string_agg',
]);

/** These are written without parentheses, so they parse as columns. */
const CLOCKS = new Set(['current_date', 'current_time', 'current_timestamp', 'localtime', 'localtimestamp']);

/** One of these in a select list can stand for several rows, or for several columns. */
export const UNNESTS = ['unnest', 'unlist'];

const PLAIN: Traits = { isPure: true, aggregates: false, isOrderDependent: false };

/** DuckDB's binder handles these itself, so they are not in the catalogue. */
const BUILT_IN = [...UNNESTS, 'date'];

const LISTING = `
  SELECT DISTINCT function_name AS name, function_type AS kind, stability,
    CASE WHEN kind = 'macro' THEN json_serialize_sql('SELECT ' || macro_definition) END AS definition
  FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate', 'macro')`;

interface Overload {
  readonly name: string;
  readonly kind: string;
  readonly stability: string | null;
  readonly definition: string | null;
}

let loaded: SqlFunctions | undefined;

export async function catalogueOf(database: Database): Promise<SqlFunctions> {
  loaded ??= classify(await database.rows<Overload>(LISTING));
  return loaded;
}

function classify(overloads: readonly Overload[]): SqlFunctions {
  const byName = new Map<string, Overload[]>();
  for (const overload of overloads) {
    byName.set(foldCase(overload.name), [...(byName.get(foldCase(overload.name)) ?? []), overload]);
  }
  const catalogue = new Map(BUILT_IN.map((name) => [name, PLAIN]));
  const traitsOf = (name: string): Traits => {
    const known = catalogue.get(name);
    if (known !== undefined) return known;
    // Impure until shown otherwise. This entry remains for an unknown name, and ends the recursion of a recursive
    // macro.
    catalogue.set(name, { ...PLAIN, isPure: false });
    const own = byName.get(name) ?? [];
    if (own.length > 0) catalogue.set(name, combined(own.map(ofOverload)));
    return catalogue.get(name) as Traits;
  };
  const ofOverload = ({ name, kind, stability, definition }: Overload): Traits => {
    if (definition === null) {
      const isPure = stability === 'CONSISTENT' && !IMPURE.has(name);
      return { isPure, aggregates: kind === 'aggregate', isOrderDependent: ORDER_DEPENDENT.has(name) };
    }
    const parsed = decodeParsed(definition);
    return parsed.error ? { ...PLAIN, isPure: false } : combined(expressionsOf(parsed.statements[0].node).map(ofPart));
  };
  const ofPart = (part: Expression): Traits => {
    if (part.class === 'FUNCTION') return traitsOf(foldCase(part.function_name));
    return { ...PLAIN, isPure: part.class !== 'SUBQUERY' && part.class !== 'WINDOW' && !namesClock(part) };
  };
  for (const name of byName.keys()) traitsOf(name);
  return catalogue;
}

function combined(parts: readonly Traits[]): Traits {
  return {
    isPure: parts.every(({ isPure }) => isPure),
    aggregates: parts.some(({ aggregates }) => aggregates),
    isOrderDependent: parts.some(({ isOrderDependent }) => isOrderDependent),
  };
}

export function isPureCall(catalogue: SqlFunctions, name: string, argumentCount: number): boolean {
  return catalogue.get(name)?.isPure === true && !(argumentCount <= 1 && IMPURE_WITH_ONE_ARGUMENT.has(name));
}

/** Whether the expression reads the clock, unless there is a column of that name. */
export function namesClock(expression: Expression): boolean {
  return CLOCKS.has(foldCase(referenceOf(expression).at(-1) ?? ''));
}
