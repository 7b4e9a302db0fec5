/** Quotes a table or column name, so that any text stays one name. */
export function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** Quotes text as a SQL string. */
export function literal(text: string): string {
  // A NUL byte ends a SQL statement, even inside quotes.
  if (text.includes('\0')) return `(${text.split('\0').map(literal).join(' || chr(0) || ')})`;
  return `'${text.replaceAll("'", "''")}'`;
}

/** Escapes wildcards, because DuckDB treats every path that it reads as a glob. */
export function pathLiteral(path: string): string {
  return literal(path.replace(/[[*?]/g, '[$&]'));
}
