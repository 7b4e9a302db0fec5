import { z } from 'zod';

export interface CommonOptions {
  /** Work waits while there are fewer executors than this. Default: all of a local cluster, otherwise 1. */
  readonly minExecutors?: number;
  /** Failures to recover from within `failureWindowSeconds`. With 0, a lost executor rejects the call. Default: 10. */
  readonly maxFailures?: number;
  /** Default: 600. */
  readonly failureWindowSeconds?: number;
  /** An executor that is silent for this long counts as lost. Default: 10. */
  readonly heartbeatTimeoutSeconds?: number;
  /** How long to wait for executors, at the start and when too few are left. Default: 60 if local, otherwise 300. */
  readonly startTimeoutSeconds?: number;
}

export interface LocalClusterOptions extends CommonOptions {
  /** Default: one for each core. */
  readonly executors?: number;
  /** Compute threads of each executor. Default: an equal share of the cores. */
  readonly threads?: number;
  /** The data that each executor holds before it spills to disk: bytes, or a size such as '4GB'. */
  readonly memory?: number | string;
}

export interface NetworkOptions {
  /** Where the driver listens: an address, a host name, an interface or a subnet. */
  readonly host?: string;
  /** Default: any free port. */
  readonly port?: number;
  /** Where executors find the driver, if that is not `host`. */
  readonly advertise?: string;
  /** On by default beyond loopback, with a key derived from the token. `false` sends everything in the clear. */
  readonly tls?: boolean;
}

export interface ListenClusterOptions extends CommonOptions, Omit<NetworkOptions, 'tls'> {
  /** The secret that executors must hold, of 16 characters or more. Default: the variable SHARDFIT_TOKEN. */
  readonly token?: string;
  /** How many executors to wait for. Default: `minExecutors`. */
  readonly executors?: number;
  /** Executors beyond this many wait as spares. Default: no limit. */
  readonly maxExecutors?: number;
  /** As for the other clusters, or the driver's own certificate and key as PEM text. */
  readonly tls?: boolean | { readonly cert: string | Buffer; readonly key: string | Buffer };
  /** Called with `cluster.url` as soon as executors can connect. */
  readonly onListening?: (url: string) => unknown;
}

const count = z.int().min(1);
const seconds = z.number().positive().max(1_000_000);
const text = z.string().min(1);
const size = z.union([z.number().min(1), text]);
const pem = z.union([text, z.instanceof(Buffer)]);

const common = {
  executors: count,
  minExecutors: count,
  maxFailures: z.int().min(0),
  failureWindowSeconds: seconds,
  heartbeatTimeoutSeconds: seconds,
  startTimeoutSeconds: seconds,
};
const resources = { threads: count, memory: size };
const network = { host: text, port: z.int().min(0).max(65535), advertise: text, tls: z.boolean() };

/** @internal */
export const localSchema = z.strictObject({ ...common, ...resources }).partial();

/** @internal */
export const listenSchema = z
  .strictObject({
    ...common,
    ...network,
    maxExecutors: count,
    // Checked by `checkToken`, whose message does not quote the value.
    token: z.custom<string>(),
    tls: z.union([z.boolean(), z.strictObject({ cert: pem, key: pem })]),
    onListening: z.custom<(url: string) => unknown>((value) => typeof value === 'function', 'must be a function'),
  })
  .partial();
