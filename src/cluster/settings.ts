import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { CommonOptions, NetworkOptions } from './options.ts';
import { bytesFromSize } from './resources.ts';
import { isLoopback, isWildcard, resolveAddress } from './wire/address.ts';
import type { Certificate } from './wire/tls.ts';

/** A cluster's options, with every default filled in. */
export interface ClusterSettings extends Required<CommonOptions & Omit<NetworkOptions, 'tls'>> {
  readonly executors: number;
  readonly maxExecutors: number;
  readonly poolsThreads: boolean;
  readonly token: string;
  readonly tls: boolean | Certificate;
  readonly executorArguments: readonly string[];
  readonly onListening?: (url: string) => unknown;
}

export interface Choices extends CommonOptions, Omit<NetworkOptions, 'tls'> {
  readonly executors: number;
  readonly maxExecutors?: number;
  readonly threads?: number;
  readonly poolsThreads?: boolean;
  readonly memory?: number | string;
  readonly token?: string;
  readonly tls?: boolean | Certificate;
  readonly executorAdvertise?: string;
  readonly onListening?: (url: string) => unknown;
}

export function settingsFrom(choices: Choices): ClusterSettings {
  const { executors, minExecutors = 1, maxExecutors = executors, threads, memory, executorAdvertise } = choices;
  if (minExecutors > executors) {
    throw new RangeError(`minExecutors (${minExecutors}) must not be more than executors (${executors}).`);
  }
  if (maxExecutors < executors) {
    throw new RangeError(`maxExecutors (${maxExecutors}) must not be less than executors (${executors}).`);
  }
  const host = resolveAddress(choices.host ?? '127.0.0.1');
  return {
    executors,
    minExecutors,
    maxExecutors,
    poolsThreads: choices.poolsThreads ?? false,
    maxFailures: choices.maxFailures ?? 10,
    failureWindowSeconds: choices.failureWindowSeconds ?? 600,
    heartbeatTimeoutSeconds: choices.heartbeatTimeoutSeconds ?? 10,
    startTimeoutSeconds: choices.startTimeoutSeconds ?? 300,
    host,
    port: choices.port ?? 0,
    advertise: choices.advertise ? resolveAddress(choices.advertise) : isWildcard(host) ? hostname() : host,
    token: choices.token ?? randomBytes(32).toString('base64url'),
    tls: choices.tls ?? !isLoopback(host),
    executorArguments: [
      ...(threads ? [`--threads=${threads}`] : []),
      ...(memory ? [`--memory=${bytesFromSize(memory)}`] : []),
      ...(executorAdvertise ? [`--advertise=${executorAdvertise}`] : []),
    ],
    onListening: choices.onListening,
  };
}
