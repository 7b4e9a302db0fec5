import type { ExecutorInfo, Member } from './contract.ts';
import type { Failure } from './failure.ts';

export const TOKEN_VARIABLE = 'SHARDFIT_TOKEN';

/** The exit code of an executor that had joined and is worth starting again: EX_TEMPFAIL. */
export const EXIT_RESTART = 75;

/**
 * Set by launchers whose engine takes exit code 0 for work that is done, and would not replace a pre-empted executor.
 * It is no argument, because a container may run `shardfit executor` or another version, and either would refuse one.
 */
export const REPLACEABLE_VARIABLE = 'SHARDFIT_REPLACEABLE';

/** Where an executor listens for its peers. */
export interface PeerAddress {
  readonly url: string;
  /** A Unix socket, for those on its host. */
  readonly nearby?: string;
}

/** An executor as its peers know it. */
export interface Contact extends ExecutorInfo, PeerAddress {}

export interface Application extends Omit<Member, 'id'>, PeerAddress {}

/** The first message of a connection that has proved the token: what the connection is for. */
export type Greeting =
  | { role: 'executor'; application: Application }
  | { role: 'pulse' | 'lifeline'; id: number }
  | { role: 'calls' | 'stream'; from: Contact };

export type Request =
  { type: 'call'; call: number; module: string; task: string; input: unknown } | { type: 'abort'; call: number };

export type Reply =
  | { type: 'result'; call: number; value: unknown }
  | { type: 'failure'; call: number; failure: Failure }
  | { type: 'progress'; call: number; report: unknown };

export type ToExecutor =
  | Request
  | { type: 'welcome'; self: Member; peers: Contact[] }
  | { type: 'spare' }
  | { type: 'joined'; peer: Contact }
  | { type: 'gone'; peer: ExecutorInfo; reason: string }
  | { type: 'evicted'; reason: string }
  | { type: 'stop' };

export type ToDriver =
  Reply | { type: 'leaving' } | { type: 'crashed'; reason: string } | { type: 'unreachable'; peer: number };
