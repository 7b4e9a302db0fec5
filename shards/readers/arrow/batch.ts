/** Loads the columns of one record batch, and copies rows out of them in layouts that Arrow's library knows. */
import {
  Binary,
  CompressionType,
  Data,
  DataType,
  Dictionary,
  type Field,
  FixedSizeList,
  LargeList,
  List,
  Map_,
  type Message,
  Struct,
  Utf8,
  Vector,
} from 'apache-arrow';
import type { BufferRegion, RecordBatch } from 'apache-arrow/ipc/metadata/message';
import { VectorLoader } from 'apache-arrow/visitor/vectorloader';
import { decompress } from 'fzstd';
import { decompressFrameSync } from 'lz4-napi';
import { concatData } from '../../arrow/concat-data.ts';
import { builtFrom, dataOf, largeListAsList, listType, offsetsFromSizes, packBits } from '../../arrow/layout.ts';
import { rowRange, takeData } from '../../arrow/take.ts';
import type { OriginalLayout } from './stand-ins.ts';

type Offsets = Int32Array | BigInt64Array;

/** pandas and pyarrow compress Feather files unless told otherwise. */
const CODECS: Record<CompressionType, (bytes: Uint8Array) => Uint8Array> = {
  [CompressionType.LZ4_FRAME]: (bytes) => decompressFrameSync(Buffer.from(bytes)),
  [CompressionType.ZSTD]: (bytes) => decompress(bytes),
};
/** Stored in place of a buffer's length if the writer left that buffer uncompressed. */
const UNCOMPRESSED = -1n;

export class BatchLoader extends VectorLoader {
  readonly #body: Buffer;
  readonly #codec?: (bytes: Uint8Array) => Uint8Array;
  readonly #standIns: ReadonlyMap<DataType, OriginalLayout>;
  readonly #views = new Map<Data, { starts: Offsets; sizes: Offsets }>();

  constructor(
    { nodes, buffers, compression, variadicBufferCounts }: RecordBatch,
    version: Message['version'],
    body: Buffer,
    dictionaries: Map<number, Vector>,
    standIns: ReadonlyMap<DataType, OriginalLayout>,
  ) {
    super(body, nodes, buffers, dictionaries, version, variadicBufferCounts);
    this.#body = body;
    this.#codec = compression ? CODECS[compression.type] : undefined;
    this.#standIns = standIns;
  }

