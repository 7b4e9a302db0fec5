export function clearBit(bits: Uint8Array, index: number): void {
  bits[index >> 3] &= ~(1 << (index & 7));
}

/** A bitmap with every bit set, padded to the 64-bit words that both Arrow and DuckDB read. */
export function fullBitmap(length: number): Uint8Array<ArrayBuffer> {
  return new Uint8Array(Math.ceil(length / 64) * 8).fill(0xff);
}

/** Gathers the null rows of a column that is being built. */
export class NullRows {
  readonly #rows: number[] = [];

  add(row: number): void {
    this.#rows.push(row);
  }

  finish(length: number): { length: number; nullCount: number; nullBitmap?: Uint8Array } {
    if (this.#rows.length === 0) return { length, nullCount: 0 };
    const nullBitmap = fullBitmap(length);
    for (const row of this.#rows) clearBit(nullBitmap, row);
    return { length, nullCount: this.#rows.length, nullBitmap };
  }
}
