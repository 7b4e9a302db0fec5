/** Converts the fields of one column to Arrow buffers, and collects evidence of their type on the way. */

import * as arrow from 'apache-arrow';
import { DAY_MS } from '../../../src/arithmetic/time.ts';
import { checkColumnBytes, NullRows } from '../../arrow/layout.ts';
import { batch, type Fields } from './batch.ts';
import { type Evidence, emptyEvidence } from './evidence.ts';
import { familyOf, markedValues } from './format.ts';
import { type ParsedValue, type Spelling, ValueForm } from './forms.ts';
import type { FilePosition } from './position.ts';
import { scanBooleans, scanNumbers, scanTimes } from './scan.ts';
import { type ColumnType, holds, readValue } from './values.ts';

const BATCH = batch;

/** How to parse one column. Plain data. */
export interface ParseSpec extends Spelling {
  readonly name: string;
  readonly type: ColumnType | 'null';
  /** Whether the user chose the type. */
  readonly isUserType: boolean;
  /** Digits past the millisecond, for a timestamp. */
  readonly digits: 0 | 3 | 6;
  readonly zoned: boolean;
  /** The missing-value markers to record in the evidence. A column that is not text reads them all as null. */
  readonly markers: readonly string[];
  /** The markers that a text column reads as null. */
  readonly nulls: readonly string[];
  /** Whether markers match by text only, so that -200 does not match -200.0. */
  readonly exactMarkers: boolean;
}

export interface Rows {
  readonly count: number;
  positionOf(row: number): FilePosition;
}

export interface ColumnReader {
  readonly evidence: Evidence;
  /** `progress` is the share of the partition that is done after these rows. It predicts how much to allocate. */
  add(fields: Fields, rows: Rows, progress: number): void;
  finish(): arrow.Data;
}

export function columnReader(spec: ParseSpec): ColumnReader {
  return spec.type === 'string' ? new TextReader(spec) : new ValueReader(spec);
}

type Values = Uint8Array | Int32Array | Float32Array | Float64Array | BigInt64Array;

/**
 * Returns `values`, or a longer copy if `needed` items do not fit. The copy is sized for the whole partition, so one
 * reallocation is nearly always enough.
 */
function withCapacity<Kind extends Values>(values: Kind, needed: number, progress: number): Kind {
  if (needed <= values.length) return values;
  const expected = Math.max((needed / progress) * 1.03, values.length * 1.25);
  const longer = new (values.constructor as new (length: number) => Kind)(
    Math.max(needed, Math.min(expected, 2 ** 31)),
  );
  longer.set(values as never);
  return longer;
}

/** A view keeps its whole buffer alive, so the values are copied if much of the buffer is unused. */
function trimmed<Kind extends Values>(values: Kind, length: number): Kind {
  return (length < values.length * 0.9 ? values.slice(0, length) : values.subarray(0, length)) as Kind;
}

/** Returns whether the text is a marker, and records each marker's first occurrence. */
function isMarker(text: string, { markers }: ParseSpec, seen: Evidence['markers'], rows: Rows, row: number): boolean {
  if (!markers.includes(text)) return false;
  if (!seen.has(text)) seen.set(text, { text, position: rows.positionOf(row) });
  return true;
}

function isShortCode(start: number, length: number): boolean {
  const { bytes } = BATCH;
  for (let at = start; at < start + length; at++) if (bytes[at] < 0x41 || bytes[at] > 0x5a) return false;
  return length <= 5;
}

class TextReader implements ColumnReader {
  readonly evidence = emptyEvidence();
  readonly #spec: ParseSpec;
  /** Indexed by first byte, a bit for each marker's length. Only a field that matches both is decoded to a string. */
  readonly #markerLengths = new Int32Array(256);
  readonly #missing = new NullRows();
  #text = new Uint8Array(0);
  #offsets = new Int32Array(1);
  #length = 0;

  constructor(spec: ParseSpec) {
    this.#spec = spec;
    for (const marker of spec.markers) this.#markerLengths[Buffer.from(marker)[0]] |= 1 << Buffer.byteLength(marker);
  }

