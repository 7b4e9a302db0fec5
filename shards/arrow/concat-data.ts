import { type Data, DataType, type Dictionary, List, makeData, Vector } from 'apache-arrow';
import {
  arrowLayoutOf,
  asLargeList,
  bitAt,
  builtFrom,
  checkOffset,
  dataOf,
  largeListAsList,
  type Parts,
} from './layout.ts';

/** Joins chunks of one type. A single chunk is returned as it is. */
export function concatData(all: readonly Data[], type: DataType): Data {
  if (all.length === 1) return all[0];
  const chunks = all.filter((chunk) => chunk.length > 0);
  if (chunks.length === 1) return chunks[0];
  const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  const hasNulls = chunks.some((chunk) => chunk.nullCount > 0);
  const finish = (parts: Parts): Data => {
    const validity = hasNulls ? concatBits(chunks, length, (chunk, row) => chunk.getValid(row)) : undefined;
    return dataOf(type, length, { validity, ...parts });
  };
  const child = (index: number, part: (data: Data, chunk: Data) => Data): Data =>
    concatData(
      chunks.map((chunk) => part(chunk.children[index], chunk)),
      type.children[index].type,
    );

  switch (arrowLayoutOf(type)) {
    case 'null':
      return dataOf(type, length);
    case 'bits':
      return finish({ values: concatBits(chunks, length, (chunk, row) => bitAt(chunk.values, chunk.offset + row)) });
    case 'fixed':
      return finish({ values: concatValues(chunks, type, (chunk) => [0, chunk.length * chunk.stride]) });
    case 'bytes':
      return finish({ offsets: concatOffsets(chunks, length), values: concatValues(chunks, type, extentOf) });
    case 'list': {
      const items = child(0, (data, chunk) => data.slice(extentOf(chunk)[0], extentOf(chunk)[1] - extentOf(chunk)[0]));
      return finish({ offsets: concatOffsets(chunks, length), children: [items] });
    }
    case 'tensor':
      return finish({ children: [child(0, (data, chunk) => data.slice(0, chunk.length * chunk.stride))] });
    case 'struct':
      return finish({ children: type.children.map((_, index) => child(index, (data) => data)) });
    case 'dictionary':
      return finish(mergeDictionaries(chunks, length, type as Dictionary));
    case 'other':
      if (DataType.isLargeList(type))
        return asLargeList(concatData(chunks.map(largeListAsList), new List(type.children[0])), type);
      return length === 0 ? makeData({ type }) : builtFrom([...new Vector(chunks)], type);
  }
}

function extentOf(chunk: Data): [number, number] {
  return [chunk.valueOffsets[0], chunk.valueOffsets[chunk.length]];
}

function concatBits(chunks: readonly Data[], length: number, isSet: (chunk: Data, row: number) => boolean): Uint8Array {
  const bits = new Uint8Array((length + 7) >> 3);
  let at = 0;
  for (const chunk of chunks) {
    for (let row = 0; row < chunk.length; row++, at++) if (isSet(chunk, row)) bits[at >> 3] |= 1 << (at & 7);
  }
  return bits;
}

function concatValues(chunks: readonly Data[], type: DataType, extent: typeof extentOf): ArrayBufferView {
  const parts = chunks.map((chunk) => chunk.values.subarray(...extent(chunk)));
  const values = new type.ArrayType(parts.reduce((sum, part) => sum + part.length, 0));
  let at = 0;
  for (const part of parts) {
    values.set(part, at);
    at += part.length;
  }
  return values;
}

function concatOffsets(chunks: readonly Data[], length: number): Int32Array {
  const offsets = new Int32Array(length + 1);
  let at = 0;
  for (const { valueOffsets, length: rows } of chunks) {
    const shift = offsets[at] - valueOffsets[0];
    checkOffset(valueOffsets[rows] + shift);
    for (let row = 1; row <= rows; row++) offsets[++at] = valueOffsets[row] + shift;
  }
  return offsets;
}

/** The merged dictionary has each value once, and no unused ones. */
function mergeDictionaries(chunks: readonly Data[], length: number, type: Dictionary): Parts {
  const codes = new Map<unknown, number>();
  const values = new type.indices.ArrayType(length) as Int32Array;
  const recodings = new Map<Vector, Int32Array>();
  const wide = (type.indices.bitWidth as number) === 64;
  let at = 0;
  for (const chunk of chunks) {
    const dictionary = chunk.dictionary as Vector;
    const recoding = recodings.get(dictionary) ?? new Int32Array(dictionary.length).fill(-1);
    recodings.set(dictionary, recoding);
    for (let row = 0; row < chunk.length; row++, at++) {
      if (!chunk.getValid(row)) continue;
      const code = Number(chunk.values[row]);
      if (recoding[code] < 0) {
        const value = dictionary.get(code);
        if (!codes.has(value)) codes.set(value, codes.size);
        recoding[code] = codes.get(value) as number;
      }
      values[at] = (wide ? BigInt(recoding[code]) : recoding[code]) as number;
    }
  }
  if (codes.size > 2 ** (type.indices.bitWidth - Number(type.indices.isSigned))) {
    throw new RangeError(`${codes.size} distinct values do not fit a column of ${type}. Use 32-bit indices.`);
  }
  const entries = codes.size > 0 ? builtFrom([...codes.keys()], type.dictionary) : concatData([], type.dictionary);
  return { values, dictionary: new Vector([entries]) };
}
