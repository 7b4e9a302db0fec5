/**
 * Arrow's RecordBatch constructor merges the schema with its own fields, in quadratic time. With thousands of columns
 * that takes longer than any work on the rows, so these functions make the merge a no-op.
 */
import { type Data, makeData, RecordBatch, RecordBatchReader, Schema, Struct } from 'apache-arrow';

/** Each column must have `length` rows. */
export function batchOf(schema: Schema, children: Data[], length: number): RecordBatch {
  const data = makeData({ type: new Struct(schema.fields), length, nullCount: 0, children });
  return new RecordBatch(Object.create(schema, { assign: { value: () => schema } }), data);
}

/** The batches of an IPC stream. A stream without rows gives one empty batch. */
export function batchesIn(bytes: Uint8Array): RecordBatch[] {
  const reader = RecordBatchReader.from(bytes).open();
  const { fields, metadata, dictionaries } = reader.schema;
  const schema = new Schema(fields, metadata, dictionaries);
  reader.schema.assign = () => schema;
  return reader.readAll();
}
