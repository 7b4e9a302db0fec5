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

export interface LaunchOptions extends CommonOptions, Omit<NetworkOptions, 'tls'> {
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

export function settingsFrom(options: LaunchOptions): ClusterSettings {
  const { executors, minExecutors = 1, maxExecutors = executors, threads, memory, executorAdvertise } = options;
  if (minExecutors > executors) {
    throw new RangeError(`minExecutors (${minExecutors}) must not be more than executors (${executors}).`);
  }
  if (maxExecutors < executors) {
    throw new RangeError(`maxExecutors (${maxExecutors}) must not be less than executors (${executors}).`);
  }
  const host = resolveAddress(options.host ?? '127.0.0.1');
  return {
    executors,
    minExecutors,
    maxExecutors,
    poolsThreads: options.poolsThreads ?? false,
    maxFailures: options.maxFailures ?? 10,
    failureWindowSeconds: options.failureWindowSeconds ?? 600,
    heartbeatTimeoutSeconds: options.heartbeatTimeoutSeconds ?? 10,
    startTimeoutSeconds: options.startTimeoutSeconds ?? 300,
    host,
    port: options.port ?? 0,
    advertise: options.advertise ? resolveAddress(options.advertise) : isWildcard(host) ? hostname() : host,
    token: options.token ?? randomBytes(32).toString('base64url'),
    tls: options.tls ?? !isLoopback(host),
    executorArguments: [
      ...(threads ? [`--threads=${threads}`] : []),
      ...(memory ? [`--memory=${bytesFromSize(memory)}`] : []),
      ...(executorAdvertise ? [`--advertise=${executorAdvertise}`] : []),
    ],
    onListening: options.onListening,
  };
}
