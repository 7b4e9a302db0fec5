import { Calls } from '../cluster/calls.ts';
import type { CallOptions } from '../cluster/contract.ts';
import type { Contact, Reply, Request } from '../cluster/protocol.ts';
import { type DialOptions, dial, type Reader } from '../cluster/wire/dial.ts';
import { Link } from '../cluster/wire/link.ts';
import type { Connection } from '../cluster/wire/ws.ts';
import { Inbox } from './inbox.ts';
import { Outbox } from './outbox.ts';

export interface PeerSettings {
  readonly self: Contact;
  readonly token: string;
  isClosed(channel: string): boolean;
  onUnreachable(peerId: number): void;
}

/**
 * This executor's connections to one other executor.
 *
 * Channel messages flow one way on a stream, towards the end that dialled: only a dialled socket can read into memory
 * of our choice, and only frames from a listener need no mask. So each end dials the other. A stream also detects a
 * broken link: its dialer never writes, so the kernel's keep-alive probes always run.
 *
 * A broken connection fails no task by itself. It is reported to the driver, which evicts one of the two ends, and that
 * calls `fail`. So by the time a task fails because of a loss, the driver already knows of the loss.
 */
export class Peer {
  readonly inbox: Inbox;
  readonly outbox = new Outbox();
  readonly #contact: Contact;
  readonly #settings: PeerSettings;
  readonly #connections: Connection[] = [];
  readonly #calls = new Calls((request) => this.#request(request));
  #link: Link<Request, Reply> | undefined;
  #earlyRequests: Request[] | undefined;
  #streaming = false;
  #failed = false;

  constructor(contact: Contact, settings: PeerSettings) {
    this.#contact = contact;
    this.#settings = settings;
    this.inbox = new Inbox(settings.isClosed);
  }

  /** Opens the incoming stream. The peer responds by dialling back, which opens the outgoing one. */
  connect(): void {
    if (this.#streaming) return;
    this.#streaming = true;
    void this.#dial('stream', this.inbox);
  }

  call(module: string, task: string, input: unknown, options: CallOptions): Promise<unknown> {
    return this.#calls.call(module, task, input, options);
  }

  /** Tracks a connection to this peer. If the peer has already failed, closes the connection and returns false. */
  adopt(connection: Connection): boolean {
    if (this.#failed) {
      connection.ws.terminate();
      return false;
    }
    this.#connections.push(connection);
    connection.ws.once('close', () => this.#report());
    this.connect();
    return true;
  }

  fail(error: Error): void {
    this.#failed = true;
    for (const { ws } of this.#connections.splice(0)) ws.terminate();
    this.inbox.fail(error);
    this.outbox.fail(error);
    this.#calls.close(error);
  }

  #request(request: Request): void {
    if (this.#link) {
      this.#link.send(request);
      return;
    }
    const copy = structuredClone(request);
    if (!this.#earlyRequests) {
      this.#earlyRequests = [];
      void this.#openLink();
    }
    this.#earlyRequests.push(copy);
  }

  async #openLink(): Promise<void> {
    this.connect();
    const connection = await this.#dial('calls');
    if (!connection) return;
    this.#link = new Link(connection, { onMessage: (reply) => this.#calls.accept(reply), onClose: () => {} });
    for (const request of this.#earlyRequests?.splice(0) ?? []) this.#link.send(request);
  }

  async #dial(role: 'calls' | 'stream', reader?: Reader): Promise<Connection | undefined> {
    const { self, token } = this.#settings;
    const { host, url, unixSocket } = this.#contact;
    const options: DialOptions = { url, token, reader, greeting: () => ({ role, from: self }) };
    try {
      // Containers can share a host's name without sharing its sockets.
      const local = unixSocket && host === self.host && (await dial({ ...options, unixSocket }).catch(() => undefined));
      const connection = local || (await dial(options));
      return this.adopt(connection) ? connection : undefined;
    } catch {
      this.#report();
      return undefined;
    }
  }

  #report(): void {
    if (!this.#failed) this.#settings.onUnreachable(this.#contact.id);
  }
}
