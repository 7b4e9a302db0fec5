/** Quotes a table or column name, so that any text stays one name. */
export function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export type SqlValue = string | number | bigint | boolean | Date | null | readonly SqlValue[];

/** Spells a value as SQL. Text stays text, and a number keeps every bit. */
export function literal(value: SqlValue): string {
  if (value === null) return 'NULL';
  if (value instanceof Date) return `epoch_ms(${value.getTime()})`;
  switch (typeof value) {
    case 'string':
      // SQL text ends at a NUL byte, so that one character cannot stand inside quotes.
      if (value.includes('\0')) return `(${value.split('\0').map(literal).join(' || chr(0) || ')})`;
      return `'${value.replaceAll("'", "''")}'`;
    case 'number':
      // A bare 0.1 would be a DECIMAL.
      return Number.isSafeInteger(value) ? `(${value})` : `'${value}'::DOUBLE`;
    case 'bigint':
    case 'boolean':
      return `(${value})`;
    default:
      return `[${value.map(literal).join(', ')}]`;
  }
}

/** DuckDB takes every path that it reads for a glob. */
export function pathLiteral(path: string): string {
  return literal(path.replace(/[[*?]/g, '[$&]'));
}
