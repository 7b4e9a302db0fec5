import type { Channel } from '../cluster/contract.ts';
import { encodeMessage, encodeName, totalBytes } from '../cluster/wire/frames.ts';
import type { Mesh } from './mesh.ts';
import type { Peer } from './peer.ts';

/** One task's handle on a named channel. Its methods are not `async`, which would add promises to every step. */
export class MeshChannel implements Channel {
  bytesSent = 0;
  readonly #mesh: Mesh;
  readonly #name: string;
  readonly #encodedName: Buffer;
  #closed: { reason: unknown; done: Promise<void> } | undefined;

  constructor(mesh: Mesh, name: string) {
    this.#mesh = mesh;
    this.#name = name;
    this.#encodedName = encodeName(name);
    mesh.openChannel(name);
  }

  send(executorId: number, parts: readonly ArrayBufferView[]): Promise<void> {
    try {
      const sent = this.#peer(executorId).outbox.send(encodeMessage(this.#encodedName, parts));
      this.bytesSent += totalBytes(parts);
      return sent;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  receive(executorId: number): Promise<Uint8Array> {
    return this.#receive(executorId, undefined) as Promise<Uint8Array>;
  }

  receiveInto(executorId: number, targets: readonly ArrayBufferView[]): Promise<number> {
    return this.#receive(executorId, targets) as Promise<number>;
  }

  /** Resolves when nothing more will be written to any receiver's targets. */
  close(reason: unknown): Promise<void> {
    this.#closed ??= { reason, done: this.#mesh.closeChannel(this.#name, reason) };
    return this.#closed.done;
  }

  #receive(executorId: number, targets: readonly ArrayBufferView[] | undefined): Promise<number | Uint8Array> {
    try {
      const { inbox } = this.#peer(executorId);
      const received = inbox.receive(this.#name, targets);
      this.#mesh.spinFor(inbox);
      return received;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #peer(executorId: number): Peer {
    if (this.#closed) throw this.#closed.reason;
    const peer = this.#mesh.peer(executorId);
    peer.connect();
    return peer;
  }
}