  add({ first, step }: Fields, rows: Rows, progress: number): void {
    const { bytes, words, starts, lengths } = BATCH;
    const { count } = rows;
    const done = this.#length;
    let size = this.#offsets[done] | 0;
    let needed = size;
    for (let row = 0; row < count; row++) needed += Math.max(lengths[first + row * step], 0);
    checkColumnBytes(this.#spec.name, needed);
    this.#text = withCapacity(this.#text, needed + 3, progress);
    this.#offsets = withCapacity(this.#offsets, done + count + 1, progress);
    const offsets = this.#offsets;
    const target = new DataView(this.#text.buffer);
    for (let row = 0, field = first | 0; row < count; row++, field += step) {
      const start = starts[field];
      const length = lengths[field];
      if (length < 0 || this.#isNull(start, length, rows, row)) this.#missing.add(done + row);
      else {
        if (length > 200) bytes.copy(this.#text, size, start, start + length);
        // Four bytes at a time. The next value overwrites any excess.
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
      if (isMarker(text, this.#spec, this.evidence.markers, rows, row)) return this.#spec.nulls.includes(text);
    }
    this.evidence.hasFreeText ||= !isShortCode(start, length);
    return false;
  }

  finish(): arrow.Data {
    const valueOffsets = trimmed(this.#offsets, this.#length + 1);
    const data = trimmed(this.#text, valueOffsets[this.#length]);
    return arrow.makeData({ type: new arrow.Utf8(), ...this.#missing.finish(this.#length), valueOffsets, data });
  }
}

function arrowType({ type, digits, zoned }: ParseSpec): arrow.DataType {
  if (type === 'timestamp') return new arrow.Timestamp(arrow.TimeUnit.MILLISECOND + digits / 3, zoned ? 'UTC' : null);
  const { Bool, DateDay, Float32, Float64, Int32, Int64, Null } = arrow;
  const kinds = { boolean: Bool, date: DateDay, float32: Float32, float64: Float64, int32: Int32, int64: Int64 };
  return new (type === 'null' || type === 'string' ? Null : kinds[type])();
}

/** For a type that the user chose, a bit for each scanned form that always fits it. Other types accept every form. */
const FITTING: Partial<Record<ParseSpec['type'], number>> = {
  int32: 1 << ValueForm.int32,
  int64: (1 << ValueForm.int32) | (1 << ValueForm.whole),
  date: 1 << ValueForm.date,
};
const MAX_CACHED = 1000;

class ValueReader implements ColumnReader {
  readonly evidence = emptyEvidence();
  readonly #spec: ParseSpec;
  /** The markers that are numbers or dates themselves, and so have other spellings. */
  readonly #marked: readonly ParsedValue[];
  /** The markers' values as a scan would give them. A row with such a value takes the slow path. */
  readonly #markerTicks: readonly number[];
  readonly #missing = new NullRows();
  /** Dates repeat, and take longer to parse than to look up. */
  readonly #cache = new Map<string, ParsedValue>();
  /** A bit for each form already in the evidence. Scanned values of such a form are only counted, as `#knownForm`. */
  #knownForms = 0;
  #knownForm: ValueForm = ValueForm.word;
  #type: arrow.DataType;
  #values: Values;
  #length = 0;

  constructor(spec: ParseSpec) {
    const { type, markers, exactMarkers } = spec;
    this.#spec = spec;
    this.#marked = type === 'null' || exactMarkers ? [] : markedValues(markers, familyOf(type), spec);
    this.#markerTicks = markers
      .map((marker) => Number(this.#ticksOf(readValue(marker.trim(), spec))))
      .filter(Number.isFinite);
    this.#type = arrowType(spec);
    this.#values = new (type === 'null' ? Uint8Array : this.#type.ArrayType)(0);
  }

  add(fields: Fields, rows: Rows, progress: number): void {
    const { numbers } = BATCH;
    const { count } = rows;
    const { type, decimal, digits } = this.#spec;
    if (type === 'date' || type === 'timestamp') scanTimes(fields, count, 3 + digits);
    else if (type === 'boolean') scanBooleans(fields, count);
    else scanNumbers(fields, count, decimal);
    const exact: [row: number, value: bigint][] = [];
    for (let row = this.#skipKnown(0, count); row < count; row = this.#skipKnown(row + 1, count)) {
      const value = this.#read(fields, rows, row);
      if (value === undefined) this.#missing.add(this.#length + row);
      const ticks = value === undefined ? 0 : this.#ticksOf(value);
      if (typeof ticks === 'bigint') exact.push([row, ticks]);
      else numbers[row] = ticks;
    }
    this.#store(count, exact, progress);
  }

  /** Counts and skips the rows that the scan has fully handled. Returns the first row that needs the slow path. */
  #skipKnown(from: number, count: number): number {
    const { forms, numbers } = BATCH;
    const knownForms = this.#knownForms;
    const markerTicks = this.#markerTicks;
    let row = from;
    while (row < count && (knownForms >> forms[row]) & 1 && !(markerTicks.length && markerTicks.includes(numbers[row])))
      row++;
    this.evidence.counts[this.#knownForm] += row - from;
    return row;
  }

  /** The slow path: parses any notation and adds to the evidence. Returns undefined for a missing value. */
  #read({ first, step }: Fields, rows: Rows, row: number): ParsedValue | undefined {
    const { bytes, starts, lengths, forms } = BATCH;
    const start = starts[first + row * step];
    const length = lengths[first + row * step];
    const { evidence } = this;
    const text = length > 0 ? bytes.toString('utf8', start, start + length) : '';
    if (text === '' || isMarker(text, this.#spec, evidence.markers, rows, row) || text.trim() === '') return undefined;
    const { type, isUserType } = this.#spec;
    const value = this.#cache.get(text) ?? readValue(text.trim(), this.#spec);
    if (this.#cache.size < MAX_CACHED && length < 40) this.#cache.set(text, value);
    for (const form of [value.form, ...(value.details ?? [])]) {
      if (evidence.counts[form]++ === 0) evidence.examples[form] = { text, position: rows.positionOf(row) };
    }
    // A late fraction widens this partition in place. The others are cast afterwards, without being parsed again.
    if (!isUserType && value.form !== ValueForm.int32 && this.#type instanceof arrow.Int32) {
      this.#type = new arrow.Float64();
      this.#values = new Float64Array(this.#values as Int32Array);
    }
    if (this.#marked.some((marked) => isSame(marked, value))) return undefined;
    if (isUserType && !holds(type, value)) evidence.firstInvalid ??= { text, position: rows.positionOf(row) };
    evidence.hasFreeText ||= !isShortCode(start, length);
    if (forms[row] !== ValueForm.word && (1 << forms[row]) & ((isUserType && FITTING[type]) || -1)) {
      this.#knownForms |= 1 << forms[row];
      this.#knownForm = value.form;
    }
    return value;
  }

  /** A value in the unit that a scan gives. It is a bigint where a double may not hold it. */
  #ticksOf({ number, exact, nanoseconds = 0 }: ParsedValue): number | bigint {
    const { type, digits } = this.#spec;
    if (digits === 0 || !Number.isInteger(number)) return type === 'int64' ? (exact ?? number) : number;
    return BigInt(number) * 10n ** BigInt(digits) + BigInt(Math.floor(nanoseconds / 10 ** (6 - digits)));
  }

  /** A value that does not fit the type is stored wrongly, but the evidence then makes the read fail or start over. */
  #store(count: number, exact: readonly [row: number, value: bigint][], progress: number): void {
    const { numbers } = BATCH;
    const done = this.#length;
    const values = withCapacity(this.#values, done + count, progress);
    if (values instanceof BigInt64Array) {
      // Each is written as two 32-bit halves, since a bigint for each would be slow.
      const halves = new Int32Array(values.buffer, 8 * done);
      for (let row = 0; row < count; row++) {
        halves[2 * row] = numbers[row];
        halves[2 * row + 1] = Math.floor(numbers[row] / 2 ** 32);
      }
      for (const [row, value] of exact) values[done + row] = value;
    } else {
      if (this.#spec.type === 'date') for (let row = 0; row < count; row++) numbers[row] /= DAY_MS;
      values.set(numbers.subarray(0, count), done);
    }
    this.#values = values;
    this.#length += count;
  }

  finish(): arrow.Data {
    const { type } = this.#spec;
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
