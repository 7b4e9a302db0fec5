/** Finds the messages of an Arrow IPC file or stream without reading their bodies. */
import { Message, type Schema } from 'apache-arrow';
import { Footer as StoredFooter } from 'apache-arrow/fb/footer';
import { Message as StoredMessage } from 'apache-arrow/fb/message';
import { Schema as StoredSchema } from 'apache-arrow/fb/schema';
import { Footer } from 'apache-arrow/ipc/metadata/file';
import { ByteBuffer } from 'flatbuffers';
import { concurrently } from '../../../src/storage/index.ts';
import { type Extent, readExtent, type SourceFile } from '../files/source.ts';
import { type OriginalLayouts, relabel } from './stand-ins.ts';

/** What an executor needs before it can read a file's batches. */
export interface ArrowHeader {
  /** Encoded like the first message of a stream. */
  readonly schema: Uint8Array;
  readonly layouts: OriginalLayouts;
}

export interface ArrowContents {
  readonly schema: Schema;
  readonly header: ArrowHeader;
  /** `needs` counts the dictionary messages that must be read before the batch. */
  readonly batches: readonly (Extent & { readonly rows: number; readonly needs: number })[];
  readonly dictionaries: readonly Extent[];
}

const MARK = 'ARROW1';
const CONTINUATION = -1;
const HEAD_BYTES = 2 ** 13;

export function schemaMessage(schema: Schema): Buffer {
  const metadata = Message.encode(Message.from(schema));
  const framed = Buffer.alloc(8 + Math.ceil(metadata.length / 8) * 8);
  framed.writeInt32LE(CONTINUATION, 0);
  framed.writeInt32LE(framed.length - 8, 4);
  framed.set(metadata, 8);
  return framed;
}

/** Before Arrow 0.15, a message had no continuation marker before its length. */
function prefixOf(framed: Buffer): number {
  return framed.readInt32LE() === CONTINUATION ? 8 : 4;
}

export function splitMessage(framed: Buffer): { message: Message; body: Buffer } {
  const prefix = prefixOf(framed);
  const end = prefix + framed.readInt32LE(prefix - 4);
  return { message: Message.decode(framed.subarray(prefix, end)), body: framed.subarray(end) };
}

export async function contentsOf(file: SourceFile): Promise<ArrowContents> {
  const start = await readExtent({ file, start: 0, end: Math.min(file.size, MARK.length) });
  return start.toString('latin1') === MARK ? fileContents(file) : streamContents(file);
}

function within(file: SourceFile, start: number, length: number): Extent {
  if (start < 0 || length < 0 || start + length > file.size) throw new RangeError('it ends in the middle of a message');
  return { file, start, end: start + length };
}

async function messageAt(
  file: SourceFile,
  start: number,
): Promise<{ message: Message; metadata: Buffer; extent: Extent } | undefined> {
  if (start === file.size) return undefined;
  // One read nearly always holds the metadata too, which saves a remote file two round trips.
  const head = await readExtent(within(file, start, Math.max(4, Math.min(file.size - start, HEAD_BYTES))));
  const bytesAt = async (from: number, length: number): Promise<Buffer> =>
    length >= 0 && from + length <= head.length
      ? head.subarray(from, from + length)
      : readExtent(within(file, start + from, length));
  const prefix = prefixOf(head);
  const length = (await bytesAt(prefix - 4, 4)).readInt32LE();
  if (length === 0) return undefined;
  if (length > 2 ** 26) throw new RangeError('it has an invalid message length');
  const metadata = await bytesAt(prefix, length);
  const message = Message.decode(metadata);
  return { message, metadata, extent: within(file, start, prefix + length + message.bodyLength) };
}

async function fileContents(file: SourceFile): Promise<ArrowContents> {
  const ending = await readExtent(within(file, file.size - 10, 10));
  if (ending.toString('latin1', 4) !== MARK) throw new RangeError('it has been cut short');
  const metadata = await readExtent(within(file, file.size - 10 - ending.readInt32LE(), ending.readInt32LE()));
  const layouts = relabel(StoredFooter.getRootAsFooter(new ByteBuffer(metadata)).schema());
  const footer = Footer.decode(metadata);
  const dictionaries = [...footer.dictionaryBatches()].map((block) =>
    within(file, block.offset, block.metaDataLength + block.bodyLength),
  );
  const batches = await concurrently(footer.recordBatches(), async ({ offset }) => {
    const found = await messageAt(file, offset);
    if (!found?.message.isRecordBatch()) throw new RangeError('its footer points to a record batch that is not there');
    return { ...found.extent, rows: found.message.header().length, needs: dictionaries.length };
  });
  return { schema: footer.schema, header: { schema: schemaMessage(footer.schema), layouts }, batches, dictionaries };
}

async function streamContents(file: SourceFile): Promise<ArrowContents> {
  const first = await messageAt(file, 0);
  if (!first?.message.isSchema()) throw new RangeError('it does not start with an Arrow schema');
  const dictionaries: Extent[] = [];
  const batches: ArrowContents['batches'][number][] = [];
  for (let next = await messageAt(file, first.extent.end); next; next = await messageAt(file, next.extent.end)) {
    const { message, extent } = next;
    if (message.isRecordBatch()) batches.push({ ...extent, rows: message.header().length, needs: dictionaries.length });
    else dictionaries.push(extent);
  }
  const layouts = relabel(StoredMessage.getRootAsMessage(new ByteBuffer(first.metadata)).header(new StoredSchema()));
  const schema = Message.decode(first.metadata).header() as Schema;
  return { schema, header: { schema: schemaMessage(schema), layouts }, batches, dictionaries };
}
