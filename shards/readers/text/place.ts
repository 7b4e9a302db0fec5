import { isUtf8 } from 'node:buffer';
import { readExtent, type SourceFile } from '../files/source.ts';

export const LF = 0x0a;
export const CR = 0x0d;
const WINDOW_BYTES = 4 * 2 ** 20;

/** A byte of a text file, which stands for its line. */
export interface FilePosition {
  readonly file: SourceFile;
  readonly offset: number;
}

/** A value or a row, and where it stands. */
export interface Example {
  readonly text: string;
  readonly place: FilePosition;
}

/** The line ends in the first `end` bytes. */
function countLines(bytes: Buffer, end: number): number {
  let lines = 0;
  for (let at = bytes.indexOf(LF); at >= 0 && at < end; at = bytes.indexOf(LF, at + 1)) lines++;
  for (let at = bytes.indexOf(CR); at >= 0 && at < end; at = bytes.indexOf(CR, at + 1)) {
    if (bytes[at + 1] !== LF) lines++;
  }
  return lines;
}

/** Such as "sales.csv, line 12". Lines are counted only here, because only a message needs them. */
export async function describePlace({ file, offset }: FilePosition): Promise<string> {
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

/** What is wrong with a file at one place. Plain data, so that an executor can leave the wording to the driver. */
export interface FileFault {
  readonly place: FilePosition;
  readonly problem: string;
  /** Set when a guessed cut divides a record, so that the file itself may be sound. */
  readonly isMiscut?: boolean;
}

export async function faultError(subject: string, { place, problem }: FileFault): Promise<Error> {
  return new Error(`${subject}: ${await describePlace(place)}: ${problem}`);
}

export const NOT_UTF8 =
  "this is not UTF-8 text. If it is text, name its encoding, such as encoding: 'windows-1252' or encoding: 'utf-16le'. Save a spreadsheet as CSV first.";

/** The first line that is not UTF-8, among bytes that begin at `place`. */
export function encodingFault(bytes: Buffer, { file, offset }: FilePosition): FileFault | undefined {
  if (isUtf8(bytes)) return undefined;
  let at = 0;
  for (let end = bytes.indexOf(LF) + 1; end > 0 && isUtf8(bytes.subarray(at, end)); end = bytes.indexOf(LF, end) + 1)
    at = end;
  return { place: { file, offset: offset + at }, problem: NOT_UTF8 };
}

export const BOM = Buffer.from('\ufeff');
