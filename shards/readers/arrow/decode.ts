/** The executor's side of reading Arrow IPC. */
import { type Data, type DataType, MetadataVersion, type Schema, type Table, Vector } from 'apache-arrow';
import { RecordBatch } from 'apache-arrow/ipc/metadata/message';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { concatData } from '../../arrow/concat-data.ts';
import { tableOf } from '../../arrow/table.ts';
import { rowRange } from '../../arrow/take.ts';
import type { BuildJob, PartitionInfo } from '../../core/contract.ts';
import { buildPartition } from '../../core/partition.ts';
import { readLocal } from '../files/access.ts';
import type { Extent } from '../files/source.ts';
import { joinParts } from '../join.ts';
import { BatchLoader } from './batch.ts';
import { type ArrowHeader, splitMessage } from './messages.ts';
import { standInsOf } from './stand-ins.ts';

/** A row range of one record batch. The batch is the last of `messages`, after the dictionaries that it needs. */
export interface ArrowSlice {
  readonly name: string;
  readonly header: ArrowHeader;
  readonly messages: readonly Extent[];
  readonly from: number;
  readonly to: number;
}

export function buildFromArrow(
  { job, names, slices }: { job: BuildJob; names: readonly string[]; slices: readonly ArrowSlice[] },
  context: TaskContext,
): Promise<PartitionInfo> {
  return buildPartition(job, context, () => readBatches(slices, names));
}

async function readBatches(slices: readonly ArrowSlice[], names: readonly string[]): Promise<Table> {
  const parts: Table[] = [];
  const wanted = new Set(names);
  for (const { name, header, messages, from, to } of slices) {
    const framed = await Promise.all(messages.map((message) => readLocal(message)));
    try {
      const schema = splitMessage(Buffer.from(header.schema)).message.header() as Schema;
      const { loader, columns } = loadBatch(schema, header, framed);
      const rows = rowRange(from, to);
      // Taking rows copies them, so the batch's other rows and columns can be freed.
      const taken = schema.fields.flatMap((field, index) =>
        wanted.has(field.name) ? [[field.name, loader.take(columns[index], rows)] as const] : [],
      );
      parts.push(tableOf(taken, rows.length));
    } catch (error) {
      throw new Error(`${name} cannot be read as Arrow IPC: ${(error as Error).message}`);
    }
  }
  return joinParts(parts, names);
}

/** If the messages have no record batch, the columns have no rows. */
function loadBatch(
  schema: Schema,
  header: ArrowHeader,
  framed: readonly Buffer[],
): { loader: BatchLoader; columns: Data[] } {
  const standIns = standInsOf(schema, header.layouts);
  const dictionaries = new Map<number, Vector>();
  for (const { message, body } of framed.map(splitMessage)) {
    if (message.isDictionaryBatch()) {
      const { id, isDelta, data } = message.header();
      const loader = new BatchLoader(data, message.version, body, dictionaries, standIns);
      const entries = new Vector([loader.visit(schema.dictionaries.get(id) as DataType)]);
      dictionaries.set(id, (isDelta && dictionaries.get(id)?.concat(entries)) || entries);
    } else if (message.isRecordBatch()) {
      const batch = message.header();
      const loader = new BatchLoader(batch, message.version, body, dictionaries, standIns);
      const columns: Data[] = loader.visitMany(schema.fields);
      if (columns.some(({ length }) => length !== batch.length)) throw new RangeError('its columns differ in length.');
      return { loader, columns };
    }
  }
  const empty = new RecordBatch(0, [], [], null);
  const loader = new BatchLoader(empty, MetadataVersion.V5, Buffer.alloc(0), dictionaries, standIns);
  return { loader, columns: schema.fields.map(({ type }) => concatData([], type)) };
}
