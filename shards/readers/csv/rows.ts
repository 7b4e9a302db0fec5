/**
 * The executor's pass over its part of a CSV file. Rows are split a batch at a time, and each column then converts its
 * fields while they are still in the processor's cache.
 */
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { readLocal } from '../files/access.ts';
import { MOST_BATCH_ROWS } from '../text/batch.ts';
import { type TextReport, type TextRequest, TextTable } from '../text/parse.ts';
import {
  CHUNK_BYTES,
  encodingFault,
  type FilePosition,
  LF,
  MAX_LINE_BYTES,
  quoted,
  ROW_TOO_LONG,
} from '../text/place.ts';
import type { CsvLayout } from './layout.ts';
import { Tokeniser } from './tokeniser.ts';

const BATCH_FIELDS = 2 ** 14;
const FEWEST_BATCH_ROWS = 64;
const OPEN_QUOTE =
  "has a quote that is not closed at the end of its field. If quotes are plain text here, pass quote: ''; if a backslash escapes them, escape: '\\\\'.";

export async function parseCsvChunks(request: TextRequest<CsvLayout>, context: TaskContext): Promise<TextReport> {
  const table = new TextTable(request);
  let window = Buffer.alloc(0);
  for (const block of request.blocks) {
    const { file, isGuess } = block;
    // The start of a row that the last read left unfinished.
    let rest = window.subarray(0, 0);
    for (let start = block.start; start < block.end && !table.isStopped; start += CHUNK_BYTES) {
      context.signal.throwIfAborted();
      const end = Math.min(block.end, start + CHUNK_BYTES);
      const offset = start - rest.length;
      if (end - offset >= window.length) window = Buffer.allocUnsafeSlow(end - offset + 2 ** 16);
      await readLocal({ file, start, end }, window.subarray(rest.copy(window)));
      // The last row may lack a line end.
      window[end - offset] = LF;
      const text = window.subarray(0, end - offset + Number(end === block.end));
      rest = text.subarray(addRows(table, block.layout, text, { file, offset }));
      const place = { file, offset: offset + text.length - rest.length };
      if (rest.length > MAX_LINE_BYTES) table.stop({ place, problem: ROW_TOO_LONG });
      else if (end === block.end && rest.length > 0) {
        table.stop({ place, problem: `${rowAt(rest)} ${OPEN_QUOTE}`, isMiscut: isGuess });
      }
    }
  }
  return table.finish(context);
}

/** Adds the whole rows of a text that begins at `place`. Returns how many bytes they take. */
function addRows(table: TextTable, layout: CsvLayout, text: Buffer, place: FilePosition): number {
  const tokeniser = new Tokeniser(layout, text);
  const notUtf8 = encodingFault(text.subarray(0, tokeniser.end), place);
  if (notUtf8) table.stop(notUtf8);
  const width = layout.names.length;
  const fields = new Map(layout.names.map((name, first) => [name, { first, step: width }]));
  const rowStarts = new Int32Array(Math.min(Math.max(FEWEST_BATCH_ROWS, BATCH_FIELDS / width), MOST_BATCH_ROWS));
  const placeOf = (row: number): FilePosition => ({ file: place.file, offset: place.offset + rowStarts[row] });
  for (let from = 0, at = 0; ; from = at) {
    let count = 0;
    while (count < rowStarts.length && at < tokeniser.end && !table.isStopped) {
      const next = tokeniser.split(at, count * width);
      if (next < 0 || next - at > MAX_LINE_BYTES) break;
      rowStarts[count] = at;
      // Empty fields past the last column are a spreadsheet's unused ones.
      const isSound = !tokeniser.hasStrayQuote && tokeniser.count >= width && tokeniser.filled <= width;
      if (tokeniser.hasEscapes && isSound) tokeniser.unescape(count * width);
      if (tokeniser.filled > 0 && isSound) count++;
      else if (tokeniser.filled > 0) reject(table, tokeniser, layout, text.subarray(at, next), placeOf(count));
      at = next;
    }
    if (at === from) return at;
    table.add({ count, size: at - from, fieldsOf: (_, name) => fields.get(name), placeOf });
  }
}

function reject(
  table: TextTable,
  record: Tokeniser,
  { names, sep }: CsvLayout,
  row: Buffer,
  place: FilePosition,
): void {
  const expected = `than the ${names.length} expected, with ${quoted(sep)} between them`;
  const miscount =
    record.count < names.length
      ? `has fewer fields ${expected}. If it is a note, see \`skipRows\` and \`skipFooter\`.`
      : `has more fields ${expected}. Put quotes around a field that holds one, or see \`sep\`.`;
  const fault = { place, problem: `${rowAt(row)} ${record.hasStrayQuote ? OPEN_QUOTE : miscount}` };
  // A quote left open swallows the rows below it, up to the next quote. They could not be counted.
  if (record.hasStrayQuote && /[\r\n]./.test(row.toString('latin1'))) table.stop(fault);
  else table.reject(fault);
}

function rowAt(bytes: Buffer): string {
  return `the row ${quoted(bytes.toString('utf8', 0, 400).split(/[\r\n]/)[0])}`;
}
