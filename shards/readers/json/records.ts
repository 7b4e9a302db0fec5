/** Where the records of a JSON file begin and end. Their content is left to DuckDB. */
import { MAX_NESTING } from '../../arrow/from-values.ts';
import { readExtent, type SourceFile } from '../files/source.ts';
import type { BoundaryFinder, FileBody } from '../text/chunks.ts';
import { BOM, CR, errorFromProblem, LF, NOT_UTF8 } from '../text/position.ts';

export interface JsonLayout {
  /** True for one record a line. False for records that may span lines, in an array or one after another. */
  readonly lines: boolean;
}

const [QUOTE, BACKSLASH, COMMA, OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = Buffer.from('"\\,{}[]');
const TOO_DEEP = -2;
const SPACE = 0x20;
const EDGE_BYTES = 2 ** 16;

function afterLine(bytes: Buffer, from: number): number {
  for (let at = from; at < bytes.length; at++) if (bytes[at] === LF || bytes[at] === CR) return at;
  return -1;
}

/** Where the value at `from` ends, or -1 if the bytes end first. */
function afterValue(bytes: Buffer, from: number, deepest = Infinity): number {
  let depth = 0;
  for (let at = from; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) {
      for (at++; at < bytes.length && bytes[at] !== QUOTE; at++) if (bytes[at] === BACKSLASH) at++;
    } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      if (++depth > deepest) return TOO_DEEP;
    } else if ((byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) && --depth <= 0) return at + 1;
    else if (depth === 0 && (byte === COMMA || byte === LF)) return at;
  }
  return -1;
}

/** The half-open byte range of each record. The last one's end is -1 if the bytes end inside it. */
export function* recordsIn(bytes: Buffer, { lines }: JsonLayout): Generator<[start: number, end: number]> {
  for (let at = 0; at >= 0 && at < bytes.length; ) {
    if (bytes[at] <= SPACE || (!lines && bytes[at] === COMMA)) {
      at++;
      continue;
    }
    const end = lines ? afterLine(bytes, at) : afterValue(bytes, at);
    yield [at, end];
    at = end;
  }
}

export function isTooDeep(record: Buffer): boolean {
  return afterValue(record, 0, MAX_NESTING) === TOO_DEEP;
}

export function jsonBoundaries(layout: JsonLayout): BoundaryFinder {
  return (bytes, least) => {
    if (layout.lines) return afterLine(bytes, least);
    for (const [, end] of recordsIn(bytes, layout)) if (end >= least) return end;
    return -1;
  };
}

/** Returns undefined for a file of nothing but white space. */
export async function findRecords(subject: string, file: SourceFile): Promise<FileBody<JsonLayout> | undefined> {
  const latin1 = async (start: number, end: number): Promise<string> =>
    (await readExtent({ file, start: Math.max(0, start), end: Math.min(end, file.size) })).toString('latin1');
  const head = await latin1(0, EDGE_BYTES);
  const from = head.startsWith(BOM.toString('latin1')) ? BOM.length : 0;
  const start = from + (/^[ \t\r\n]*/.exec(head.slice(from))?.[0].length ?? 0);
  if (start === file.size) return undefined;
  const refuse = (offset: number, message: string): Promise<Error> =>
    errorFromProblem(subject, { position: { file, offset }, message });
  if (head.includes('\0')) throw await refuse(0, NOT_UTF8);
  if (head[start] === '[') {
    const tail = await latin1(file.size - EDGE_BYTES, file.size);
    const end = file.size - tail.length + tail.trimEnd().length - 1;
    if (!tail.trimEnd().endsWith(']'))
      throw await refuse(end, 'the array is not closed here. The file may have been cut short.');
    return { file, start: start + 1, end, layout: { lines: false } };
  }
  const firstLine = /^[^\r\n]*/.exec(head.slice(start))?.[0] ?? '';
  // If the first line is too long to see whole, records are assumed to span lines, which is slower but never wrong.
  const isRecord =
    start + firstLine.length < EDGE_BYTES &&
    (/\}\s*$/.test(firstLine) || (/\.(jsonl|ndjson)(\.gz)?$/i.test(file.name) && firstLine.trim() !== '{'));
  return { file, start, end: file.size, layout: { lines: isRecord || head[start] !== '{' } };
}
