/**
 * The executor's pass over its part of a CSV file. Rows are split a batch at a time, and each column then converts its
 * fields while they are still in the processor's cache.
 */
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { readLocal } from '../files/access.ts';
import { MAX_BATCH_ROWS } from '../text/batch.ts';
import { type TextReport, type TextRequest, TextTable } from '../text/parse.ts';
import {
  CHUNK_BYTES,
  encodingProblem,
  type FilePosition,
  LF,
  MAX_LINE_BYTES,
  quoted,
  ROW_TOO_LONG,
} from '../text/position.ts';
import type { CsvLayout } from './layout.ts';
import { Tokeniser } from './tokeniser.ts';

const BATCH_FIELDS = 2 ** 14;
const MIN_BATCH_ROWS = 64;
const OPEN_QUOTE =
  "has a quote that is not closed at the end of its field. If quotes are plain text in this file, pass `quote: ''`. If a backslash escapes them, pass `escape: '\\\\'`.";

export async function parseCsvChunks(request: TextRequest<CsvLayout>, context: TaskContext): Promise<TextReport> {
  const table = new TextTable(request);
  let window = Buffer.alloc(0);
  for (const chunk of request.chunks) {
    const { file, isGuess } = chunk;
    // The start of a row that the last read left unfinished.
    let rest = window.subarray(0, 0);
    for (let start = chunk.start; start < chunk.end && !table.isStopped; start += CHUNK_BYTES) {
      context.signal.throwIfAborted();
      const end = Math.min(chunk.end, start + CHUNK_BYTES);
      const offset = start - rest.length;
      if (end - offset >= window.length) window = Buffer.allocUnsafeSlow(end - offset + 2 ** 16);
      await readLocal({ file, start, end }, window.subarray(rest.copy(window)));
      // The last row may lack a line end.
      window[end - offset] = LF;
      const text = window.subarray(0, end - offset + Number(end === chunk.end));
      rest = text.subarray(addRows(table, chunk.layout, text, { file, offset }));
      const position = { file, offset: offset + text.length - rest.length };
      if (rest.length > MAX_LINE_BYTES) table.stop({ position, message: ROW_TOO_LONG });
      else if (end === chunk.end && rest.length > 0) {
        table.stop({ position, message: `${rowAt(rest)} ${OPEN_QUOTE}`, isBadBoundary: isGuess });
      }
    }
  }
  return table.finish(context);
}

/** Adds the complete rows of `text`, which starts at `position` in the file. Returns their length in bytes. */
function addRows(table: TextTable, layout: CsvLayout, text: Buffer, position: FilePosition): number {
  const tokeniser = new Tokeniser(layout, text);
  const notUtf8 = encodingProblem(text.subarray(0, tokeniser.end), position);
  if (notUtf8) table.stop(notUtf8);
  const width = layout.names.length;
  const fields = new Map(layout.names.map((name, first) => [name, { first, step: width }]));
  const rowStarts = new Int32Array(Math.min(Math.max(MIN_BATCH_ROWS, BATCH_FIELDS / width), MAX_BATCH_ROWS));
  const positionOf = (row: number): FilePosition => ({ file: position.file, offset: position.offset + rowStarts[row] });
  for (let from = 0, at = 0; ; from = at) {
    let count = 0;
    while (count < rowStarts.length && at < tokeniser.end && !table.isStopped) {
      const next = tokeniser.split(at, count * width);
      if (next < 0 || next - at > MAX_LINE_BYTES) break;
      rowStarts[count] = at;
      // Empty fields past the last column are a spreadsheet's unused ones.
      const isWellFormed = !tokeniser.hasStrayQuote && tokeniser.count >= width && tokeniser.filled <= width;
      if (tokeniser.hasEscapes && isWellFormed) tokeniser.unescape(count * width);
      if (tokeniser.filled > 0 && isWellFormed) count++;
      else if (tokeniser.filled > 0) reject(table, tokeniser, layout, text.subarray(at, next), positionOf(count));
      at = next;
    }
    if (at === from) return at;
    table.add({ count, size: at - from, fieldsOf: (_, name) => fields.get(name), positionOf });
  }
}

function reject(
  table: TextTable,
  record: Tokeniser,
  { names, sep }: CsvLayout,
  row: Buffer,
  position: FilePosition,
): void {
  const expected = `than the ${names.length} expected (the separator is ${quoted(sep)})`;
  const miscount =
    record.count < names.length
      ? `has fewer fields ${expected}. If it is a note above or below the table, set \`skipRows\` or \`skipFooter\`.`
      : `has more fields ${expected}. Put quotes around fields that contain the separator, or set \`sep\`.`;
  const problem = { position, message: `${rowAt(row)} ${record.hasStrayQuote ? OPEN_QUOTE : miscount}` };
  // An unclosed quote swallows the rows up to the next quote, so skipping it would drop an unknown number of rows.
  if (record.hasStrayQuote && /[\r\n]./.test(row.toString('latin1'))) table.stop(problem);
  else table.reject(problem);
}

function rowAt(bytes: Buffer): string {
  return `the row ${quoted(bytes.toString('utf8', 0, 400).split(/[\r\n]/)[0])}`;
}
