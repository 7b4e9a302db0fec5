import { RecordBatch, Table } from 'apache-arrow';
import type { Driver } from '../../src/cluster/contract.ts';
import { conformTable } from '../arrow/cast.ts';
import { concatTables } from '../arrow/concat.ts';
import { isDataFrame, tableFromData } from '../arrow/from-data.ts';
import { isNumberArray } from '../arrow/from-values.ts';
import { encodeTable } from '../arrow/ipc.ts';
import { checkRowSizes } from '../arrow/size.ts';
import { tableBytes, tableOf } from '../arrow/table.ts';
import { sliceRows } from '../arrow/take.ts';
import { isTensor, type TensorLike, tensorAsCell } from '../arrow/tensor.ts';
import { unifySchemas } from '../arrow/unify.ts';
import { Lineage } from '../core/lineage.ts';
import { defaultPartitions, evenRanges, offsetsOf, overlaps } from '../core/partitioning.ts';
import { Spill } from '../core/spill.ts';
import { receivePartition } from './memory.ts';

/** The part of a `tf.data.Dataset` that is read. */
export interface DatasetLike {
  readonly size: number | null;
  iterator(): Promise<{ next(): Promise<IteratorResult<unknown>> }>;
}

export type StreamData = DatasetLike | AsyncIterable<unknown> | Iterable<unknown>;

const CHUNK_VALUES = 2 ** 18;
const CHUNK_BYTES = 8 * 2 ** 20;
const SUBJECT = 'XShards.from';

const unreachable = new FinalizationRegistry<Spill>((spill) => spill.remove());

export function isStream(data: unknown): data is StreamData {
  if (typeof data !== 'object' || data === null || Array.isArray(data) || isNumberArray(data) || isBatch(data)) {
    return false;
  }
  return isDataset(data) || Symbol.asyncIterator in data || Symbol.iterator in data;
}

function isDataset(data: object): data is DatasetLike {
  return typeof (data as DatasetLike).iterator === 'function';
}

function isBatch(item: unknown): boolean {
  return Table.isTable(item) || RecordBatch.isRecordBatch(item) || isDataFrame(item);
}

/**
 * A stream can be read only once, so it is spilled to the driver's disk, from where lost partitions are sent again. The
 * file stays open, because nothing could rebuild it if a cleaner of temporary files deleted it.
 */
export async function fromStream(driver: Driver, stream: StreamData, partitions?: number): Promise<Lineage> {
  const spill = new Spill();
  const sizes: number[] = [];
  let schema = tableOf([]).schema;
  let bytes = 0;
  try {
    for await (const chunk of chunksOf(isDataset(stream) ? rowsOfDataset(stream) : stream)) {
      checkRowSizes(chunk);
      schema = unifySchemas([schema, chunk.schema]);
      spill.append(chunk);
      sizes.push(chunk.numRows);
      bytes += tableBytes(chunk);
    }
    const offsets = offsetsOf(sizes);
    const rows = offsets[sizes.length];
    const ranges = evenRanges(rows, partitions ?? defaultPartitions(rows, bytes));
    const read = (partition: number): Uint8Array => {
      const parts = overlaps(offsets, ranges[partition]).map(({ partition: chunk, rows: [from, to] }) =>
        conformTable(sliceRows(spill.read(chunk), from, to), schema),
      );
      return encodeTable(concatTables(parts));
    };
    const node = await Lineage.build(driver, { partitions: ranges.length, build: receivePartition.on(driver, read) });
    unreachable.register(node, spill);
    return node;
  } catch (error) {
    spill.remove();
    throw error;
  }
}

/** Always yields at least one table. */
async function* chunksOf(items: AsyncIterable<unknown> | Iterable<unknown>): AsyncGenerator<Table> {
  let rows: unknown[] = [];
  let size = 0;
  for await (const item of items) {
    if (isBatch(item)) {
      if (rows.length > 0) yield tableFromData(rows, SUBJECT);
      [rows, size] = [[], 0];
      yield tableFromData(item, SUBJECT);
      continue;
    }
    for (const row of Array.isArray(item) ? item : [item]) {
      const copy = copyOfRow(row);
      rows.push(copy);
      size += sizeOfRow(copy);
      if (size < CHUNK_VALUES) continue;
      yield tableFromData(rows, SUBJECT);
      [rows, size] = [[], 0];
    }
  }
  yield tableFromData(rows, SUBJECT);
}

/** A producer may reuse its objects and buffers for the next row. */
function copyOfRow(row: unknown): unknown {
  if (typeof row !== 'object' || row === null || Array.isArray(row) || isNumberArray(row)) return row;
  const copyOf = (cell: unknown): unknown => {
    if (Buffer.isBuffer(cell)) return Buffer.from(cell);
    return isNumberArray(cell) || Array.isArray(cell) ? cell.slice() : tensorAsCell(cell);
  };
  return Object.fromEntries(Object.entries(row).map(([name, cell]) => [name, copyOf(cell)]));
}

/** A row's approximate size, in values. Texts and arrays add to it in proportion to their length. */
function sizeOfRow(row: unknown): number {
  const cells: unknown[] = Object.values(row ?? {});
  const lengthOf = (cell: unknown): number => (cell as { length?: number } | null)?.length ?? 0;
  return cells.reduce<number>((sum, cell) => sum + 1 + (lengthOf(cell) * 4 * CHUNK_VALUES) / CHUNK_BYTES, 1);
}

async function* rowsOfDataset(dataset: DatasetLike): AsyncGenerator<unknown> {
  if (dataset.size === Number.POSITIVE_INFINITY) {
    throw new RangeError(`${SUBJECT}: the dataset never ends. Remove repeat(), or limit it with take(n).`);
  }
  const iterator = await dataset.iterator();
  for (let next = await iterator.next(); !next.done; next = await iterator.next()) {
    const cells = cellsOfElement(next.value);
    yield Object.fromEntries(cells);
    // As in `Dataset.forEachAsync`, the consumer owns an element's tensors.
    for (const [, cell] of cells) if (isTensor(cell)) (cell as TensorLike & { dispose(): void }).dispose();
  }
}

/** `tf.data.csv` groups columns under `xs` and `ys`. An element that is not a record becomes the column `value`. */
function cellsOfElement(element: unknown): [string, unknown][] {
  const isRecord = (value: unknown): value is object =>
    typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
  if (Array.isArray(element) && element.some(isTensor)) return Object.entries(element);
  if (!isRecord(element)) return [['value', element]];
  const cells = Object.entries(element);
  const flat = cells.flatMap(([name, cell]): [string, unknown][] =>
    (name === 'xs' || name === 'ys') && isRecord(cell) ? Object.entries(cell) : [[name, cell]],
  );
  if (new Map(flat).size === flat.length) return flat;
  throw new Error(`${SUBJECT}: the dataset's xs and ys share a column name. Rename one of them with map().`);
}
