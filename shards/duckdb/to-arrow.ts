import duckdb from '@duckdb/node-bindings';
import * as arrow from 'apache-arrow';
import { bitAt, checkColumnBytes, listType, NullRows } from '../arrow/layout.ts';
import { tensorType } from '../arrow/tensor.ts';
import { concatBytes, readStrings, type StringSpans, validityOf } from './strings.ts';

const { Type } = duckdb;

/** Half-open ranges of a vector's rows. The items of a list column need not be in order, or contiguous. */
type Runs = readonly (readonly [from: number, to: number])[];

/** Collects the vectors of one result column into one Arrow array. */
export interface Collector {
  readonly type: arrow.DataType;
  add(vector: duckdb.Vector, runs: Runs): void;
  finish(): arrow.Data;
}

interface Values {
  readonly type: arrow.DataType;
  /** `extent` is the largest end among the runs. */
  add(vector: duckdb.Vector, runs: Runs, extent: number, validity: Uint8Array | null): void;
  finish(): object;
}

/** Types that have the same memory layout in DuckDB and Arrow. */
const SAME_LAYOUT: Partial<Record<duckdb.Type, () => arrow.DataType>> = {
  [Type.TINYINT]: () => new arrow.Int8(),
  [Type.SMALLINT]: () => new arrow.Int16(),
  [Type.INTEGER]: () => new arrow.Int32(),
  [Type.BIGINT]: () => new arrow.Int64(),
  [Type.UTINYINT]: () => new arrow.Uint8(),
  [Type.USMALLINT]: () => new arrow.Uint16(),
  [Type.UINTEGER]: () => new arrow.Uint32(),
  [Type.UBIGINT]: () => new arrow.Uint64(),
  [Type.FLOAT]: () => new arrow.Float32(),
  [Type.DOUBLE]: () => new arrow.Float64(),
  [Type.DATE]: () => new arrow.DateDay(),
  [Type.TIME]: () => new arrow.TimeMicrosecond(),
  [Type.TIME_NS]: () => new arrow.TimeNanosecond(),
  [Type.TIMESTAMP_S]: () => new arrow.TimestampSecond(),
  [Type.TIMESTAMP_MS]: () => new arrow.TimestampMillisecond(),
  [Type.TIMESTAMP]: () => new arrow.TimestampMicrosecond(),
  [Type.TIMESTAMP_NS]: () => new arrow.TimestampNanosecond(),
  [Type.TIMESTAMP_TZ]: () => new arrow.TimestampMicrosecond('UTC'),
};

export function collectorFor(logical: duckdb.LogicalType, column: string): Collector {
  const values = valuesFor(logical, column);
  const nulls = new NullRows();
  let length = 0;
  return {
    type: values.type,
    add(vector, runs) {
      const extent = runs.reduce((furthest, [, to]) => Math.max(furthest, to), 0);
      if (extent === 0) return;
      const validity = validityOf(vector, extent);
      values.add(vector, runs, extent, validity);
      for (const [from, to] of runs) {
        if (validity) for (let row = from; row < to; row++) if (!bitAt(validity, row)) nulls.add(length + row - from);
        length += to - from;
      }
    },
    finish: () => arrow.makeData({ type: values.type, ...nulls.finish(length), ...values.finish() }),
  };
}

function valuesFor(logical: duckdb.LogicalType, column: string): Values {
  const id = duckdb.get_type_id(logical);
  const same = SAME_LAYOUT[id]?.();
  if (same) return fixedWidth(same, same.ArrayType.BYTES_PER_ELEMENT, (bytes) => new same.ArrayType(bytes.buffer));
  switch (id) {
    case Type.BOOLEAN:
      return fixedWidth(new arrow.Bool(), 1, (bytes) => arrow.util.packBools(bytes));
    case Type.HUGEINT:
      return fixedWidth(new arrow.Int64(), 16, (bytes) => narrowed(new BigInt64Array(bytes.buffer), column));
    case Type.DECIMAL:
      return decimals(logical);
    case Type.VARCHAR:
      return strings(new arrow.Utf8(), column);
    case Type.BLOB:
      return strings(new arrow.Binary(), column);
    case Type.LIST: {
      const items = collectorFor(duckdb.list_type_child_type(logical), column);
      return lists(listType(items.type), items);
    }
    case Type.MAP: {
      const entries = collectorFor(duckdb.list_type_child_type(logical), column);
      return lists(new arrow.Map_(new arrow.Field('entries', entries.type as arrow.Struct, false)), entries);
    }
    case Type.ARRAY:
      return arrays(collectorFor(duckdb.array_type_child_type(logical), column), duckdb.array_type_array_size(logical));
    case Type.STRUCT:
      return structs(logical, column);
    default:
      throw new TypeError(`Column "${column}" has the type ${Type[id]}, which shards cannot hold. Leave it out.`);
  }
}

