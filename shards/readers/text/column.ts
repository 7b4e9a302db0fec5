/** Turns the fields of one column into Arrow's buffers, and notes what they look like on the way. */
import * as arrow from 'apache-arrow';
import { NullRows } from '../../arrow/bitmaps.ts';
import { checkColumnBytes } from '../../arrow/layout.ts';
import { batch, type Fields } from './batch.ts';
import { type Evidence, noEvidence } from './evidence.ts';
import { familyOf, markedValues } from './format.ts';
import { type ParsedValue, type Spelling, ValueForm } from './forms.ts';
import type { FilePosition } from './place.ts';
import { scanBooleans, scanNumbers, scanTimes } from './scan.ts';
import { type ColumnType, holds, readValue } from './values.ts';

const BATCH = batch;

/** How to read one column. Plain data. */
export interface ColumnReading extends Spelling {
  readonly name: string;
  readonly type: ColumnType | 'null';
  /** Whether the user chose the type. */
  readonly fixed: boolean;
  /** Digits past the millisecond, for a timestamp. */
  readonly digits: 0 | 3 | 6;
  readonly zoned: boolean;
  /** The markers to take note of. A column that is not text reads them all as null. */
  readonly markers: readonly string[];
  /** The markers that a text column reads as null. */
  readonly nulls: readonly string[];
  /** Whether a marker such as -200 misses the other spellings of its value. */
  readonly exactMarkers: boolean;
}

export interface Rows {
  readonly count: number;
  placeOf(row: number): FilePosition;
}

export interface ColumnReader {
  readonly evidence: Evidence;
  /** `progress` is the share of the partition that these rows complete. It tells how much room the rest will need. */
  add(fields: Fields, rows: Rows, progress: number): void;
  finish(): arrow.Data;
}

export function columnReader(reading: ColumnReading): ColumnReader {
  return reading.type === 'string' ? new TextReader(reading) : new ValueReader(reading);
}

type Values = Uint8Array | Int32Array | Float32Array | Float64Array | BigInt64Array;

/** `values`, or a longer copy if `needed` do not fit. It is sized for the whole partition, so one is nearly always enough. */
function withRoom<Kind extends Values>(values: Kind, needed: number, progress: number): Kind {
  if (needed <= values.length) return values;
  const expected = Math.max((needed / progress) * 1.03, values.length * 1.25);
  const longer = new (values.constructor as new (length: number) => Kind)(
    Math.max(needed, Math.min(expected, 2 ** 31)),
  );
  longer.set(values as never);
  return longer;
}

/** A view keeps its whole buffer alive, so much spare room is worth a copy. */
function trimmed<Kind extends Values>(values: Kind, length: number): Kind {
  return (length < values.length * 0.9 ? values.slice(0, length) : values.subarray(0, length)) as Kind;
}

/** Notes the first use of a marker. Returns whether the text is one. */
function isMarker(
  text: string,
  { markers }: ColumnReading,
  seen: Evidence['markers'],
  rows: Rows,
  row: number,
): boolean {
  if (!markers.includes(text)) return false;
  if (!seen.has(text)) seen.set(text, { text, place: rows.placeOf(row) });
  return true;
}

function isShortCode(start: number, length: number): boolean {
  const { bytes } = BATCH;
  for (let at = start; at < start + length; at++) if (bytes[at] < 0x41 || bytes[at] > 0x5a) return false;
  return length <= 5;
}

class TextReader implements ColumnReader {
  readonly evidence = noEvidence();
  readonly #reading: ColumnReading;
  /** By first byte, a bit for the length of each marker. Only a field that has both is made into a string. */
  readonly #markerLengths = new Int32Array(256);
  readonly #missing = new NullRows();
  #text = new Uint8Array(0);
  #offsets = new Int32Array(1);
  #length = 0;

  constructor(reading: ColumnReading) {
    this.#reading = reading;
    for (const marker of reading.markers) this.#markerLengths[Buffer.from(marker)[0]] |= 1 << Buffer.byteLength(marker);
  }

