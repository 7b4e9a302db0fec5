import { DataType, type Field, type Table } from 'apache-arrow';
import { isText, valueTypeOf } from '../arrow/layout.ts';
import type { Database } from '../duckdb/database.ts';
import { literal } from '../duckdb/sql.ts';

export interface CsvSettings {
  readonly sep: string;
  readonly header: boolean;
  readonly escapeFormulas: boolean;
}

/** What makes a spreadsheet compute a cell. A plain negative or positive number is harmless. */
const FORMULA = String.raw`^(\s*[=+\-@]|[\t\r])`;
const NUMBER = String.raw`^[+-]?\d+(\.\d+)?$`;
/**
 * A pattern for cells to quote. Readers trim unquoted spaces, and a spreadsheet in another locale would split at an
 * unquoted semicolon or tab.
 */
function needsQuotes(sep: string): string {
  return `^ | $|[${';,\t'.replace(sep, '')}]`;
}

function cellOf({ type }: Field, column: string, escapeFormulas: boolean): string {
  const values = valueTypeOf(type);
  if (values.children?.length) return `to_json(${column})::VARCHAR`;
  const isBytes = DataType.isBinary(values) || DataType.isLargeBinary(values) || DataType.isFixedSizeBinary(values);
  if (!isBytes && !isText(type)) return `${column}::VARCHAR`;
  const text = isBytes ? `base64(${column})` : column;
  return escapeFormulas ? asPlainText(text) : text;
}

function asPlainText(text: string): string {
  return `CASE WHEN regexp_matches(${text}, ${literal(FORMULA)}) AND NOT regexp_matches(${text}, ${literal(NUMBER)}) THEN '''' || ${text} ELSE ${text} END`;
}

/** Writes the table `rows`, whose columns are c0, c1, …, and which was loaded from `table`. */
export async function copyAsCsv(
  database: Database,
  { schema: { fields } }: Table,
  path: string,
  settings: CsvSettings,
): Promise<void> {
  const { sep, header, escapeFormulas } = settings;
  const columns = fields.map((_, index) => `c${index}`);
  const cells = fields.map((field, index) => cellOf(field, columns[index], escapeFormulas));
  // A row of nothing but nulls would be an empty line, which readers skip. A pair of quotes keeps it.
  const filler = Math.max(
    0,
    fields.findIndex(({ type }) => !isText(type)),
  );
  cells[filler] =
    `CASE WHEN ${columns.map((column) => `${column} IS NULL`).join(' AND ')} THEN '' ELSE ${cells[filler]} END`;
  const names = fields.map(({ name }) => (escapeFormulas ? asPlainText(literal(name)) : literal(name)));
  const selectOf = (values: readonly string[]): string =>
    `SELECT ${values.map((value, index) => `${value} AS ${columns[index]}`)}`;
  const body = `${selectOf(cells)} FROM rows`;
  await database.run(`CREATE TEMP TABLE cells AS ${header ? `${selectOf(names)} UNION ALL ${body}` : body}`);
  const [needs] = await database.rows<Record<string, boolean | null>>(
    `${selectOf(columns.map((column) => `bool_or(regexp_matches(${column}, ${literal(needsQuotes(sep))}))`))} FROM cells`,
  );
  const quoted = columns.filter((column) => needs[column]);
  const forced = quoted.length > 0 ? `, FORCE_QUOTE (${quoted})` : '';
  await database.run(
    `COPY cells TO ${literal(path)} (FORMAT csv, HEADER false, DELIMITER ${literal(sep)}, COMPRESSION none${forced})`,
  );
}
