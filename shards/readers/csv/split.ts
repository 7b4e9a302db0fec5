import { literal, pathLiteral } from '../../duckdb/sql.ts';
import type { ColumnSoFar, Session, SplitBlock } from '../text/parse.ts';
import { CR, countLines, LF, quoted } from '../text/place.ts';
import type { CsvLayout } from './layout.ts';
import { asPlain, type PlainBlock } from './plain.ts';
import { recordScanner } from './records.ts';
import { tidy } from './tidy.ts';

const OPEN_QUOTE = 'UNQUOTED VALUE';

/** By the number of the record, counted from 1 with empty lines: what DuckDB found wrong with it. */
type Rejects = ReadonlyMap<number, string>;

/** A block on its way through DuckDB. */
class CsvBlock {
  readonly #session: Session;
  readonly #layout: CsvLayout;
  readonly #columns: readonly (ColumnSoFar | undefined)[];
  readonly #positions: readonly number[];
  readonly #next: ReturnType<typeof recordScanner>;

  constructor(session: Session, layout: CsvLayout, wanted: readonly ColumnSoFar[]) {
    const byName = new Map(wanted.map((column) => [column.reading.name, column]));
    this.#session = session;
    this.#layout = layout;
    this.#columns = layout.names.map((name) => byName.get(name));
    const places = new Map(layout.names.filter((name) => byName.has(name)).map((name, place) => [name, place]));
    this.#positions = wanted.map(({ reading }) => places.get(reading.name) ?? -1);
    this.#next = recordScanner(layout);
  }

  async plainly(bytes: Buffer): Promise<SplitBlock | undefined> {
    const plain = asPlain(bytes, this.#layout, this.#columns);
    if (plain === undefined) return undefined;
    await this.#session.stage(bytes);
    // DuckDB may still refuse a value, such as 30 February.
    const chunks = await this.#session.connection.exactly(this.#query(bytes, '', plain), plain.records);
    const converted = plain.forms.filter((_, field) => this.#columns[field]);
    return chunks && { ...this.#split(bytes, chunks, new Map()), converted };
  }

  async carefully(bytes: Buffer, records: number): Promise<SplitBlock> {
    const { connection, stage } = this.#session;
    await stage(bytes);
    const clean = await connection.exactly(this.#query(bytes, ''), records);
    if (clean) return this.#split(bytes, clean, new Map());

    const chunks = await connection.chunks(this.#query(bytes, ', store_rejects = true'));
    const found = await connection.rows<{ record: number; kind: string }>(
      'SELECT line::INTEGER AS record, max(error_type::VARCHAR) AS kind FROM reject_errors GROUP BY 1',
    );
    await connection.run('DROP TABLE reject_errors; DROP TABLE reject_scans');
    const rejects = new Map(found.map(({ record, kind }) => [record, kind]));
    const endOf = (start: number): number => (this.#next(bytes, start) < 0 ? bytes.length : this.#next(bytes, start));
    // A quote left open swallows the rows below it, which DuckDB drops or rejects as one. They could not be counted.
    const isShort = chunks.reduce((sum, { count }) => sum + count, rejects.size) !== records;
    const runaway = this.#find(bytes, (record, start) =>
      rejects.get(record) === OPEN_QUOTE
        ? bytes.subarray(start, endOf(start) - 1).includes(LF)
        : isShort && endOf(start) === bytes.length,
    );
    const { record, start } = runaway ?? this.#find(bytes, (record) => rejects.has(record)) ?? { record: 0, start: 0 };
    const text = bytes.toString('utf8', start, start + 400).split('\n')[0];
    const problem = `the row ${quoted(text)} ${explain(runaway ? OPEN_QUOTE : rejects.get(record), this.#layout)}`;
    const firstMalformed = { lines: countLines(bytes, start), problem, skippable: runaway === undefined };
    return { ...this.#split(bytes, chunks, rejects), firstMalformed };
  }

  #split(bytes: Buffer, chunks: SplitBlock['chunks'], rejects: Rejects): SplitBlock {
    const linesAbove = (row: number): number => {
      let left = row;
      const found = this.#find(
        bytes,
        (record, start) => bytes[start] !== LF && bytes[start] !== CR && !rejects.has(record) && left-- === 0,
      );
      return countLines(bytes, found?.start ?? 0);
    };
    return { chunks, positions: this.#positions, malformed: rejects.size, linesAbove };
  }

  #find(
    bytes: Buffer,
    isWanted: (record: number, start: number) => boolean,
  ): { record: number; start: number } | undefined {
    for (let record = 1, start = 0; start >= 0 && start < bytes.length; record++, start = this.#next(bytes, start)) {
      if (isWanted(record, start)) return { record, start };
    }
    return undefined;
  }

  #query({ length }: Buffer, extra: string, plain?: PlainBlock): string {
    const { sep, quote, escape: escaper } = this.#layout;
    const types = this.#columns.map((_, field) => plain?.forms[field]?.sqlType ?? 'VARCHAR');
    const selected = types
      .map((type, field) => (type === 'DATE' || type === 'TIMESTAMP' ? `epoch_ms(c${field})::DOUBLE` : `c${field}`))
      .filter((_, field) => this.#columns[field]);
    return `
      SELECT ${selected.join(', ') || 'c0'} FROM read_csv(
        ${pathLiteral(this.#session.path)}, columns = {${types.map((type, field) => `c${field}: '${type}'`)}},
        delim = ${literal(sep)}, quote = ${literal(quote)}, escape = ${literal(escaper)},
        new_line = '${plain?.lineEnd ?? '\\n'}', nullstr = ${literal(['', ...(plain?.nulls ?? [])])},
        allow_quoted_nulls = ${plain?.quotedNulls ?? false}, decimal_separator = '${plain?.decimal ?? '.'}',
        auto_detect = false, header = false, hive_partitioning = false, parallel = false,
        max_line_size = ${length + 16}, buffer_size = ${length + 16} ${extra}
      ) ${types.length === 1 ? 'WHERE c0 IS NOT NULL' : ''}`;
  }
}

export async function splitCsv(
  session: Session,
  raw: Buffer,
  layout: CsvLayout,
  wanted: readonly ColumnSoFar[],
): Promise<SplitBlock> {
  const block = new CsvBlock(session, layout, wanted);
  const asWritten = await block.plainly(raw);
  if (asWritten) return asWritten;
  const { bytes, records } = tidy(raw, layout);
  return (bytes.length < raw.length && (await block.plainly(bytes))) || block.carefully(bytes, records);
}

function explain(kind: string | undefined, { names, sep }: CsvLayout): string {
  const expected = `than the ${names.length} expected, with ${quoted(sep)} between them`;
  if (kind === 'MISSING COLUMNS')
    return `has fewer fields ${expected}. If it is a note, see \`skipRows\` and \`skipFooter\`.`;
  if (kind === 'TOO MANY COLUMNS')
    return `has more fields ${expected}. Put quotes around a field that holds one, or see \`sep\`.`;
  return "has a quote that is not closed at the end of its field. If quotes are plain text here, pass quote: ''; if a backslash escapes them, escape: '\\\\'.";
}
