/**
 * The one place that knows the syntax of CSV. A record ends at LF, CR or CRLF. Spaces and tabs around a field are not
 * part of it. A quote opens a field only at its start: elsewhere it is text, as in 5" nails.
 */
import { batch, loadText } from '../text/batch.ts';
import type { BoundaryFinder } from '../text/chunks.ts';
import { CR, LF } from '../text/position.ts';

/** Each is one ASCII character, or empty for none. */
export interface Dialect {
  readonly sep: string;
  readonly quote: string;
  readonly escape: string;
  readonly comment: string;
}

const TAB = 0x09;
const SPACE = 0x20;
const EACH_BYTE = 0x01010101;

// What a byte means outside quotes. The last three end a field.
const TEXT = 0;
const QUOTE = 1;
const PADDING = 2;
const SEPARATOR = 3;
const LINE_END = 4;
const NO_END = 5;

const BATCH = { ...batch, kinds: new Uint8Array(256) };

const codeOf = (character: string): number => (character === '' ? -1 : character.charCodeAt(0));

/**
 * The offset of the next line end, other control character, or the byte that `pattern` repeats four times. It tests
 * four bytes at a time: subtracting from a byte that is too small sets its top bit.
 */
function nextMark(words: DataView, from: number, pattern: number): number {
  for (let at = from; ; at = (at + 4) | 0) {
    const word = words.getInt32(at, true);
    const found = (((word ^ pattern) - EACH_BYTE) | (word - 0x0e0e0e0e)) & ~word & 0x80808080;
    if (found !== 0) return (at + ((31 - Math.clz32(found & -found)) >> 3)) | 0;
  }
}

/**
 * Splits one record at a time, and its public fields describe the last one. All tokenisers share the arrays of `batch`,
 * so creating one invalidates the previous one.
 */
export class Tokeniser {
  /** Where the last complete line ends. Later bytes are ignored, so the loops need no bounds check. */
  readonly end: number;
  /** How many fields there are. */
  count = 0;
  /** `count` without trailing empty fields. It is 0 for an empty row or a comment. */
  filled = 0;
  /** Whether some field has a quote that is not closed at its end. */
  hasStrayQuote = false;
  /** Whether some field needs `unescape`. */
  hasEscapes = false;
  readonly #sep: number;
  readonly #quote: number;
  readonly #escape: number;
  readonly #comment: number;

