import { literal, pathLiteral } from '../../duckdb/sql.ts';
import type { Session, SplitBlock } from '../text/parse.ts';
import { countLines, LF, quoted } from '../text/place.ts';
import type { CsvLayout } from './layout.ts';
import { recordScanner } from './records.ts';
import { tidy } from './tidy.ts';

const OPEN_QUOTE = 'UNQUOTED VALUE';

interface Reject {
  /** Counts records from 1, empty lines included. */
  readonly record: number;
  readonly kind: string;
}

export async function splitCsv(
  { connection, path, stage }: Session,
  raw: Buffer,
  layout: CsvLayout,
  wanted: readonly string[],
): Promise<SplitBlock> {
  const { bytes, records } = tidy(raw, layout);
  await stage(bytes);
  const indices = new Map(layout.names.map((name, index) => [name, index]));
  const selected: string[] = [];
  const positions = wanted.map((name) => (indices.has(name) ? selected.push(`c${indices.get(name)}`) - 1 : -1));
  const query = (extra: string): string => `
    SELECT ${selected.join(', ') || 'c0'} FROM read_csv(
      ${pathLiteral(path)}, columns = {${layout.names.map((_, index) => `c${index}: 'VARCHAR'`)}},
      delim = ${literal(layout.sep)}, quote = ${literal(layout.quote)}, escape = ${literal(layout.escape)},
      auto_detect = false, header = false, new_line = '\\n', allow_quoted_nulls = false, hive_partitioning = false,
      max_line_size = ${bytes.length + 16}, buffer_size = ${bytes.length + 16}, parallel = false ${extra}
    ) ${layout.names.length === 1 ? 'WHERE c0 IS NOT NULL' : ''}`;

  let rejects: Reject[] = [];
  // Keeping rejects costs time, so they are asked for only once a block has failed.
  const chunks = await connection.chunks(query('')).catch(async () => {
    const accepted = await connection.chunks(query(', store_rejects = true'));
    rejects = await connection.rows<Reject>(
      'SELECT line::INTEGER AS record, max(error_type::VARCHAR) AS kind FROM reject_errors GROUP BY 1 ORDER BY 1',
    );
    await connection.run('DROP TABLE reject_errors; DROP TABLE reject_scans');
    return accepted;
  });

  const rejected = new Map(rejects.map(({ record, kind }) => [record, kind]));
  const next = recordScanner(layout);
  const find = (isWanted: (record: number, start: number) => boolean): number => {
    let start = 0;
    for (let record = 1; start >= 0 && !isWanted(record, start); record++) start = next(bytes, start);
    return start;
  };
  const linesAbove = (row: number): number => {
    let left = row;
    return countLines(
      bytes,
      find((record, start) => bytes[start] !== LF && !rejected.has(record) && left-- === 0),
    );
  };
  const faultAt = (start: number, kind: string, skippable: boolean): SplitBlock => {
    const text = bytes.toString('utf8', start, start + 400).split('\n')[0];
    const problem = `the row ${quoted(text)} ${explain(kind, layout)}`;
    const firstMalformed = { lines: countLines(bytes, start), problem, skippable };
    return { chunks, positions, malformed: rejects.length, firstMalformed, linesAbove };
  };
  // A quote left open swallows the rows below it, which DuckDB drops or rejects as one. They could not be counted.
  if (chunks.rows + rejects.length !== records) {
    const isLast = (start: number): boolean => [-1, bytes.length].includes(next(bytes, start));
    return faultAt(
      find((record, start) => rejected.get(record) === OPEN_QUOTE || isLast(start)),
      OPEN_QUOTE,
      false,
    );
  }
  if (rejects.length === 0) return { chunks, positions, malformed: 0, linesAbove };
  const spansLines = (start: number): boolean => {
    const end = next(bytes, start);
    return bytes.subarray(start, (end < 0 ? bytes.length : end) - 1).includes(LF);
  };
  const runaway = find((record, start) => rejected.get(record) === OPEN_QUOTE && spansLines(start));
  if (runaway >= 0) return faultAt(runaway, OPEN_QUOTE, false);
  return faultAt(
    find((record) => record === rejects[0].record),
    rejects[0].kind,
    true,
  );
}

function explain(kind: string, { names, sep }: CsvLayout): string {
  const expected = `than the ${names.length} expected, with ${quoted(sep)} between them`;
  if (kind === 'MISSING COLUMNS')
    return `has fewer fields ${expected}. If it is a note, see \`skipRows\` and \`skipFooter\`.`;
  if (kind === 'TOO MANY COLUMNS')
    return `has more fields ${expected}. Put quotes around a field that holds one, or see \`sep\`.`;
  return "has a quote that is not closed at the end of its field. If quotes are plain text here, pass quote: ''; if a backslash escapes them, escape: '\\\\'.";
}
