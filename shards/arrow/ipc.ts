import { AsyncByteQueue, RecordBatchStreamWriter, type Schema, Table } from 'apache-arrow';
import { concatTables } from './concat.ts';
import { concatData } from './concat-data.ts';
import { batchesIn } from './record-batch.ts';
import { tableOf } from './table.ts';

export class PartCollector extends AsyncByteQueue {
  readonly parts: Uint8Array[] = [];

  override write(part: Uint8Array): void {
    this.parts.push(part);
  }
}

/** An Arrow IPC stream as a list of byte arrays, most of which are views of the table's own buffers. */
export function encodeInParts(table: Table): Uint8Array[] {
  const collector = new PartCollector();
  new RecordBatchStreamWriter().reset(collector).writeAll(table);
  return collector.parts;
}

export function encodeTable(table: Table): Uint8Array {
  return Buffer.concat(encodeInParts(table));
}

export function encodeSchema(schema: Schema): Uint8Array {
  return encodeTable(emptyTable(schema));
}

/** A table of one chunk, whose columns are views of `bytes`. */
export function decodeTable(bytes: Uint8Array): Table {
  // Views of 64-bit values must be aligned, and a slice of a message may not be.
  const aligned = bytes.byteOffset % 8 === 0 ? bytes : new Uint8Array(bytes);
  return concatTables([new Table(batchesIn(new Uint8Array(aligned.buffer, aligned.byteOffset, aligned.byteLength)))]);
}

export function emptyTable(schema: Schema): Table {
  return tableOf(schema.fields.map(({ name, type }) => [name, concatData([], type)]));
}
