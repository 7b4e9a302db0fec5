import { DefaultDeserializer, DefaultSerializer } from 'node:v8';
import { checkMessageSize, WIRE_CHUNK_BYTES } from './limits.ts';
import type { Connection } from './ws.ts';

const PREFIX_BYTES = 4;

type ViewConstructor = new (buffer: ArrayBufferLike) => ArrayBufferView;
const readView = (DefaultDeserializer.prototype as unknown as { _readHostObject(): ArrayBufferView })._readHostObject;

/** Node would return views into the message, which are unaligned and keep all of it in memory. */
class OwningDeserializer extends DefaultDeserializer {
  _readHostObject(): ArrayBufferView {
    const view = readView.call(this);
    const own = view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);
    return Buffer.isBuffer(view) ? Buffer.from(own) : new (view.constructor as ViewConstructor)(own);
  }
}

/** Encodes a value as chunks of bytes: a 32-bit length, then the structured clone, split to the size of a frame. */
export function chunksFromValue(value: unknown): Buffer[] {
  const serializer = new DefaultSerializer();
  serializer.writeRawBytes(Buffer.alloc(PREFIX_BYTES));
  serializer.writeHeader();
  serializer.writeValue(value);
  const bytes = serializer.releaseBuffer();
  checkMessageSize(bytes.length);
  bytes.writeUInt32BE(bytes.length);
  const chunks: Buffer[] = [];
  for (let start = 0; start < bytes.length; start += WIRE_CHUNK_BYTES)
    chunks.push(bytes.subarray(start, start + WIRE_CHUNK_BYTES));
  return chunks;
}

export class ChunkDecoder {
  #message: Buffer | undefined;
  #filled = 0;

  /** Returns the value that this chunk completes. Throws on a malformed chunk. */
  push(chunk: Buffer): { value: unknown } | undefined {
    if (!this.#message) {
      const length = chunk.readUInt32BE();
      if (length === chunk.length) return this.#decode(chunk);
      checkMessageSize(length);
      this.#message = Buffer.allocUnsafeSlow(length);
      this.#filled = 0;
    }
    const message = this.#message;
    if (chunk.length !== Math.min(WIRE_CHUNK_BYTES, message.length - this.#filled)) {
      throw new RangeError(`A chunk of ${chunk.length} bytes does not fit its message.`);
    }
    this.#filled += chunk.copy(message, this.#filled);
    if (this.#filled < message.length) return undefined;
    this.#message = undefined;
    return this.#decode(message);
  }

  #decode(message: Buffer): { value: unknown } {
    // Deno, which runs the notebooks, misreads typed arrays unless the view is at offset 0 of its buffer.
    const deserializer = new OwningDeserializer(message.byteOffset === 0 ? message : new Uint8Array(message));
    deserializer.readRawBytes(PREFIX_BYTES);
    deserializer.readHeader();
    return { value: deserializer.readValue() };
  }
}

export interface Traffic {
  sent: number;
  received: number;
}

export interface LinkHandlers<Incoming> {
  /** If this throws, the message counts as malformed and the link is closed. */
  onMessage(message: Incoming): void;
  onClose(reason: string): void;
}

/** Ordered messages over a connection, in chunks, each written only when the socket has room. */
export class Link<Outgoing, Incoming> {
  readonly #connection: Connection;
  readonly #traffic: Traffic;
  readonly #queue: Buffer[] = [];

  constructor(connection: Connection, handlers: LinkHandlers<Incoming>, traffic: Traffic = { sent: 0, received: 0 }) {
    this.#connection = connection;
    this.#traffic = traffic;
    const { ws, socket } = connection;
    const decoder = new ChunkDecoder();
    let problem: string | undefined;
    const reject = (error: Error): void => {
      problem ??= `it sent a malformed message (${error.message})`;
      ws.terminate();
    };
    ws.on('message', (chunk: Buffer) => {
      if (problem) return;
      traffic.received += chunk.length;
      try {
        const decoded = decoder.push(chunk);
        if (decoded) handlers.onMessage(decoded.value as Incoming);
      } catch (error) {
        reject(error as Error);
      }
    });
    ws.on('error', reject);
    ws.once('close', () => {
      this.#queue.length = 0;
      handlers.onClose(problem ?? 'its connection closed');
    });
    socket.on('drain', () => this.#flush());
  }

  /** Serializes the message before returning. Throws if it cannot be cloned; does nothing on a closed link. */
  send(message: Outgoing): void {
    const chunks = chunksFromValue(message);
    if (this.#connection.socket.destroyed) return;
    this.#queue.push(...chunks);
    this.#flush();
  }

  close(): void {
    this.#connection.ws.terminate();
  }

  #flush(): void {
    const { ws, socket } = this.#connection;
    while (this.#queue.length > 0 && socket.writableLength < WIRE_CHUNK_BYTES) {
      const chunk = this.#queue.shift() as Buffer;
      this.#traffic.sent += chunk.length;
      ws.send(chunk);
    }
  }
}