  add({ first, step }: Fields, rows: Rows, progress: number): void {
    const { bytes, words, starts, lengths } = BATCH;
    const { count } = rows;
    const done = this.#length;
    let size = this.#offsets[done] | 0;
    let needed = size;
    for (let row = 0; row < count; row++) needed += Math.max(lengths[first + row * step], 0);
    checkColumnBytes(this.#reading.name, needed);
    this.#text = withRoom(this.#text, needed + 3, progress);
    this.#offsets = withRoom(this.#offsets, done + count + 1, progress);
    const offsets = this.#offsets;
    const target = new DataView(this.#text.buffer);
    for (let row = 0, field = first | 0; row < count; row++, field += step) {
      const start = starts[field];
      const length = lengths[field];
      if (length < 0 || this.#isNull(start, length, rows, row)) this.#missing.add(done + row);
      else {
        if (length > 200) bytes.copy(this.#text, size, start, start + length);
        // Four bytes at a time. What is too much is overwritten by the next text.
        else for (let at = 0; at < length; at += 4) target.setInt32(size + at, words.getInt32(start + at, true), true);
        size += length;
      }
      offsets[done + row + 1] = size;
    }
    this.#length += count;
  }

  #isNull(start: number, length: number, rows: Rows, row: number): boolean {
    const { bytes } = BATCH;
    if (length === 0 || this.#markerLengths[bytes[start]] & (1 << length)) {
      const text = bytes.toString('utf8', start, start + length);
      if (isMarker(text, this.#reading, this.evidence.markers, rows, row)) return this.#reading.nulls.includes(text);
    }
    this.evidence.prose ||= !isShortCode(start, length);
    return false;
  }

  finish(): arrow.Data {
    const valueOffsets = trimmed(this.#offsets, this.#length + 1);
    const data = trimmed(this.#text, valueOffsets[this.#length]);
    return arrow.makeData({ type: new arrow.Utf8(), ...this.#missing.finish(this.#length), valueOffsets, data });
  }
}

function arrowType({ type, digits, zoned }: ColumnReading): arrow.DataType {
  if (type === 'timestamp') return new arrow.Timestamp(arrow.TimeUnit.MILLISECOND + digits / 3, zoned ? 'UTC' : null);
  const { Bool, DateDay, Float32, Float64, Int32, Int64, Null } = arrow;
  const kinds = { boolean: Bool, date: DateDay, float32: Float32, float64: Float64, int32: Int32, int64: Int64 };
  return new (type === 'null' || type === 'string' ? Null : kinds[type])();
}

/** For a type that the user chose, a bit for each scanned shape that always fits it. The other types take them all. */
const FITTING: Partial<Record<ColumnReading['type'], number>> = {
  int32: 1 << ValueForm.int32,
  int64: (1 << ValueForm.int32) | (1 << ValueForm.whole),
  date: 1 << ValueForm.date,
};
const MOST_REMEMBERED = 1000;
const DAY_MS = 86_400_000;

class ValueReader implements ColumnReader {
  readonly evidence = noEvidence();
  readonly #reading: ColumnReading;
  /** The markers that are numbers or dates themselves, and so have other spellings. */
  readonly #marked: readonly ParsedValue[];
  /** The scanned values that may be markers. */
  readonly #suspects: readonly number[];
  readonly #missing = new NullRows();
  /** Days repeat, and take longer to read than to look up. */
  readonly #remembered = new Map<string, ParsedValue>();
  /** A bit for each shape of which a scanned value has nothing more to tell, and the shape that such values count as. */
  #familiar = 0;
  #familiarShape: ValueForm = ValueForm.word;
  #type: arrow.DataType;
  #values: Values;
  #length = 0;

  constructor(reading: ColumnReading) {
    const { type, markers, exactMarkers } = reading;
    this.#reading = reading;
    this.#marked = type === 'null' || exactMarkers ? [] : markedValues(markers, familyOf(type), reading);
    this.#suspects = markers
      .map((marker) => Number(this.#ticksOf(readValue(marker.trim(), reading))))
      .filter(Number.isFinite);
    this.#type = arrowType(reading);
    this.#values = new (type === 'null' ? Uint8Array : this.#type.ArrayType)(0);
  }

  add(fields: Fields, rows: Rows, progress: number): void {
    const { numbers } = BATCH;
    const { count } = rows;
    const { type, decimal, digits } = this.#reading;
    if (type === 'date' || type === 'timestamp') scanTimes(fields, count, 3 + digits);
    else if (type === 'boolean') scanBooleans(fields, count);
    else scanNumbers(fields, count, decimal);
    const exact: [row: number, value: bigint][] = [];
    for (let row = this.#passFamiliar(0, count); row < count; row = this.#passFamiliar(row + 1, count)) {
      const value = this.#read(fields, rows, row);
      if (value === undefined) this.#missing.add(this.#length + row);
      const ticks = value === undefined ? 0 : this.#ticksOf(value);
      if (typeof ticks === 'bigint') exact.push([row, ticks]);
      else numbers[row] = ticks;
    }
    this.#store(count, exact, progress);
  }

  /** Counts the rows from `from` on that the scan has settled. Returns the first that it has not. */
  #passFamiliar(from: number, count: number): number {
    const { shapes, numbers } = BATCH;
    const familiar = this.#familiar;
    const suspects = this.#suspects;
    let row = from;
    while (row < count && (familiar >> shapes[row]) & 1 && !(suspects.length && suspects.includes(numbers[row]))) row++;
    this.evidence.counts[this.#familiarShape] += row - from;
    return row;
  }

  /** Reads a field of any spelling, and notes what it shows. Undefined if it is missing. */
  #read({ first, step }: Fields, rows: Rows, row: number): ParsedValue | undefined {
    const { bytes, starts, lengths, shapes } = BATCH;
    const start = starts[first + row * step];
    const length = lengths[first + row * step];
    const { evidence } = this;
    const text = length > 0 ? bytes.toString('utf8', start, start + length) : '';
    if (text === '' || isMarker(text, this.#reading, evidence.markers, rows, row) || text.trim() === '')
      return undefined;
    const { type, fixed } = this.#reading;
    const value = this.#remembered.get(text) ?? readValue(text.trim(), this.#reading);
    if (this.#remembered.size < MOST_REMEMBERED && length < 40) this.#remembered.set(text, value);
    for (const shape of [value.shape, ...(value.details ?? [])]) {
      if (evidence.counts[shape]++ === 0) evidence.examples[shape] = { text, place: rows.placeOf(row) };
    }
    // A fraction that shows late widens this partition, and the others follow without being read again.
    if (!fixed && value.shape !== ValueForm.int32 && this.#type instanceof arrow.Int32) {
      this.#type = new arrow.Float64();
      this.#values = new Float64Array(this.#values as Int32Array);
    }
    if (this.#marked.some((marked) => isSame(marked, value))) return undefined;
    if (fixed && !holds(type, value)) evidence.misfit ??= { text, place: rows.placeOf(row) };
    evidence.prose ||= !isShortCode(start, length);
    if (shapes[row] !== ValueForm.word && (1 << shapes[row]) & ((fixed && FITTING[type]) || -1)) {
      this.#familiar |= 1 << shapes[row];
      this.#familiarShape = value.shape;
    }
    return value;
  }

  /** A value in the unit that a scan gives. It is a bigint where a double may not hold it. */
  #ticksOf({ number, exact, nanoseconds = 0 }: ParsedValue): number | bigint {
    const { type, digits } = this.#reading;
    if (digits === 0 || !Number.isInteger(number)) return type === 'int64' ? (exact ?? number) : number;
    return BigInt(number) * 10n ** BigInt(digits) + BigInt(Math.floor(nanoseconds / 10 ** (6 - digits)));
  }

  /** A value that does not fit is in the evidence, so its column will be refused or read again. */
  #store(count: number, exact: readonly [row: number, value: bigint][], progress: number): void {
    const { numbers } = BATCH;
    const done = this.#length;
    const values = withRoom(this.#values, done + count, progress);
    if (values instanceof BigInt64Array) {
      // Each is written as two 32-bit halves, since a bigint for each would be slow.
      const halves = new Int32Array(values.buffer, 8 * done);
      for (let row = 0; row < count; row++) {
        halves[2 * row] = numbers[row];
        halves[2 * row + 1] = Math.floor(numbers[row] / 2 ** 32);
      }
      for (const [row, value] of exact) values[done + row] = value;
    } else {
      if (this.#reading.type === 'date') for (let row = 0; row < count; row++) numbers[row] /= DAY_MS;
      values.set(numbers.subarray(0, count), done);
    }
    this.#values = values;
    this.#length += count;
  }

  finish(): arrow.Data {
    const { type } = this.#reading;
    const length = this.#length;
    if (type === 'null') return arrow.makeData({ type: new arrow.Null(), length });
    const values = trimmed(this.#values, length);
    const data = type === 'boolean' ? arrow.util.packBools(values) : values;
    return arrow.makeData({ ...this.#missing.finish(length), type: this.#type as arrow.Int, data });
  }
}

function isSame(left: ParsedValue, right: ParsedValue): boolean {
  const isAlike = left.exact === undefined || right.exact === undefined || left.exact === right.exact;
  return left.number === right.number && (left.nanoseconds ?? 0) === (right.nanoseconds ?? 0) && isAlike;
}
