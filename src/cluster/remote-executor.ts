import { Calls } from './calls.ts';
import type { ExecutorInfo, Member } from './contract.ts';
import type { Contact, Registration, ToDriver, ToExecutor } from './protocol.ts';
import { Link, type Traffic } from './wire/link.ts';
import type { Connection } from './wire/ws.ts';

export interface RemoteEvents {
  onLost(executor: RemoteExecutor, reason: string): void;
  onLeaving(executor: RemoteExecutor): void;
  onUnreachable(executor: RemoteExecutor, peerId: number): void;
}

const LAST_MESSAGE_MS = 2000;

/** The driver's end of one executor: its calls, its heartbeat and its connections. */
export class RemoteExecutor {
  readonly info: ExecutorInfo;
  readonly member: Member;
  readonly contact: Contact;
  readonly calls: Calls;
  /** Resolves when the executor's main connection has closed. */
  readonly closed: Promise<void>;
  readonly #link: Link<ToExecutor, ToDriver>;
  readonly #watchers: Connection[] = [];
  readonly #events: RemoteEvents;
  #heartbeat: Connection | undefined;
  #missedBeats = 0;

  constructor(id: number, registration: Registration, connection: Connection, traffic: Traffic, events: RemoteEvents) {
    const { host, pid, threads, memoryBytes, url, unixSocket } = registration;
    this.info = Object.freeze({ id, host, pid });
    this.member = { ...this.info, threads, memoryBytes };
    this.contact = { ...this.info, url, unixSocket };
    this.#events = events;
    this.calls = new Calls((request) => this.send(request));
    this.closed = new Promise((resolve) => connection.ws.once('close', () => resolve()));
    this.#link = new Link(
      connection,
      { onMessage: (message) => this.#receive(message), onClose: (reason) => events.onLost(this, reason) },
      traffic,
    );
  }

  send(message: ToExecutor): void {
    this.#link.send(message);
  }

  /** Takes a connection from the executor's watchdog thread. */
  attach(role: 'heartbeat' | 'lifeline', connection: Connection): void {
    this.#watchers.push(connection);
    // The main connection may still deliver a last message from the executor, which gives a better reason.
    connection.ws.once('close', () => setTimeout(() => this.#events.onLost(this, 'its connection closed'), 50).unref());
    if (role === 'lifeline') return;
    this.#heartbeat = connection;
    this.#missedBeats = 0;
    connection.ws.on('pong', () => {
      this.#missedBeats = 0;
    });
  }

  get hasHeartbeat(): boolean {
    return this.#heartbeat !== undefined;
  }

  /** Sends a heartbeat, and returns how many earlier ones are unanswered. */
  beat(): number {
    this.#heartbeat?.ws.ping();
    return this.#missedBeats++;
  }

  /** Tells the executor to exit. Open and later calls reject with `error`. */
  dismiss(lastMessage: ToExecutor, error: Error): void {
    this.calls.close(error);
    this.send(lastMessage);
    // When these close, the watchdog kills a process that is too busy to read the last message.
    for (const { ws } of this.#watchers) ws.terminate();
    setTimeout(() => this.#link.close(), LAST_MESSAGE_MS).unref();
  }

  #receive(message: ToDriver): void {
    if (message.type === 'leaving') this.#events.onLeaving(this);
    else if (message.type === 'crashed') this.#events.onLost(this, message.reason);
    else if (message.type === 'unreachable') this.#events.onUnreachable(this, message.peer);
    else if (typeof message.call === 'number') this.calls.accept(message);
    else throw new TypeError('unknown kind of message');
  }
}