  override visitStruct<T extends Struct>(type: T, node = this.nextFieldNode()): Data<T> {
    if (!this.#standIns.has(type)) return super.visitStruct(type, node);
    return dataOf(type, node.length, { children: this.visitMany(type.children) }) as Data<T>;
  }

  override visitList<T extends List>(type: T, node = this.nextFieldNode()): Data<T> {
    const layout = this.#standIns.get(type);
    if (layout === undefined) return super.visitList(type, node);
    const validity = this.readNullBitmap(type, node.nullCount);
    const Kind = layout === 'view' ? Int32Array : BigInt64Array;
    const places = (): Offsets => new Kind(new Uint8Array(this.readData(type)).buffer, 0, node.length);
    const view = { starts: places(), sizes: places() };
    const data = dataOf(type, node.length, { validity, children: [this.visit(type.children[0])] });
    this.#views.set(data, view);
    return data as Data<T>;
  }

  protected override readData(_: DataType, { offset, length }: BufferRegion = this.nextBufferRange()): Uint8Array {
    const stored = this.#body.subarray(offset, offset + length);
    const bytes = new Uint8Array(stored.buffer, stored.byteOffset, stored.length);
    if (this.#codec === undefined || length === 0) return bytes;
    return stored.readBigInt64LE() === UNCOMPRESSED
      ? bytes.subarray(8)
      : new Uint8Array(this.#codec(bytes.subarray(8)));
  }

  /** Copies rows of a loaded column. Run-end encoding and list views are expanded for those rows only. */
  take(data: Data, rows: Uint32Array): Data {
    const layout = this.#standIns.get(data.type);
    if (layout === undefined) return toStandardLayout(takeData(this.#plain(data), rows));
    return layout === 'runs' ? this.#takeRuns(data, rows) : this.#takeViews(data, rows);
  }

  #plain(data: Data): Data {
    if (this.#standIns.has(data.type)) return this.take(data, rowRange(0, data.length));
    return withChildren(
      data,
      data.children.map((child) => this.#plain(child)),
    );
  }

  #takeRuns({ children: [ends, values] }: Data, rows: Uint32Array): Data {
    const runOf = (row: number): number => {
      let [low, high] = [0, ends.length];
      while (low < high) {
        const middle = (low + high) >>> 1;
        if (ends.values[middle] > row) high = middle;
        else low = middle + 1;
      }
      if (low >= Math.min(ends.length, values.length)) throw new RangeError('its runs end before its rows do.');
      return low;
    };
    return this.take(values, rows.map(runOf));
  }

  #takeViews(data: Data, rows: Uint32Array): Data {
    const [child] = data.children;
    const { starts, sizes } = this.#views.get(data) ?? { starts: [], sizes: [] };
    const offsets = offsetsFromSizes(rows.length, (at) => {
      const [start, size] = data.getValid(rows[at]) ? [Number(starts[rows[at]]), Number(sizes[rows[at]])] : [0, 0];
      if (start < 0 || size < 0 || start + size > child.length) throw new RangeError('a list lies outside its values.');
      return size;
    });
    const places = new Uint32Array(offsets[rows.length]);
    for (const [at, row] of rows.entries()) {
      for (let to = offsets[at], from = Number(starts[row]); to < offsets[at + 1]; ) places[to++] = from++;
    }
    const items = this.take(child, places);
    const validity = data.nullCount > 0 ? packBits(rows.length, (at) => data.getValid(rows[at])) : undefined;
    return dataOf(listType(items.type), rows.length, { validity, offsets, children: [items] });
  }
}

/** pandas and Polars write text and lists in layouts meant for more than 2 GiB, which a partition never needs. */
function toStandardLayout(data: Data): Data {
  const { type } = data;
  if (DataType.isLargeUtf8(type) || DataType.isUtf8View(type)) return rebuilt(data, new Utf8());
  if (DataType.isLargeBinary(type) || DataType.isBinaryView(type)) return rebuilt(data, new Binary());
  if (DataType.isLargeList(type)) return toStandardLayout(largeListAsList(data));
  if (DataType.isDictionary(type)) {
    const entries = toStandardLayout(concatData(data.dictionary?.data ?? [], type.dictionary));
    if (entries.typeId === type.dictionary.typeId) return data;
    const standard = new Dictionary(entries.type, type.indices, type.id, type.isOrdered);
    return new Data(standard, data.offset, data.length, data.nullCount, data, [], new Vector([entries]));
  }
  return withChildren(data, data.children.map(toStandardLayout));
}

/** Replaces the children of a nested column, whose types may change. */
function withChildren(data: Data, children: Data[]): Data {
  if (children.every((child, index) => child === data.children[index])) return data;
  const standard = containerType(data.type, children);
  return standard ? new Data(standard, data.offset, data.length, data.nullCount, data, children) : data;
}

function rebuilt(data: Data, type: DataType): Data {
  return data.length === 0 ? concatData([], type) : builtFrom([...new Vector([data])], type);
}

/** The same kind of nested type, with the types of these children. */
function containerType(type: DataType, children: readonly Data[]): DataType | undefined {
  const fields = type.children.map((field, index) => field.clone({ type: children[index].type }));
  if (DataType.isStruct(type)) return new Struct(fields);
  if (DataType.isList(type)) return new List(fields[0]);
  if (DataType.isLargeList(type)) return new LargeList(fields[0]);
  if (DataType.isMap(type)) return new Map_(fields[0] as Field<Struct>, type.keysSorted);
  return DataType.isFixedSizeList(type) ? new FixedSizeList(type.listSize, fields[0]) : undefined;
}