  constructor({ sep, quote, escape: escaper, comment }: Dialect, text: Buffer) {
    const lineFeed = text.lastIndexOf(LF);
    this.end = lineFeed + 1 + text.subarray(lineFeed + 1).lastIndexOf(CR) + 1;
    loadText(text);
    this.#sep = codeOf(sep);
    this.#quote = codeOf(quote);
    this.#escape = codeOf(escaper);
    this.#comment = codeOf(comment);
    const kinds = BATCH.kinds.fill(TEXT);
    kinds[LF] = kinds[CR] = LINE_END;
    kinds[SPACE] = kinds[TAB] = PADDING;
    kinds[this.#sep] = SEPARATOR;
    if (comment) kinds[this.#comment] = TEXT;
    if (quote) kinds[this.#quote] = QUOTE;
  }

  /**
   * Splits the record at `from`, and puts its fields in the batch from `first` on. Returns where the next record
   * begins, or -1 if the lines end inside quotes.
   */
  split(from: number, first = 0): number {
    const { bytes, words, starts, lengths, kinds } = BATCH;
    // "| 0" tells V8 that these are integers, which makes the loop a third faster.
    const sep = this.#sep | 0;
    const pattern = Math.imul(sep, EACH_BYTE);
    let field = first | 0;
    let filled = field;
    let at = (this.#comment < 0 ? from : this.#pastComment(from)) | 0;
    this.hasStrayQuote = false;
    this.hasEscapes = false;
    for (; ; at++) {
      let kind = kinds[bytes[at]];
      let start = at;
      let end = at - 1;
      if (kind === TEXT) {
        do {
          at = nextMark(words, (at + 1) | 0, pattern);
          kind = kinds[bytes[at]];
        } while (kind < SEPARATOR);
        end = at;
        if (bytes[end - 1] <= SPACE) while (kinds[bytes[end - 1]] === PADDING) end--;
      } else if (kind === QUOTE) {
        end = this.#closingQuote(++start) | 0;
        at = end + 1;
        kind = at < this.end ? kinds[bytes[at]] : NO_END;
        while (kind === PADDING) kind = kinds[bytes[++at]];
        if (kind < SEPARATOR) this.hasStrayQuote = true;
        for (; kind < SEPARATOR; kind = kinds[bytes[++at]]) end = kind === QUOTE ? at : at + 1;
      } else if (kind === PADDING || (kind === SEPARATOR && sep === SPACE)) {
        // Columns that are aligned with spaces have any number of them in between.
        continue;
      }
      starts[field] = start;
      lengths[field++] = end - start;
      if (end >= start) filled = field;
      if (kind !== SEPARATOR) break;
    }
    this.count = field - first;
    this.filled = filled - first;
    this.hasStrayQuote ||= at >= this.end;
    if (at >= this.end) return -1;
    return bytes[at] === CR && at + 1 < this.end && bytes[at + 1] === LF ? at + 2 : at + 1;
  }

  /** The end of the line if it is a comment, and otherwise its start. */
  #pastComment(from: number): number {
    const { bytes, kinds } = BATCH;
    let at = from;
    while (kinds[bytes[at]] === PADDING || (bytes[at] === SPACE && this.#sep === SPACE)) at++;
    if (bytes[at] !== this.#comment) return from;
    while (kinds[bytes[at]] !== LINE_END) at++;
    return at;
  }

  /** Returns the offset of the last line end if the quote is never closed. */
  #closingQuote(from: number): number {
    const { bytes, words } = BATCH;
    const quote = this.#quote;
    const escaper = this.#escape;
    for (let at = from; at < this.end; at++) {
      if (escaper === quote) at = nextMark(words, at, Math.imul(quote, EACH_BYTE));
      if (bytes[at] === escaper && (escaper !== quote || bytes[at + 1] === quote)) {
        this.hasEscapes = true;
        at++;
      } else if (bytes[at] === quote) return at;
    }
    return this.end - 1;
  }

  /** Removes the escapes from the last record's quoted fields, in place, so the record cannot be split again. */
  unescape(first = 0): void {
    const { bytes, starts, lengths } = BATCH;
    for (let field = first; field < first + this.filled; field++) {
      const start = starts[field];
      const end = start + lengths[field];
      if (end <= start || start === 0 || bytes[start - 1] !== this.#quote) continue;
      let kept = start;
      for (let at = start; at < end; at++) bytes[kept++] = bytes[bytes[at] === this.#escape ? ++at : at];
      lengths[field] = kept - start;
    }
  }

  /** The last record's fields. */
  texts(): string[] {
    const { bytes, starts, lengths } = BATCH;
    if (this.hasEscapes) this.unescape();
    const length = this.filled === 0 ? 0 : Math.min(this.count, starts.length);
    return Array.from({ length }, (_, field) => bytes.toString('utf8', starts[field], starts[field] + lengths[field]));
  }
}

export function csvBoundaries(dialect: Dialect): BoundaryFinder {
  return (text, least) => {
    const tokeniser = new Tokeniser(dialect, text);
    // Up to the first quote, every line end is the end of a record.
    const quote = dialect.quote ? text.indexOf(dialect.quote) : -1;
    let at = text.lastIndexOf(LF, quote < 0 ? least - 1 : Math.min(quote, least - 1)) + 1;
    while (at >= 0 && at < least) at = at < tokeniser.end ? tokeniser.split(at) : -1;
    return at;
  };
}
