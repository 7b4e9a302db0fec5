/** The options that several kinds of cluster share, and their checks. */
import { isAbsolute } from 'node:path';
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

export interface ManagerOptions extends CommonOptions, NetworkOptions {
  readonly executors: number;
  /** The cores to request for each executor, and its compute threads. Default: 1. */
  readonly threads?: number;
  /** The data that each executor holds before it spills to disk: bytes, or a size such as '4GB'. */
  readonly memory?: number | string;
  /** Requested on top of `memory`, for the model and everything else. Default: equal to `memory`, and at least 1 GB. */
  readonly memoryOverhead?: number | string;
  /** The interface or subnet on which executors reach each other. Default: the one on which each reaches the driver. */
  readonly executorAdvertise?: string;
}

/** @internal */
export const count = z.int().min(1);
/** @internal */
export const text = z.string().min(1);
const seconds = z.number().positive().max(1_000_000);
const size = z.union([z.number().min(1), text]);

/** @internal */
export const commonOptions = {
  executors: count,
  minExecutors: count,
  maxFailures: z.int().min(0),
  failureWindowSeconds: seconds,
  heartbeatTimeoutSeconds: seconds,
  startTimeoutSeconds: seconds,
};
/** @internal */
export const resources = { threads: count, memory: size };
/** @internal */
export const network = { host: text, port: z.int().min(0).max(65535), advertise: text, tls: z.boolean() };

/** @internal */
export const managerSchema = z
  .strictObject({ ...commonOptions, ...resources, ...network, memoryOverhead: size, executorAdvertise: text })
  .partial()
  .extend({ executors: count });
/** @internal */
export const command = {
  args: z.array(z.string()).readonly().optional(),
  node: text.optional(),
  packageDir: text.refine(isAbsolute, 'must be an absolute path').optional(),
};
