import type { Socket } from 'node:net';

interface PendingSend {
  /** Absent if the pieces were handed to the socket at once. */
  pieces: readonly Uint8Array[] | undefined;
  resolve(): void;
  reject(error: unknown): void;
}

const SENT = Promise.resolve();
const NOTHING = new Uint8Array(0);

/** Writes frames to one peer, straight from the sender's memory. */
export class Outbox {
  readonly #unsent = new Set<PendingSend>();
  #socket: Socket | undefined;
  #failure: Error | undefined;

  /** Resolves when the kernel has taken every piece. */
  send(pieces: readonly Uint8Array[]): Promise<void> {
    if (this.#failure) return Promise.reject(this.#failure);
    const socket = this.#socket;
    if (socket) {
      writeTogether(socket, pieces);
      if (socket.writableLength === 0 && socket.writable) return SENT;
    }
    return new Promise((resolve, reject) => {
      const pending = { pieces: socket ? undefined : pieces, resolve, reject };
      this.#unsent.add(pending);
      if (socket) this.#resolveWhenWritten(socket, pending);
    });
  }

  attach(socket: Socket): void {
    if (this.#socket || this.#failure) throw new Error('This peer already has a stream, or has failed.');
    this.#socket = socket;
    for (const pending of this.#unsent) {
      writeTogether(socket, pending.pieces ?? []);
      this.#resolveWhenWritten(socket, pending);
    }
  }

  fail(error: Error): void {
    this.#failure = error;
    for (const pending of this.#unsent) pending.reject(error);
    this.#unsent.clear();
  }

  /** After a failed write the send stays pending, until the driver evicts one end of the broken connection. */
  #resolveWhenWritten(socket: Socket, pending: PendingSend): void {
    socket.write(NOTHING, (error) => {
      if (error) return;
      this.#unsent.delete(pending);
      pending.resolve();
    });
  }
}

/** One system call for all the pieces. */
function writeTogether(socket: Socket, pieces: readonly Uint8Array[]): void {
  socket.cork();
  for (const piece of pieces) socket.write(piece);
  socket.uncork();
}
