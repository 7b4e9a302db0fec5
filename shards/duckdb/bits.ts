export function bitAt(bits: Uint8Array, index: number): boolean {
  return (bits[index >> 3] & (1 << (index & 7))) !== 0;
}

export function clearBit(bits: Uint8Array, index: number): void {
  bits[index >> 3] &= ~(1 << (index & 7));
}

/** A bitmap with every bit set, padded to the 64-bit words that both Arrow and DuckDB read. */
export function fullBitmap(length: number): Uint8Array<ArrayBuffer> {
  return new Uint8Array(Math.ceil(length / 64) * 8).fill(0xff);
}
