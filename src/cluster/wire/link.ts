import { ChunkDecoder, chunksFromValue } from './chunks.ts';
import { WIRE_CHUNK_BYTES } from './limits.ts';
import type { Connection } from './ws.ts';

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
    let fault: string | undefined;
    const reject = (error: Error): void => {
      fault ??= `it sent a malformed message (${error.message})`;
      ws.terminate();
    };
    ws.on('message', (chunk: Buffer) => {
      if (fault) return;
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
      handlers.onClose(fault ?? 'its connection closed');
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
