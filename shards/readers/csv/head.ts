/** Reads the first and last rows of a CSV file, from which its layout is detected. */
import { isUtf8 } from 'node:buffer';
import { readExtent, type SourceFile } from '../files/source.ts';
import { MAX_BATCH_BYTES } from '../text/batch.ts';
import { BOM, errorFromProblem, LF, MAX_LINE_BYTES, NOT_UTF8 } from '../text/position.ts';
import { type Dialect, Tokeniser } from './tokeniser.ts';

const HEAD_ROWS = 100;
const HEAD_BYTES = 2 ** 16;
/** In order of preference. If a semicolon and a comma both split the rows evenly, the comma is a decimal comma. */
const SEPARATORS = ['\t', ';', ',', '|'];

export interface HeadRow {
  readonly start: number;
  readonly end: number;
  readonly fields: readonly string[];
  /** Whether the line above is empty or a comment. */
  readonly afterGap: boolean;
  readonly hasStrayQuote?: boolean;
}

interface Head {
  readonly dialect: Dialect;
  /** Without empty rows. */
  readonly rows: readonly HeadRow[];
  /** The most common number of fields. */
  readonly width: number;
}

export async function readHead(
  subject: string,
  file: SourceFile,
  given: Partial<Dialect> & { readonly skipRows?: number },
): Promise<Head> {
  for (let size = HEAD_BYTES; size <= MAX_BATCH_BYTES; size *= 4) {
    const bytes = await readExtent({ file, start: 0, end: Math.min(size, file.size) });
    const isWhole = size >= file.size;
    let start = BOM.equals(bytes.subarray(0, BOM.length)) ? BOM.length : 0;
    const firstLine = bytes.subarray(0, bytes.indexOf(LF) + 1 || (isWhole ? size : 0));
    if (!isUtf8(firstLine) || firstLine.includes(0)) {
      throw await errorFromProblem(subject, { position: { file, offset: 0 }, message: NOT_UTF8 });
    }
    // Excel takes the separator from a first line such as "sep=;".
    const hint = /^"?sep=([ -~\t])"?[ \t,;]*(\r\n?|\n)/i.exec(bytes.toString('latin1', start, start + 200));
    if (hint && given.skipRows === undefined) start += hint[0].length;
    const lines = isWhole ? Buffer.concat([bytes, Buffer.of(LF)]) : bytes;
    const unquoted = new Tokeniser({ sep: ',', quote: '', escape: '', comment: '' }, lines);
    for (let line = 0; line < (given.skipRows ?? 0) && start < unquoted.end; line++) start = unquoted.split(start);
    const stated = given.sep ?? hint?.[1];
    const { quote = '"', escape: escaper = quote, comment = '' } = given;
    const heads = (stated === undefined ? SEPARATORS : [stated]).map((sep) =>
      headWith({ sep, quote, escape: escaper, comment }, lines, start, isWhole ? file.size : undefined),
    );
    const leader = heads.reduce((ahead, head) => (evenShare(head) > evenShare(ahead) ? head : ahead));
    const best = leader.width > 1 ? leader : (heads.find(({ dialect }) => dialect.sep === ',') ?? leader);
    const isLast = size >= MAX_BATCH_BYTES;
    if (isWhole || best.rows.length >= (isLast ? 1 : size < MAX_LINE_BYTES ? 10 : 2)) return best;
  }
  throw new RangeError(
    `${subject}: ${file.name} begins with a row of more than ${MAX_LINE_BYTES / 2 ** 20} MiB, which is the limit.`,
  );
}

/** `fileEnd` is given if `lines` reaches the end of the file. */
function headWith(dialect: Dialect, lines: Buffer, from: number, fileEnd?: number): Head {
  const tokeniser = new Tokeniser(dialect, lines);
  const rows: HeadRow[] = [];
  let afterGap = false;
  for (let start = from; start < (fileEnd ?? tokeniser.end) && rows.length < HEAD_ROWS; ) {
    const next = tokeniser.split(start);
    const end = next < 0 ? fileEnd : Math.min(next, fileEnd ?? next);
    if (end === undefined) break;
    const fields = tokeniser.texts();
    if (fields.length > 0) rows.push({ start, end, fields, afterGap, hasStrayQuote: tokeniser.hasStrayQuote });
    afterGap = fields.length === 0;
    start = end;
  }
  const counts = new Map<number, number>();
  for (const { fields } of rows) counts.set(fields.length, (counts.get(fields.length) ?? 0) + 1);
  // Titles and notes may outnumber the rows of a short table, so lines of one field count for less.
  const weight = ([width, count]: [number, number]): number => (width === 1 ? count / 3 : count);
  const [width] = [...counts].reduce((usual, entry) => (weight(entry) > weight(usual) ? entry : usual), [1, 0]);
  return { dialect, rows, width };
}

/** The share of rows that a separator splits evenly. A wrong separator also leaves text after closing quotes. */
function evenShare({ rows, width }: Head): number {
  if (width === 1) return 0;
  return rows.filter(({ fields, hasStrayQuote }) => fields.length === width && !hasStrayQuote).length / rows.length;
}

/** Up to `count` non-empty lines from the end of the file, in reverse order. None starts before `from`. */
export async function readTail(file: SourceFile, from: number, dialect: Dialect, count: number): Promise<HeadRow[]> {
  const offset = Math.max(from, file.size - HEAD_BYTES - count * 2 ** 12);
  const bytes = await readExtent({ file, start: offset, end: file.size });
  const rows: HeadRow[] = [];
  for (const line of [...bytes.toString('latin1').matchAll(/[^\r\n]+/g)].reverse()) {
    if (rows.length === count || (line.index === 0 && offset > from)) break;
    const tokeniser = new Tokeniser(dialect, Buffer.from(`${line[0]}\n`, 'latin1'));
    tokeniser.split(0);
    const fields = tokeniser.texts();
    const start = offset + line.index;
    if (fields.length > 0) rows.push({ start, end: start + line[0].length, fields, afterGap: false });
  }
  return rows;
}
