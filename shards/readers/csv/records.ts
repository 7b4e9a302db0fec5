/** Where the records of a CSV file end. Their fields are left to DuckDB. */
import type { BoundaryFinder } from '../text/blocks.ts';
import { CR, LF } from '../text/place.ts';

/** Each is one ASCII character, or empty for none. */
export interface Dialect {
  readonly sep: string;
  readonly quote: string;
  readonly escape: string;
  readonly comment: string;
}

export const Kind = { plain: 0, lineEnd: 1, separator: 2, padding: 3, quote: 4, comment: 5 } as const;

/** What each byte means outside quotes. */
export function kindsOf({ sep, quote, comment }: Dialect): Uint8Array {
  const kinds = new Uint8Array(256);
  kinds[LF] = kinds[CR] = Kind.lineEnd;
  kinds[0x20] = kinds[0x09] = Kind.padding;
  kinds[sep.charCodeAt(0)] = Kind.separator;
  if (quote) kinds[quote.charCodeAt(0)] = Kind.quote;
  if (comment) kinds[comment.charCodeAt(0)] = Kind.comment;
  return kinds;
}

/** The place after the quote that closes the one at `open`, or the end of the bytes. */
export function afterQuoted(bytes: Uint8Array, open: number, escaper: number): number {
  const quote = bytes[open];
  for (let at = open + 1; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === escaper && (escaper !== quote || bytes[at + 1] === quote)) at++;
    else if (byte === quote) return at + 1;
  }
  return bytes.length;
}

/** Returns a function that gives the start of the record after the one at `from`, or -1 if the bytes end first. */
export function recordScanner(dialect: Dialect): (bytes: Uint8Array, from: number) => number {
  const kinds = kindsOf(dialect);
  const escaper = dialect.escape.charCodeAt(0);
  return (bytes, from) => {
    const isComment = kinds[bytes[from]] === Kind.comment;
    for (let at = from; at < bytes.length; at++) {
      const kind = kinds[bytes[at]];
      if (kind === Kind.lineEnd) {
        if (bytes[at] === LF) return at + 1;
        if (at + 1 < bytes.length) return bytes[at + 1] === LF ? at + 2 : at + 1;
      } else if (kind === Kind.quote && !isComment) {
        // A quote opens a field only at its start. Elsewhere it is text, as in 5" nails.
        let before = at - 1;
        while (before >= from && kinds[bytes[before]] === Kind.padding) before--;
        if (before < from || kinds[bytes[before]] === Kind.separator) at = afterQuoted(bytes, at, escaper) - 1;
      }
    }
    return -1;
  };
}

export function csvBoundaries(dialect: Dialect): BoundaryFinder {
  const next = recordScanner(dialect);
  return (bytes, least) => {
    // Up to the first quote, every line end is the end of a record.
    const quote = dialect.quote ? bytes.indexOf(dialect.quote.charCodeAt(0)) : -1;
    let at = bytes.lastIndexOf(LF, quote < 0 ? least - 1 : Math.min(quote, least - 1)) + 1;
    while (at >= 0 && at < least) at = next(bytes, at);
    return at;
  };
}
