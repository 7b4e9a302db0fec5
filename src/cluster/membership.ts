import { setTimeout as sleep } from 'node:timers/promises';
import type { ExecutorInfo, Member, MembershipEvent } from './contract.ts';
import { CutArbiter } from './cuts.ts';
import { ExecutorLostError } from './errors.ts';
import type { Greeting, Registration, ToExecutor } from './protocol.ts';
import { RemoteExecutor } from './remote-executor.ts';
import { Roster, type RosterLimits } from './roster.ts';
import type { Traffic } from './wire/link.ts';
import type { Connection } from './wire/ws.ts';

export interface MembershipSettings extends RosterLimits {
  readonly heartbeatTimeoutSeconds: number;
}

export interface MembershipEvents {
  onEvent(event: MembershipEvent): void;
  /** An executor has connected to a full cluster. Its 'joined' event comes when it takes a rank. */
  onSpare(executor: ExecutorInfo): void;
  /** Called once a leaving executor is out of the roster. The executor is stopped when the promise settles. */
  handOver(executor: ExecutorInfo): Promise<unknown>;
}

const BEATS_PER_TIMEOUT = 10;
/**
 * A new executor has yet to start its watchdog thread, which takes seconds on a busy host however short the timeout is.
 * Evicting it would only start another, which makes the host busier still.
 */
const WATCHDOG_START_SECONDS = 20;
/** Within the 30 s that Kubernetes and Slurm leave between SIGTERM and SIGKILL. */
const HAND_OVER_MS = 25_000;

/** Admits executors, monitors their heartbeats, and announces each one that leaves or is lost. */
export class Membership {
  readonly roster: Roster;
  readonly traffic: Traffic = { sent: 0, received: 0 };
  readonly #events: MembershipEvents;
  readonly #alive = new Map<number, RemoteExecutor>();
  readonly #gone = new Map<number, { info: ExecutorInfo; reason: string }>();
  readonly #leaving = new Set<RemoteExecutor>();
  readonly #heartbeat: NodeJS.Timeout;
  readonly #arbiter = new CutArbiter(
    (id) => this.isAlive(id),
    (id, reason) => this.#remove(this.executor(id), 'lost', reason),
  );
  #nextId = 0;
  #stoppedBy: Error | undefined;

  constructor(settings: MembershipSettings, events: MembershipEvents) {
    this.roster = new Roster(settings);
    this.#events = events;
    const timeout = settings.heartbeatTimeoutSeconds;
    const interval = timeout / BEATS_PER_TIMEOUT;
    // Beats are counted, not timed: a driver whose own thread is blocked sends none, and so evicts nobody by mistake.
    this.#heartbeat = setInterval(() => {
      for (const executor of this.#alive.values()) {
        const seconds = executor.hasHeartbeat ? timeout : Math.max(2 * timeout, WATCHDOG_START_SECONDS);
        if (executor.beat() < BEATS_PER_TIMEOUT * (seconds / timeout)) continue;
        this.#remove(executor, 'lost', `it answered no heartbeat for ${seconds} s`);
      }
    }, interval * 1000).unref();
  }

  isAlive(id: number): boolean {
    return this.#alive.has(id);
  }

  /** Throws `ExecutorLostError` if the executor is gone. */
  executor(id: number): RemoteExecutor {
    const executor = this.#alive.get(id);
    if (executor) return executor;
    if (this.#stoppedBy) throw this.#stoppedBy;
    const gone = this.#gone.get(id);
    throw gone ? new ExecutorLostError(gone.info, gone.reason) : new RangeError(`This cluster has no executor ${id}.`);
  }

  accept(connection: Connection, greeting: Greeting): void {
    if (greeting.role === 'executor') this.#admit(connection, greeting.registration);
    else if (greeting.role === 'heartbeat' || greeting.role === 'lifeline') {
      this.executor(greeting.id).attach(greeting.role, connection);
    } else throw new TypeError('Peers connect to each other, not to the driver.');
  }

  /** Resolves when every executor has disconnected, or the wait for it has timed out. */
  async stop(error: Error): Promise<void> {
    this.#stoppedBy = error;
    clearInterval(this.#heartbeat);
    const executors = [...this.#alive.values()];
    this.#alive.clear();
    this.roster.clear();
    for (const executor of executors) executor.dismiss({ type: 'stop' }, error);
    await Promise.all(executors.map((executor) => executor.closed));
  }

  #admit(connection: Connection, registration: Registration): void {
    const executor = new RemoteExecutor(this.#nextId++, registration, connection, this.traffic, {
      onLost: (lost, reason) => this.#remove(lost, 'lost', reason),
      onLeaving: (leaving) => void this.#release(leaving),
      onUnreachable: (reporter, peerId) => this.#arbiter.report(reporter.info.id, peerId),
    });
    if (this.#stoppedBy) {
      executor.dismiss({ type: 'stop' }, this.#stoppedBy);
      return;
    }
    executor.send({ type: 'welcome', self: executor.member, peers: [...this.#alive.values()].map((e) => e.contact) });
    this.#broadcast({ type: 'joined', peer: executor.contact });
    this.#alive.set(executor.info.id, executor);
    if (this.roster.add(executor.member)) this.#announce(executor.member);
    else {
      executor.send({ type: 'spare' });
      this.#events.onSpare(executor.info);
    }
  }

  async #release(executor: RemoteExecutor): Promise<void> {
    if (!this.isAlive(executor.info.id) || this.#leaving.has(executor)) return;
    this.#leaving.add(executor);
    this.#announce(this.roster.remove(executor.member, false));
    const handedOver = this.#events.handOver(executor.info).then(() => executor.calls.idle());
    await Promise.race([handedOver, executor.closed, sleep(HAND_OVER_MS, undefined, { ref: false })]);
    this.#remove(executor, 'left', 'it was asked to leave');
  }

  #remove(executor: RemoteExecutor, kind: 'lost' | 'left', reason: string): void {
    const { info } = executor;
    if (!this.#alive.delete(info.id)) return;
    this.#gone.set(info.id, { info, reason });
    const wasLeaving = this.#leaving.delete(executor);
    const spare = this.roster.remove(executor.member, true);
    const lastMessage: ToExecutor = kind === 'left' || wasLeaving ? { type: 'stop' } : { type: 'evicted', reason };
    executor.dismiss(lastMessage, new ExecutorLostError(info, reason));
    this.#broadcast({ type: 'gone', peer: info, reason });
    this.#events.onEvent({ kind, executor: info, reason });
    this.#announce(spare);
  }

  #announce(joined: Member | undefined): void {
    if (joined) this.#events.onEvent({ kind: 'joined', executor: this.executor(joined.id).info });
  }

  #broadcast(message: ToExecutor): void {
    for (const executor of this.#alive.values()) executor.send(message);
  }
}