function fixedWidth(type: arrow.DataType, width: number, convert: (bytes: Uint8Array) => ArrayBufferView): Values {
  const parts: Uint8Array[] = [];
  return {
    type,
    add(vector, runs, extent, validity) {
      const bytes = duckdb.vector_get_data(vector, extent * width);
      // DuckDB leaves the value of a null uninitialised, which would make equal tables differ in their bytes.
      if (validity) {
        for (let row = 0; row < extent; row++) if (!bitAt(validity, row)) bytes.fill(0, row * width, (row + 1) * width);
      }
      for (const [from, to] of runs) parts.push(bytes.subarray(from * width, to * width));
    },
    finish: () => ({ data: convert(concatBytes(parts)) }),
  };
}

function narrowed(halves: BigInt64Array, column: string): BigInt64Array {
  return BigInt64Array.from({ length: halves.length / 2 }, (_, row) => {
    const low = halves[row * 2];
    if (halves[row * 2 + 1] === low >> 63n) return low;
    throw new RangeError(`Column "${column}" holds a whole number beyond 64 bits. Make it a floating-point column.`);
  });
}

function decimals(logical: duckdb.LogicalType): Values {
  const precision = duckdb.decimal_width(logical);
  const width = precision <= 4 ? 2 : precision <= 9 ? 4 : precision <= 18 ? 8 : 16;
  return fixedWidth(new arrow.Decimal(duckdb.decimal_scale(logical), precision, 128), width, (bytes) => {
    const wide = new Uint8Array((bytes.length / width) * 16);
    for (let at = 0, to = 0; at < bytes.length; at += width, to += 16) {
      const sign = bytes[at + width - 1] & 0x80 ? 0xff : 0;
      for (let i = 0; i < 16; i++) wide[to + i] = i < width ? bytes[at + i] : sign;
    }
    return new Uint32Array(wide.buffer);
  });
}

function strings(type: arrow.DataType, column: string): Values {
  const parts: Uint8Array[] = [];
  const sizes: Int32Array[] = [];
  let total = 0;
  return {
    type,
    add(vector, runs, extent) {
      const spans = readStrings(vector, extent);
      for (const [from, to] of runs) {
        const packed = packStrings(spans, from, to);
        total += packed.length;
        checkColumnBytes(column, total);
        parts.push(packed);
        sizes.push(spans.lengths.subarray(from, to));
      }
    },
    finish: () => ({ data: concatBytes(parts), valueOffsets: offsetsFrom(sizes) }),
  };
}

function packStrings({ bytes, starts, lengths }: StringSpans, from: number, to: number): Uint8Array {
  let size = 0;
  for (let row = from; row < to; row++) size += Math.max(lengths[row], 0);
  const packed = new Uint8Array(size);
  for (let row = from, at = 0; row < to; row++) {
    const start = starts[row];
    const length = lengths[row];
    if (length <= 0) continue;
    if (length > 64) bytes.copy(packed, at, start, start + length);
    else for (let i = 0; i < length; i++) packed[at + i] = bytes[start + i];
    at += length;
  }
  return packed;
}

function offsetsFrom(sizes: readonly Int32Array[]): Int32Array {
  const offsets = new Int32Array(sizes.reduce((rows, part) => rows + part.length, 1));
  let row = 0;
  for (const part of sizes)
    for (let i = 0; i < part.length; i++, row++) offsets[row + 1] = offsets[row] + Math.max(part[i], 0);
  return offsets;
}

function lists(type: arrow.DataType, items: Collector): Values {
  const sizes: Int32Array[] = [];
  return {
    type,
    add(vector, runs, extent, validity) {
      const entries = duckdb.vector_get_data(vector, extent * 16);
      const words = new Uint32Array(entries.buffer, entries.byteOffset, extent * 4);
      const itemRuns: [number, number][] = [];
      for (const [from, to] of runs) {
        const size = new Int32Array(to - from);
        for (let row = from; row < to; row++) {
          if (validity && !bitAt(validity, row)) continue;
          const [offset, length] = [words[row * 4], words[row * 4 + 2]];
          size[row - from] = length;
          const last = itemRuns.at(-1);
          if (last?.[1] === offset) last[1] += length;
          else if (length > 0) itemRuns.push([offset, offset + length]);
        }
        sizes.push(size);
      }
      items.add(duckdb.list_vector_get_child(vector), itemRuns);
    },
    finish: () => ({ child: items.finish(), valueOffsets: offsetsFrom(sizes) }),
  };
}

function arrays(items: Collector, size: number): Values {
  return {
    type: tensorType(items.type, size),
    add: (vector, runs) =>
      items.add(
        duckdb.array_vector_get_child(vector),
        runs.map(([from, to]) => [from * size, to * size]),
      ),
    finish: () => ({ child: items.finish() }),
  };
}

function structs(logical: duckdb.LogicalType, column: string): Values {
  const members = Array.from({ length: duckdb.struct_type_child_count(logical) }, (_, index) =>
    collectorFor(duckdb.struct_type_child_type(logical, index), column),
  );
  return {
    type: new arrow.Struct(
      members.map(({ type }, index) => new arrow.Field(duckdb.struct_type_child_name(logical, index), type, true)),
    ),
    add(vector, runs) {
      for (const [index, member] of members.entries()) member.add(duckdb.struct_vector_get_child(vector, index), runs);
    },
    finish: () => ({ children: members.map((member) => member.finish()) }),
  };
}
