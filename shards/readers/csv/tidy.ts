import { CR, LF } from '../text/place.ts';
import { afterQuoted, type Dialect, Kind, kindsOf } from './records.ts';

/**
 * Removes, in place, the slack that DuckDB's strict mode refuses and its lax mode misreads: mixed line ends, spaces
 * around fields, comments, and rows of nothing but separators. Quoted text and the number of lines stay as they are.
 */
export function tidy(bytes: Buffer, dialect: Dialect): { bytes: Buffer; records: number } {
  const kinds = kindsOf(dialect);
  const escaper = dialect.escape.charCodeAt(0);
  const aligned = dialect.sep === ' ';
  let kept = 0;
  let field = 0;
  let record = 0;
  let separators = 0;
  let records = 0;
  const { length } = bytes;
  for (let at = 0; at <= length; at++) {
    // The hot loop: a run of bytes that mean nothing.
    for (; at < length && kinds[bytes[at]] === 0; at++) bytes[kept++] = bytes[at];
    const byte = at < length ? bytes[at] : LF;
    const kind = kinds[byte];
    if (kind <= Kind.separator) {
      while (kept > field && kinds[bytes[kept - 1]] === Kind.padding) kept--;
      if (kind === Kind.separator) {
        if (aligned && kept === field) continue;
        bytes[kept++] = byte;
        separators++;
      } else {
        if (kept - record === separators) kept = record;
        else records++;
        if (at === length) break;
        if (byte === CR && bytes[at + 1] === LF) at++;
        bytes[kept++] = LF;
        record = kept;
        separators = 0;
      }
      field = kept;
    } else if (kept > field || (kind === Kind.comment && kept > record)) {
      bytes[kept++] = byte;
    } else if (kind === Kind.quote) {
      const end = afterQuoted(bytes, at, escaper);
      while (at < end) bytes[kept++] = bytes[at++];
      at--;
    } else if (kind === Kind.comment) {
      while (at + 1 < bytes.length && kinds[bytes[at + 1]] !== Kind.lineEnd) at++;
    }
  }
  return { bytes: bytes.subarray(0, kept), records };
}
