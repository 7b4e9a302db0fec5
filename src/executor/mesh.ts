import type { Channel, ExecutorInfo } from '../cluster/contract.ts';
import { ExecutorLostError } from '../cluster/errors.ts';
import { processLimits } from '../cluster/limits.ts';
import type { Contact } from '../cluster/protocol.ts';
import { encodeMessage, encodeName, totalBytes } from '../cluster/wire/frames.ts';
import type { Inbox } from './inbox.ts';
import { Peer, type PeerSettings } from './peer.ts';

/** Late messages for a closed channel come soon or never, so only the latest names are kept. */
const CLOSED_NAMES_KEPT = 4096;
const SPIN_MS = 10;

/** The other executors of the cluster. Connections open on first use. */
export class Mesh {
  readonly #settings: PeerSettings;
  readonly #peers = new Map<number, Peer>();
  readonly #gone = new Map<number, ExecutorLostError>();
  readonly #closedChannels = new Set<string>();
  readonly #neighbours = new Set<number>();
  readonly #cores = processLimits().cores;
  #spinOn: Inbox | undefined;
  #spinUntil = 0;

  constructor(self: Contact, token: string, onUnreachable: (peerId: number) => void) {
    this.#settings = { self, token, onUnreachable, isClosed: (channel) => this.#closedChannels.has(channel) };
    this.add(self);
  }

  /** A peer may connect before the driver has announced it. */
  add(contact: Contact): Peer {
    if (!this.#peers.has(contact.id) && !this.#gone.has(contact.id)) {
      this.#peers.set(contact.id, new Peer(contact, this.#settings));
      if (contact.host === this.#settings.self.host) this.#neighbours.add(contact.id);
    }
    return this.peer(contact.id);
  }

  remove(executor: ExecutorInfo, reason: string): void {
    const error = new ExecutorLostError(executor, reason);
    this.#gone.set(executor.id, error);
    this.#peers.get(executor.id)?.fail(error);
    this.#peers.delete(executor.id);
    this.#neighbours.delete(executor.id);
  }

  /** Throws `ExecutorLostError` if the peer is gone. */
  peer(id: number): Peer {
    const peer = this.#peers.get(id);
    if (peer) return peer;
    const loss = this.#gone.get(id);
    // A new error each time, since tasks add properties to the errors that they throw.
    throw loss ? new ExecutorLostError(loss.executor, loss.reason) : new RangeError(`There is no executor ${id}.`);
  }

  openChannel(name: string): void {
    this.#closedChannels.delete(name);
  }

  async closeChannel(name: string, reason: unknown): Promise<void> {
    this.#closedChannels.add(name);
    if (this.#closedChannels.size > CLOSED_NAMES_KEPT) {
      const [oldest] = this.#closedChannels;
      this.#closedChannels.delete(oldest);
    }
    await Promise.all([...this.#peers.values()].map((peer) => peer.inbox.close(name, reason)));
  }

  /**
   * Busy-polls the event loop briefly while a message is expected, since waking a sleeping thread takes longer than a
   * small exchange. Skipped with more executors than cores, where spinning would take the core from the sender.
   */
  spinFor(inbox: Inbox): void {
    if (inbox.waiting === 0 || this.#neighbours.size > this.#cores) return;
    if (!this.#spinOn) setImmediate(this.#spin);
    this.#spinOn = inbox;
    this.#spinUntil = performance.now() + SPIN_MS;
  }

  readonly #spin = (): void => {
    if (this.#spinOn?.waiting && performance.now() < this.#spinUntil) setImmediate(this.#spin);
    else this.#spinOn = undefined;
  };
}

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
