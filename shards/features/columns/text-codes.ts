import type { Data } from 'apache-arrow';

const FREE = -1;

/**
 * Dictionary-encodes a Utf8 column, with codes in order of first appearance. Values are compared as bytes and decoded
 * once each, because creating a string for every row takes several times as long.
 */
export function textCodesOf(data: Data, missing: number): { codes: Int32Array; keys: string[] } {
  const { length, valueOffsets: offsets, values } = data;
  const bytes = Buffer.from(values.buffer, values.byteOffset, values.byteLength);
  const hasNulls = data.nullCount > 0;
  const codes = new Int32Array(length);
  const keys: string[] = [];
  // An open-addressing hash table, at most half full, that holds the first row of each distinct value.
  const shift = Math.clz32(2 * length + 1);
  const firstRows = new Int32Array(2 ** (32 - shift)).fill(FREE);
  const sameText = (left: number, right: number): boolean => {
    const size = offsets[left + 1] - offsets[left];
    if (size !== offsets[right + 1] - offsets[right]) return false;
    for (let i = 0, a = offsets[left], b = offsets[right]; i < size; i++)
      if (bytes[a + i] !== bytes[b + i]) return false;
    return true;
  };
  for (let row = 0; row < length; row++) {
    if (hasNulls && !data.getValid(row)) {
      codes[row] = missing;
      continue;
    }
    let hash = 0x811c9dc5 | 0;
    for (let i = offsets[row], end = offsets[row + 1]; i < end; i++) hash = Math.imul(hash ^ bytes[i], 0x01000193);
    let slot = Math.imul(hash, 0x9e3779b1) >>> shift;
    while (firstRows[slot] !== FREE && !sameText(firstRows[slot], row)) slot = (slot + 1) & (firstRows.length - 1);
    if (firstRows[slot] === FREE) {
      firstRows[slot] = row;
      codes[row] = keys.push(bytes.toString('utf8', offsets[row], offsets[row + 1])) - 1;
    } else codes[row] = codes[firstRows[slot]];
  }
  return { codes, keys };
}
