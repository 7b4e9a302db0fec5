import { isUtf8 } from 'node:buffer';
import { readExtent, type SourceFile } from '../files/source.ts';

export const LF = 0x0a;
export const CR = 0x0d;
const WINDOW_BYTES = 4 * 2 ** 20;

/** A byte offset in a text file. Messages show it as a line number. */
export interface FilePosition {
  readonly file: SourceFile;
  readonly offset: number;
}

/** A value from a file, with its position. */
export interface Example {
  readonly text: string;
  readonly position: FilePosition;
}

/** Counts the line ends in the first `end` bytes. */
function countLines(bytes: Buffer, end: number): number {
  let lines = 0;
  for (let at = bytes.indexOf(LF); at >= 0 && at < end; at = bytes.indexOf(LF, at + 1)) lines++;
  for (let at = bytes.indexOf(CR); at >= 0 && at < end; at = bytes.indexOf(CR, at + 1)) {
    if (bytes[at + 1] !== LF) lines++;
  }
  return lines;
}

/** Such as "sales.csv, line 12". Lines are counted only here, because only a message needs them. */
export async function describePosition({ file, offset }: FilePosition): Promise<string> {
  let line = 1;
  const window = Buffer.allocUnsafeSlow(Math.min(WINDOW_BYTES, offset) + 1);
  for (let start = 0; start < offset; start += WINDOW_BYTES) {
    const end = Math.min(offset, start + WINDOW_BYTES);
    line += countLines(await readExtent({ file, start, end: Math.min(end + 1, file.size) }, window), end - start);
  }
  return `${file.name}, line ${line}`;
}

export function quoted(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}

/** An executor parses about this much at a time, which bounds the memory that parsing takes. */
export const CHUNK_BYTES = 2 * 2 ** 20;

/** A longer row is nearly always a quote that was never closed. */
export const MAX_LINE_BYTES = 16 * 2 ** 20;

export const ROW_TOO_LONG =
  `the row is longer than ${MAX_LINE_BYTES / 2 ** 20} MiB, which is the limit. ` +
  'Look for a quote or a bracket, here or above, that is never closed.';

/** What is wrong with a file, and where. Plain data, so that an executor can send it to the driver to be thrown. */
export interface FileProblem {
  readonly position: FilePosition;
  readonly message: string;
  /** Set if the cause may be a guessed chunk boundary inside a record, rather than the file. */
  readonly isBadBoundary?: boolean;
}

export async function errorFromProblem(subject: string, { position, message }: FileProblem): Promise<Error> {
  return new Error(`${subject}: ${await describePosition(position)}: ${message}`);
}

export const NOT_UTF8 =
  "this is not UTF-8 text. If it is text, pass its encoding, such as `encoding: 'windows-1252'` or `encoding: 'utf-16le'`. If it is a spreadsheet, save it as CSV first.";

/** Finds the first line that is not UTF-8, in bytes that start at the given position. */
export function encodingProblem(bytes: Buffer, { file, offset }: FilePosition): FileProblem | undefined {
  if (isUtf8(bytes)) return undefined;
  let at = 0;
  for (let end = bytes.indexOf(LF) + 1; end > 0 && isUtf8(bytes.subarray(at, end)); end = bytes.indexOf(LF, end) + 1)
    at = end;
  return { position: { file, offset: offset + at }, message: NOT_UTF8 };
}

export const BOM = Buffer.from('\ufeff');
