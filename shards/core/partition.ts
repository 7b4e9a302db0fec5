/** What a task needs to read and write partitions, whichever module it is in. */
import type { Table } from 'apache-arrow';
import type { TaskContext } from '../../src/cluster/contract.ts';
import { decodeTable, encodeSchema, encodeTable } from '../arrow/ipc.ts';
import { checkRowSizes } from '../arrow/size.ts';
import { tableBytes } from '../arrow/table.ts';
import { sliceRows } from '../arrow/take.ts';
import type { BuildJob, PartitionInfo, PartitionRef } from './contract.ts';
import { checkMemory } from './memory-limit.ts';
import { previewOf } from './preview.ts';
import { type PartitionStore, type Pin, partitionsOn } from './store.ts';

/** The task through which peers and the driver read a partition. */
export function fetchPartition(ref: PartitionRef, context: TaskContext): Uint8Array {
  return encodeTable(selectPart(partitionsOn(context), ref));
}

function selectPart(store: PartitionStore, { key, rows, piece }: PartitionRef): Table {
  if (piece !== undefined) return store.piece(key, piece);
  return rows === undefined ? store.get(key) : sliceRows(store.get(key), rows[0], rows[1]);
}

async function openPartition(ref: PartitionRef, context: TaskContext): Promise<Pin> {
  const store = partitionsOn(context);
  if (ref.holder === context.self.id) {
    if (ref.rows === undefined && ref.piece === undefined) return store.pin(ref.key);
    const table = selectPart(store, ref);
    return { table, unpin: store.reserve(tableBytes(table)) };
  }
  const peers = context.peers<{ fetchPartition: typeof fetchPartition }>('shards');
  const bytes = await peers.call(ref.holder, 'fetchPartition', ref, { signal: context.signal });
  return { table: decodeTable(bytes), unpin: store.reserve(bytes.byteLength) };
}

export async function withPartitions<Result>(
  refs: readonly PartitionRef[],
  context: TaskContext,
  use: (tables: Table[]) => Result | Promise<Result>,
): Promise<Result> {
  const pins: Pin[] = [];
  try {
    for (const ref of refs) pins.push(await openPartition(ref, context));
    return await use(pins.map((pin) => pin.table));
  } finally {
    for (const pin of pins) pin.unpin();
  }
}

export function withPartition<Result>(
  ref: PartitionRef,
  context: TaskContext,
  use: (table: Table) => Result | Promise<Result>,
): Promise<Result> {
  return withPartitions([ref], context, ([table]) => use(table));
}

/** Computes a partition from the job's inputs and stores it. A task that builds a partition must return the result. */
export async function buildPartition(
  job: BuildJob,
  context: TaskContext,
  compute: (inputs: Table[]) => Table | Promise<Table>,
): Promise<PartitionInfo> {
  if (job.inputs.length > 1) {
    const advice =
      'Use more partitions. If the rows are grouped or joined by key, filter or aggregate the most common keys first.';
    checkMemory(job.inputBytes, 'The rows that meet in this partition', advice);
  }
  const computed = await withPartitions(job.inputs, context, compute);
  checkRowSizes(computed);
  const table = partitionsOn(context).put(job.output, computed);
  return {
    rows: table.numRows,
    bytes: tableBytes(table),
    schema: encodeSchema(table.schema),
    preview: previewOf(table),
  };
}
