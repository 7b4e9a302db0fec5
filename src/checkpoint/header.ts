/**
 * A checkpoint's header: one line of JSON, then the compressed part of its long lists. Every checkpoint holds the whole
 * history, so that it is self-contained. Packing serialises each entry once in a fit, not once for each checkpoint.
 */
import { gunzipSync, gzipSync } from 'node:zlib';
import { fold } from '../history/list.ts';

const ENTRIES_PER_CHUNK = 16;
const PACKED_RANGE = /^#(\d+)-(\d+)$/;

/** The first entries of a list, as gzip members that each hold a line with a JSON array. */
class Packed {
  readonly bytes: Buffer;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  entries(): unknown[] {
    const lines = gunzipSync(this.bytes).toString().trimEnd().split('\n');
    return lines.flatMap((line) => JSON.parse(line, unescapeValue));
  }
}

// JSON has no NaN or Infinity. They are written as "#NaN" and so on, and a string's leading # is doubled.
function escapeValue(_key: string, value: unknown): unknown {
  const needsMark =
    typeof value === 'string' ? value.startsWith('#') : typeof value === 'number' && !Number.isFinite(value);
  return needsMark ? `#${value}` : value;
}

function unescapeValue(_key: string, value: unknown): unknown {
  if (typeof value !== 'string' || !value.startsWith('#')) return value;
  return value.startsWith('##') ? value.slice(1) : Number(value.slice(1));
}

/** Wraps a src/history list for `encodeHeader`. `decodeHeader` gives back the original list. */
export function packed(list: readonly unknown[]): readonly unknown[] {
  const bytes = fold(list, 'packed', Buffer.alloc(0), (before, _, index) => {
    if ((index + 1) % ENTRIES_PER_CHUNK !== 0) return before;
    const chunk = list.slice(index + 1 - ENTRIES_PER_CHUNK, index + 1);
    return Buffer.concat([before, gzipSync(`${JSON.stringify(chunk, escapeValue)}\n`)]);
  });
  const rest = list.slice(list.length - (list.length % ENTRIES_PER_CHUNK));
  return bytes.length > 0 ? [new Packed(bytes), ...rest] : rest;
}

export function encodeHeader(header: object): Buffer[] {
  const parts: Buffer[] = [];
  let end = 0;
  const json = JSON.stringify(header, (key, value) => {
    if (!(value instanceof Packed)) return escapeValue(key, value);
    parts.push(value.bytes);
    end += value.bytes.length;
    return `#${end - value.bytes.length}-${end}`;
  });
  return [Buffer.from(`${json}\n`), ...parts];
}

export function decodeHeader<Header>(bytes: Buffer): Header {
  // Version 1 has the JSON alone, without a line end.
  const jsonEnd = bytes.indexOf('\n') + 1 || bytes.length;
  return JSON.parse(bytes.toString('utf8', 0, jsonEnd), (key, value) => {
    if (Array.isArray(value) && value[0] instanceof Packed) return value[0].entries().concat(value.slice(1));
    const range = typeof value === 'string' && PACKED_RANGE.exec(value);
    if (!range) return unescapeValue(key, value);
    return new Packed(bytes.subarray(jsonEnd + Number(range[1]), jsonEnd + Number(range[2])));
  });
}
