import type { ExecutorInfo, Member } from './contract.ts';
import type { Failure } from './failure.ts';
import { MIN_TOKEN_LENGTH } from './wire/limits.ts';

export const TOKEN_VARIABLE = 'SHARDFIT_TOKEN';

/** Trims the newline that a token from a file or a secret store often has. Errors never quote the token. */
export function checkToken(token: unknown): string {
  const trimmed = typeof token === 'string' ? token.trim() : '';
  if (trimmed.length < MIN_TOKEN_LENGTH) {
    throw new TypeError(
      `The cluster needs a secret token of at least ${MIN_TOKEN_LENGTH} characters. Make one with ` +
        `"openssl rand -hex 32" and put it in ${TOKEN_VARIABLE}, for the driver and for every executor.`,
    );
  }
  return trimmed;
}

/** The exit code of an executor that had joined and should be restarted: EX_TEMPFAIL. */
export const EXIT_RESTART = 75;

/**
 * Set where the cluster manager treats exit code 0 as finished work, and would not replace a pre-empted executor. It is
 * not an argument, because a container may run `shardfit executor` or another version, which would reject it.
 */
export const REPLACEABLE_VARIABLE = 'SHARDFIT_REPLACEABLE';

/** Where an executor listens for its peers. */
export interface PeerAddress {
  readonly url: string;
  /** For peers on the same host. */
  readonly unixSocket?: string;
}

/** An executor as its peers know it. */
export interface Contact extends ExecutorInfo, PeerAddress {}

export interface Registration extends Omit<Member, 'id'>, PeerAddress {}

/** The first message after the handshake, which says what the connection is for. */
export type Greeting =
  | { role: 'executor'; registration: Registration }
  | { role: 'heartbeat' | 'lifeline'; id: number }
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
